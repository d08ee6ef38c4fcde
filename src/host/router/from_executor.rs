//! Learns from what executors send, and carries it through a link's relay to the client.

use super::{
    ClientId, ExecutorId, Line, Order, Router,
    client::Greeting,
    lists::LOADED_LIST,
    message::{Call, Fields, OWN_ID, outer_id},
};
use crate::Action;
use serde_json::{Value, json};
use std::hash::BuildHasher;

impl Router {
    pub(super) fn on_link_message(&mut self, client: ClientId, id: ExecutorId, text: String) {
        let Some((executor, known)) = self.executors.get_mut(&id).zip(self.clients.get_mut(&client)) else { return };
        let Some(link) = known.links.get_mut(&id) else { return };
        if executor.due.iter().any(|due| due.client == client && due.granted_at.is_none()) {
            executor.note_reply_to_due(client, &Fields::of(&text), self.now);
        }
        let actions = match &mut link.relay {
            Some(relay) => relay.executor_sent_beside(text.as_bytes(), &|chat| executor.is_busy(chat, client)),
            None => vec![Action::PassOn],
        };
        let mut unchanged = Some(text);
        for action in actions {
            match unchanged.take_if(|_| action == Action::PassOn) {
                Some(text) => self.deliver(client, id, text),
                None => self.carry_out(client, id, action),
            }
        }
        self.drop_if_done(client, id);
        self.retire_if_barred(id);
    }

    /// Takes what has come out of the link's relay, or what stands in for an executor's message.
    pub(super) fn deliver(&mut self, client: ClientId, executor: ExecutorId, text: String) {
        let fields = Fields::of(&text);
        let id = fields.value("id");
        let changed = match fields.text("method") {
            None if id == OWN_ID => return,
            None => {
                let call = self.link(client, executor).and_then(|link| link.take_open(&id));
                match call {
                    Some(call) if call.method == LOADED_LIST => return self.gather(client, &call, text),
                    Some(call) => self.on_reply(client, executor, &call, &fields),
                    None => None,
                }
            }
            Some(method) if id.is_null() => {
                let changed = self.on_notification(client, executor, &method, &fields);
                if self.clients.get(&client).is_some_and(|client| client.hidden.contains(&method)) {
                    return;
                }
                changed
            }
            Some(_) => {
                let id = outer_id(executor, &id);
                if let Some((link, chat)) = self.link(client, executor).zip(fields.inside("params").text("threadId")) {
                    link.questions.insert(id.to_string(), chat);
                }
                Some(fields.with("id", &id).to_string())
            }
        };
        self.tell(client, changed.unwrap_or(text));
    }

    pub(super) fn tell(&mut self, client: ClientId, text: String) {
        if self.clients.get(&client).is_some_and(|client| !client.has_left) {
            self.orders.push(Order::Send(Line::Client(client), text));
        }
    }

    /// It gives the reply's text if that must change.
    fn on_reply(&mut self, client: ClientId, executor: ExecutorId, call: &Call, reply: &Fields) -> Option<String> {
        let has_succeeded = reply.has("result");
        if let Some(link) = self.link(client, executor) {
            link.note_reply(call, has_succeeded);
        }
        if let Some((chat, executor)) = call.resumed_chat().zip(self.executors.get_mut(&executor)) {
            executor.remove_user(chat, client);
        }
        self.share_selection(client, executor, call);
        self.spread_setting(client, executor, call, has_succeeded);
        match (&*call.method, &call.chat) {
            ("initialize", _) => self.on_greeting_answered(client, executor, has_succeeded),
            _ if !has_succeeded => {}
            _ if call.opening().is_some() => self.subscribe(client, executor, &reply.inside("result").inside("thread")),
            ("thread/unsubscribe", Some(chat)) => self.unsubscribe(client, executor, chat),
            ("account/login/start", _) => {
                let login = reply.inside("result").handle();
                self.link(client, executor).into_iter().for_each(|link| link.handles.extend(login.clone()));
            }
            ("thread/list", _) if self.executors.len() > 1 => return Some(self.with_true_statuses(executor, reply)),
            _ => {}
        }
        None
    }

    fn on_greeting_answered(&mut self, client: ClientId, executor: ExecutorId, has_succeeded: bool) {
        let Some(known) = self.clients.get_mut(&client) else { return };
        match std::mem::take(&mut known.greeting) {
            Greeting::Sent(params) if has_succeeded => self.accept(client, executor, params),
            Greeting::Sent(_) => {}
            earlier => known.greeting = earlier,
        }
    }

