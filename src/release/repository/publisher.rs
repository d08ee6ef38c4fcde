//! Changes a repository whole or not at all, however many jobs try at once.
//!
//! Every file but `timestamp.json` gets a new name. That one is replaced last, and only if it is still the one that the
//! change started from. Otherwise the change starts again from the winner's state.

use super::{
    HEAD, METADATA, Target, address,
    client::{Location, Published},
    index::Index,
    lists::{self, Lists},
    no_repository,
    place::{self, Head, Place},
    roles,
    staging::Staging,
    sweep,
};
use crate::{
    Code, Error, PublicKey, Result,
    base::{error::fail, progress::Progress, scratch::Scratch, wording::list},
    release::{pack::Effort, signer::Signer},
};
use jiff::{SignedDuration, Timestamp};
use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};
use tough::ExpirationEnforcement;

const USUALLY_LASTS: SignedDuration = SignedDuration::from_hours(30 * 24);
const MAX_TRIES: u32 = 200;
/// More than a job's clock is off, or a commit takes.
const LATE: SignedDuration = SignedDuration::from_mins(5);
const WAS_COPIED: &str = "this repository was copied here, or restored from a backup. This change brings hosts back to it, \
    and they follow its channels as they stand. Read `repo list`, and repeat every `revoke`, `publish`, `promote` and \
    `rotate` that it lacks.";

/// What every change needs.
pub(crate) struct Signing {
    pub(crate) key: Signer,
    pub(crate) lasts: Option<SignedDuration>,
    pub(crate) effort: Effort,
}

pub(crate) struct Publisher<'a> {
    pub(super) place: Box<dyn Place>,
    pub(super) location: Location<'a>,
    pub(super) signing: Signing,
    pub(super) staging: RefCell<Staging>,
    /// A change that starts again does not repeat itself.
    warned: RefCell<BTreeSet<String>>,
    /// Whether a commit seemed to lose. It may have won, if only its answer was lost.
    pub(super) has_tried: Cell<bool>,
    /// The version of lists that another job had written. It may have been killed since.
    taken_version: Cell<u64>,
}

/// A repository as one try has read it.
pub(super) struct State {
    pub(super) head: Head,
    pub(super) published: Published,
}

/// What a repository is to hold.
pub(super) struct Edit {
    pub(super) index: Index,
    pub(super) files: BTreeMap<String, Target>,
}

/// A change that is signed, and is yet to be written.
pub(super) struct Commit {
    pub(super) lists: Option<Lists>,
    pub(super) timestamp: Vec<u8>,
    pub(super) expires: Timestamp,
}

/// How a try ends.
pub(super) enum Try<T> {
    Done(T),
    /// Another job came first.
    Overtaken,
}

impl State {
    pub(super) fn edit(&self) -> Edit {
        Edit { index: self.published.index.clone(), files: self.published.files.clone() }
    }

    /// A version says when it was made, unless it comes from a release that counted them.
    fn was_copied(&self) -> bool {
        let Some(made) = lists::time_of(self.published.versions.timestamp) else { return false };
        let timestamp: serde_json::Value = serde_json::from_slice(&self.head.bytes).unwrap_or_default();
        timestamp["signed"][roles::RESTORED] == true
            || self.head.is_a_copy
            || Timestamp::try_from(self.head.written).is_ok_and(|written| written.duration_since(made) > LATE)
    }
}

impl<'a> Publisher<'a> {
    pub(crate) fn open(
        address: &str,
        may_be_new: bool,
        signing: Signing,
        offline: bool,
        progress: &'a dyn Progress,
    ) -> Result<Self> {
        let base = address::resolve(address)?;
        Ok(Self {
            place: place::open(&base, may_be_new, offline, progress)?,
            location: Location { base, offline, gets_token: false, progress },
            signing,
            staging: RefCell::default(),
            warned: RefCell::default(),
            has_tried: Cell::new(false),
            taken_version: Cell::new(0),
        })
    }

    pub(super) fn say(&self, message: &str) {
        if self.warned.borrow_mut().insert(message.into()) {
            self.location.progress.say(message);
        }
    }

    pub(super) fn warn(&self, warnings: impl IntoIterator<Item = String>) {
        warnings.into_iter().for_each(|warning| self.say(&format!("Warning: {warning}")));
    }

    /// Applies `change` with the release key. Gives its result, and the time at which the repository now expires.
    pub(super) fn change<T>(&self, mut change: impl FnMut(&mut Edit) -> Result<T>) -> Result<(T, Timestamp)> {
        self.until_done(&[], |state| {
            self.check_is_release_key(&state.published)?;
            let mut edit = state.edit();
            let outcome = change(&mut edit)?;
            let commit = self.sign(Some(state), Some(edit))?;
            self.write(Some(state), &commit, outcome)
        })
    }

