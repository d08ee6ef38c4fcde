//! Chats, stops, failures and late replies in any order, against a model of the SDK.

use super::*;
use proptest::prelude::*;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

const CHATS: [&str; 2] = ["a", "b"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    None,
    Host,
    Executor,
}

struct Turn {
    id: String,
    is_compaction: bool,
}

/// Both ends of the connection, and the messages on their way.
#[derive(Default)]
struct Ends {
    inbox: VecDeque<Value>,
    outbox: VecDeque<Value>,
    late_replies: VecDeque<Value>,
    turns: BTreeMap<String, Turn>,
    turns_begun: u64,
    /// How often each of the host's requests has been answered.
    answers: Vec<u32>,
    messages: Vec<(u64, &'static str)>,
    /// Requests that have been sent or stopped, and must not be sent from now on.
    spent: BTreeSet<u64>,
}

impl Ends {
    fn deliver(&mut self, routed: Routed) {
        for message in routed.to_executor {
            assert!(message["id"].as_u64().is_none_or(|id| self.spent.insert(id)), "sent twice or after a stop");
            self.inbox.push_back(message);
        }
        for reply in routed.to_host.iter().filter(|message| message.get("id").is_some()) {
            self.answers[reply["id"].as_u64().expect("the host got a reply of ours") as usize] += 1;
        }
    }

    fn ask(&mut self, relay: &mut Relay, chat: &str, method: &str, params: Value) -> u64 {
        let id = self.answers.len() as u64;
        self.answers.push(0);
        self.deliver(host(relay, request(id, chat, method, params)));
        id
    }

    fn begin(&mut self, chat: &str, is_compaction: bool) {
        self.turns_begun += 1;
        let id = self.turns_begun.to_string();
        self.outbox.push_back(turn(chat, "turn/started", &id, "inProgress"));
        self.outbox.extend(is_compaction.then(|| compaction(chat, "item/started", &id)));
        self.turns.insert(chat.into(), Turn { id, is_compaction });
    }

    fn end(&mut self, chat: &str, status: &str) {
        let Some(Turn { id, is_compaction }) = self.turns.remove(chat) else { return };
        if status == "completed" {
            let full = usage(chat, 9000 + self.turns_begun);
            self.outbox.push_back(if is_compaction { compaction(chat, "item/completed", &id) } else { full });
        }
        self.outbox.push_back(turn(chat, "turn/completed", &id, status));
    }

    fn execute(&mut self, is_refused: bool, is_late: bool) {
        let Some(request) = self.inbox.pop_front() else { return };
        let (id, chat) = (&request["id"], request["params"]["threadId"].as_str().unwrap());
        let mut reply = json!({ "id": id, "result": {} });
        match request["method"].as_str().unwrap() {
            _ if is_refused => reply = json!({ "id": id, "error": { "message": "no" } }),
            "turn/start" => {
                if !self.turns.contains_key(chat) {
                    self.begin(chat, false);
                }
                assert!(!self.turns[chat].is_compaction, "a message overtook its compaction");
                reply["result"] = json!({ "turn": { "id": self.turns[chat].id } });
            }
            "thread/resume" => {
                reply["result"] = json!({ "thread": { "id": chat }, "model": "gpt-large" });
                self.outbox.extend(request["params"]["excludeTurns"].is_null().then(|| usage(chat, 9000)));
            }
            "thread/compact/start" => {
                assert!(!self.turns.contains_key(chat), "a compaction interrupted a turn");
                self.begin(chat, true);
            }
            "turn/interrupt" if self.turns.get(chat).is_some_and(|turn| request["params"]["turnId"] == turn.id) => {
                assert!(self.turns[chat].is_compaction, "the relay interrupted a user's turn");
                self.end(chat, "interrupted");
            }
            _ => {}
        }
        if is_late { self.late_replies.push_back(reply) } else { self.outbox.push_back(reply) }
    }

    /// Lets the SDK work until it has nothing left to do, or `is_enough`.
    fn work_off(&mut self, relay: &mut Relay, is_enough: impl Fn(&Relay) -> bool) {
        while self.inbox.len() + self.outbox.len() + self.late_replies.len() + self.turns.len() > 0 && !is_enough(relay)
        {
            for (kind, chat) in [(5, "a"), (10, "a"), (10, "b"), (12, "a"), (20, "a")] {
                self.step(relay, kind, chat);
            }
        }
    }

    fn step(&mut self, relay: &mut Relay, kind: u8, chat: &'static str) {
        match kind {
            0..2 => {
                let model = if kind == 0 || chat == "a" { "gpt-small" } else { "gpt-large" };
                let id = self.ask(relay, chat, "turn/start", json!({ "model": model, "input": ["hello"] }));
                self.messages.push((id, chat));
            }
            2 => {
                self.spent.extend(self.messages.iter().filter(|(_, own)| *own == chat).map(|(id, _)| id));
                self.ask(relay, chat, "turn/interrupt", json!({ "turnId": "" }));
            }
            3..9 => self.execute(kind == 3, kind == 4),
            9..12 => self.end(chat, if kind == 9 { "failed" } else { "completed" }),
            12 => self.outbox.extend(self.late_replies.pop_back()),
            13 => _ = self.ask(relay, chat, "thread/resume", json!({ "excludeTurns": true })),
            14 => {
                let others = ["thread/revert", "thread/goal/clear", "thread/read", "thread/settings/update"];
                self.ask(relay, chat, others[self.answers.len() % others.len()], json!({}));
            }
            _ => {
                if let Some(message) = self.outbox.pop_front() {
                    self.deliver(executor(relay, message));
                }
            }
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(1000))]

    #[test]
    fn every_request_gets_one_answer_and_no_turn_is_harmed(
        steps in prop::collection::vec((0..30u8, 0..2usize), 0..200),
        ending in prop::sample::select(&[Ending::None, Ending::Host, Ending::Executor]),
    ) {
        let mut relay = Relay::new(catalog(), &[]);
        host(&mut relay, json!({ "id": 0, "method": "initialize", "params": {} }));
        executor(&mut relay, json!({ "id": 0, "result": {} }));
        open(&mut relay, "a", "thread/start", "gpt-large", None);
        executor(&mut relay, usage("a", 9000));
        let mut ends = Ends::default();
        ends.ask(&mut relay, "b", "thread/resume", json!({ "excludeTurns": true }));
        for (kind, chat) in steps {
            ends.step(&mut relay, kind, CHATS[chat]);
        }
        match ending {
            Ending::None => ends.work_off(&mut relay, |_| false),
            Ending::Host => ends.work_off(&mut relay, |relay| !relay.is_holding()),
            Ending::Executor => {}
        }
        prop_assert!(ending == Ending::Executor || !relay.is_holding());
        let last = route(relay.executor_ended(), Value::Null, false);
        prop_assert!(ending != Ending::None || last.to_host.is_empty());
        ends.deliver(last);
        prop_assert!(ends.answers.iter().all(|count| *count == 1), "{:?}", ends.answers);
    }
}
