//! Learns from the executor's replies and notifications.

use super::{Action, Awaited, Envelope, Relay, chat::Selection, from_host::may_start_turn};
use serde_json::Value;

/// The notifications that tell us something.
pub(super) const WATCHED: [&str; 13] = [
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
];

impl Relay {
    pub(super) fn on_executor_message(&mut self, envelope: Envelope, message: &[u8]) -> Option<()> {
        let read = || serde_json::from_slice::<Value>(message).unwrap_or_default();
        match (envelope.id, envelope.method) {
            (None, Some(method)) if WATCHED.contains(&&*method) => {
                if !self.hidden.iter().any(|hidden| *hidden == method) {
                    self.actions.push(Action::PassOn);
                }
                self.on_notification(&method, &read()["params"]);
                Some(())
            }
            (Some(id), None) => {
                match self.awaited.remove(&id.to_string())? {
                    Awaited::Own { chat } => {
                        self.on_own_reply(&chat, &read());
                        return Some(());
                    }
                    Awaited::Opening { is_restored, names_model } => {
                        self.open(&read()["result"], is_restored, names_model)
                    }
                    Awaited::Change { chat, method, selection } => self.on_change(&chat, &method, selection, &read()),
                };
                None
            }
            _ => None,
        }
    }

    fn on_notification(&mut self, method: &str, params: &Value) -> Option<()> {
        let name = params["threadId"].as_str()?;
        let has_ended = matches!(method, "thread/closed" | "thread/archived" | "thread/deleted");
        if has_ended || params["status"]["type"] == "notLoaded" {
            return self.forget(name);
        }
        self.chats.get_mut(name)?.observe(method, params);
        self.follow_compaction(name, method, params)
    }

    fn open(&mut self, result: &Value, is_restored: bool, names_model: bool) -> Option<()> {
        let (name, model) = (result["thread"]["id"].as_str()?, result["model"].as_str()?);
        let is_new = !self.chats.contains_key(name);
        let chat = self.chats.entry(name.into()).or_default();
        chat.agree(Selection { model: model.into(), level: result["reasoningEffort"].as_str().map(Into::into) });
        if is_new {
            chat.reporter = (!is_restored || !names_model).then(|| model.into());
            chat.is_in_turn = result["thread"]["status"]["type"] == "active";
            chat.is_restored = is_restored;
            chat.is_loading = is_restored;
        }
        Some(())
    }

    fn on_change(&mut self, name: &str, method: &str, selection: Selection, reply: &Value) -> Option<()> {
        let chat = self.chats.get_mut(name)?;
        chat.open_requests = chat.open_requests.saturating_sub(may_start_turn(method).into());
        if matches!(method, "turn/start" | "thread/settings/update") {
            chat.settle(reply.get("result").map(|_| selection.clone()));
        }
        match (reply.get("result"), method) {
            (None, "thread/compact/start") => chat.is_turn_due = false,
            (Some(result), "turn/settings/update") if result["status"] != "targetUnavailable" => {
                chat.reporter = Some(selection.model)
            }
            (Some(_), "thread/rollback" | "thread/revert") => chat.forget_usage(),
            (Some(result), "thread/goal/set") => chat.observe("thread/goal/updated", result),
            // The reply may come before its turn begins, or after it has ended.
            (Some(result), "turn/start") => chat.is_in_turn |= result["turn"]["id"] != chat.last_ended_turn,
            (Some(result), "review/start") if result["reviewThreadId"] == name => {
                chat.is_in_turn |= result["turn"]["id"] != chat.last_ended_turn;
            }
            _ => {}
        }
        Some(())
    }
}
