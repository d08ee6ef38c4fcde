//! When an executor is stopped, and what follows when an executor or a client has gone.

use super::{ClientId, ExecutorId, Line, Order, Router, Standing, Ticks, client::Link, executor::Phase};
use crate::{Code, Error, Relay, host::relay::wire::error_reply};
use serde_json::{Value, json};
use std::{collections::BTreeSet, hash::BuildHasher};

/// How long we wait for what should follow at once: last replies, or the news of a death.
const PATIENCE: Ticks = 8;
/// How long after its request was granted a turn may still begin.
const PATIENCE_WITH_A_TURN: Ticks = 20;
/// The SDK does not answer a request that it can't read.
const PATIENCE_WITH_A_REPLY: Ticks = 240;

impl Router {
    pub(crate) fn set_standing(&mut self, id: ExecutorId, standing: Standing) {
        let Some(executor) = self.executors.get_mut(&id).filter(|executor| executor.standing != standing) else {
            return;
        };
        executor.standing = standing;
        if standing == Standing::Gone {
            executor.phase = Phase::Gone(self.now);
        }
        self.retire_if_barred(id);
        self.bury_if_read_out(id);
    }

    pub(crate) fn tick(&mut self) {
        self.now += 1;
        let now = self.now;
        for id in self.executor_ids() {
            let has_work = self.links_to(id).any(|link| !link.open.is_empty() || !link.handles.is_empty());
            let Some(executor) = self.executors.get_mut(&id) else { continue };
            executor.due.retain(|due| {
                now < due.granted_at.map_or(due.sent_at + PATIENCE_WITH_A_REPLY, |at| at + PATIENCE_WITH_A_TURN)
            });
            let is_idle = !has_work && !executor.has_turns(now) && executor.users.is_empty();
            match executor.phase {
                Phase::Open if executor.standing == Standing::Draining && is_idle => self.stop(id),
                Phase::Leaving(since) | Phase::Silent(since) if now >= since + PATIENCE => self.stop(id),
                Phase::Gone(since) if now >= since + PATIENCE => self.bury(id),
                _ => self.retire_if_barred(id),
            }
        }
        let links =
            self.clients.iter().flat_map(|(client, known)| known.links.keys().map(|executor| (*client, *executor)));
        for (client, executor) in links.collect::<Vec<_>>() {
            self.drop_if_done(client, executor);
            self.drop_if_turned_away(client, executor);
        }
    }

    /// A link has closed, and its executor lives on. If the client had anything there, its own connection ends too.
    fn drop_if_turned_away(&mut self, client: ClientId, executor: ExecutorId) {
        let (now, is_open) = (self.now, self.executors.get(&executor).is_some_and(|it| it.is_open()));
        let Some(link) = self.link(client, executor) else { return };
        if !is_open || link.closed_at.is_none_or(|closed| now < closed + PATIENCE) {
            return;
        }
        if link.open.is_empty() && link.subscribed.is_empty() && link.handles.is_empty() {
            self.remove_link(client, executor);
        } else {
            self.orders.push(Order::Close(Line::Client(client)));
            self.on_client_left(client);
        }
    }

    fn links_to(&self, executor: ExecutorId) -> impl Iterator<Item = &Link> {
        self.clients.values().filter_map(move |client| client.links.get(&executor))
    }

    /// An executor on which no turn may start is stopped when it has none, whoever is subscribed.
    pub(super) fn retire_if_barred(&mut self, id: ExecutorId) {
        let Some(executor) = self.executors.get_mut(&id) else { return };
        let is_barred = self.is_shutting_down || executor.standing == Standing::Revoked;
        match (executor.phase, executor.has_turns(self.now)) {
            (Phase::Open, false) if is_barred => executor.phase = Phase::Leaving(self.now),
            (Phase::Leaving(_), true) => executor.phase = Phase::Open,
            _ => {}
        }
        if matches!(executor.phase, Phase::Leaving(_)) && self.links_to(id).all(|link| link.open.is_empty()) {
            self.stop(id);
        }
    }

    fn stop(&mut self, id: ExecutorId) {
        self.executors.entry(id).and_modify(|executor| executor.phase = Phase::Stopping);
        self.orders.push(Order::Stop(id));
    }

    pub(super) fn on_watch_closed(&mut self, id: ExecutorId) {
        if let Some(executor) = self.executors.get_mut(&id).filter(|executor| executor.is_open()) {
            executor.phase = Phase::Silent(self.now);
        }
    }

    pub(super) fn on_link_closed(&mut self, client: ClientId, executor: ExecutorId) {
        let now = self.now;
        self.link(client, executor).into_iter().for_each(|link| link.closed_at = Some(now));
        self.drop_if_done(client, executor);
        self.bury_if_read_out(executor);
    }

