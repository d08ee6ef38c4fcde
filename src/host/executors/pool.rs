//! Which executors there are, and which chat is on which. Its mutex is never held while anything is hashed or waited for.

use super::{Event, Settings, closed, process};
use crate::{Generation, GenerationId, Registry, Result, base::mutex::locked};
use rustix::process::{Pid, Signal};
use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
    sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError, mpsc},
    thread,
};

pub(super) struct Pool {
    pub(super) registry: Arc<Registry>,
    pub(super) settings: Settings,
    state: Mutex<State>,
    /// Signalled when an executor has gone.
    gone: Condvar,
    /// To the keeper. `None` only wakes it.
    notes: mpsc::Sender<Option<Event>>,
}

#[derive(Default)]
pub(super) struct State {
    /// By a number that no other executor of this pool has had.
    pub(super) entries: BTreeMap<u64, Entry>,
    chats: HashMap<String, u64>,
    pub(super) next_number: u64,
    pub(super) is_closed: bool,
}

/// What an executor's leases and its thread share.
pub(super) struct Executor {
    pub(super) number: u64,
    pub(super) socket: PathBuf,
    /// Its pid once it accepts connections, or why it never will.
    pub(super) started: OnceLock<Result<u32>>,
}

pub(super) struct Entry {
    executor: Arc<Executor>,
    pub(super) generation: Generation,
    /// It is not reaped while the entry exists, so it can't become another process's.
    pub(super) pid: Option<u32>,
    pub(super) leases: usize,
    pub(super) is_draining: bool,
    pub(super) is_revoked: bool,
    pub(super) is_stopping: bool,
    /// Starts the wait after which it is killed.
    countdown: mpsc::Sender<()>,
}

/// One counted lease.
pub(super) struct Seat {
    pub(super) executor: Arc<Executor>,
    pub(super) generation: Generation,
}

impl Entry {
    pub(super) fn id(&self) -> GenerationId {
        self.generation.id()
    }

    pub(super) fn signal(&self, signal: Signal) {
        if let Some(pid) = self.pid.and_then(|pid| Pid::from_raw(pid as i32)) {
            _ = rustix::process::kill_process(pid, signal);
        }
    }

    pub(super) fn stop(&mut self) {
        if !self.is_stopping {
            self.is_stopping = true;
            _ = self.countdown.send(());
            self.signal(Signal::TERM);
        }
    }

    pub(super) fn stop_if_drained(&mut self) {
        if self.is_draining && self.leases == 0 {
            self.stop();
        }
    }

    fn seat(&mut self) -> Seat {
        self.leases += 1;
        Seat { executor: self.executor.clone(), generation: self.generation.clone() }
    }
}

impl Pool {
    pub(super) fn new(registry: Arc<Registry>, settings: Settings, notes: mpsc::Sender<Option<Event>>) -> Self {
        Self { registry, settings, state: Mutex::default(), gone: Condvar::new(), notes }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }

    pub(super) fn report(&self, event: Event) {
        _ = self.notes.send(Some(event));
    }

    /// An executor that is stopping still holds its chats, and a dead one is of no use. So they wait until it has gone.
    fn settled_for(&self, chat: &str, generation: Option<GenerationId>) -> Result<MutexGuard<'_, State>> {
        let is_in_the_way = |state: &mut State| {
            let own = state.chats.get(chat);
            let mut concerned =
                state.entries.iter().filter(|(number, entry)| own == Some(number) || generation == Some(entry.id()));
            !state.is_closed
                && concerned.any(|(_, entry)| entry.is_stopping || entry.pid.is_some_and(process::has_ended))
        };
        let state = self.gone.wait_while(self.state(), is_in_the_way).unwrap_or_else(PoisonError::into_inner);
        if state.is_closed { Err(closed()) } else { Ok(state) }
    }

    /// On the executor that has this chat, if one has.
    pub(super) fn seat_of(&self, chat: &str) -> Result<Option<Seat>> {
        let state = &mut *self.settled_for(chat, None)?;
        Ok(state.chats.get(chat).and_then(|number| state.entries.get_mut(number)).map(Entry::seat))
    }

    /// On the executor of `generation`, which is started if there is none. Another thread may have seated the chat meanwhile.
    pub(super) fn seat_on(self: &Arc<Self>, chat: &str, generation: Generation) -> Result<Seat> {
        let state = &mut *self.settled_for(chat, Some(generation.id()))?;
        let of_generation =
            || state.entries.iter().find(|(_, entry)| entry.id() == generation.id()).map(|(number, _)| *number);
        let number = match state.chats.get(chat).copied().or_else(of_generation) {
            Some(number) => number,
            None => self.start(state, generation)?,
        };
        state.chats.insert(chat.to_owned(), number);
        Ok(state.entries.get_mut(&number).expect("a chat leaves with its executor").seat())
    }

    fn start(self: &Arc<Self>, state: &mut State, generation: Generation) -> Result<u64> {
        let number = state.next_number;
        let socket = process::Socket::make()?;
        let executor = Arc::new(Executor { number, socket: socket.path(), started: OnceLock::new() });
        let seat = Seat { executor: executor.clone(), generation: generation.clone() };
        let (countdown, told) = mpsc::channel();
        let pool = self.clone();
        thread::Builder::new().name("gateway-countdown".into()).spawn(move || pool.kill_if_slow(number, &told))?;
        let pool = self.clone();
        thread::Builder::new()
            .name("gateway-executor".into())
            .spawn(move || process::supervise(&pool, seat, socket))?;
        state.next_number += 1;
        state.entries.insert(
            number,
            Entry {
                executor,
                generation,
                pid: None,
                leases: 0,
                is_draining: false,
                is_revoked: false,
                is_stopping: false,
                countdown,
            },
        );
        // The executor that this one succeeds should learn of it at once.
        _ = self.notes.send(None);
        Ok(number)
    }

    /// It has a thread of its own, which no listener can hold up. `told` closes when the executor has gone.
    fn kill_if_slow(&self, number: u64, told: &mpsc::Receiver<()>) {
        if told.recv().is_ok()
            && told.recv_timeout(self.settings.stop_timeout).is_err()
            && let Some(entry) = self.state().entries.get(&number)
        {
            entry.signal(Signal::KILL);
        }
    }

    pub(super) fn leave(&self, seat: &Seat) {
        if let Some(entry) = self.state().entries.get_mut(&seat.executor.number) {
            entry.leases -= 1;
            entry.stop_if_drained();
        }
    }

    /// Forgets an executor that has ended. `event` gets whether it had been told to.
    pub(super) fn remove(&self, number: u64, event: impl FnOnce(bool) -> Event) {
        let mut state = self.state();
        let entry = state.entries.remove(&number);
        state.chats.retain(|_, own| *own != number);
        self.report(event(entry.is_some_and(|entry| entry.is_stopping)));
        self.gone.notify_all();
    }

    pub(super) fn close(&self, at_once: bool) {
        let mut state = self.state();
        state.is_closed = true;
        for entry in state.entries.values_mut() {
            entry.is_draining = true;
            if at_once { entry.stop() } else { entry.stop_if_drained() }
        }
        self.gone.notify_all();
        _ = self.notes.send(None);
    }
}
