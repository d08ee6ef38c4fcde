//! What leaves the relay, and which replies it waits for.

use super::{
    Action, RelayEvent,
    chat::Selection,
    methods::{Kind, Opening},
    request::{Course, Request},
};
use crate::Error;
use serde_json::{Value, json};
use std::collections::HashMap;

/// What becomes of a message of the host's. Each way through the rules must name one, so none is lost.
#[must_use]
pub(super) enum Fate {
    Forwarded(Action),
    Answered(Value),
    /// A chat's hold owns it now.
    Held,
}

#[derive(Debug)]
pub(super) enum Awaited {
    /// Only that it gets a reply matters.
    Plain,
    Initialize,
    Opening(Opener),
    Change(Change),
    /// Ours. The host never sees the reply.
    Own {
        chat: String,
    },
}

/// A request that opens a chat.
#[derive(Debug)]
pub(super) struct Opener {
    pub(super) opening: Opening,
    /// The one that a resume or a fork names.
    pub(super) chat: String,
    pub(super) names_model: bool,
    /// It asks for no turns, and then the SDK tells no usage.
    pub(super) is_bare: bool,
    /// A fork that leaves later turns out.
    pub(super) is_cut: bool,
}

#[derive(Debug)]
pub(super) struct Change {
    pub(super) chat: String,
    pub(super) kind: Kind,
    pub(super) method: String,
    /// It holds if the SDK agrees.
    pub(super) selection: Selection,
}

#[derive(Debug, Default)]
pub(super) struct Wire {
    pub(super) actions: Vec<Action>,
    /// By the JSON of their ids.
    pub(super) awaited: HashMap<String, Awaited>,
    /// The ids among those of requests that were held before they were sent.
    pub(super) released: Vec<String>,
    own_requests: u64,
}

impl Wire {
    pub(super) fn carry_out(&mut self, fate: Fate) {
        match fate {
            Fate::Forwarded(action) => self.actions.push(action),
            Fate::Answered(reply) => self.actions.push(Action::ToHost(reply.to_string())),
            Fate::Held => {}
        }
    }

    pub(super) fn forward(&mut self, request: Request, awaited: Awaited) -> Fate {
        let id = request.id().to_string();
        if request.course == Course::Held {
            self.released.push(id.clone());
        }
        self.awaited.insert(id, awaited);
        Fate::Forwarded(request.into_action())
    }

    pub(super) fn refuse(&mut self, request: &Request, error: &Error) -> Fate {
        self.log(RelayEvent::Refused {
            chat: request.chat().into(),
            code: error.code().as_str(),
            message: error.to_string(),
        });
        Fate::Answered(error_reply(request.id(), error))
    }

    /// Sends a request of our own, and gives its id.
    pub(super) fn ask(&mut self, chat: &str, method: &str, mut params: Value) -> Value {
        self.own_requests += 1;
        let id = json!(format!("gateway-install/{}", self.own_requests));
        if params["threadId"].is_null() {
            params["threadId"] = chat.into();
        }
        self.awaited.insert(id.to_string(), Awaited::Own { chat: chat.into() });
        self.actions.push(Action::ToExecutor(json!({ "id": id, "method": method, "params": params }).to_string()));
        id
    }

    pub(super) fn is_resuming(&self, name: &str) -> bool {
        self.awaited
            .values()
            .any(|awaited| matches!(awaited, Awaited::Opening(Opener { opening: Opening::Resume, chat, .. }) if chat == name))
    }

    pub(super) fn log(&mut self, event: RelayEvent) {
        self.actions.push(Action::Log(event));
    }
}

pub(crate) fn error_reply(id: &Value, error: &Error) -> Value {
    let data = json!({ "code": error.code().as_str(), "hint": error.hint() });
    json!({ "id": id, "error": { "code": -32000, "message": error.to_string(), "data": data } })
}
