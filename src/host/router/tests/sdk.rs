//! A model of a shared executor, as far as routing can tell. Its connections lag each on its own.

use crate::host::router::{Line, Standing};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet, VecDeque};

#[derive(Default)]
pub(super) struct Connection {
    pub(super) inbox: VecDeque<Value>,
    pub(super) outbox: VecDeque<Value>,
    is_initialized: bool,
}

#[derive(Default)]
pub(super) struct Chat {
    pub(super) subscribers: BTreeSet<Line>,
    pub(super) turn: Option<Turn>,
}

pub(super) struct Turn {
    id: String,
    is_compaction: bool,
    has_begun: bool,
    question: Option<Value>,
}

#[derive(Default)]
pub(super) struct Sdk {
    pub(super) standing: Standing,
    pub(super) is_told_to_stop: bool,
    pub(super) connections: BTreeMap<Line, Connection>,
    pub(super) chats: BTreeMap<String, Chat>,
    questions: u64,
    turns: u64,
}

impl Sdk {
    pub(super) fn close(&mut self, line: Line) {
        self.connections.remove(&line);
        self.chats.values_mut().for_each(|chat| _ = chat.subscribers.remove(&line));
    }

    fn send(&mut self, lines: impl IntoIterator<Item = Line>, message: &Value) {
        for line in lines {
            self.connections.get_mut(&line).unwrap().outbox.push_back(message.clone());
        }
    }

    fn notify(&mut self, chat: &str, method: &str, mut params: Value) {
        params["threadId"] = chat.into();
        let everybody = self.connections.iter().filter(|(_, it)| it.is_initialized).map(|(line, _)| *line);
        let lines =
            if method == "thread/status/changed" { everybody.collect() } else { self.chats[chat].subscribers.clone() };
        self.send(lines, &json!({ "method": method, "params": params }));
    }

    /// `is_locked` says whether another process has a chat.
    pub(super) fn execute(&mut self, line: Line, is_locked: impl Fn(&str) -> bool, fresh_name: String) {
        let connection = self.connections.get_mut(&line).unwrap();
        let Some(message) = connection.inbox.pop_front() else { return };
        let Some(method) = message["method"].as_str() else { return self.take_answer(&message) };
        if connection.is_initialized == (method == "initialize") {
            return connection.outbox.push_back(json!({ "id": message["id"], "error": { "message": "out of order" } }));
        }
        connection.is_initialized = true;
        let name = message["params"]["threadId"].as_str().map_or(fresh_name, String::from);
        let result = match (method, self.chats.get_mut(&name)) {
            ("initialized", _) => return,
            ("initialize" | "model/list", _) => Some(json!({})),
            ("thread/loaded/list", _) => Some(json!({ "data": self.chats.keys().collect::<Vec<_>>() })),
            ("thread/start" | "thread/resume", _) => {
                assert!(!is_locked(&name), "{name} is locked to another executor");
                return self.open(line, &message["id"], name);
            }
            (_, None) => None,
            ("thread/unsubscribe", Some(chat)) => Some(json!({ "was": chat.subscribers.remove(&line) })),
            ("turn/start" | "thread/compact/start", Some(chat)) => {
                let is_compaction = method != "turn/start";
                assert!(!(is_compaction && chat.turn.is_some()), "a compaction interrupted a turn");
                self.turns += 1;
                let turn = Turn { id: self.turns.to_string(), is_compaction, has_begun: false, question: None };
                let id = &chat.turn.get_or_insert(turn).id;
                Some(if is_compaction { json!({}) } else { json!({ "turn": { "id": id } }) })
            }
            _ => Some(json!({})),
        };
        let refusal = json!({ "id": message["id"], "error": { "message": "thread not found" } });
        self.send([line], &result.map_or(refusal, |result| json!({ "id": message["id"], "result": result })));
    }

    fn open(&mut self, line: Line, id: &Value, name: String) {
        let chat = self.chats.entry(name.clone()).or_default();
        chat.subscribers.insert(line);
        let turn = chat.turn.as_ref().filter(|turn| turn.has_begun);
        let thread = json!({ "id": name, "status": { "type": if turn.is_some() { "active" } else { "idle" } } });
        let question = turn.and_then(|turn| turn.question.clone());
        self.send([line], &json!({ "id": id, "result": { "thread": thread, "model": "gpt-large" } }));
        question.iter().for_each(|question| self.send([line], question));
    }

    fn take_answer(&mut self, answer: &Value) {
        assert_eq!(answer["id"], answer["result"]["inner"], "an answer came back under another id");
        let name = answer["result"]["threadId"].as_str().unwrap();
        let turn = self.chats.get_mut(name).expect("an answer went to another executor").turn.as_mut();
        if turn.and_then(|turn| turn.question.take_if(|question| question["id"] == answer["id"])).is_some() {
            self.notify(name, "serverRequest/resolved", json!({ "requestId": answer["id"] }));
        }
    }

    pub(super) fn begin_turns(&mut self) {
        let granted = self.chats.iter().filter(|(_, chat)| chat.turn.as_ref().is_some_and(|turn| !turn.has_begun));
        for name in granted.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.work(&name, false);
        }
    }

    /// Takes the chat's turn one step on.
    pub(super) fn work(&mut self, name: &str, asks: bool) {
        let Some(chat) = self.chats.get_mut(name) else { return };
        let Some(turn) = chat.turn.as_mut() else { return };
        let (id, is_compaction) = (turn.id.clone(), turn.is_compaction);
        if !std::mem::replace(&mut turn.has_begun, true) {
            self.notify(name, "thread/status/changed", json!({ "status": { "type": "active" } }));
            self.notify(name, "turn/started", json!({ "turn": { "id": id } }));
        } else if asks && !is_compaction {
            let params = json!({ "threadId": name, "inner": self.questions });
            let question = turn.question.insert(json!({ "id": self.questions, "method": "approve", "params": params }));
            let (question, lines) = (question.clone(), chat.subscribers.clone());
            self.questions += 1;
            self.send(lines, &question);
        } else {
            chat.turn = None;
            let item = json!({ "turnId": id, "item": { "type": "contextCompaction" } });
            let usage = json!({ "tokenUsage": { "last": { "totalTokens": 9000 + self.turns } } });
            match is_compaction {
                true => self.notify(name, "item/completed", item),
                false => self.notify(name, "thread/tokenUsage/updated", usage),
            }
            self.notify(name, "thread/status/changed", json!({ "status": { "type": "idle" } }));
            self.notify(name, "turn/completed", json!({ "turn": { "id": id, "status": "completed" } }));
        }
    }
}
