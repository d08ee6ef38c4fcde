//! Which artifacts were current: one id a line, oldest first.
//!
//! A line that starts with `-` was rolled back from. It still counts as recent, but a second
//! rollback goes further back instead of returning to it.

use super::{ArtifactId, Store};
use crate::{Result, base::error::if_found};

pub(crate) struct History {
    entries: Vec<Entry>,
}

struct Entry {
    id: ArtifactId,
    was_rolled_back: bool,
}

impl History {
    pub(crate) const FILE: &str = "history";

    pub(crate) fn read(store: &Store) -> Result<Self> {
        let bytes = if_found(fs_err::read(store.path().join(Self::FILE)))?.unwrap_or_default();
        let parse = |line: &str| {
            let id = ArtifactId::parse(line.strip_prefix('-').unwrap_or(line))?;
            Some(Entry { id, was_rolled_back: line.starts_with('-') })
        };
        let mut history = Self { entries: String::from_utf8_lossy(&bytes).lines().filter_map(parse).collect() };
        // The link moves first, so after a crash it is ahead of the file.
        if let Ok(Some(current)) = store.current() {
            history.push(current);
        }
        Ok(history)
    }

    pub(crate) fn push(&mut self, id: ArtifactId) {
        self.entries.retain(|entry| entry.id != id);
        self.entries.push(Entry { id, was_rolled_back: false });
    }

    /// How many artifacts were current more recently. `None` for one that never was.
    pub(crate) fn age(&self, id: &ArtifactId) -> Option<usize> {
        self.entries.iter().rev().position(|entry| entry.id == *id)
    }
}

#[cfg(feature = "cli")]
impl History {
    /// Where rollbacks may lead, most recent first. The current artifact is among them.
    pub(crate) fn fallbacks(&self) -> impl Iterator<Item = &ArtifactId> {
        self.entries.iter().rev().filter(|entry| !entry.was_rolled_back).map(|entry| &entry.id)
    }

    pub(crate) fn mark_rolled_back(&mut self, id: &ArtifactId) {
        for entry in &mut self.entries {
            entry.was_rolled_back |= entry.id == *id;
        }
    }

    pub(crate) fn retain(&mut self, is_kept: impl Fn(&ArtifactId) -> bool) {
        self.entries.retain(|entry| is_kept(&entry.id));
    }
}

/// The file's content.
impl std::fmt::Display for History {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        for Entry { id, was_rolled_back } in &self.entries {
            writeln!(formatter, "{}{id}", if *was_rolled_back { "-" } else { "" })?;
        }
        Ok(())
    }
}
