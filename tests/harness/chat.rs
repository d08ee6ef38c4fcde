//! A client of the SDK's protocol, with only what a change of model needs.

use super::Peer;
use serde_json::{Value, json};
use std::{io::Write, process::Command};

impl Peer {
    /// It does not ask for the experimental API.
    pub fn connect(command: &mut Command) -> Self {
        let mut peer = Self::start(command);
        peer.call("initialize", json!({ "clientInfo": { "name": "test", "version": "1" } }));
        writeln!(peer.child.stdin.as_mut().unwrap(), r#"{{"method":"initialized"}}"#).unwrap();
        peer
    }

    /// Sends a message. Gives the status of each turn up to its own, or up to the code of its refusal.
    pub fn converse(&mut self, thread: &Value, model: &str) -> Vec<String> {
        let params = json!({ "threadId": thread, "model": model, "input": [{ "type": "text", "text": "Hello." }] });
        let mut message = self.say(&json!({ "id": 1, "method": "turn/start", "params": params }).to_string());
        let (mut own_turn, mut last_ended, mut outcomes) = (Value::Null, Value::Null, Vec::new());
        loop {
            if message["method"] == "turn/completed" {
                last_ended = message["params"]["turn"]["id"].clone();
                outcomes.push(message["params"]["turn"]["status"].as_str().unwrap().into());
            } else if let Some(error) = message.get("error") {
                outcomes.push(error["data"]["code"].as_str().unwrap_or_else(|| panic!("{error}")).into());
                return outcomes;
            } else if message.get("result").is_some() {
                own_turn = message["result"]["turn"]["id"].clone();
            }
            if !own_turn.is_null() && own_turn == last_ended {
                return outcomes;
            }
            message = self.hear();
        }
    }
}
