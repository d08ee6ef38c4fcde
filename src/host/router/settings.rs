//! Requests that change a whole executor in its memory. A client sends one once, and every executor needs it.

use super::{
    ClientId, ExecutorId, Line, Order, Router,
    message::{Call, Fields, OWN_ID},
};
use serde_json::{Value, json};
use std::collections::HashMap;

/// Of the settings for later executors, the newest this many are kept.
const MAX_LASTING: usize = 1024;
const LOGIN: &str = "account/login/start";

#[derive(Default)]
pub(super) struct Settings {
    /// Those without a reply, by their client and the JSON of their id.
    proposed: HashMap<(ClientId, String), Setting>,
    lasting: Vec<Setting>,
}

struct Setting {
    /// A later one with this key replaces it.
    key: String,
    request: String,
    /// A later executor would not find it in the home.
    is_only_in_memory: bool,
}

impl Setting {
    fn of(method: &str, params: impl Fn() -> Value) -> Option<Self> {
        let (key, is_only_in_memory) = match method {
            "skills/extraRoots/set" => (method.into(), true),
            "experimentalFeature/enablement/set" => (params().to_string(), true),
            "environment/add" => (params()["environmentId"].to_string(), true),
            "config/mcpServer/reload" => (method.into(), false),
            "account/logout" => (LOGIN.into(), false),
            LOGIN if params()["type"] == "chatgptAuthTokens" => (LOGIN.into(), true),
            LOGIN if params()["type"] == "apiKey" => (LOGIN.into(), false),
            _ => return None,
        };
        let request = json!({ "id": OWN_ID, "method": method, "params": params() }).to_string();
        Some(Self { key, request, is_only_in_memory })
    }
}

impl Settings {
    pub(super) fn note_request(&mut self, client: ClientId, call: &Call, text: &str) {
        if let Some(setting) = Setting::of(&call.method, || Fields::of(text).value("params")) {
            self.proposed.insert((client, call.id.to_string()), setting);
        }
    }

    pub(super) fn forget(&mut self, client: ClientId) {
        self.proposed.retain(|(own, _), _| *own != client);
    }

    /// The requests for an executor that has just started.
    pub(super) fn lasting(&self) -> Vec<String> {
        self.lasting.iter().map(|setting| setting.request.clone()).collect()
    }
}

impl Router {
    /// For each reply of the executor `first`.
    pub(super) fn spread_setting(&mut self, client: ClientId, first: ExecutorId, call: &Call, has_succeeded: bool) {
        let proposed = self.settings.proposed.remove(&(client, call.id.to_string()));
        let Some(setting) = proposed.filter(|_| has_succeeded) else { return };
        for (id, executor) in self.executors.iter_mut().filter(|(id, executor)| **id != first && executor.is_open()) {
            if let Some(awaited) = &mut executor.watch {
                *awaited += 1;
                self.orders.push(Order::Send(Line::Watch(*id), setting.request.clone()));
            }
        }
        let lasting = &mut self.settings.lasting;
        lasting.retain(|earlier| earlier.key != setting.key);
        lasting.extend(setting.is_only_in_memory.then_some(setting));
        lasting.drain(..lasting.len().saturating_sub(MAX_LASTING));
    }
}
