//! A chat's claim on an executor.

use super::{chats::Chat, pool::Pool, process::Running};
use crate::Generation;
use std::{fmt, path::Path, sync::Arc};

/// A chat's claim on an executor, which is not stopped while it has one. Dropping it ends the lease.
pub struct Lease {
    pub(super) pool: Arc<Pool>,
    pub(super) chat: Chat,
    pub(super) number: u64,
    pub(super) running: Arc<Running>,
}

impl Lease {
    /// The Unix socket at which the executor listens.
    pub fn socket(&self) -> &Path {
        &self.running.socket
    }

    /// The executor's process.
    pub fn pid(&self) -> u32 {
        self.running.pid
    }

    /// What the executor runs.
    pub fn generation(&self) -> &Generation {
        &self.running.generation
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.pool.state().leave(self.chat, self.number);
    }
}

impl fmt::Debug for Lease {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Lease")
            .field("pid", &self.pid())
            .field("socket", &self.socket())
            .finish_non_exhaustive()
    }
}
