//! Decides what becomes of each of the host's messages.

use super::{
    Action, Envelope, Relay,
    from_executor::WATCHED,
    methods::{Kind, Opening},
    request::Request,
    wire::{Awaited, Fate, Opener},
};
use serde_json::Value;

impl Relay {
    pub(super) fn on_host_message(&mut self, message: &[u8]) -> Fate {
        let Ok(Envelope { id: Some(id), method: Some(method) }) = serde_json::from_slice(message) else {
            return Fate::Forwarded(Action::PassOn);
        };
        let opening = Opening::of(&method);
        let matters = method == "initialize" || opening.is_some() || Kind::of(&method).is_some();
        let Some(request) = matters.then(|| Request::parse(message)).flatten() else {
            self.wire.awaited.insert(id.to_string(), Awaited::Plain);
            return Fate::Forwarded(Action::PassOn);
        };
        match opening {
            Some(opening) => self.begin_opening(opening, request),
            None if method == "initialize" => self.initialize(request),
            None => self.on_chats_request(request),
        }
    }

    /// A chat that this connection has not opened, such as a sub-agent's, is none of our business.
    pub(super) fn on_chats_request(&mut self, request: Request) -> Fate {
        let name = request.chat().to_owned();
        match self.desk(&name) {
            Some(mut desk) => desk.take(request),
            None => self.wire.forward(request, Awaited::Plain),
        }
    }

    fn begin_opening(&mut self, opening: Opening, request: Request) -> Fate {
        let params = request.params();
        let chat = request.chat().to_owned();
        if opening == Opening::Resume {
            self.chats.entry(chat.clone()).or_default();
        }
        let awaited = Awaited::Opening(Opener {
            opening,
            chat,
            names_model: params["model"].is_string() || params["config"]["model"].is_string(),
            is_bare: params["excludeTurns"] == true,
            is_cut: params["lastTurnId"].is_string() || params["beforeTurnId"].is_string(),
        });
        self.wire.forward(request, awaited)
    }

    /// Asks for what we need and the host did not want. The host still does not see it.
    fn initialize(&mut self, mut request: Request) -> Fate {
        let asked = request.params()["capabilities"].clone();
        let mut needed = asked.as_object().cloned().unwrap_or_default();
        let known = self.hidden.len();
        if let Some(Value::Array(unwanted)) = needed.get_mut("optOutNotificationMethods") {
            let watched = unwanted.extract_if(.., |name| WATCHED.iter().any(|watched| name == watched));
            self.hidden.extend(watched.filter_map(|name| name.as_str().map(String::from)));
        }
        if self.rules.needs_experimental_api && asked["experimentalApi"] != true {
            needed.insert("experimentalApi".into(), true.into());
            self.hidden.push("thread/settings/updated".into());
        }
        if self.hidden.len() > known {
            request.set_param("capabilities", Some(needed.into()));
        }
        if self.is_initialized {
            // The SDK refuses a second one.
            self.hidden.truncate(known);
        }
        self.wire.forward(request, Awaited::Initialize)
    }
}
