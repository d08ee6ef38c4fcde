//! What is known of one executor.

use super::{ClientId, Ticks, message::Fields};
use serde::Serialize;
use serde_json::Value;
use std::collections::{BTreeMap, HashMap, HashSet};

/// What a client can learn of an executor.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Description {
    pub(crate) generation: String,
    pub(crate) sdk_rev: String,
    pub(crate) sha256: String,
    pub(crate) capabilities: Vec<String>,
    pub(crate) pid: u32,
}

/// What the pool says of an executor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Standing {
    #[default]
    Serving,
    Draining,
    Revoked,
    /// It and its descendants have ended, so its chats are free.
    Gone,
}

/// An executor, and its counts of chats.
pub(crate) struct Load {
    pub(crate) description: Description,
    pub(crate) standing: Standing,
    pub(crate) loaded: usize,
    pub(crate) subscribed: usize,
    pub(crate) running: usize,
}

/// Only in the first does it get requests. Each of the others has the tick at which it began.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Phase {
    #[default]
    Open,
    /// It is stopped once its last replies have come.
    Leaving(Ticks),
    /// The watch has closed, most likely because it has died.
    Silent(Ticks),
    Stopping,
    /// What it wrote last may still be unread.
    Gone(Ticks),
}

/// A request that may start a turn. It counts as one until that has ended, or the watch has surely heard of it.
pub(super) struct DueTurn {
    pub(super) client: ClientId,
    pub(super) id: Value,
    pub(super) chat: String,
    pub(super) sent_at: Ticks,
    pub(super) granted_at: Option<Ticks>,
    /// The turn's id, if the reply had one.
    pub(super) turn: Value,
    /// Whether the watch has seen a turn in that chat since, which may be an earlier one.
    pub(super) may_have_begun: bool,
}

#[derive(Default)]
pub(super) struct Executor {
    pub(super) description: Description,
    pub(super) standing: Standing,
    pub(super) phase: Phase,
    /// How many replies the watch waits for, once it has been opened.
    pub(super) watch: Option<usize>,
    /// Keyed hashes of the names of the chats that it has loaded. Most are idle, and cost no more than this.
    pub(super) loaded: HashSet<u64>,
    /// For each chat, a client once for its subscription and once for each resume without a reply.
    pub(super) users: HashMap<String, Vec<ClientId>>,
    /// The status of each chat that has a turn.
    pub(super) running: BTreeMap<String, Value>,
    pub(super) due: Vec<DueTurn>,
    /// A goal's or a queue's next turn follows the last after a moment. Before this tick, it may yet.
    pub(super) quiet_from: Ticks,
}

impl Executor {
    pub(super) fn new(description: Description) -> Self {
        Self { description, ..Self::default() }
    }

    pub(super) fn load(&self) -> Load {
        Load {
            description: self.description.clone(),
            standing: self.standing,
            loaded: self.loaded.len(),
            subscribed: self.users.len(),
            running: self.running.len(),
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.phase == Phase::Open
    }

    pub(super) fn has_turns(&self, now: Ticks) -> bool {
        !self.running.is_empty() || !self.due.is_empty() || now < self.quiet_from
    }

    /// Whether `chat` has a turn, or is about to get one from anybody but `client`.
    pub(super) fn is_busy(&self, chat: &str, client: ClientId) -> bool {
        self.running.contains_key(chat)
            || self.due.iter().any(|due| due.chat == chat && due.client != client && !due.may_have_begun)
    }

    pub(super) fn note_status(&mut self, chat: String, status: Value, now: Ticks) {
        self.quiet_from = now + 2;
        if status["type"] == "active" {
            self.due.iter_mut().filter(|due| due.chat == chat).for_each(|due| due.may_have_begun = true);
            self.running.insert(chat, status);
        } else {
            self.running.remove(&chat);
        }
    }

    /// Takes any message on `client`'s link.
    pub(super) fn note_reply_to_due(&mut self, client: ClientId, message: &Fields, now: Ticks) {
        let id = message.value("id");
        let is_answered = |due: &DueTurn| due.client == client && due.id == id && due.granted_at.is_none();
        match self.due.iter().position(is_answered) {
            Some(place) if message.has("result") => {
                self.due[place].granted_at = Some(now);
                self.due[place].turn = message.inside("result").inside("turn").value("id");
            }
            Some(place) if message.has("error") => _ = self.due.swap_remove(place),
            _ => {}
        }
    }

    /// Takes a `turn/completed` on `client`'s link.
    pub(super) fn note_end_of_turn(&mut self, client: ClientId, chat: &str, turn: &Value) {
        let is_its_turn = |due: &DueTurn| if due.turn.is_null() { due.client == client } else { due.turn == *turn };
        self.due.retain(|due| !(due.chat == chat && due.granted_at.is_some() && is_its_turn(due)));
    }

    pub(super) fn add_user(&mut self, chat: &str, client: ClientId) {
        self.users.entry(chat.into()).or_default().push(client);
    }

    pub(super) fn remove_user(&mut self, chat: &str, client: ClientId) {
        let Some(users) = self.users.get_mut(chat) else { return };
        if let Some(place) = users.iter().position(|user| *user == client) {
            users.swap_remove(place);
        }
        if users.is_empty() {
            self.users.remove(chat);
        }
    }
}
