//! Brings a chat through a change of model. It sees one connection's messages, and does no I/O.

mod catalog;
mod chat;
mod from_executor;
mod from_host;
mod recovery;
mod request;
#[cfg(test)]
mod tests;

pub use catalog::Catalog;

use crate::Error;
use chat::{Chat, Selection};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::{borrow::Cow, collections::HashMap};

/// What the caller must do for a message. The order matters, and no text ends in a newline.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    /// Forward the message that was given, as it is.
    PassOn,
    /// Send this to the executor.
    ToExecutor(String),
    /// Send this to the host.
    ToHost(String),
    /// Log this.
    Log(RelayEvent),
}

/// What a [`Relay`] did to a chat, which is named by its thread id.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum RelayEvent {
    /// A message waits while `model` compacts the chat.
    Recovering { chat: String, model: String },
    /// The compaction succeeded, and the message is sent.
    Recovered { chat: String },
    /// A request was answered with an error, and not sent.
    Refused { chat: String, code: &'static str, message: String },
    /// The reasoning level was changed to suit `model`.
    LevelAdjusted { chat: String, model: String, level: String },
}

/// The state of one JSON-RPC connection. Give it every message of both sides, from `initialize` on.
///
/// ```
/// use gateway_install::{Action, Catalog, Relay};
///
/// let catalog = Catalog::from_json(r#"{"models": [{"slug": "small", "context_window": 32000}]}"#)?;
/// let mut relay = Relay::new(catalog, &[]);
/// assert_eq!(relay.host_sent(br#"{"id": 1, "method": "model/list"}"#), [Action::PassOn]);
/// # Ok::<(), gateway_install::Error>(())
/// ```
#[derive(Debug)]
pub struct Relay {
    catalog: Catalog,
    /// The SDK compacts with the selected model by itself.
    is_patched: bool,
    is_shared: bool,
    chats: HashMap<String, Chat>,
    /// Requests whose replies matter, by the JSON of their ids.
    awaited: HashMap<String, Awaited>,
    /// Notifications that arrive only for our sake.
    hidden: Vec<String>,
    own_requests: u64,
    actions: Vec<Action>,
}

#[derive(Debug)]
enum Awaited {
    /// The host starts, resumes or forks a chat.
    Opening { is_restored: bool, names_model: bool },
    /// The host changes a chat. `selection` holds if the SDK agrees.
    Change { chat: String, method: String, selection: Selection },
    /// Ours. The host never sees the reply.
    Own { chat: String },
}

/// Enough of a message to tell whether the rest matters.
#[derive(Deserialize)]
struct Envelope<'a> {
    id: Option<Value>,
    #[serde(borrow)]
    method: Option<Cow<'a, str>>,
}

impl Relay {
    /// For an executor that has this one connection. `capabilities` are its artifact's.
    pub fn new(catalog: Catalog, capabilities: &[String]) -> Self {
        Self {
            catalog,
            is_patched: capabilities.iter().any(|name| name == "selected-model-compaction"),
            is_shared: false,
            chats: HashMap::new(),
            awaited: HashMap::new(),
            hidden: Vec::new(),
            own_requests: 0,
            actions: Vec::new(),
        }
    }

    /// For an executor with other connections. One of them could start a turn that a compaction would
    /// interrupt, so this relay starts none, and asks the host for it.
    #[must_use]
    pub fn shared(self) -> Self {
        Self { is_shared: true, ..self }
    }

    /// Takes one message from the host. What is not JSON-RPC is passed on.
    pub fn host_sent(&mut self, message: &[u8]) -> Vec<Action> {
        self.take(message, Self::on_host_message)
    }

    /// Takes one message from the executor.
    pub fn executor_sent(&mut self, message: &[u8]) -> Vec<Action> {
        self.take(message, Self::on_executor_message)
    }

    /// `handle` gives `None` for a message that is none of its business.
    fn take(&mut self, message: &[u8], handle: fn(&mut Self, Envelope, &[u8]) -> Option<()>) -> Vec<Action> {
        if serde_json::from_slice(message).ok().and_then(|envelope| handle(self, envelope, message)).is_none() {
            self.actions.push(Action::PassOn);
        }
        std::mem::take(&mut self.actions)
    }

    /// Sends a request of our own, and gives its id.
    fn ask(&mut self, chat: &str, method: &str, mut params: Value) -> Value {
        self.own_requests += 1;
        let id = json!(format!("gateway-install/{}", self.own_requests));
        params["threadId"] = chat.into();
        self.awaited.insert(id.to_string(), Awaited::Own { chat: chat.into() });
        self.actions.push(Action::ToExecutor(json!({ "id": id, "method": method, "params": params }).to_string()));
        id
    }

    fn refuse(&mut self, chat: &str, request: &Value, error: &Error) {
        let (code, message) = (error.code().as_str(), error.to_string());
        let body = json!({ "code": -32000, "message": message, "data": { "code": code, "hint": error.hint() } });
        self.actions.push(Action::ToHost(json!({ "id": request["id"], "error": body }).to_string()));
        self.actions.push(Action::Log(RelayEvent::Refused { chat: chat.into(), code, message }));
    }
}
