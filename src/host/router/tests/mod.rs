//! Random clients, upgrades, revocations and deaths, against models of the SDK and of the pool.

mod sdk;

use super::*;
use proptest::prelude::*;
use sdk::Sdk;
use serde_json::json;
use std::collections::{BTreeSet, VecDeque};

const CATALOG: &str =
    r#"{"models": [{"slug": "gpt-large", "context_window": 100000}, {"slug": "gpt-small", "context_window": 9000}]}"#;

#[derive(Default)]
struct User {
    /// Its executor may die before that.
    is_initialized: bool,
    unanswered: BTreeSet<u64>,
    questions: VecDeque<Value>,
    /// Every request that it was asked, by the id that it saw.
    asked: BTreeMap<String, Value>,
}

#[derive(Default)]
struct Scene {
    router: Router,
    sdks: Vec<Sdk>,
    known: BTreeSet<ExecutorId>,
    users: BTreeMap<ClientId, User>,
    chats: Vec<String>,
    tickets: VecDeque<Ticket>,
    counter: u64,
}

fn pick<T>(items: impl IntoIterator<Item = T>, choice: usize) -> Option<T> {
    let mut items: Vec<T> = items.into_iter().collect();
    (!items.is_empty()).then(|| items.swap_remove(choice % items.len()))
}

fn executor_of(line: Line) -> usize {
    match line {
        Line::Link(_, executor) | Line::Watch(executor) => executor as usize,
        Line::Client(_) => unreachable!("a client's own connection leads to no executor"),
    }
}

impl Scene {
    fn receive(&mut self, line: Line, message: &Value) {
        self.router.received(line, message.to_string(), &|executor| self.sdks[executor as usize].standing);
        self.obey();
    }

    fn obey(&mut self) {
        let mut failed = Vec::new();
        for order in self.router.take_orders() {
            match order {
                Order::Send(Line::Client(client), text) => self.hear(client, serde_json::from_str(&text).unwrap()),
                Order::Send(line, text) => {
                    let message: Value = serde_json::from_str(&text).unwrap();
                    let told = self.router.executors.get(&(executor_of(line) as u32)).map(|it| it.standing);
                    assert!(told != Some(Standing::Revoked) || message["method"] != "turn/start", "it is revoked");
                    let connection = self.sdks[executor_of(line)].connections.get_mut(&line);
                    connection.into_iter().for_each(|connection| connection.inbox.push_back(message.clone()));
                }
                Order::Connect(line) => match &mut self.sdks[executor_of(line)] {
                    Sdk { standing: Standing::Gone, .. } => failed.push(line),
                    sdk => assert!(sdk.connections.insert(line, Default::default()).is_none()),
                },
                Order::Close(line) => self.sdks[executor_of(line)].close(line),
                Order::Place(ticket) => self.tickets.push_back(ticket),
                Order::Stop(executor) => {
                    let sdk = &mut self.sdks[executor as usize];
                    assert!(sdk.chats.values().all(|chat| chat.turn.is_none()), "a turn was cut off");
                    let is_unused = sdk.chats.values().all(|chat| chat.subscribers.is_empty());
                    assert!(is_unused || sdk.standing == Standing::Revoked, "loaded work was replaced");
                    sdk.is_told_to_stop = true;
                }
                Order::Log(_) => {}
            }
        }
        for line in failed {
            self.router.closed(line);
            self.obey();
        }
    }

    fn hear(&mut self, client: ClientId, message: Value) {
        let user = self.users.get_mut(&client).expect("it has not left");
        match (message["method"].as_str(), &message["id"]) {
            (None, id) => {
                assert!(user.unanswered.remove(&id.as_u64().expect("it is the client's")), "a second reply: {message}");
                user.is_initialized |= *id == client + 1 && message["error"].is_null();
                assert!(!user.is_initialized || message["error"]["message"] != "out of order");
                if let Some(chat) = message["result"]["thread"]["id"].as_str() {
                    self.chats.push(chat.into());
                }
            }
            (Some("serverRequest/resolved"), _) => {
                let asked = user.asked.get(&message["params"]["requestId"].to_string());
                assert!(asked.is_none_or(|asked| asked["threadId"] == message["params"]["threadId"]));
            }
            (Some(_), Value::Null) => {}
            (Some(_), id) => {
                assert_eq!(*user.asked.entry(id.to_string()).or_insert(message["params"].clone()), message["params"]);
                user.questions.push_back(message);
            }
        }
    }

    fn ask(&mut self, client: ClientId, method: &str, params: Value) {
        self.counter += 1;
        self.users.get_mut(&client).unwrap().unanswered.insert(self.counter);
        self.receive(Line::Client(client), &json!({ "id": self.counter, "method": method, "params": params }));
    }

    fn lines(&self) -> Vec<Line> {
        self.sdks.iter().flat_map(|sdk| sdk.connections.keys().copied()).collect()
    }

    fn execute(&mut self, line: Line) {
        let mut sdk = std::mem::take(&mut self.sdks[executor_of(line)]);
        self.counter += 1;
        if sdk.standing != Standing::Gone && sdk.connections.contains_key(&line) {
            let is_locked = |chat: &str| self.sdks.iter().any(|other| other.chats.contains_key(chat));
            sdk.execute(line, is_locked, format!("chat-{}", self.counter));
        }
        self.sdks[executor_of(line)] = sdk;
    }

    fn read(&mut self, line: Line) {
        let sdk = &mut self.sdks[executor_of(line)];
        match sdk.connections.get_mut(&line).map(|connection| connection.outbox.pop_front()) {
            Some(Some(message)) => self.receive(line, &message),
            Some(None) if sdk.standing == Standing::Gone => {
                sdk.close(line);
                self.router.closed(line);
                self.obey();
            }
            _ => {}
        }
    }

