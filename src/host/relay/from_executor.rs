//! Learns from the executor's replies and notifications.

use super::{
    Action, Envelope, Relay,
    chat::{Chat, Selection, Stage, Usage},
    desk::{Backlog, stopped},
    methods::{Kind, Opening},
    wire::{Awaited, Opener},
};
use serde_json::Value;

/// The notifications that tell us something.
pub(super) const WATCHED: [&str; 14] = [
    "turn/started",
    "turn/completed",
    "item/started",
    "item/completed",
    "thread/tokenUsage/updated",
    "thread/settings/updated",
    "thread/goal/updated",
    "thread/goal/cleared",
    "thread/reverted",
    "thread/status/changed",
    "thread/closed",
    "thread/archived",
    "thread/deleted",
    "warning",
];

/// Only this warning tells which model wrote a chat that is resumed with another.
const NAMES_THE_WRITER: &str = "This session was recorded with model `";
/// Of such warnings that come before their chat's reply, this many are kept.
const MAX_EARLY_WRITERS: usize = 1024;

impl Relay {
    pub(super) fn on_executor_message(&mut self, message: &[u8], is_busy: &dyn Fn(&str) -> bool) {
        let read = || serde_json::from_slice::<Value>(message).unwrap_or_default();
        match serde_json::from_slice(message) {
            Ok(Envelope { id: None, method: Some(method) }) => {
                // Our own resume draws that notice.
                let is_ours = method == "deprecationNotice"
                    && self.chats.values().flat_map(|chat| &chat.hold).any(Backlog::is_counting);
                if !is_ours && !self.hidden.iter().any(|hidden| *hidden == method) {
                    self.wire.actions.push(Action::PassOn);
                }
                if WATCHED.contains(&&*method) {
                    self.on_notification(&method, &read()["params"]);
                }
            }
            Ok(Envelope { id: Some(id), method: None }) => self.on_reply(&id.to_string(), read, is_busy),
            _ => self.wire.actions.push(Action::PassOn),
        }
    }

    fn on_reply(&mut self, id: &str, read: impl Fn() -> Value, is_busy: &dyn Fn(&str) -> bool) {
        self.wire.released.retain(|released| released != id);
        let awaited = self.wire.awaited.remove(id).unwrap_or(Awaited::Plain);
        if !matches!(awaited, Awaited::Own { .. }) {
            self.wire.actions.push(Action::PassOn);
        }
        match awaited {
            Awaited::Plain => {}
            Awaited::Initialize => self.is_initialized |= read().get("result").is_some(),
            Awaited::Own { chat } => {
                // Only after a round trip has the caller heard of all that came before it.
                if let Some(mut desk) = self.desk(&chat) {
                    desk.chat.is_busy_elsewhere = is_busy(&chat);
                    desk.on_own_reply(&read());
                    desk.chat.is_busy_elsewhere = false;
                }
            }
            Awaited::Opening(opener) => {
                self.open(&read()["result"], &opener);
                self.end_opening(&opener.chat);
            }
            Awaited::Change(change) => {
                let (name, kind, reply) = (change.chat.clone(), change.kind, read());
                if kind == Kind::Unsubscribe && reply.get("result").is_some() {
                    self.forget(&name);
                } else if let Some(mut desk) = self.desk(&name) {
                    desk.on_reply(change, reply.get("result"));
                }
            }
        }
    }

    fn on_notification(&mut self, method: &str, params: &Value) {
        let Some(name) = params["threadId"].as_str() else { return };
        let has_ended = matches!(method, "thread/closed" | "thread/archived" | "thread/deleted")
            || params["status"]["type"] == "notLoaded";
        // A chat that is unloaded just as it is resumed comes back with the reply.
        if has_ended && self.chats.get(name).is_some_and(|chat| chat.stage != Stage::Opening) {
            return self.forget(name);
        }
        if let Some(rest) = params["message"].as_str().and_then(|warning| warning.strip_prefix(NAMES_THE_WRITER)) {
            self.note_writer(name, rest.split('`').next().unwrap_or_default());
        }
        if let Some(mut desk) = self.desk(name) {
            desk.on_notification(method, params);
        }
    }

    fn note_writer(&mut self, name: &str, writer: &str) {
        match self.chats.get_mut(name) {
            Some(chat) => chat.writer = Some(writer.into()),
            None if self.early_writers.len() < MAX_EARLY_WRITERS => {
                _ = self.early_writers.insert(name.into(), writer.into())
            }
            None => {}
        }
    }

    fn open(&mut self, result: &Value, opener: &Opener) {
        let (Some(name), Some(model)) = (result["thread"]["id"].as_str(), result["model"].as_str()) else { return };
        let is_whole_fork = opener.opening == Opening::Fork && !opener.is_cut;
        let source = self.chats.get(&opener.chat).filter(|_| is_whole_fork);
        let writer = match opener.opening {
            Opening::Start => Some(model.into()),
            // Without a warning, the history is that model's. But a warning may still come.
            Opening::Resume => self.early_writers.remove(name).or((!opener.names_model).then(|| model.into())),
            // A fork gets the configured model, whichever wrote its source.
            Opening::Fork => source.and_then(|source| source.writer.clone()),
        };
        // The SDK can't be asked about an ephemeral fork.
        let sources_usage = source.map(|source| source.usage).filter(|_| result["thread"]["ephemeral"] == true);
        let chat: &mut Chat = self.chats.entry(name.into()).or_default();
        chat.agree(Selection { model: model.into(), level: result["reasoningEffort"].as_str().map(Into::into) });
        if chat.stage != Stage::Opening {
            return;
        }
        chat.is_restored = opener.opening != Opening::Start;
        chat.stage = if chat.is_restored { Stage::Loading } else { Stage::Open };
        chat.writer = chat.writer.take().or(writer);
        chat.source = (is_whole_fork && chat.writer.is_none()).then(|| opener.chat.clone());
        chat.is_in_turn |= result["thread"]["status"]["type"] == "active";
        if chat.is_restored && opener.is_bare && chat.usage == Usage::Little {
            chat.usage = sources_usage.filter(|usage| matches!(usage, Usage::Tokens(_))).unwrap_or(Usage::Unknown);
        }
    }

    /// What waited for a resume goes on, also if that has failed, or has given another chat.
    fn end_opening(&mut self, name: &str) {
        match self.chats.get(name).map(|chat| chat.stage) {
            Some(Stage::Opening) if self.wire.is_resuming(name) => {}
            Some(Stage::Opening) => {
                for request in
                    self.chats.remove(name).and_then(|chat| chat.hold).into_iter().flat_map(Backlog::into_requests)
                {
                    let fate = self.wire.forward(request, Awaited::Plain);
                    self.wire.carry_out(fate);
                }
            }
            _ => self.desk(name).into_iter().for_each(|mut desk| desk.go_on_if_waiting()),
        }
    }

    /// Drops all that is known of a chat, and answers what was waiting for it.
    fn forget(&mut self, name: &str) {
        let hold = self.chats.remove(name).and_then(|chat| chat.hold);
        // The host may have asked for it again already, and then its requests wait for that.
        let is_resuming = self.wire.is_resuming(name);
        if is_resuming {
            self.chats.insert(name.into(), Chat::default());
        }
        for request in hold.into_iter().flat_map(Backlog::into_requests) {
            let fate =
                if is_resuming { self.on_chats_request(request) } else { self.wire.refuse(&request, &stopped()) };
            self.wire.carry_out(fate);
        }
    }
}
