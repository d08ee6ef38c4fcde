//! Moves a staged artifact into the store, or mends the copy that is there.

use super::{Staged, Writer, journal, mend, startable};
use crate::{
    Artifact, Expect, Result,
    base::{
        error::if_found,
        files::{set_mode, sync},
        platform,
    },
    verifier::{
        Record,
        store::{ARTIFACTS, ArtifactId, FIRST_INSTALL, WAITING},
    },
};
use std::path::PathBuf;

/// When an artifact that is installed becomes current. Another platform's never does.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Use {
    Now,
    Later,
}

impl Use {
    fn applies_to(self, record: &Record) -> bool {
        self == Self::Now && platform::runs_here(&record.manifest.target)
    }
}

impl Writer<'_> {
    /// Makes the staged files an installed artifact, and gives its directory.
    pub(crate) fn publish(&self, staged: Staged, record: &Record, when: Use) -> Result<PathBuf> {
        let id = ArtifactId::of(record);
        let target = self.store.artifact_path(&id);
        self.store.check_not_revoked(record)?;
        if when.applies_to(record) {
            self.check_startable(staged.path(), &record.manifest)?;
        } else {
            startable::check_one_platform(staged.path(), &record.manifest)?;
        }
        staged.sync(&record.manifest)?;
        let _lock = self.lock_store()?;
        if self.store.installed()?.is_empty() && matches!(self.store.current(), Ok(None)) {
            // Without this, a crash before `current` exists would look like damage.
            fs_err::write(self.store.path().join(FIRST_INSTALL), "")?;
            sync(self.store.path())?;
        }
        if if_found(fs_err::symlink_metadata(&target))?.is_some_and(|found| found.is_dir() && mend::is_ours(&found)) {
            let was_sound = self.verify_installed(&id, &Expect::new().on_any_platform()).is_ok();
            mend::mend(staged.path(), &target)?;
            if !was_sound {
                self.note(journal::INSTALL, Some(record));
            }
        } else {
            self.discard(&target)?;
            fs_err::rename(staged.path(), &target)?;
            set_mode(&target, 0o555)?;
            sync(&self.store.path().join(ARTIFACTS))?;
            self.note(journal::INSTALL, Some(record));
        }
        if when.applies_to(record) {
            self.point_at(&id, None)?
        } else {
            self.update_waiting(&id, true)?
        }
        Ok(target)
    }

    /// Ends the install of an artifact that was there already.
    pub(crate) fn publish_again(&self, artifact: &Artifact, when: Use) -> Result<()> {
        if when.applies_to(artifact.record()) {
            return self.make_current(artifact);
        }
        let id = ArtifactId::of(artifact.record());
        if self.is_current(&id) || self.store.waiting()?.last() == Some(&id) {
            return Ok(());
        }
        let _lock = self.lock_store()?;
        self.update_waiting(&id, true)
    }

    /// Puts `id` at the end of the list, or takes it off. The caller holds the store's lock.
    pub(super) fn update_waiting(&self, id: &ArtifactId, waits: bool) -> Result<()> {
        let earlier = self.store.waiting()?;
        let others = earlier.iter().filter(|known| *known != id && self.store.artifact_path(known).exists());
        let mut ids: Vec<&ArtifactId> = others.collect();
        if waits {
            ids.push(id);
        }
        if ids.iter().copied().eq(&earlier) {
            return Ok(());
        }
        self.replace_file(WAITING, ids.iter().map(|id| format!("{id}\n")).collect::<String>().as_bytes())
    }
}
