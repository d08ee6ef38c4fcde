//! The index, the targets and the snapshot of one state.

use super::{INDEX, METADATA, Target, client::Published, publisher::Edit, roles};
use crate::{Result, Sha256, release::signer::Signer};
use jiff::{SignedDuration, Timestamp};
use std::collections::{BTreeMap, HashSet};

/// How much longer than the timestamp the lists last, so that renewing seldom makes hosts fetch them again.
const OUTLAST: SignedDuration = SignedDuration::from_hours(365 * 24);
/// In 2001. No repository has counted this far.
const EARLIEST_TIME: u64 = 1_000_000_000_000_000;

/// A version is the time in microseconds. So no name is used twice, and hosts accept a change to a restored backup.
pub(super) fn version_after(last: u64) -> u64 {
    last.saturating_add(1).max(Timestamp::now().as_microsecond().unsigned_abs())
}

pub(super) fn time_of(version: u64) -> Option<Timestamp> {
    Timestamp::from_microsecond(i64::try_from(version).ok()?).ok().filter(|_| version >= EARLIEST_TIME)
}

pub(super) fn paths_of(files: &BTreeMap<String, Target>) -> HashSet<String> {
    files.iter().map(|(name, target)| target.path(name)).collect()
}

pub(super) struct Lists {
    pub(super) version: u64,
    /// With the index.
    pub(super) files: BTreeMap<String, Target>,
    /// The bundles and deltas that the state before lacked.
    pub(super) added: BTreeMap<String, Target>,
    pub(super) index: Vec<u8>,
    pub(super) targets: Vec<u8>,
    pub(super) snapshot: Vec<u8>,
}

impl Lists {
    /// Files that the index no longer names are left out.
    pub(super) fn sign(
        edit: Edit,
        before: Option<&Published>,
        version: u64,
        expires: Timestamp,
        key: &Signer,
    ) -> Result<Self> {
        let Edit { mut index, mut files } = edit;
        let named: HashSet<&str> = index.sound_releases().flat_map(|release| release.files()).collect();
        files.retain(|name, _| named.contains(name.as_str()));
        let is_dropped = |(name, target): &(&String, &Target)| files.get(*name) != Some(target);
        let dropped = before.iter().flat_map(|before| &before.files).filter(is_dropped);
        index.dropped = dropped.map(|(name, target)| target.path(name)).collect();
        index.version = version;
        let mut added = files.clone();
        added.retain(|name, _| before.is_none_or(|before| !before.files.contains_key(name)));
        let index = serde_json::to_vec(&index).map_err(std::io::Error::from)?;
        files.insert(INDEX.into(), Target { sha256: Sha256::of(&index), length: index.len() as u64 });

        let expires = expires.checked_add(OUTLAST).unwrap_or(expires);
        let targets = roles::targets(version, expires, &files, key)?;
        let snapshot = roles::snapshot(version, expires, &targets, key)?;
        Ok(Self { version, files, added, index, targets, snapshot })
    }

    pub(super) fn snapshot_entry(&self) -> serde_json::Value {
        roles::entry(self.version, &self.snapshot)
    }

    pub(super) fn index_path(&self) -> String {
        self.files[INDEX].path(INDEX)
    }

    pub(super) fn metadata_paths(&self) -> [String; 2] {
        ["targets", "snapshot"].map(|role| format!("{METADATA}/{}.{role}.json", self.version))
    }
}
