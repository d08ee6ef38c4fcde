//! What shared executors tell their host.

use crate::{Error, GenerationId, Sha256};
use serde::Serialize;

/// Something for a host to log. As JSON, `event` holds the variant's name in lower case.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields have the names that the rest of the crate gives them")]
pub enum Event {
    /// An executor accepts connections.
    Started { generation: GenerationId, pid: u32 },
    /// A better one has settled, or its build was revoked. It stops with its last lease.
    Draining { generation: GenerationId, pid: u32, leases: usize },
    /// It was told to stop, and has.
    Stopped { generation: GenerationId, pid: u32 },
    /// It ended by itself. The next request starts another.
    Died { generation: GenerationId, pid: u32, status: String, stderr: String },
    /// A request was refused, a start failed, or the store holds nothing that a new chat could get.
    Refused { code: &'static str, message: String },
    /// That generation has failed, and another goes on serving. It is tried again after the delay.
    Postponed { generation: GenerationId, delay_ms: u64 },
    /// The store has another build for new chats. Its files have not been hashed yet.
    Changed { generation: GenerationId, sdk_rev: String, manifest_sha256: Sha256 },
    /// The build that this executor runs was revoked. Its chats go on, unless the host [stops](super::Executors::stop) it.
    Revoked { generation: GenerationId, pid: u32, message: String },
}

impl Event {
    pub(super) fn refused(error: &Error) -> Self {
        Self::Refused { code: error.code().as_str(), message: error.to_string() }
    }
}