    fn subscribe(&mut self, client: ClientId, id: ExecutorId, thread: &Fields) {
        let Some((chat, executor)) = thread.text("id").zip(self.executors.get_mut(&id)) else { return };
        let Some(link) = self.clients.get_mut(&client).and_then(|client| client.links.get_mut(&id)) else { return };
        executor.loaded.insert(self.chat_names.hash_one(&*chat));
        if link.subscribed.insert(chat.clone()) {
            executor.add_user(&chat, client);
        }
        if thread.value("status")["type"] == "active"
            && let Value::Array(mut turns) = thread.value("turns")
            && let Some(turn) = turns.pop().filter(|turn| turn["status"] == "inProgress")
        {
            link.turns.insert(chat, turn["id"].clone());
        }
    }

    fn unsubscribe(&mut self, client: ClientId, executor: ExecutorId, chat: &str) {
        let Some(link) = self.link(client, executor) else { return };
        link.turns.remove(chat);
        link.questions.retain(|_, own| own != chat);
        if link.subscribed.remove(chat)
            && let Some(executor) = self.executors.get_mut(&executor)
        {
            executor.remove_user(chat, client);
        }
    }

    /// It gives the notification's text if that must change.
    fn on_notification(&mut self, client: ClientId, id: ExecutorId, method: &str, message: &Fields) -> Option<String> {
        // Most messages are these, and they tell us nothing.
        if method.starts_with("item/") {
            return None;
        }
        let params = message.inside("params");
        let chat = params.text("threadId").unwrap_or_default();
        let link = self.link(client, id)?;
        match method {
            "turn/started" => _ = link.turns.insert(chat, params.inside("turn").value("id")),
            "turn/completed" => {
                link.turns.remove(&chat);
                link.questions.retain(|_, own| *own != chat);
                self.executors.get_mut(&id)?.note_end_of_turn(client, &chat, &params.inside("turn").value("id"));
            }
            "process/exited" | "account/login/completed" => link.release(&params.handle()?),
            "serverRequest/resolved" => {
                let request = outer_id(id, &params.value("requestId"));
                link.questions.remove(&request.to_string());
                return Some(message.with("params", &params.with("requestId", &request)).to_string());
            }
            _ if tells_of_unloading(method, &params) => self.unsubscribe(client, id, &chat),
            _ => {}
        }
        None
    }

    pub(super) fn on_watch_message(&mut self, id: ExecutorId, text: &str) {
        let Some(executor) = self.executors.get_mut(&id) else { return };
        let message = Fields::of(text);
        let Some(method) = message.text("method") else {
            match message.text("id").and_then(|on_behalf| serde_json::from_str::<(ClientId, Value)>(&on_behalf).ok()) {
                Some((client, own)) => self.on_link_message(client, id, message.with("id", &own).to_string()),
                None if message.value("id") != OWN_ID => {}
                None => executor.watch = executor.watch.map(|awaited| awaited.saturating_sub(1)),
            }
            return;
        };
        let params = message.inside("params");
        let Some(chat) = params.text("threadId").or_else(|| params.inside("thread").text("id")) else { return };
        let hash = self.chat_names.hash_one(&*chat);
        match &*method {
            _ if tells_of_unloading(&method, &params) => {
                executor.loaded.remove(&hash);
                executor.running.remove(&chat);
            }
            // The SDK subscribes every connection to each sub-agent, and unloads only what has no subscriber.
            "turn/started" => {
                let request =
                    json!({ "id": "unsubscribe", "method": "thread/unsubscribe", "params": { "threadId": chat } });
                self.orders.push(Order::Send(Line::Watch(id), request.to_string()));
            }
            "thread/started" => _ = executor.loaded.insert(hash),
            "thread/status/changed" => {
                executor.loaded.insert(hash);
                executor.note_status(chat, params.value("status"), self.now);
            }
            _ => return,
        }
        self.retire_if_barred(id);
    }
}

fn tells_of_unloading(method: &str, params: &Fields) -> bool {
    match method {
        "thread/closed" | "thread/archived" | "thread/deleted" => true,
        "thread/status/changed" => params.value("status")["type"] == "notLoaded",
        _ => false,
    }
}
