//! Signs a new state of a repository, and writes it.
//!
//! Every file but `timestamp.json` gets a new name. That one is replaced last, and only if it is still the one that the
//! change started from.

use super::{
    METADATA,
    client::Published,
    index::Index,
    lists::{self, Lists},
    publisher::{Edit, Publisher, State, Try},
    roles, sweep,
};
use crate::Result;
use jiff::{SignedDuration, Timestamp};
use std::time::Instant;

const USUALLY_LASTS: SignedDuration = SignedDuration::from_hours(30 * 24);
/// More than a job's clock is off, or a commit takes.
const LATE: SignedDuration = SignedDuration::from_mins(5);
const WAS_COPIED: &str = "this repository was copied here, or restored from a backup. This change brings hosts back to it, \
    and they follow its channels as they stand. Read `repo list`, and repeat every `revoke`, `publish`, `promote` and \
    `rotate` that it lacks.";

/// A change that is signed, and is yet to be written.
pub(super) struct Commit {
    pub(super) lists: Option<Lists>,
    pub(super) timestamp: Vec<u8>,
    pub(super) expires: Timestamp,
}

impl State {
    /// A version says when it was made, unless it comes from a release that counted them.
    pub(super) fn was_copied(&self) -> bool {
        let Some(made) = lists::time_of(self.published.versions.timestamp) else { return false };
        let timestamp: serde_json::Value = serde_json::from_slice(&self.head.bytes).unwrap_or_default();
        timestamp["signed"][roles::RESTORED] == true
            || self.head.is_a_copy
            || Timestamp::try_from(self.head.written).is_ok_and(|written| written.duration_since(made) > LATE)
    }
}

impl Publisher<'_> {
    /// Only the operator can bring an expiry nearer than it was `before`.
    pub(super) fn expiry(&self, before: Option<&Published>) -> Timestamp {
        let now = Timestamp::now();
        match self.signing.lasts {
            Some(lasts) => now + lasts,
            None => before.map_or(now, |before| before.expires).max(now + USUALLY_LASTS),
        }
    }

    /// Writes nothing. Without an edit, only the timestamp is new.
    pub(super) fn sign(&self, state: Option<&State>, edit: Option<Edit>) -> Result<Commit> {
        let before = state.map(|state| &state.published);
        let key = &self.signing.key;
        let mut expires = self.expiry(before);
        let retired = |index: &Index| index.retired_keys.len();
        // A stolen key can have run the versions up to their end. Hosts forget them when a key leaves.
        let starts_anew =
            edit.as_ref().zip(before).is_some_and(|(edit, before)| retired(&edit.index) > retired(&before.index));
        let versions = before.filter(|_| !starts_anew).map(|before| before.versions).unwrap_or_default();
        let lists = edit
            .map(|edit| {
                Lists::sign(
                    edit,
                    before,
                    lists::version_after(versions.snapshot.max(self.taken_version.get())),
                    expires,
                    key,
                )
            })
            .transpose()?;
        let snapshot = match (&lists, before) {
            (Some(lists), _) => lists.snapshot_entry(),
            (None, before) => before.expect("a first commit has lists").snapshot_entry.clone(),
        };
        // Only new lists bring hosts back, so until then the next command must still see that.
        let is_restored = lists.is_none() && state.is_some_and(State::was_copied);
        let timestamp =
            roles::timestamp(lists::version_after(versions.timestamp), expires, &snapshot, is_restored, key)?;
        if let Some(before) = before.filter(|_| lists.is_none()) {
            expires = expires.min(before.lists_expire);
        }
        Ok(Commit { lists, timestamp, expires })
    }

    pub(super) fn write<T>(&self, state: Option<&State>, commit: &Commit, outcome: T) -> Result<Try<(T, Timestamp)>> {
        self.place.check_conditions()?;
        if let Some(lists) = &commit.lists
            && !self.write_lists(lists)?
        {
            return Ok(Try::Overtaken);
        }
        if !self.place.replace_head(state.map(|state| &state.head), &commit.timestamp)? {
            return Ok(Try::Overtaken);
        }
        let Some(state) = state else { return Ok(Try::Done((outcome, commit.expires))) };
        if state.was_copied() {
            let lacking = "this repository was copied here, or restored from a backup. Hosts that have seen a later state \
                refuse it until the release key has made a change, such as `repo promote`.";
            self.warn([if commit.lists.is_some() { WAS_COPIED } else { lacking }.into()]);
        }
        if let Some(lists) = &commit.lists {
            sweep::after_commit(self, &state.published, lists);
        }
        Ok(Try::Done((outcome, commit.expires.min(self.root_expiry(&state.published, commit)))))
    }

    fn root_expiry(&self, before: &Published, commit: &Commit) -> Timestamp {
        if before.root_expires < commit.expires {
            self.warn([format!("the root expires at {}; `repo rotate` renews it", before.root_expires)]);
        }
        before.root_expires
    }

    /// False if the try must start again.
    fn write_lists(&self, lists: &Lists) -> Result<bool> {
        let began = Instant::now();
        let mut staging = self.staging.borrow_mut();
        let has_uploaded = staging.upload(&*self.place, &lists.added)?;
        // The versions must tell the time, and the uploads serve the next try too.
        if has_uploaded && began.elapsed() > LATE.unsigned_abs() / 5 {
            return Ok(false);
        }
        let [targets, snapshot] = lists.metadata_paths();
        if !self.place.create(&targets, &lists.targets)? {
            self.taken_version.set(lists.version);
            return Ok(false);
        }
        staging.unconfirmed = Some((lists.version, vec![targets, snapshot.clone(), lists.index_path()]));
        self.place.create(&lists.index_path(), &lists.index)?;
        self.place.create(&snapshot, &lists.snapshot)
    }

    /// False if another job has written that version.
    pub(super) fn write_root(&self, version: u64, bytes: &[u8]) -> Result<bool> {
        self.place.check_conditions()?;
        self.place.create(&format!("{METADATA}/{version}.root.json"), bytes)
    }
}
