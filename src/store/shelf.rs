//! Puts a staged artifact into the store, or mends the copy that is there. Nothing here makes one current.

use super::{
    Revocations, Staged, StoreLock, Writer,
    journal::{self, Journal},
    mend, startable,
};
use crate::{
    Artifact, Expect, Result,
    base::{
        error::{fail, if_found},
        files::{set_mode, sync},
    },
    verifier::{
        Candidate, Record,
        store::{ARTIFACTS, ArtifactId, FIRST_INSTALL, WAITING},
    },
};
use std::{ops::Deref, sync::Arc};

/// An installed artifact whose files were hashed, as they were read or as they were written. It keeps `gc` away.
#[derive(Clone)]
pub(crate) struct Sound(Arc<Candidate>);

impl Sound {
    pub(crate) fn id(&self) -> ArtifactId {
        ArtifactId::of(&self.record)
    }
}

impl From<Artifact> for Sound {
    fn from(artifact: Artifact) -> Self {
        Self(artifact.candidate)
    }
}

impl Deref for Sound {
    type Target = Candidate;

    fn deref(&self) -> &Candidate {
        &self.0
    }
}

pub(crate) fn put(writer: &Writer, journal: &Journal, staged: Staged, record: &Record) -> Result<Sound> {
    let store = &writer.store;
    let id = ArtifactId::of(record);
    let target = store.artifact_path(&id);
    let same = Expect::new().manifest_sha256(record.sha256).on_any_platform();
    Revocations::read(store)?.check(store, record)?;
    startable::check_one_platform(staged.path(), &record.manifest)?;
    staged.sync(&record.manifest)?;
    let _lock = writer.lock_store()?;
    if store.installed()?.is_empty() && matches!(store.current(), Ok(None)) {
        // Without this, a crash before `current` exists would look like damage.
        fs_err::write(store.path().join(FIRST_INSTALL), "")?;
        sync(store.path())?;
    }
    if if_found(fs_err::symlink_metadata(&target))?.is_some_and(|found| found.is_dir() && mend::is_ours(&found)) {
        let was_sound = store.verify_installed(&id, &same).is_ok();
        mend::mend(staged.path(), &target)?;
        if !was_sound {
            journal.note(journal::INSTALL, Some(record));
        }
    } else {
        writer.discard(&target)?;
        fs_err::rename(staged.path(), &target)?;
        set_mode(&target, 0o555)?;
        sync(&store.path().join(ARTIFACTS))?;
        journal.note(journal::INSTALL, Some(record));
    }
    match store.open_even_if_revoked(&id, &same)? {
        Some(candidate) => Ok(Sound(Arc::new(candidate))),
        None => fail!(NotInstalled, "the artifact {id} was removed"),
    }
}

/// Notes an artifact that was installed without becoming current, so that `gc` keeps it.
pub(crate) fn keep_for_later(writer: &Writer, id: &ArtifactId) -> Result<()> {
    if writer.store.is_current(id) || writer.store.waiting()?.last() == Some(id) {
        return Ok(());
    }
    set_waiting(writer, &writer.lock_store()?, id, true)
}

/// Puts `id` at the end of the list, or takes it off.
pub(super) fn set_waiting(writer: &Writer, _: &StoreLock, id: &ArtifactId, waits: bool) -> Result<()> {
    let earlier = writer.store.waiting()?;
    let others = earlier.iter().filter(|known| *known != id && writer.store.artifact_path(known).exists());
    let mut ids: Vec<&ArtifactId> = others.collect();
    if waits {
        ids.push(id);
    }
    if ids.iter().copied().eq(&earlier) {
        return Ok(());
    }
    writer.replace_file(WAITING, ids.iter().map(|id| format!("{id}\n")).collect::<String>().as_bytes())
}