    pub(crate) fn renew(&self) -> Result<Timestamp> {
        let renewed = self.until_done(&[], |state| {
            let before = &state.published;
            let wanted = self.expiry(Some(before));
            let is_renew_key = before.renew_keys().contains(self.signing.key.public());
            if is_renew_key && before.lists_expire < wanted {
                self.warn([format!(
                    "the lists expire at {}; only the release key can renew those",
                    before.lists_expire
                )]);
            }
            if !is_renew_key {
                self.check_is_release_key(before)?;
            }
            // Hosts may have seen later lists than those of a copy.
            let needs_lists = before.lists_expire < wanted || state.was_copied();
            let commit = self.sign(Some(state), (needs_lists && !is_renew_key).then(|| state.edit()))?;
            self.write(Some(state), &commit, ())
        });
        renewed.map(|((), expires)| expires)
    }

    /// With `root_keys`, the repository must lead back to one of them.
    pub(super) fn until_done<T>(
        &self,
        root_keys: &[PublicKey],
        mut attempt: impl FnMut(&State) -> Result<Try<T>>,
    ) -> Result<T> {
        for tries in 1..=MAX_TRIES {
            let began = Instant::now();
            let Some(head) = self.place.head()? else { return Err(no_repository(&self.location.base)) };
            let tag = head.tag.clone();
            match self.load(head, root_keys).and_then(|state| attempt(&state)) {
                Ok(Try::Done(outcome)) => return Ok(outcome),
                Ok(Try::Overtaken) => self.has_tried.set(true),
                // The winner may have removed what this try was reading, or have changed the keys under it.
                Err(error)
                    if may_come_from_a_race(&error) && self.place.head()?.is_some_and(|head| head.tag != tag) => {}
                Err(error) => return Err(error),
            }
            self.say("Another job has changed the repository meanwhile, so this starts again from its state");
            let longest_pause = began.elapsed().min(Duration::from_secs(1)) * tries.min(8);
            std::thread::sleep(longest_pause.mul_f64(f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX)));
        }
        fail!(Network, "other jobs changed the repository first, {MAX_TRIES} times in a row")
    }

    fn load(&self, head: Head, root_keys: &[PublicKey]) -> Result<State> {
        let (identity, mut trust) = self.location.first_trust(root_keys).map_err(|error| match error.code() {
            Code::KeyUntrusted => error.with_hint("Give the repository's root key."),
            _ => error,
        })?;
        trust.assume(HEAD, String::from_utf8_lossy(&head.bytes).into_owned());
        let mut published =
            self.location.load_once(&mut trust, ExpirationEnforcement::Unsafe, &Scratch::temporary()?)?;
        published.index.repository = Some(identity);
        sweep::remove_lost_lists(self, &published);
        let state = State { head, published };
        let key = self.signing.key.public().fingerprint();
        if state.published.index.retired_keys.contains(&key) {
            fail!(KeyRetired, "the key {key} was retired");
        }
        Ok(state)
    }

    fn check_is_release_key(&self, before: &Published) -> Result<()> {
        let key = self.signing.key.public();
        if !before.root.release_keys.contains(key) {
            let own = list(before.root.release_keys.iter().map(PublicKey::fingerprint));
            let given =
                if before.renew_keys().contains(key) { "its renew key".into() } else { key.fingerprint().to_string() };
            let message = format!("the repository's release key is {own}, and the given key is {given}");
            return Err(Error::new(Code::KeyUntrusted, message).with_hint("Give the repository's release key."));
        }
        // The root came from the same place, so it proves nothing. Only our own signature does.
        if !before.lists_signers.contains(key) {
            let message = format!("the last change to {} was not signed by this key", self.location.base);
            let hint = "If `repo rotate` was cut short, run it again. Otherwise check who can write there.";
            return Err(Error::new(Code::MetadataInvalid, message).with_hint(hint));
        }
        if before.root.timestamp_keys.iter().any(|key| before.index.retired_keys.contains(&key.fingerprint())) {
            self.warn(["the root still names a retired key; run the `repo rotate` that was cut short again".into()]);
        }
        Ok(())
    }

    /// Only the operator can bring an expiry nearer than it was `before`.
    fn expiry(&self, before: Option<&Published>) -> Timestamp {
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

fn may_come_from_a_race(error: &Error) -> bool {
    matches!(error.code(), Code::Network | Code::MetadataInvalid)
}
