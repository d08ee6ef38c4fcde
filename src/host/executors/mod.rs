//! Shared executors: one process for each generation, which serves many chats over a socket.
//!
//! A known chat is seated at once. Any other request waits for a [round], which makes it an [offer].

mod chats;
mod event;
#[cfg(feature = "cli")]
mod for_serve;
mod keeper;
mod lease;
mod offer;
mod pool;
mod process;
mod round;
mod served;
mod sharing;
mod socket;
mod trouble;
mod upkeep;

pub use event::Event;
pub use lease::Lease;
pub use sharing::Sharing;

use crate::{Code, Error, Expect, Lookup, Registry, Result, base::mutex::locked};
use chats::Chat;
use pool::{Answer, Pool, Waiter};
use std::{
    fmt,
    hash::BuildHasher,
    sync::{Arc, Mutex, mpsc},
    thread::{self, JoinHandle, ThreadId},
    time::Instant,
};

/// A host's shared executors. Keep one for the life of the host.
///
/// Once it is dropped, each executor stops with its last lease. They also stop when the host dies.
pub struct Executors {
    pool: Arc<Pool>,
    /// It ends last, once all executors have ended and been reported.
    teller: Mutex<Option<JoinHandle<()>>>,
    own_threads: [ThreadId; 2],
}

impl Executors {
    /// Starts no executor yet.
    ///
    /// # Errors
    ///
    /// [`Code::Io`] if its threads can't start.
    pub fn new(registry: impl Into<Arc<Registry>>, Sharing { settings, listener }: Sharing) -> Result<Self> {
        let (events, told) = mpsc::channel();
        let pool = Arc::new(Pool::new(registry.into(), settings, events));
        let kept = pool.clone();
        let teller =
            thread::Builder::new().name("gateway-events".into()).spawn(move || keeper::tell(&told, listener))?;
        let keeper = thread::Builder::new().name("gateway-keeper".into()).spawn(move || keeper::keep(&kept))?;
        Ok(Self { pool, own_threads: [keeper.thread().id(), teller.thread().id()], teller: Mutex::new(Some(teller)) })
    }

    /// Leases the executor for `chat`, which is any name that the host knows the chat by.
    ///
    /// A chat stays with its executor for as long as that process lives, because the SDK lets no other write to it.
    /// Any other chat goes to the current generation's executor, or to an earlier one until that listens.
    /// If none runs, this blocks while one is verified and started. [`lease_then`](Self::lease_then) does not.
    ///
    /// It is [absent](Lookup::Absent) in the same cases as [`Store::verify`](crate::Store::verify).
    ///
    /// # Errors
    ///
    /// - Those of [`Registry::acquire`] and [`Generation::spawn`](crate::Generation::spawn).
    /// - [`Code::StartFailed`], with the executor's stderr, if it ends or does not listen in time, and no earlier build
    ///   can serve.
    /// - [`Code::Usage`] after [`close`](Self::close).
    pub fn lease(&self, chat: &str) -> Result<Lookup<Lease>> {
        let chat = self.pool.chat_names.hash_one(chat);
        if let Some(lease) = self.pool.lease_of_known(chat) {
            return Ok(Lookup::Verified(lease));
        }
        let (reply, answer) = mpsc::sync_channel(1);
        self.wait_in_line(chat, move |answer| _ = reply.send(answer));
        round::run_for_waiters(&self.pool);
        answer.recv().unwrap_or_else(|_| Err(closed()))
    }

    /// [`lease`](Self::lease) for an event loop. It never blocks, and a request that waits takes no thread.
    ///
    /// `reply` is called once, on this thread or on another. It must not block.
    ///
    /// ```
    /// # use gateway_install::{Executors, Lease, Lookup, Result};
    /// async fn lease(executors: &Executors, chat: &str) -> Result<Lookup<Lease>> {
    ///     let (reply, answer) = tokio::sync::oneshot::channel();
    ///     executors.lease_then(chat, |lease| _ = reply.send(lease));
    ///     answer.await.expect("every request is answered")
    /// }
    /// ```
    pub fn lease_then(&self, chat: &str, reply: impl FnOnce(Result<Lookup<Lease>>) + Send + 'static) {
        let chat = self.pool.chat_names.hash_one(chat);
        if let Some(lease) = self.pool.lease_of_known(chat) {
            return reply(Ok(Lookup::Verified(lease)));
        }
        self.wait_in_line(chat, reply);
        self.pool.change(|_| ());
    }

    fn wait_in_line(&self, chat: Chat, reply: impl FnOnce(Answer) + Send + 'static) {
        let mut state = self.pool.state();
        if state.is_closed {
            drop(state);
            return reply(Err(closed()));
        }
        state.waiters.push(Waiter { chat, arrived: Instant::now(), reply: Box::new(reply) });
    }

    /// Replaces what new chats expect, for example to trust another key. Chats that have an executor stay with it.
    pub fn set_expect(&self, expect: Expect) {
        *locked(&self.pool.settings.expect) = expect.into();
    }

    /// Tells the executor with that pid to stop, even if it has leases, for example after [`Event::Revoked`].
    ///
    /// It does not wait. The executor's chats lose their connections, and their next leases are those of new chats.
    /// It gives `false` if none of these executors has that pid.
    pub fn stop(&self, pid: u32) -> bool {
        self.pool.change(|state| {
            let mut entries = state.entries.values_mut();
            entries
                .find(|entry| entry.running().is_some_and(|running| running.pid == pid))
                .map(|entry| entry.stop())
                .is_some()
        })
    }

    /// Stops every executor, also one that has leases, and waits until all have ended and been reported.
    ///
    /// In a listener or a reply, it does not wait.
    pub fn close(&self) {
        self.pool.close(true);
        if !self.own_threads.contains(&thread::current().id()) {
            // The lock has a second caller wait too.
            locked(&self.teller).take().map(JoinHandle::join);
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

impl fmt::Debug for Executors {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Executors").field("registry", &self.pool.registry).finish_non_exhaustive()
    }
}
