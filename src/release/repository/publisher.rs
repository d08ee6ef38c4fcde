//! Changes a repository whole or not at all, however many jobs try at once.
//!
//! Each try reads the repository, and ends in a [commit](super::commit). If another job came first, the change starts
//! again from the winner's state.

use super::{
    HEAD, Target, address,
    client::{Location, Published},
    index::Index,
    no_repository,
    place::{self, Head, Place},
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

const MAX_TRIES: u32 = 200;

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
    pub(super) taken_version: Cell<u64>,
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
}

fn may_come_from_a_race(error: &Error) -> bool {
    matches!(error.code(), Code::Network | Code::MetadataInvalid)
}
