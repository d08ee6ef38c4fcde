//! How work tells the user what it is doing.

/// Where work reports what it is doing. Only the command line prints.
pub(crate) trait Progress: Sync {
    /// A line that stays: a stage that begins, a wait, something worth knowing.
    fn say(&self, message: &str);
    /// What is happening now. The next call replaces it.
    fn activity(&self, message: &str);
    fn transferred(&self, bytes: u64, total: Option<u64>);
}
