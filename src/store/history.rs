//! Which artifacts were current: one id a line, oldest first.
//!
//! A line that starts with `-` was rolled back from. It still counts as recent, but a second
//! rollback goes further back instead of returning to it.

use super::{ArtifactId, Store};
use crate::{Result, error::if_found};

pub(crate) struct History(pub(crate) Vec<(ArtifactId, Standing)>);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Standing {
    Good,
    RolledBack,
}

impl History {
    pub(crate) const FILE: &str = "history";

    pub(crate) fn read(store: &Store) -> Result<Self> {
        let bytes = if_found(fs_err::read(store.path().join(Self::FILE)))?.unwrap_or_default();
        let entry = |line: &str| match line.strip_prefix('-') {
            Some(id) => Some((ArtifactId::parse(id)?, Standing::RolledBack)),
            None => Some((ArtifactId::parse(line)?, Standing::Good)),
        };
        let mut history = Self(String::from_utf8_lossy(&bytes).lines().filter_map(entry).collect());
        // The link moves first, so after a crash it is ahead of the file.
        if let Ok(Some(current)) = store.current() {
            history.push(current);
        }
        Ok(history)
    }

    pub(crate) fn push(&mut self, id: ArtifactId) {
        self.0.retain(|(known, _)| *known != id);
        self.0.push((id, Standing::Good));
    }

    /// How many artifacts were current more recently. It is largest for one that never was.
    pub(crate) fn age(&self, id: &ArtifactId) -> usize {
        self.0.iter().rev().position(|(known, _)| known == id).unwrap_or(usize::MAX)
    }
}
