//! What a reader has seen of one repository.

use super::TIMESTAMP;
use crate::{PublicKey, verifier::roots::Root};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, path::Path};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Trust {
    /// The latest root.
    pub(super) root: String,
    /// By their versions, as they were served. Whoever uses one checks that it leads on to the next.
    #[serde(default)]
    pub(super) earlier_roots: BTreeMap<u64, String>,
    /// Nothing older than these is accepted.
    pub(super) timestamp: Option<String>,
    pub(super) snapshot: Option<String>,
    /// Files whose names change with their content, so that they need not be fetched again.
    pub(super) cached: BTreeMap<String, String>,
}

pub(super) fn version_of(role: &str) -> Option<u64> {
    serde_json::from_str::<serde_json::Value>(role).ok()?["signed"]["version"].as_u64()
}

impl Trust {
    pub(super) fn starting_at(root: String, earlier_roots: BTreeMap<u64, String>) -> Self {
        Self { root, earlier_roots, timestamp: None, snapshot: None, cached: BTreeMap::new() }
    }

    /// The next reading takes `text` for that file.
    pub(super) fn assume(&mut self, path: &str, text: String) {
        self.cached.insert(path.into(), text);
    }

    pub(super) fn root_version(&self) -> u64 {
        version_of(&self.root).unwrap_or(0)
    }

    /// tough stores a role only after it has passed, so another version is a newer one. A file that a full disk cut has none.
    /// `served` holds the roots that it was given.
    pub(super) fn learn_from(&mut self, datastore: &Path, mut served: BTreeMap<u64, String>) {
        let newer = |name: &str, known: Option<&str>| {
            let stored = std::fs::read_to_string(datastore.join(name)).ok()?;
            (Some(version_of(&stored)?) != known.and_then(version_of)).then_some(stored)
        };
        if let Some(root) = newer("root.json", Some(&self.root)) {
            served.insert(self.root_version(), std::mem::replace(&mut self.root, root));
            served.split_off(&self.root_version());
            self.earlier_roots.append(&mut served);
        }
        for (name, known) in [(TIMESTAMP, &mut self.timestamp), ("snapshot.json", &mut self.snapshot)] {
            if let Some(text) = newer(name, known.as_deref()) {
                *known = Some(text);
            }
        }
    }

    /// After a reading that failed, it keeps only the roots. The rest may be a retired key's.
    pub(crate) fn keep_roles_of(&mut self, before: &Self) {
        self.timestamp.clone_from(&before.timestamp);
        self.snapshot.clone_from(&before.snapshot);
    }

    /// The latest root and those that lead to it without a gap, oldest first.
    pub(crate) fn chain(&self) -> Vec<String> {
        let mut chain = vec![self.root.clone()];
        for text in self.earlier_roots.values().rev() {
            match (Root::parse(text), Root::parse(&chain[0])) {
                (Some(earlier), Some(later)) if earlier.is_followed_by(&later) => chain.insert(0, text.clone()),
                _ => break,
            }
        }
        chain
    }

    /// Who may sign the next root.
    pub(crate) fn root_keys(&self) -> Vec<PublicKey> {
        Root::parse(&self.root).map(|root| root.root_keys).unwrap_or_default()
    }

    pub(crate) fn has_had_root_key(&self, key: &PublicKey) -> bool {
        let texts = self.earlier_roots.values().chain([&self.root]);
        texts.filter_map(|text| Root::parse(text)).any(|root| root.root_keys.contains(key))
    }

    /// Whether both have seen the same releases.
    pub(crate) fn has_same_lists(&self, other: &Self) -> bool {
        self.snapshot == other.snapshot
    }
}
