//! Deals with the requests for one chat, in their order: sends, refuses, or holds them while it does what they need.

use super::{
    RelayEvent,
    chat::{Chat, Selection, Stage, Usage, is_compaction},
    methods::Kind,
    request::{Course, Request},
    rules::{Rules, Verdict},
    wire::{Awaited, Change, Fate, Wire},
};
use crate::{Code, Error};
use serde_json::{Value, json};

/// The most requests that wait behind one chat's held message.
const QUEUE_LIMIT: usize = 64;

#[derive(Debug)]
pub(super) struct Backlog {
    /// `None` once it has been stopped.
    message: Option<Request>,
    step: Awaiting,
    /// The id of our request for this step. A reply to any other is late.
    request: Value,
    queue: Vec<Request>,
}

#[derive(Debug)]
enum Awaiting {
    /// For a reply to the host.
    Waiting,
    /// A resume with the chat's turns makes the SDK tell its usage.
    Counting,
    /// What follows the reply to a resume comes before the reply to a later request.
    Loading,
    Tracing,
    Selecting(Selection),
    Compacting(Compaction),
}

#[derive(Debug, Default)]
struct Compaction {
    turn: Option<Value>,
    has_begun: bool,
    has_item: bool,
}

impl Backlog {
    pub(super) fn is_counting(&self) -> bool {
        matches!(self.step, Awaiting::Counting)
    }

    pub(super) fn into_requests(self) -> impl Iterator<Item = Request> {
        self.message.into_iter().chain(self.queue)
    }
}

pub(super) fn stopped() -> Error {
    Error::new(Code::MessageStopped, "the chat was stopped before this request was sent")
}

pub(super) struct Desk<'a> {
    pub(super) name: &'a str,
    pub(super) chat: &'a mut Chat,
    pub(super) rules: &'a Rules,
    pub(super) wire: &'a mut Wire,
}

