//! What `checkout` leaves in a repository so that it can become a pin again.

use crate::{Sha256, base::names::Revision, source::lockfile::Raise};
use serde::{Deserialize, Serialize};
use std::path::Path;

/// These trailers tie a commit to the file that it came from.
pub(crate) const PATCH_TRAILER: &str = "Gateway-Patch: ";
pub(crate) const LOCK_TRAILER: &str = "Gateway-Lock-Patch: ";
pub(crate) const STATE_FILE: &str = ".git/gateway-install.toml";

/// What a checkout needs to remember to become a pin.
#[derive(Serialize, Deserialize)]
pub(crate) struct State {
    /// The revision of the pin that its patches came from.
    pub(crate) like: Revision,
    pub(crate) revision: Revision,
    pub(crate) tag: Option<Revision>,
    pub(crate) locations: Vec<String>,
    pub(crate) tree: Sha256,
    pub(crate) base_commit: String,
    pub(crate) workspace: String,
    pub(crate) raises: Vec<Raise>,
}

pub(crate) fn is_rebasing(directory: &Path) -> bool {
    [".git/rebase-merge", ".git/rebase-apply"].iter().any(|name| directory.join(name).exists())
}