    fn bury_if_read_out(&mut self, id: ExecutorId) {
        let is_gone = self.executors.get(&id).is_some_and(|executor| executor.standing == Standing::Gone);
        if is_gone && self.links_to(id).all(|link| link.closed_at.is_some()) {
            self.bury(id);
        }
    }

    /// Its chats are free now, so a client that hears of this can resume them at once.
    fn bury(&mut self, id: ExecutorId) {
        let Some(executor) = self.executors.get_mut(&id) else { return };
        let in_use = executor.users.keys().chain(executor.running.keys());
        let chats: BTreeSet<String> = in_use.cloned().collect();
        for client in self.clients.keys().copied().collect::<Vec<_>>() {
            self.answer_open_requests(client, id);
            let Some(link) = self.remove_link(client, id) else { continue };
            let unloadings = chats.iter().filter(|_| link.is_greeted).flat_map(|chat| unloading(chat));
            for (method, params) in loose_ends(&link).chain(unloadings) {
                if self.clients.get(&client).is_some_and(|client| !client.has_opted_out_of(method)) {
                    self.tell(client, json!({ "method": method, "params": params }).to_string());
                }
            }
        }
        self.executors.remove(&id);
        self.orders.push(Order::Close(Line::Watch(id)));
    }

    fn answer_open_requests(&mut self, client: ClientId, executor: ExecutorId) {
        let relay = self.link(client, executor).and_then(|link| link.relay.as_mut());
        for action in relay.map(Relay::executor_ended).unwrap_or_default() {
            self.carry_out(client, executor, action);
        }
        let error = Error::new(Code::ExecutorEnded, "the executor ended before it had answered this request");
        let open = self.link(client, executor).into_iter().flat_map(|link| link.open.iter());
        for reply in open.map(|call| error_reply(&call.id, &error).to_string()).collect::<Vec<_>>() {
            self.deliver(client, executor, reply);
        }
    }

    pub(super) fn on_client_left(&mut self, client: ClientId) {
        self.waiting.retain(|waiting| waiting.client != client);
        self.settings.forget(client);
        let Some(known) = self.clients.get_mut(&client) else { return };
        known.has_left = true;
        let executors: Vec<ExecutorId> = known.links.keys().copied().collect();
        if executors.is_empty() {
            self.clients.remove(&client);
        }
        for executor in executors {
            self.drop_if_done(client, executor);
        }
    }

    /// The SDK drops the requests of a connection that closes. So a link outlives its client until its turns are granted.
    pub(super) fn drop_if_done(&mut self, client: ClientId, executor: ExecutorId) {
        let left = self.clients.get(&client).filter(|client| client.has_left);
        let Some(link) = left.and_then(|client| client.links.get(&executor)) else { return };
        let mut due = self.executors.get(&executor).into_iter().flat_map(|executor| &executor.due);
        let has_work = due.any(|due| due.client == client && due.granted_at.is_none())
            || link.relay.as_ref().is_some_and(Relay::is_holding);
        if !has_work || link.closed_at.is_some() {
            self.remove_link(client, executor);
        }
    }

    fn remove_link(&mut self, client: ClientId, id: ExecutorId) -> Option<Link> {
        let known = self.clients.get_mut(&client)?;
        let link = known.links.remove(&id)?;
        if known.has_left && known.links.is_empty() {
            self.clients.remove(&client);
        }
        self.orders.push(Order::Close(Line::Link(client, id)));
        let executor = self.executors.get_mut(&id)?;
        let resumed = link.open.iter().filter_map(|call| call.resumed_chat());
        for chat in link.subscribed.iter().map(String::as_str).chain(resumed) {
            // The SDK may be loading it even now.
            executor.loaded.insert(self.chat_names.hash_one(chat));
            executor.remove_user(chat, client);
        }
        for due in executor.due.iter_mut().filter(|due| due.client == client) {
            due.granted_at.get_or_insert(self.now);
        }
        Some(link)
    }
}

/// What the SDK would say of the approvals and turns that a client still waits on.
fn loose_ends(link: &Link) -> impl Iterator<Item = (&'static str, Value)> {
    let questions = link.questions.iter().map(|(id, chat)| {
        let id: Value = serde_json::from_str(id).unwrap_or_default();
        ("serverRequest/resolved", json!({ "threadId": chat, "requestId": id }))
    });
    let turns = link.turns.iter().map(|(chat, id)| {
        let turn = json!({ "id": id, "items": [], "itemsView": "notLoaded", "status": "interrupted", "error": null });
        ("turn/completed", json!({ "threadId": chat, "turn": turn }))
    });
    questions.chain(turns)
}

fn unloading(chat: &str) -> [(&'static str, Value); 2] {
    [
        ("thread/status/changed", json!({ "threadId": chat, "status": { "type": "notLoaded" } })),
        ("thread/closed", json!({ "threadId": chat })),
    ]
}