impl Desk<'_> {
    pub(super) fn take(&mut self, mut request: Request) -> Fate {
        if request.kind() == Kind::Stop {
            return self.stop(request);
        }
        if let Some(hold) = &mut self.chat.hold {
            if hold.queue.len() >= QUEUE_LIMIT {
                return self
                    .wire
                    .refuse(&request, &Error::over_limit("this chat's queue", QUEUE_LIMIT as u64, "requests"));
            }
            request.course = Course::Held;
            hold.queue.push(request);
            return Fate::Held;
        }
        let (step, id) = match self.rules.judge(self.chat, &request) {
            Verdict::Refuse(error) => return self.wire.refuse(&request, &error),
            Verdict::Send => {
                self.adjust_level(&mut request);
                return self.send(request);
            }
            Verdict::Wait => (Awaiting::Waiting, Value::Null),
            Verdict::Load => self.load(),
            Verdict::Count => (Awaiting::Counting, self.ask("thread/resume", json!({}))),
            Verdict::Trace => {
                let source = self.chat.source.take();
                (Awaiting::Tracing, self.ask("thread/read", json!({ "threadId": source })))
            }
            Verdict::Recover => {
                self.adjust_level(&mut request);
                let selection = request.selection_over(&self.chat.selected);
                self.wire.log(RelayEvent::Recovering { chat: self.name.into(), model: selection.model.clone() });
                let id =
                    self.ask("thread/settings/update", json!({ "model": selection.model, "effort": selection.level }));
                (Awaiting::Selecting(selection), id)
            }
        };
        request.course = Course::Held;
        self.chat.hold = Some(Backlog { message: Some(request), step, request: id, queue: Vec::new() });
        Fate::Held
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.wire.ask(self.name, method, params)
    }

    fn load(&mut self) -> (Awaiting, Value) {
        (Awaiting::Loading, self.ask("thread/goal/get", json!({})))
    }

    fn adjust_level(&mut self, request: &mut Request) {
        let model = request.selection_over(&self.chat.selected).model;
        if request.can_select()
            && !request.names_level()
            && let Some(level) = self.rules.adjusted_level(self.chat, &model)
        {
            request.set_param("effort", Some(json!(level)));
            self.wire.log(RelayEvent::LevelAdjusted { chat: self.name.into(), model, level });
        }
    }

    fn send(&mut self, request: Request) -> Fate {
        let chat = &mut *self.chat;
        let kind = request.kind();
        let running = chat.running.clone().filter(|_| kind == Kind::SelectionForTurn);
        let selection = request
            .selection_over(&running.map_or_else(|| chat.selected.clone(), |model| Selection { model, level: None }));
        if request.can_select() && kind != Kind::SelectionForTurn {
            chat.propose(selection.clone());
        }
        chat.is_turn_due |= kind == Kind::Compaction;
        chat.is_stopping |= kind == Kind::Stop && chat.is_in_turn;
        chat.open_requests += usize::from(kind.may_start_turn());
        chat.unsettled += usize::from(must_settle(kind, request.method()));
        let change = Change { chat: self.name.into(), kind, method: request.method().into(), selection };
        self.wire.forward(request, Awaited::Change(change))
    }

    /// The SDK's reply to a request of the host's. `result` is `None` for an error.
    pub(super) fn on_reply(&mut self, Change { kind, method, selection, .. }: Change, result: Option<&Value>) {
        let chat = &mut *self.chat;
        chat.open_requests = chat.open_requests.saturating_sub(kind.may_start_turn().into());
        chat.unsettled = chat.unsettled.saturating_sub(must_settle(kind, &method).into());
        if method == "turn/start" || kind == Kind::Selection {
            chat.settle(result.map(|_| selection.clone()));
        }
        match (result, kind, &*method) {
            (None, Kind::Compaction, _) => chat.is_turn_due = false,
            (_, Kind::Stop, _) => {
                // The turn's end follows at once if it comes at all, so one more round trip is wait enough.
                if std::mem::take(&mut chat.is_stopping) {
                    chat.stage = Stage::Loading;
                }
            }
            (Some(result), Kind::SelectionForTurn, _) if result["status"] != "targetUnavailable" => {
                chat.running = Some(selection.model)
            }
            (Some(_), Kind::Rewind, _) => chat.rewind(),
            (Some(result), _, "thread/goal/set") => chat.observe("thread/goal/updated", result),
            (Some(_), _, "thread/goal/clear") => chat.has_active_goal = false,
            (Some(result), _, "review/start") if result["reviewThreadId"] != self.name => {}
            // The reply may come before its turn begins, or after it has ended.
            (Some(result), Kind::Turn | Kind::SideTurn, _) if result["turn"].is_object() => {
                chat.is_in_turn |= result["turn"]["id"] != chat.last_ended_turn;
            }
            _ => {}
        }
        self.go_on_if_waiting();
    }

    pub(super) fn go_on_if_waiting(&mut self) {
        if let Some(hold) = self.chat.hold.take_if(|hold| matches!(hold.step, Awaiting::Waiting)) {
            self.release(hold.into_requests());
        }
    }

    pub(super) fn on_own_reply(&mut self, reply: &Value) {
        let Some(mut hold) = self.chat.hold.take_if(|hold| hold.request == reply["id"]) else { return };
        match (&hold.step, reply.get("error")) {
            (Awaiting::Counting, failure) => {
                if self.chat.usage == Usage::Unknown {
                    self.chat.usage = if failure.is_some() { Usage::Unknowable } else { Usage::Little };
                }
                (hold.step, hold.request) = self.load();
            }
            // Older builds do not say.
            (Awaiting::Tracing, _) => {
                self.chat.writer =
                    self.chat.writer.take().or(reply["result"]["thread"]["model"].as_str().map(Into::into));
                return self.release(hold.into_requests());
            }
            // A build without goals answers with an error, which serves as well.
            (Awaiting::Loading | Awaiting::Waiting, _) => {
                self.chat.stage = Stage::Open;
                self.chat.observe("thread/goal/updated", &reply["result"]);
                return self.release(hold.into_requests());
            }
            (_, Some(error)) => return self.fail(hold, error["message"].as_str().unwrap_or("the SDK refused")),
            (Awaiting::Selecting(selection), None) => {
                self.chat.agree(selection.clone());
                if hold.message.is_none() || self.chat.is_busy() {
                    return self.submit(hold);
                }
                hold.request = self.ask("thread/compact/start", json!({}));
                hold.step = Awaiting::Compacting(Compaction::default());
            }
            // The empty reply proves nothing.
            (Awaiting::Compacting(_), None) => {}
        }
        self.chat.hold = Some(hold);
    }

    pub(super) fn on_notification(&mut self, method: &str, params: &Value) {
        self.chat.observe(method, params);
        let Some(Backlog { step: Awaiting::Compacting(compaction), message, .. }) = &mut self.chat.hold else {
            return if method == "turn/completed" {
                self.go_on_if_waiting()
            };
        };
        if method == "turn/started" {
            compaction.turn.get_or_insert_with(|| params["turn"]["id"].clone());
        }
        let Some(turn) = compaction.turn.clone() else { return };
        let is_our_item = is_compaction(params) && params["turnId"] == turn;
        match method {
            "item/started" if is_our_item => {
                compaction.has_begun = true;
                if message.is_none() {
                    self.ask("turn/interrupt", json!({ "turnId": turn }));
                }
            }
            "item/completed" if is_our_item => compaction.has_item = true,
            "turn/completed" if params["turn"]["id"] == turn => {
                let has_succeeded = compaction.has_item && params["turn"]["status"] == "completed";
                self.end_compaction(has_succeeded, params["turn"]["error"]["message"].as_str());
            }
            _ => {}
        }
    }

    fn end_compaction(&mut self, has_succeeded: bool, cause: Option<&str>) {
        let Some(hold) = self.chat.hold.take() else { return };
        if !has_succeeded {
            self.chat.compaction_failed |= hold.message.is_some();
            return self.fail(hold, cause.unwrap_or("it did not finish"));
        }
        if hold.message.is_some() {
            self.wire.log(RelayEvent::Recovered { chat: self.name.into() });
        }
        self.submit(hold);
    }

    /// The host's Stop. While we hold, it names no turn that we could trust, since the host has not been given one.
    fn stop(&mut self, request: Request) -> Fate {
        let may_have_turn = self.chat.is_busy() || self.chat.stage == Stage::Opening;
        let Some(hold) = &mut self.chat.hold else { return self.send(request) };
        let (own_turn, has_other_turn) = match &hold.step {
            Awaiting::Compacting(own) => (own.turn.clone().filter(|_| own.has_begun && hold.message.is_some()), false),
            _ => (None, may_have_turn),
        };
        let starts_turn = |request: &mut Request| request.kind().may_start_turn();
        let messages: Vec<Request> =
            hold.message.take_if(starts_turn).into_iter().chain(hold.queue.extract_if(.., starts_turn)).collect();
        for message in messages {
            let fate = self.wire.refuse(&message, &stopped());
            self.wire.carry_out(fate);
        }
        if has_other_turn {
            return self.send(request);
        }
        if let Some(turn) = own_turn {
            self.ask("turn/interrupt", json!({ "turnId": turn }));
        }
        Fate::Answered(json!({ "id": request.id(), "result": {} }))
    }

    fn submit(&mut self, hold: Backlog) {
        if let Some(message) = hold.message {
            let fate = self.send(message);
            self.wire.carry_out(fate);
        }
        self.release(hold.queue);
    }

    fn fail(&mut self, hold: Backlog, cause: &str) {
        if let Some(message) = &hold.message {
            let error = Error::new(Code::RecoveryFailed, format!("the chat could not be compacted: {cause}"));
            let fate = self.wire.refuse(message, &error);
            self.wire.carry_out(fate);
        }
        self.release(hold.queue);
    }

    fn release(&mut self, requests: impl IntoIterator<Item = Request>) {
        for request in requests {
            let fate = self.take(request);
            self.wire.carry_out(fate);
        }
    }
}

/// Whether its reply can change the verdict on a later request.
fn must_settle(kind: Kind, method: &str) -> bool {
    matches!(kind, Kind::Rewind | Kind::Selection | Kind::Unsubscribe) || method == "thread/goal/clear"
}
