//! Makes several shared executors look like one. It sees the messages of every connection, and does no I/O.
//!
//! Each client has a connection of its own to each executor, with its own relay. So the SDK goes on deciding who is
//! subscribed to what. One more connection to each executor watches for turns that no client sees.

mod admission;
mod client;
mod endings;
mod executor;
mod from_executor;
mod lists;
mod message;
mod settings;
#[cfg(test)]
mod tests;
mod to_executor;

pub(crate) use executor::{Description, Load, Standing};

use crate::{Catalog, RelayEvent, Result};
use admission::Waiting;
use client::Client;
use executor::Executor;
use serde_json::Value;
use settings::Settings;
use std::{collections::BTreeMap, hash::RandomState, time::Duration};

/// How often the caller must call [`Router::tick`].
pub(crate) const TICK: Duration = Duration::from_millis(250);

pub(crate) type ClientId = u64;
/// Executors are numbered from 0, in the order in which they are first given.
pub(crate) type ExecutorId = u32;
pub(crate) type Ticket = u64;
type Ticks = u64;

/// A connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Line {
    Client(ClientId),
    /// To an executor, for a client.
    Link(ClientId, ExecutorId),
    /// To an executor, for the router itself.
    Watch(ExecutorId),
}

/// What the caller must do, in this order.
#[derive(Debug)]
pub(crate) enum Order {
    Connect(Line),
    Send(Line, String),
    Close(Line),
    /// Ask the pool where a new chat goes, and tell [`Router::placed`].
    Place(Ticket),
    Stop(ExecutorId),
    Log(RelayEvent),
}

pub(crate) struct Census {
    pub(crate) clients: usize,
    pub(crate) executors: Vec<Load>,
}

#[derive(Default)]
pub(crate) struct Router {
    /// Without one there are no relays.
    catalog: Option<Catalog>,
    clients: BTreeMap<ClientId, Client>,
    executors: BTreeMap<ExecutorId, Executor>,
    /// The executor that the pool gave last.
    latest: Option<ExecutorId>,
    waiting: Vec<Waiting>,
    /// The first client's `clientInfo`. The SDK names itself to providers after whoever initializes first.
    introduction: Option<Value>,
    settings: Settings,
    chat_names: RandomState,
    orders: Vec<Order>,
    /// Errors that stand in for an executor's replies. A relay takes them once it has finished its step.
    refusals: Vec<(ClientId, ExecutorId, String)>,
    tickets: Ticket,
    now: Ticks,
    is_shutting_down: bool,
}

impl Router {
    pub(crate) fn new(catalog: Option<Catalog>) -> Self {
        Self { catalog, ..Self::default() }
    }

    /// Call this after each of the other calls. It draws the conclusions from them.
    pub(crate) fn take_orders(&mut self) -> Vec<Order> {
        self.admit_waiting();
        while !self.refusals.is_empty() {
            for (client, executor, reply) in std::mem::take(&mut self.refusals) {
                self.on_link_message(client, executor, reply);
            }
            self.admit_waiting();
        }
        std::mem::take(&mut self.orders)
    }

    pub(crate) fn connected(&mut self, client: ClientId) {
        self.clients.insert(client, Client::default());
    }

    /// `standing` is asked about an executor just before a turn starts on it.
    pub(crate) fn received(&mut self, line: Line, text: String, standing: &dyn Fn(ExecutorId) -> Standing) {
        match line {
            Line::Client(client) => self.on_client_message(client, text, standing),
            Line::Link(client, executor) => self.on_link_message(client, executor, text),
            Line::Watch(executor) => self.on_watch_message(executor, &text),
        }
    }

    /// For a connection that has ended or could not be made, unless [`Order::Close`] ended it.
    pub(crate) fn closed(&mut self, line: Line) {
        match line {
            Line::Client(client) => self.on_client_left(client),
            Line::Link(client, executor) => self.on_link_closed(client, executor),
            Line::Watch(executor) => self.on_watch_closed(executor),
        }
    }

    /// For an executor that the pool has given for the first time.
    pub(crate) fn started(&mut self, id: ExecutorId, description: Description) {
        self.executors.insert(id, Executor::new(description));
        self.latest = Some(id);
        self.greet_all_on(id);
        self.retire_if_barred(id);
    }

    pub(crate) fn placed(&mut self, ticket: Ticket, answer: Result<ExecutorId>) {
        if let Ok(executor) = answer {
            self.latest = Some(executor);
        }
        if let Some(waiting) = self.waiting.iter_mut().find(|waiting| waiting.awaits(ticket)) {
            waiting.take_answer(answer);
        }
    }

    /// From now on no turn starts, and each executor stops when it has none.
    pub(crate) fn shut_down(&mut self) {
        self.is_shutting_down = true;
        self.executor_ids().into_iter().for_each(|executor| self.retire_if_barred(executor));
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.is_shutting_down && self.executors.is_empty()
    }

    pub(crate) fn census(&self) -> Census {
        let clients = self.clients.values().filter(|client| !client.has_left).count();
        Census { clients, executors: self.executors.values().map(Executor::load).collect() }
    }

    fn executor_ids(&self) -> Vec<ExecutorId> {
        self.executors.keys().copied().collect()
    }
}
