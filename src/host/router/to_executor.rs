//! Carries a call through its link's relay to the executor.

use super::{
    ClientId, ExecutorId, Line, Order, Router, Standing,
    admission::shutting_down,
    client::{Greeting, Link},
    executor::DueTurn,
    lists::LOADED_LIST,
    message::{Call, Fields, OWN_ID},
};
use crate::{
    Action, Code, Error, Relay,
    host::relay::{methods::Kind, wire::error_reply},
};
use serde_json::{Value, json};

impl Router {
    pub(super) fn link(&mut self, client: ClientId, executor: ExecutorId) -> Option<&mut Link> {
        self.clients.get_mut(&client)?.links.get_mut(&executor)
    }

    pub(super) fn dispatch(&mut self, client: ClientId, executor: ExecutorId, call: Call, mut text: String) {
        self.greet(client, executor);
        self.connect(client, executor);
        let Some(known) = self.clients.get_mut(&client) else { return };
        if call.method == "initialize" && call.is_request() && matches!(known.greeting, Greeting::None) {
            let fields = Fields::of(&text);
            if let Some(params) = known.begin_greeting(fields.value("params")) {
                text = fields.with("params", &params).to_string();
            }
        }
        self.settings.note_request(client, &call, &text);
        if call.method == LOADED_LIST {
            for other in self.begin_gathering(client, executor, &call, &text) {
                self.pass_on(client, other, call.clone(), text.clone());
            }
        }
        if let Some((chat, executor)) = call.resumed_chat().zip(self.executors.get_mut(&executor)) {
            executor.add_user(chat, client);
        }
        self.pass_on(client, executor, call, text);
    }

    fn pass_on(&mut self, client: ClientId, executor: ExecutorId, call: Call, text: String) {
        let Some(link) = self.link(client, executor) else { return };
        if call.is_request() {
            link.note_sent(call.clone());
        }
        let actions =
            link.relay.as_mut().map_or_else(|| vec![Action::PassOn], |relay| relay.host_sent(text.as_bytes()));
        let mut unchanged = Some((call, text));
        for action in actions {
            match unchanged.take_if(|_| action == Action::PassOn) {
                Some((call, text)) => self.transmit(client, executor, &call, text),
                None => self.carry_out(client, executor, action),
            }
        }
    }

    /// For a relay's actions other than passing on.
    pub(super) fn carry_out(&mut self, client: ClientId, executor: ExecutorId, action: Action) {
        match action {
            Action::PassOn => {}
            Action::ToHost(text) => self.deliver(client, executor, text),
            Action::Log(event) => self.orders.push(Order::Log(event)),
            Action::ToExecutor(text) => {
                if let Some(call) = Call::of(&Fields::of(&text)) {
                    self.transmit(client, executor, &call, text);
                }
            }
        }
    }

    /// Every call passes here, also one that a relay has held or made. So none starts a turn on a revoked build.
    fn transmit(&mut self, client: ClientId, id: ExecutorId, call: &Call, text: String) {
        let bar = self.bar(id);
        let Some(executor) = self.executors.get_mut(&id) else { return };
        if let Some(chat) = call.chat.clone().filter(|_| call.may_start_turn && call.is_request()) {
            if let Some(error) = bar {
                self.refusals.push((client, id, error_reply(&call.id, &error).to_string()));
                return;
            }
            executor.due.push(DueTurn {
                client,
                id: call.id.clone(),
                chat,
                sent_at: self.now,
                granted_at: None,
                turn: Value::Null,
                may_have_begun: false,
            });
        }
        self.share_selection(client, id, call);
        let is_the_relays = self.link(client, id).is_some_and(|link| !link.awaits(&call.id));
        self.orders.push(match &*call.method {
            // The client's own connection may lack the experimental API.
            "thread/settings/update" if is_the_relays && call.id.is_string() => {
                let on_behalf = json!([client, call.id]).to_string();
                Order::Send(Line::Watch(id), Fields::of(&text).with("id", &on_behalf).to_string())
            }
            _ => Order::Send(Line::Link(client, id), text),
        });
    }

