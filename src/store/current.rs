//! Moving the `current` pointer, together with the record of why it points there.

use super::{
    Revocations, StoreLock, Subscription, Writer,
    attempt::Attempt,
    gate::Admitted,
    journal::{self, Journal},
    shelf,
    subscription::{Exception, Offered},
};
use crate::{
    Code, Result,
    base::{
        error::{fail, if_found},
        files::{self, sync},
    },
    verifier::{
        Record,
        generation::versions::Level,
        store::{ARTIFACTS, ArtifactId, CURRENT, FIRST_INSTALL, History},
    },
};
use std::path::Path;

/// Why an artifact is to be current.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Motive {
    /// It is the channel's release for this host.
    Channel(Offered),
    /// `update --release` named it, while the channel had this for the host.
    Named(Option<Offered>),
    /// `use`, or an install.
    Chosen,
    RolledBack,
    /// The current artifact must not or can't run, and this one is at hand.
    Stopgap,
    /// It is current already, for whatever reason that was.
    Unchanged,
}

/// What `current` must be for a move to happen, so that a decision is not carried out on another state.
#[derive(Clone, Copy)]
pub(crate) enum Leaving<'a> {
    Anything,
    Only(Option<&'a ArtifactId>),
}

/// False if `from` does not hold, and nothing was changed.
pub(crate) fn point_at(
    writer: &Writer,
    journal: &Journal,
    next: &Admitted,
    motive: Motive,
    from: Leaving,
) -> Result<bool> {
    let store = &writer.store;
    let record = &next.artifact().record;
    let id = next.artifact().id();
    let lock = writer.lock_store()?;
    let before = store.current().unwrap_or_default();
    if matches!(from, Leaving::Only(expected) if expected != before.as_ref()) {
        return Ok(false);
    }
    Revocations::read(store)?.check(store, record)?;
    // The link alone needs no free space, and getting off such an artifact can't wait for any.
    let unless_urgent = |written: Result<()>| match written {
        Err(error) if error.code() == Code::DiskFull && matches!(motive, Motive::Stopgap | Motive::Unchanged) => Ok(()),
        written => written,
    };
    if Subscription::read(store).is_ok() {
        unless_urgent(record_motive(writer, &lock, next, motive, before.as_ref()))?;
    }
    if before.as_ref() != Some(&id) {
        let is_going_back = matches!(motive, Motive::RolledBack | Motive::Stopgap);
        let history = history_after(writer, &id, before.as_ref().filter(|_| is_going_back))?;
        // It is written before the link moves, so that a full disk changes nothing.
        let mut draft = None;
        unless_urgent(writer.draft(history.to_string().as_bytes()).map(|made| draft = Some(made)))?;
        move_link(writer, &id)?;
        if let Some(draft) = draft {
            unless_urgent(draft.place(&store.path().join(History::FILE)))?;
        }
        sync(store.path())?;
        tell_of_downgrade(writer, before.as_ref(), record);
        journal.note(if is_going_back { journal::ROLLBACK } else { journal::SWITCH }, Some(record));
        unless_urgent(shelf::set_waiting(writer, &lock, &id, false))?;
    }
    end_first_install(writer)?;
    Ok(true)
}

fn tell_of_downgrade(writer: &Writer, before: Option<&ArtifactId>, next: &Record) {
    let old = before.and_then(|id| Level::of(&writer.store.record(id).ok()?.manifest));
    let Some((old, new)) = old.zip(Level::of(&next.manifest)).filter(|(old, new)| new.is_below(old)) else { return };
    writer.progress().say(&format!("The version goes down, from {old} to {new}"));
    if new.is_too_far_below(&old) {
        writer.progress().say(&format!("Warning: on a home where {old} has run, launches refuse it with home-too-new"));
    }
}

fn record_motive(
    writer: &Writer,
    lock: &StoreLock,
    next: &Admitted,
    motive: Motive,
    before: Option<&ArtifactId>,
) -> Result<()> {
    Subscription::change(writer, lock, |subscription| {
        if let Some(subscription) = subscription {
            next.tell(subscription);
            subscription.note_motive(&next.artifact().id(), motive, before);
        }
    })
}

impl Subscription {
    /// `before` stays current if the link never moves.
    pub(crate) fn note_motive(&mut self, next: &ArtifactId, motive: Motive, before: Option<&ArtifactId>) {
        let exception = match motive {
            Motive::Unchanged => return,
            Motive::Channel(offered) => {
                self.offered = Some(offered);
                None
            }
            Motive::Named(offered) => {
                self.offered = offered.or(self.offered);
                Some(Exception::Held { against: self.offered })
            }
            Motive::Chosen | Motive::RolledBack => Some(Exception::Held { against: self.offered }),
            Motive::Stopgap => Some(Exception::Stopgap),
        };
        self.exceptions.retain(|id, _| id != next && Some(id) == before);
        self.exceptions.extend(exception.map(|exception| (next.clone(), exception)));
    }
}

fn history_after(writer: &Writer, next: &ArtifactId, abandoned: Option<&ArtifactId>) -> Result<History> {
    let mut history = History::read(&writer.store)?;
    let installed = writer.store.installed()?;
    history.retain(|known| installed.binary_search(known).is_ok());
    if let Some(abandoned) = abandoned {
        history.mark_rolled_back(abandoned);
    }
    history.push(next.clone());
    Ok(history)
}

fn move_link(writer: &Writer, id: &ArtifactId) -> Result<()> {
    let link = writer.store.path().join(CURRENT);
    if if_found(fs_err::symlink_metadata(&link))?.is_some_and(|found| found.is_dir()) {
        fail!(StoreDamaged, "{} is a directory; move it away", link.display());
    }
    // A folder of its own would need a block. So short a link fits into its inode.
    let next = writer.staging().join(CURRENT);
    files::remove_tree(&next)?;
    let make = || fs_err::os::unix::fs::symlink(Path::new(ARTIFACTS).join(id), &next);
    if make().is_err() {
        // If inodes have run out, this frees one.
        Attempt::forget(writer);
        make()?;
    }
    Ok(fs_err::rename(next, link)?)
}

pub(super) fn end_first_install(writer: &Writer) -> Result<()> {
    // On a read-only mount, even removing what is not there fails.
    let marker = writer.store.path().join(FIRST_INSTALL);
    if marker.exists() {
        if_found(fs_err::remove_file(marker))?;
    }
    Ok(())
}
