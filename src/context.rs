//! What every command that does work is handed.

use crate::Store;
use std::time::Duration;

/// Where work reports what it is doing. Only the command line prints.
pub(crate) trait Progress: Sync {
    /// A line that stays: a stage that begins, a wait, something worth knowing.
    fn say(&self, message: &str);
    /// What is happening now. The next call replaces it.
    fn activity(&self, message: &str);
    fn transferred(&self, bytes: u64, total: Option<u64>);
}

pub(crate) struct Context<'a> {
    pub(crate) store: Store,
    pub(crate) offline: bool,
    pub(crate) jobs: Option<u32>,
    pub(crate) probe_timeout: Duration,
    pub(crate) progress: &'a dyn Progress,
}