    fn place(&mut self) {
        let Some(ticket) = self.tickets.pop_front() else { return };
        if self.sdks.last().is_none_or(|sdk| sdk.standing != Standing::Serving) {
            self.sdks.push(Sdk::default());
        }
        let executor = self.sdks.len() as u32 - 1;
        if self.known.insert(executor) {
            self.router.started(executor, Description::default());
        }
        self.router.placed(ticket, Ok(executor));
        self.obey();
    }

    fn report(&mut self) {
        for executor in self.known.clone() {
            let sdk = &mut self.sdks[executor as usize];
            if sdk.is_told_to_stop {
                sdk.standing = Standing::Gone;
                sdk.chats.clear();
            }
            self.router.set_standing(executor, sdk.standing);
            self.obey();
        }
    }

    /// A tick is a long time: all that is on its way arrives, and each turn that was granted begins.
    fn tick(&mut self) {
        loop {
            self.report();
            self.sdks.iter_mut().for_each(Sdk::begin_turns);
            let has_mail = |sdk: &Sdk| {
                let mut connections = sdk.connections.values();
                connections.any(|it| sdk.standing == Standing::Gone || it.inbox.len() + it.outbox.len() > 0)
            };
            if self.tickets.is_empty() && !self.sdks.iter().any(has_mail) {
                break;
            }
            self.place();
            for line in self.lines() {
                self.execute(line);
                self.read(line);
            }
        }
        self.router.tick();
        self.obey();
    }

    fn leave(&mut self, client: ClientId) {
        self.users.remove(&client);
        self.router.closed(Line::Client(client));
        self.obey();
    }

    fn act(&mut self, client: ClientId, kind: u8, choice: usize) {
        let chat = pick(self.chats.iter().rev().take(6), choice).cloned().unwrap_or("unknown".into());
        match kind {
            0 => self.ask(client, "thread/start", json!({})),
            1..3 => self.ask(client, "thread/resume", json!({ "threadId": chat })),
            3..9 => self.ask(
                client,
                "turn/start",
                json!({ "threadId": chat, "model": (["gpt-large", "gpt-small"][choice / 7 % 2]) }),
            ),
            9 => self.ask(client, "thread/unsubscribe", json!({ "threadId": chat })),
            10 => {
                self.ask(client, ["model/list", "thread/loaded/list", "gateway/generation/read"][choice % 3], json!({}))
            }
            11..14 => {
                if let Some(question) = self.users.get_mut(&client).unwrap().questions.pop_front() {
                    self.receive(Line::Client(client), &json!({ "id": question["id"], "result": question["params"] }));
                }
            }
            _ if choice.is_multiple_of(2) => self.leave(client),
            _ => {}
        }
    }

    fn step(&mut self, kind: u8, who: usize, choice: usize) {
        let living = self.sdks.iter_mut().filter(|sdk| sdk.standing != Standing::Gone);
        match (kind, pick(living, who)) {
            (0..15, _) => pick(self.users.keys().copied(), who).into_iter().for_each(|it| self.act(it, kind, choice)),
            (15..17, _) if self.users.len() < 3 => {
                self.counter += 1;
                let client = self.counter;
                self.users.insert(client, User::default());
                self.router.connected(client);
                self.ask(client, "initialize", json!({ "clientInfo": {} }));
            }
            (17, Some(sdk)) => match choice % 4 {
                0 => (sdk.standing, sdk.chats) = (Standing::Gone, BTreeMap::new()),
                1 => sdk.standing = Standing::Revoked,
                _ if sdk.standing == Standing::Serving => sdk.standing = Standing::Draining,
                _ => {}
            },
            (18..21, _) => self.tick(),
            (21, _) => self.report(),
            (22..25, _) => self.place(),
            (25..37, Some(sdk)) => {
                let busy = sdk.chats.iter().filter(|(_, chat)| chat.turn.is_some()).map(|(name, _)| name.clone());
                pick(busy, choice).into_iter().for_each(|chat| sdk.work(&chat, kind < 28));
            }
            (37..55, _) => pick(self.lines(), choice).into_iter().for_each(|line| self.execute(line)),
            _ => {
                if let Some(line) = pick(self.lines(), choice) {
                    (0..who).for_each(|_| self.read(line));
                }
            }
        }
    }

    fn work_off(&mut self) {
        for _ in 0..40 {
            for sdk in &mut self.sdks {
                sdk.chats.keys().cloned().collect::<Vec<_>>().iter().for_each(|chat| sdk.work(chat, false));
            }
            self.tick();
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn no_turn_is_harmed_and_every_request_gets_one_reply(
        steps in prop::collection::vec((0..80_u8, 0..6_usize, 0..840_usize), 0..900),
        has_catalog in prop::bool::weighted(0.8),
    ) {
        let catalog = has_catalog.then(|| Catalog::from_json(CATALOG).unwrap());
        let mut scene = Scene { router: Router::new(catalog), ..Scene::default() };
        for (kind, who, choice) in steps {
            scene.step(kind, who, choice);
        }
        scene.work_off();
        prop_assert!(scene.users.values().all(|user| user.unanswered.is_empty()));
        prop_assert!(scene.sdks.iter().all(|sdk| sdk.standing != Standing::Revoked));

        for client in scene.users.keys().copied().collect::<Vec<_>>() {
            scene.leave(client);
        }
        scene.work_off();
        prop_assert!(scene.sdks.iter().all(|sdk| sdk.standing != Standing::Draining));
        let Router { clients, waiting, executors, .. } = &scene.router;
        prop_assert!(clients.is_empty() && waiting.is_empty() && executors.len() <= 1);
        prop_assert!(executors.values().all(|executor| executor.users.is_empty() && !executor.has_turns(scene.router.now)));
    }
}
