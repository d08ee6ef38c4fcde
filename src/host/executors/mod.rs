//! Shared executors: one process for each generation, which serves many chats over a socket.

mod event;
mod keeper;
mod pool;
mod process;

pub use event::Event;

use crate::{Code, Error, Expect, Generation, Launch, Lookup, Registry, Result, base::mutex::locked};
use pool::{Pool, Seat};
use std::{
    fmt,
    path::Path,
    sync::{Arc, Mutex, mpsc},
    thread::{self, JoinHandle},
    time::Duration,
};

type Listener = Box<dyn FnMut(Event) + Send>;

/// What to share, and how.
#[must_use]
pub struct Sharing {
    settings: Settings,
    listener: Listener,
}

struct Settings {
    /// A host can replace it while its executors run.
    expect: Mutex<Arc<Expect>>,
    launch: Launch,
    start_timeout: Duration,
    stop_timeout: Duration,
    watch_interval: Duration,
}

impl Settings {
    fn expect(&self) -> Arc<Expect> {
        locked(&self.expect).clone()
    }
}

impl Sharing {
    /// `{socket}` in the launch's arguments stands for each executor's socket. If none has it,
    /// `--listen unix://{socket}` is added. The socket's path is no part of a generation's identity.
    pub fn new(expect: Expect, launch: Launch) -> Self {
        let settings = Settings {
            expect: Mutex::new(expect.into()),
            launch,
            start_timeout: Duration::from_secs(30),
            stop_timeout: Duration::from_secs(10),
            watch_interval: Duration::from_millis(250),
        };
        Self { settings, listener: Box::new(drop) }
    }

    /// How long an executor may take to accept a connection. The default is 30 seconds.
    pub fn start_timeout(mut self, timeout: Duration) -> Self {
        self.settings.start_timeout = timeout;
        self
    }

    /// How long after SIGTERM an executor gets SIGKILL. The default is 10 seconds.
    pub fn stop_timeout(mut self, timeout: Duration) -> Self {
        self.settings.stop_timeout = timeout;
        self
    }

    /// How often the store is looked at, which hashes nothing. The default is four times a second.
    pub fn watch_interval(mut self, interval: Duration) -> Self {
        self.settings.watch_interval = interval.max(Duration::from_millis(1));
        self
    }

    /// Gets each event, in order, on the thread that also watches the store. It should return soon.
    pub fn on_event(mut self, listener: impl FnMut(Event) + Send + 'static) -> Self {
        self.listener = Box::new(listener);
        self
    }
}

/// A host's shared executors. Keep one for the life of the host.
///
/// Once it is dropped, each executor stops with its last lease. On Linux they also end when the host dies.
pub struct Executors {
    pool: Arc<Pool>,
    keeper: Mutex<Option<JoinHandle<()>>>,
}

impl Executors {
    /// Starts no executor yet.
    ///
    /// # Errors
    ///
    /// [`Code::Io`] if the thread that watches the store can't start.
    pub fn new(registry: impl Into<Arc<Registry>>, Sharing { settings, listener }: Sharing) -> Result<Self> {
        let (notes, noted) = mpsc::channel();
        let pool = Arc::new(Pool::new(registry.into(), settings, notes));
        let kept = pool.clone();
        let keeper =
            thread::Builder::new().name("gateway-keeper".into()).spawn(move || keeper::run(&kept, &noted, listener))?;
        Ok(Self { pool, keeper: Mutex::new(Some(keeper)) })
    }

    /// Leases the executor for `chat`, which is any name that the host knows the chat by.
    ///
    /// A chat stays with its executor for as long as that process lives, because the SDK lets no other write to it.
    /// Any other chat goes to the current generation, whose executor is verified and started if there is none.
    /// This blocks meanwhile; under tokio, call it in `spawn_blocking`.
    ///
    /// It is [absent](Lookup::Absent) in the same cases as [`Store::verify`](crate::Store::verify).
    ///
    /// # Errors
    ///
    /// - Those of [`Registry::acquire`] and [`Generation::spawn`].
    /// - [`Code::StartFailed`], with the executor's stderr, if it ends or does not open its socket in time.
    /// - [`Code::Usage`] after [`close`](Self::close).
    pub fn lease(&self, chat: &str) -> Result<Lookup<Lease>> {
        let pool = &self.pool;
        let seat = match pool.seat_of(chat)? {
            Some(seat) => seat,
            None => {
                let acquired = pool.registry.acquire(&pool.settings.expect(), &pool.settings.launch);
                let report = |error: &Error| pool.report(Event::refused(error));
                match acquired.inspect_err(report)? {
                    Lookup::Verified(generation) => pool.seat_on(chat, generation).inspect_err(report)?,
                    Lookup::Absent => return Ok(Lookup::Absent),
                }
            }
        };
        // It counts from here, so that the executor is not stopped while it starts.
        let mut lease = Lease { pool: pool.clone(), seat, pid: 0 };
        lease.pid = lease.seat.executor.started.wait().clone()?;
        Ok(Lookup::Verified(lease))
    }

    /// Replaces what new chats expect, for example to trust another key. Chats that have an executor stay with it.
    pub fn set_expect(&self, expect: Expect) {
        *locked(&self.pool.settings.expect) = expect.into();
    }

    /// Tells the executor with that pid to stop, even if it has leases, for example after [`Event::Revoked`].
    ///
    /// It does not wait. The executor's chats lose their connections, and their next leases are on the current generation.
    /// It gives `false` if none of these executors has that pid.
    pub fn stop(&self, pid: u32) -> bool {
        let mut state = self.pool.state();
        let Some(entry) = state.entries.values_mut().find(|entry| entry.pid == Some(pid)) else { return false };
        entry.stop();
        true
    }

    /// Stops every executor, also one that has leases, and waits until all have ended and been reported.
    pub fn close(&self) {
        self.pool.close(true);
        let keeper = locked(&self.keeper).take();
        if let Some(keeper) = keeper.filter(|keeper| keeper.thread().id() != thread::current().id()) {
            _ = keeper.join();
        }
    }
}

impl Drop for Executors {
    fn drop(&mut self) {
        self.pool.close(false);
    }
}

fn closed() -> Error {
    Error::new(Code::Usage, "the executors were closed")
}

/// A chat's claim on an executor, which is not stopped while it has one. Dropping it ends the lease.
pub struct Lease {
    pool: Arc<Pool>,
    seat: Seat,
    pid: u32,
}

impl Lease {
    /// The Unix socket at which the executor listens.
    pub fn socket(&self) -> &Path {
        &self.seat.executor.socket
    }

    /// The executor's process.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// What the executor runs.
    pub fn generation(&self) -> &Generation {
        &self.seat.generation
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.pool.leave(&self.seat);
    }
}

impl fmt::Debug for Lease {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Lease").field("pid", &self.pid).field("socket", &self.socket()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Executors {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Executors").field("registry", &self.pool.registry).finish_non_exhaustive()
    }
}

impl fmt::Debug for Sharing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Sharing").field("expect", &self.settings.expect()).finish_non_exhaustive()
    }
}
