//! Which executors there are, and who waits for one. Its mutex is never held while anything is hashed or waited for.

use super::{
    Event, Lease,
    chats::{Chat, Chats},
    process::Running,
    sharing::Settings,
    socket::{self, Socket},
    trouble::Trouble,
};
use crate::{
    GenerationId, Lookup, Registry, Result,
    base::{mutex::locked, supervisor::Stopper},
    verifier::store::ArtifactId,
};
use std::{
    collections::{BTreeMap, HashMap},
    hash::RandomState,
    sync::{Arc, Condvar, Mutex, MutexGuard, Once, mpsc},
    time::Instant,
};

pub(super) struct Pool {
    pub(super) registry: Arc<Registry>,
    pub(super) settings: Settings,
    pub(super) chat_names: RandomState,
    /// Held for a round. It has what the last round saw in the store, once there has been one.
    pub(super) routing: Mutex<Option<Option<Event>>>,
    state: Mutex<State>,
    pub(super) has_news: Condvar,
    /// `None` is the last.
    pub(super) events: mpsc::Sender<Option<Event>>,
    swept: Once,
}

#[derive(Default)]
pub(super) struct State {
    /// By a number that grows with each start.
    pub(super) entries: BTreeMap<u64, Entry>,
    pub(super) next_number: u64,
    pub(super) chats: Chats,
    pub(super) waiters: Vec<Waiter>,
    pub(super) troubles: HashMap<GenerationId, Trouble>,
    pub(super) wants_a_round: bool,
    pub(super) is_closed: bool,
}

pub(super) type Answer = Result<Lookup<Lease>>;

pub(super) struct Waiter {
    pub(super) chat: Chat,
    pub(super) arrived: Instant,
    pub(super) reply: Box<dyn FnOnce(Answer) + Send>,
}

pub(super) enum Phase {
    Verifying,
    Starting {
        since: Instant,
    },
    Listening {
        since: Instant,
        running: Arc<Running>,
        socket: Arc<Socket>,
    },
    /// It has ended. Descendants may still hold its chats.
    Ended,
}

pub(super) struct Entry {
    pub(super) id: GenerationId,
    pub(super) artifact: ArtifactId,
    pub(super) phase: Phase,
    pub(super) stopper: Option<Stopper>,
    pub(super) leases: usize,
    pub(super) has_had_a_lease: bool,
    pub(super) is_settled: bool,
    pub(super) is_draining: bool,
    pub(super) is_revoked: bool,
    pub(super) is_too_old: bool,
    /// Its socket is gone, and can't be restored.
    pub(super) is_unreachable: bool,
    pub(super) is_stopping: bool,
}

impl Entry {
    pub(super) fn new(id: GenerationId, artifact: ArtifactId) -> Self {
        Self {
            id,
            artifact,
            phase: Phase::Verifying,
            stopper: None,
            leases: 0,
            has_had_a_lease: false,
            is_settled: false,
            is_draining: false,
            is_revoked: false,
            is_too_old: false,
            is_unreachable: false,
            is_stopping: false,
        }
    }

    /// It serves or is about to. One that has just died counts until its thread has noted how.
    pub(super) fn is_in_play(&self) -> bool {
        !self.is_stopping && !self.is_unreachable && !matches!(self.phase, Phase::Ended)
    }

    /// Its own chats stay, and it gets no other.
    pub(super) fn is_barred(&self) -> bool {
        self.is_revoked || self.is_too_old
    }

    pub(super) fn is_starting(&self) -> bool {
        self.is_in_play() && matches!(self.phase, Phase::Verifying | Phase::Starting { .. })
    }

    pub(super) fn running(&self) -> Option<&Arc<Running>> {
        match &self.phase {
            Phase::Listening { running, .. } => Some(running),
            _ => None,
        }
    }

    /// Since when it has listened, if a lease on it would be of use now.
    pub(super) fn serves_since(&self) -> Option<Instant> {
        match &self.phase {
            Phase::Listening { since, running, socket } if self.is_in_play() => {
                (!running.has_ended() && socket.has_a_name()).then_some(*since)
            }
            _ => None,
        }
    }

    pub(super) fn stop(&mut self) {
        self.is_stopping = true;
        self.stopper.iter().for_each(Stopper::stop);
    }

    pub(super) fn stop_if_drained(&mut self) {
        if self.is_draining && self.leases == 0 {
            self.stop();
        }
    }
}

impl State {
    /// The caller has seen that executor serve.
    pub(super) fn seat(&mut self, pool: &Arc<Pool>, chat: Chat, number: u64) -> Option<Lease> {
        let entry = self.entries.get_mut(&number)?;
        let running = entry.running()?.clone();
        entry.leases += 1;
        entry.has_had_a_lease = true;
        self.chats.seat(chat, number);
        Some(Lease { pool: pool.clone(), chat, number, running })
    }

    pub(super) fn leave(&mut self, chat: Chat, number: u64) {
        self.chats.leave(chat, number);
        if let Some(entry) = self.entries.get_mut(&number) {
            entry.leases -= 1;
            entry.stop_if_drained();
        }
    }
}

impl Pool {
    pub(super) fn new(registry: Arc<Registry>, settings: Settings, events: mpsc::Sender<Option<Event>>) -> Self {
        Self {
            registry,
            settings,
            chat_names: RandomState::new(),
            routing: Mutex::default(),
            state: Mutex::default(),
            has_news: Condvar::new(),
            events,
            swept: Once::new(),
        }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }

    /// Changes the state, and has the keeper draw the conclusions.
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state();
        state.wants_a_round = true;
        self.has_news.notify_one();
        change(&mut state)
    }

    pub(super) fn report(&self, event: Event) {
        _ = self.events.send(Some(event));
    }

    /// Only the first call sweeps. Others wait for it.
    pub(super) fn sweep(&self) {
        self.swept.call_once(|| socket::sweep(&self.settings.launch.setting.variables));
    }

    /// A lease on the executor that has this chat, if that one serves.
    pub(super) fn lease_of_known(self: &Arc<Self>, chat: Chat) -> Option<Lease> {
        let mut state = self.state();
        let number = state.chats.executor_of(chat)?;
        state.entries.get(&number)?.serves_since()?;
        state.seat(self, chat, number)
    }

    pub(super) fn close(&self, at_once: bool) {
        self.change(|state| {
            state.is_closed = true;
            for entry in state.entries.values_mut() {
                entry.is_draining = true;
                if at_once { entry.stop() } else { entry.stop_if_drained() }
            }
        });
    }
}