    /// Tells the relays of a chat's other clients which model `call` has left selected.
    pub(super) fn share_selection(&mut self, client: ClientId, id: ExecutorId, call: &Call) {
        let Some(chat) = call.chat.as_ref().filter(|_| Kind::of(&call.method).is_some()) else { return };
        let mut others = self.executors.get(&id).and_then(|it| it.users.get(chat)).cloned().unwrap_or_default();
        others.retain(|other| *other != client);
        let Some(selection) = self.link(client, id).and_then(|link| link.relay.as_ref()?.selection(chat)) else {
            return;
        };
        for other in others {
            if let Some(relay) = self.link(other, id).and_then(|link| link.relay.as_mut()) {
                relay.adopt_selection(chat, selection.clone());
            }
        }
    }

    /// Why no turn may start on that executor.
    pub(super) fn bar(&self, id: ExecutorId) -> Option<Error> {
        if self.is_shutting_down {
            return Some(shutting_down());
        }
        let executor = self.executors.get(&id).filter(|executor| executor.standing == Standing::Revoked)?;
        let message = format!("this chat is on {}, which was revoked", executor.description.sdk_rev);
        let hint = "Wait for the chat's thread/closed, resume it, and send this again.";
        Some(Error::new(Code::Revoked, message).with_hint(hint))
    }

    fn connect(&mut self, client: ClientId, executor: ExecutorId) {
        let Some(known) = self.clients.get_mut(&client).filter(|known| !known.links.contains_key(&executor)) else {
            return;
        };
        let capabilities = &self.executors[&executor].description.capabilities;
        let relay = self.catalog.clone().map(|catalog| Relay::among_others(catalog, capabilities));
        known.links.insert(executor, Link { relay, ..Link::default() });
        self.orders.push(Order::Connect(Line::Link(client, executor)));
    }

    /// Once a client is known, it hears each executor's broadcasts.
    pub(super) fn accept(&mut self, client: ClientId, executor: ExecutorId, params: Value) {
        self.introduction.get_or_insert_with(|| params["clientInfo"].clone());
        let Some(known) = self.clients.get_mut(&client) else { return };
        known.greeting = Greeting::Accepted(params);
        known.links.entry(executor).and_modify(|link| link.is_greeted = true);
        for executor in self.executor_ids() {
            self.watch(executor);
            self.greet(client, executor);
        }
    }

    pub(super) fn greet_all_on(&mut self, executor: ExecutorId) {
        self.watch(executor);
        for client in self.clients.keys().copied().collect::<Vec<_>>() {
            self.greet(client, executor);
        }
    }

    fn greet(&mut self, client: ClientId, executor: ExecutorId) {
        let known = &self.clients[&client];
        let Greeting::Accepted(params) = &known.greeting else { return };
        let is_greeted = known.links.get(&executor).is_some_and(|link| link.is_greeted);
        if is_greeted || known.has_left || !self.executors[&executor].is_open() {
            return;
        }
        let messages = greeting(params);
        self.connect(client, executor);
        self.link(client, executor).into_iter().for_each(|link| link.is_greeted = true);
        for text in messages {
            if let Some(call) = Call::of(&Fields::of(&text)) {
                self.pass_on(client, executor, call, text);
            }
        }
    }

    fn watch(&mut self, id: ExecutorId) {
        let Some(introduction) = &self.introduction else { return };
        let Some(executor) = self.executors.get_mut(&id).filter(|it| it.watch.is_none() && it.is_open()) else {
            return;
        };
        let params = json!({ "clientInfo": introduction, "capabilities": { "experimentalApi": true } });
        let settings = self.settings.lasting();
        executor.watch = Some(1 + settings.len());
        self.orders.push(Order::Connect(Line::Watch(id)));
        self.orders
            .extend(greeting(&params).into_iter().chain(settings).map(|text| Order::Send(Line::Watch(id), text)));
    }
}

fn greeting(params: &Value) -> [String; 2] {
    [json!({ "id": OWN_ID, "method": "initialize", "params": params }), json!({ "method": "initialized" })]
        .map(|message| message.to_string())
}
