//! What passed between the probe, the executable and the mock, one JSON object a line.

use crate::base::mutex::locked;
use serde_json::{Value, json};
use std::sync::{Arc, Mutex};

const MAX_BYTES: usize = 4 << 20;

#[derive(Clone, Default)]
pub(super) struct Transcript(Arc<Mutex<String>>);

impl Transcript {
    pub(super) fn add(&self, from: &str, message: impl Into<Value>) {
        let mut text = locked(&self.0);
        if text.len() < MAX_BYTES {
            *text += &format!("{}\n", json!({ "from": from, "message": message.into() }));
        }
    }

    pub(super) fn text(&self) -> String {
        locked(&self.0).clone()
    }
}
