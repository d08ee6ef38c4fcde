//! Holds a user's message back while its chat is compacted with the selected model.

use super::{
    Action, Relay, RelayEvent,
    chat::{Selection, is_compaction},
    from_host::Named,
    request::Request,
};
use crate::{Code, Error};
use serde_json::{Value, json};

/// The most requests that wait behind one chat's held message.
const QUEUE_LIMIT: usize = 64;

#[derive(Debug)]
pub(super) struct Hold {
    /// `None` once it has been stopped.
    message: Option<Request>,
    step: Step,
    /// The id of our request for this step. A reply to any other is late.
    request: Value,
    queue: Vec<Request>,
}

#[derive(Debug)]
enum Step {
    Loading,
    Selecting(Selection),
    Compacting(Compaction),
}

#[derive(Debug, Default)]
struct Compaction {
    turn: Option<Value>,
    has_begun: bool,
    has_item: bool,
}

fn stopped() -> Error {
    Error::new(Code::MessageStopped, "the chat was stopped before this request was sent")
}

impl Relay {
    /// The SDK reports a restored chat's usage after its reply to the resume, and so before any later reply.
    pub(super) fn wait_for_loading(&mut self, name: &str, message: Request) -> Option<()> {
        let request = self.ask(name, "thread/goal/get", json!({}));
        self.hold(name, Hold { message: Some(message), step: Step::Loading, request, queue: Vec::new() })
    }

    pub(super) fn recover(&mut self, name: &str, message: Request) -> Option<()> {
        let selection = Named::by(&message).over(&self.chats.get(name)?.selected);
        self.actions.push(Action::Log(RelayEvent::Recovering { chat: name.into(), model: selection.model.clone() }));
        let settings = json!({ "model": selection.model, "effort": selection.level });
        let request = self.ask(name, "thread/settings/update", settings);
        self.hold(name, Hold { message: Some(message), step: Step::Selecting(selection), request, queue: Vec::new() })
    }

    fn hold(&mut self, name: &str, hold: Hold) -> Option<()> {
        self.chats.get_mut(name)?.hold = Some(hold);
        Some(())
    }

    pub(super) fn queue(&mut self, name: &str, request: Request) -> Option<()> {
        let queue = &mut self.chats.get_mut(name)?.hold.as_mut()?.queue;
        if queue.len() < QUEUE_LIMIT {
            queue.push(request);
        } else {
            self.refuse(name, &request, &Error::over_limit("this chat's queue", QUEUE_LIMIT as u64, "requests"));
        }
        Some(())
    }

    pub(super) fn on_own_reply(&mut self, name: &str, reply: &Value) -> Option<()> {
        let chat = self.chats.get_mut(name)?;
        let mut hold = chat.hold.take_if(|hold| hold.request == reply["id"])?;
        match (&hold.step, reply.get("error")) {
            // A build without goals answers with an error, which serves as well.
            (Step::Loading, _) => {
                chat.is_loading = false;
                chat.observe("thread/goal/updated", &reply["result"]);
                self.release(name, hold.message.into_iter().chain(hold.queue))
            }
            (_, Some(error)) => self.fail(name, hold, error["message"].as_str().unwrap_or("the SDK refused")),
            (Step::Selecting(selection), None) => {
                chat.agree(selection.clone());
                if hold.message.is_none() || chat.is_busy() {
                    return self.submit(name, hold);
                }
                hold.request = self.ask(name, "thread/compact/start", json!({}));
                self.hold(name, Hold { step: Step::Compacting(Compaction::default()), ..hold })
            }
            // The empty reply proves nothing.
            (Step::Compacting(_), None) => self.hold(name, hold),
        }
    }

    pub(super) fn follow_compaction(&mut self, name: &str, method: &str, params: &Value) -> Option<()> {
        let chat = self.chats.get_mut(name)?;
        let Hold { step: Step::Compacting(compaction), message, .. } = chat.hold.as_mut()? else { return None };
        if method == "turn/started" {
            compaction.turn.get_or_insert_with(|| params["turn"]["id"].clone());
        }
        let turn = compaction.turn.clone()?;
        let is_our_item = is_compaction(params) && params["turnId"] == turn;
        match method {
            "item/started" if is_our_item => {
                compaction.has_begun = true;
                if message.is_none() {
                    self.ask(name, "turn/interrupt", json!({ "turnId": turn }));
                }
            }
            "item/completed" if is_our_item => compaction.has_item = true,
            "turn/completed" if params["turn"]["id"] == turn => {
                let has_succeeded = compaction.has_item && params["turn"]["status"] == "completed";
                let hold = chat.hold.take()?;
                if !has_succeeded {
                    chat.compaction_failed |= hold.message.is_some();
                    return self.fail(
                        name,
                        hold,
                        params["turn"]["error"]["message"].as_str().unwrap_or("it did not finish"),
                    );
                }
                if hold.message.is_some() {
                    self.actions.push(Action::Log(RelayEvent::Recovered { chat: name.into() }));
                }
                self.submit(name, hold);
            }
            _ => {}
        }
        Some(())
    }

    /// The host's Stop. It names no turn that we could trust, since the host has not been given one.
    pub(super) fn stop(&mut self, request: &Value) -> Option<()> {
        let name = request["params"]["threadId"].as_str()?;
        let chat = self.chats.get_mut(name)?;
        let is_busy = chat.is_busy();
        let hold = chat.hold.as_mut()?;
        let (own_turn, has_other_turn) = match &hold.step {
            Step::Compacting(own) => (own.turn.clone().filter(|_| own.has_begun && hold.message.is_some()), false),
            _ => (None, is_busy),
        };
        let messages = hold.queue.extract_if(.., |request| request["method"] == "turn/start");
        for message in hold.message.take().into_iter().chain(messages).collect::<Vec<_>>() {
            self.refuse(name, &message, &stopped());
        }
        if has_other_turn {
            return None;
        }
        if let Some(turn) = own_turn {
            self.ask(name, "turn/interrupt", json!({ "turnId": turn }));
        }
        self.actions.push(Action::ToHost(json!({ "id": request["id"], "result": {} }).to_string()));
        Some(())
    }

    /// Drops all that is known of a chat, and answers what was waiting for it.
    pub(super) fn forget(&mut self, name: &str) -> Option<()> {
        let hold = self.chats.remove(name)?.hold?;
        hold.message.iter().chain(&hold.queue).for_each(|request| self.refuse(name, request, &stopped()));
        Some(())
    }

    fn submit(&mut self, name: &str, hold: Hold) -> Option<()> {
        if let Some(message) = &hold.message {
            self.send(name, message, None);
        }
        self.release(name, hold.queue)
    }

    fn fail(&mut self, name: &str, hold: Hold, cause: &str) -> Option<()> {
        if let Some(message) = &hold.message {
            let error = Error::new(Code::RecoveryFailed, format!("the chat could not be compacted: {cause}"));
            self.refuse(name, message, &error);
        }
        self.release(name, hold.queue)
    }

    fn release(&mut self, name: &str, requests: impl IntoIterator<Item = Request>) -> Option<()> {
        requests.into_iter().try_for_each(|request| self.decide(name, request, None))
    }
}
