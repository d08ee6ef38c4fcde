//! Decides what becomes of each of the host's requests.

use super::{Action, Awaited, Envelope, Relay, RelayEvent, chat::Selection, from_executor::WATCHED, request::Request};
use crate::{Code, Error};
use serde_json::{Value, json};

const OPENINGS: [&str; 3] = ["thread/start", "thread/resume", "thread/fork"];
const SELECTIONS: [&str; 3] = ["turn/start", "thread/settings/update", "turn/settings/update"];
/// These may start a turn or change the history, so they too wait for a recovery.
const OTHER_CHANGES: [&str; 6] = [
    "thread/compact/start",
    "review/start",
    "thread/shellCommand",
    "thread/goal/set",
    "thread/rollback",
    "thread/revert",
];

impl Relay {
    pub(super) fn on_host_message(&mut self, envelope: Envelope, message: &[u8]) -> Option<()> {
        let (id, method) = (envelope.id?, envelope.method?);
        let read = || Request::parse(message);
        match &*method {
            "initialize" => self.initialize(&read()?),
            "turn/interrupt" => self.stop(&*read()?),
            "thread/unsubscribe" => {
                self.forget(read()?["params"]["threadId"].as_str()?);
                None
            }
            method if OPENINGS.contains(&method) => {
                let names_model = read().is_some_and(|request| {
                    request["params"]["model"].is_string() || request["params"]["config"]["model"].is_string()
                });
                let is_restored = method != "thread/start";
                self.awaited.insert(id.to_string(), Awaited::Opening { is_restored, names_model });
                None
            }
            method if SELECTIONS.contains(&method) || OTHER_CHANGES.contains(&method) => {
                let request = read()?;
                let name = request["params"]["threadId"].as_str()?.to_owned();
                self.decide(&name, request, Some(Action::PassOn))
            }
            _ => None,
        }
    }

    /// Asks for what we need and the host did not want. The host still does not see it.
    fn initialize(&mut self, request: &Request) -> Option<()> {
        let asked = request["params"]["capabilities"].clone();
        let mut needed = asked.as_object().cloned().unwrap_or_default();
        if let Some(Value::Array(unwanted)) = needed.get_mut("optOutNotificationMethods") {
            let watched = unwanted.extract_if(.., |name| WATCHED.iter().any(|watched| name == watched));
            self.hidden.extend(watched.filter_map(|name| name.as_str().map(String::from)));
        }
        // Selecting a model without a turn is experimental.
        if !self.is_patched && asked["experimentalApi"] != true {
            needed.insert("experimentalApi".into(), true.into());
            self.hidden.push("thread/settings/updated".into());
        }
        if self.hidden.is_empty() {
            return None;
        }
        self.actions.push(Action::ToExecutor(request.with_param("capabilities", &needed.into())?.text));
        Some(())
    }

    /// Refuses, holds or sends a request that changes a chat. `as_it_came` sends it without a rewrite.
    pub(super) fn decide(&mut self, name: &str, mut request: Request, mut as_it_came: Option<Action>) -> Option<()> {
        let chat = self.chats.get(name)?;
        let method = request["method"].as_str()?.to_owned();
        let is_message = method == "turn/start";
        if chat.hold.is_some() {
            return self.queue(name, request);
        }
        if is_message && chat.is_loading {
            return self.wait_for_loading(name, request);
        }

        let named = Named::by(&request);
        let model = named.model.unwrap_or_else(|| chat.selected.model.clone());
        let would_reach_model = match &*method {
            "turn/start" | "thread/compact/start" => true,
            "thread/settings/update" | "turn/settings/update" => chat.is_busy() && model != chat.selected.model,
            _ => false,
        };
        if would_reach_model && let Some(error) = chat.misfit(&self.catalog, &model) {
            self.refuse(name, &request, &error);
            return Some(());
        }

        let has_input = request["params"]["input"].as_array().is_some_and(|input| !input.is_empty());
        let needs_recovery = is_message
            && has_input
            && !self.is_patched
            && !chat.is_busy()
            && chat.needs_compaction(&self.catalog, &model);
        if needs_recovery && self.is_shared {
            let message = format!("this chat must be compacted first: select {model}, and call thread/compact/start");
            self.refuse(name, &request, &Error::new(Code::CompactionNeeded, message));
            return Some(());
        }

        let may_adjust = SELECTIONS.contains(&&*method) && named.level.is_none();
        if may_adjust && let Some(level) = chat.adjusted_level(&self.catalog, &model) {
            request = request.with_param("effort", &json!(level))?;
            as_it_came = None;
            self.actions.push(Action::Log(RelayEvent::LevelAdjusted { chat: name.into(), model, level }));
        }
        if needs_recovery { self.recover(name, request) } else { self.send(name, &request, as_it_came) }
    }

    pub(super) fn send(&mut self, name: &str, request: &Request, as_it_came: Option<Action>) -> Option<()> {
        let chat = self.chats.get_mut(name)?;
        let method = request["method"].as_str()?;
        let running = chat.reporter.clone().filter(|_| method == "turn/settings/update");
        let selection = Named::by(request)
            .over(&running.map_or_else(|| chat.selected.clone(), |model| Selection { model, level: None }));
        match method {
            "turn/start" | "thread/settings/update" => chat.propose(selection.clone()),
            "thread/compact/start" => chat.is_turn_due = true,
            _ => {}
        }
        chat.open_requests += usize::from(may_start_turn(method));
        let change = Awaited::Change { chat: name.into(), method: method.into(), selection };
        self.awaited.insert(request["id"].to_string(), change);
        self.actions.push(as_it_came.unwrap_or_else(|| Action::ToExecutor(request.text.clone())));
        Some(())
    }
}

pub(super) fn may_start_turn(method: &str) -> bool {
    !matches!(method, "thread/settings/update" | "turn/settings/update")
}

/// The model and level that a request names.
pub(super) struct Named {
    model: Option<String>,
    /// The inner `None` names the model's default.
    level: Option<Option<String>>,
}

impl Named {
    pub(super) fn by(request: &Value) -> Self {
        let text = |value: &Value| value.as_str().map(String::from);
        let params = &request["params"];
        // A collaboration mode replaces both.
        match &params["collaborationMode"]["settings"] {
            Value::Null => Self { model: text(&params["model"]), level: text(&params["effort"]).map(Some) },
            mode => Self { model: text(&mode["model"]), level: Some(text(&mode["reasoning_effort"])) },
        }
    }

    pub(super) fn over(self, earlier: &Selection) -> Selection {
        Selection {
            model: self.model.unwrap_or_else(|| earlier.model.clone()),
            level: self.level.unwrap_or_else(|| earlier.level.clone()),
        }
    }
}
