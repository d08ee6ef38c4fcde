//! What `serve` needs beyond a host's calls, since it knows by itself where each chat is and when it is idle.

use super::{
    Executors, Lease,
    chats::NAMELESS,
    pool::{Answer, Phase},
};

impl Executors {
    /// As [`lease_then`](Self::lease_then).
    pub(crate) fn lease_for_a_new_chat(&self, reply: impl FnOnce(Answer) + Send + 'static) {
        self.wait_in_line(NAMELESS, reply);
        self.pool.change(|_| ());
    }

    /// [`close`](Self::close), with no time between SIGTERM and SIGKILL.
    pub(crate) fn close_at_once(&self) {
        self.pool.close(true);
        for entry in self.pool.state().entries.values() {
            // A guardian takes that as the end of the grace.
            if let Phase::Listening { socket, .. } = &entry.phase {
                _ = std::fs::remove_dir_all(socket.folder());
            }
        }
        self.close();
    }
}

impl Lease {
    /// Whether nothing is left of its executor.
    pub(crate) fn is_void(&self) -> bool {
        !self.pool.state().entries.contains_key(&self.number)
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.pool.state().entries.get(&self.number).is_some_and(|entry| entry.is_draining)
    }

    /// It looks at the store, and does not wait for the pool to.
    pub(crate) fn is_revoked(&self) -> bool {
        self.running.revocation().is_some()
    }
}
