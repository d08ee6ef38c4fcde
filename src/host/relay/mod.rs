//! Brings a chat through a change of model. It sees one connection's messages, and does no I/O.

mod catalog;
mod chat;
mod desk;
#[cfg(feature = "cli")]
mod for_serve;
mod from_executor;
mod from_host;
pub(crate) mod methods;
mod request;
mod rules;
#[cfg(test)]
mod tests;
pub(crate) mod wire;

pub use catalog::Catalog;

use crate::{Code, Error};
use chat::Chat;
use desk::{Backlog, Desk};
use rules::Rules;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::{borrow::Cow, collections::HashMap};
use wire::{Awaited, Wire};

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
    rules: Rules,
    chats: HashMap<String, Chat>,
    wire: Wire,
    /// Notifications that arrive only for our sake.
    hidden: Vec<String>,
    /// By the chat, for forks whose reply is yet to come.
    early_writers: HashMap<String, String>,
    is_initialized: bool,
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
        let is_patched = capabilities.iter().any(|name| name == "selected-model-compaction");
        Self {
            rules: Rules { catalog, is_patched, is_shared: false, needs_experimental_api: !is_patched },
            chats: HashMap::new(),
            wire: Wire::default(),
            hidden: Vec::new(),
            early_writers: HashMap::new(),
            is_initialized: false,
        }
    }

    /// For an executor with other connections. One of them could start a turn that a compaction would
    /// interrupt, so this relay starts none, and asks the host for it.
    #[must_use]
    pub fn shared(mut self) -> Self {
        self.rules.is_shared = true;
        self
    }

    /// Takes one message from the host. What is not JSON-RPC is passed on.
    pub fn host_sent(&mut self, message: &[u8]) -> Vec<Action> {
        let fate = self.on_host_message(message);
        self.wire.carry_out(fate);
        std::mem::take(&mut self.wire.actions)
    }

    /// Takes one message from the executor.
    pub fn executor_sent(&mut self, message: &[u8]) -> Vec<Action> {
        self.executor_sent_beside(message, &|_| false)
    }

    /// For a caller that sees the executor's other connections. `is_busy` says whether a chat has a turn from there.
    pub(crate) fn executor_sent_beside(&mut self, message: &[u8], is_busy: &dyn Fn(&str) -> bool) -> Vec<Action> {
        self.on_executor_message(message, is_busy);
        std::mem::take(&mut self.wire.actions)
    }

    /// Whether a request is held, or was and has no reply yet. If the host's input ends meanwhile, keep the
    /// executor's open until this is false.
    pub fn is_holding(&self) -> bool {
        !self.wire.released.is_empty() || self.chats.values().any(|chat| chat.hold.is_some())
    }

    /// Call this when the executor's output has ended. It answers each request that will get no other reply.
    pub fn executor_ended(&mut self) -> Vec<Action> {
        let unsent = Error::new(Code::MessageStopped, "the executor ended before this request was sent");
        for request in self.chats.drain().filter_map(|(_, chat)| chat.hold).flat_map(Backlog::into_requests) {
            let fate = self.wire.refuse(&request, &unsent);
            self.wire.carry_out(fate);
        }
        // A program that has never answered `initialize` may not be one that answers at all.
        let is_due = |(id, awaited): &(String, Awaited)| {
            !matches!(awaited, Awaited::Own { .. }) && (self.is_initialized || self.wire.released.contains(id))
        };
        let mut ids: Vec<String> =
            std::mem::take(&mut self.wire.awaited).into_iter().filter(is_due).map(|(id, _)| id).collect();
        ids.sort();
        let unanswered = Error::new(Code::ExecutorEnded, "the executor ended before it had answered this request");
        let reply =
            |id: &String| wire::error_reply(&serde_json::from_str(id).unwrap_or_default(), &unanswered).to_string();
        self.wire.actions.extend(ids.iter().map(reply).map(Action::ToHost));
        self.wire.released.clear();
        std::mem::take(&mut self.wire.actions)
    }

    fn desk<'a>(&'a mut self, name: &'a str) -> Option<Desk<'a>> {
        Some(Desk { name, chat: self.chats.get_mut(name)?, rules: &self.rules, wire: &mut self.wire })
    }
}
