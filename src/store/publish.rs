//! Moves a staged artifact into the store, or mends the copy that is there.

use super::{Staged, Writer, mend};
use crate::{
    Artifact, Result,
    base::{
        error::if_found,
        files::{set_mode, sync},
    },
    verifier::{
        Record,
        store::{ARTIFACTS, ArtifactId, FIRST_INSTALL},
    },
};
use std::path::PathBuf;

impl Writer<'_> {
    /// Makes the staged files the current artifact, and gives its directory.
    pub(crate) fn publish(&self, staged: Staged, record: &Record) -> Result<PathBuf> {
        let id = ArtifactId::of(record);
        let target = self.store.artifact_path(&id);
        self.check_startable(staged.path(), &record.manifest)?;
        staged.sync(&record.manifest)?;
        let _lock = self.lock_store()?;
        if self.store.installed()?.is_empty() && matches!(self.store.current(), Ok(None)) {
            // Without this, a crash before `current` exists would look like damage.
            fs_err::write(self.store.path().join(FIRST_INSTALL), "")?;
            sync(self.store.path())?;
        }
        if if_found(fs_err::symlink_metadata(&target))?.is_some_and(|found| found.is_dir() && mend::is_ours(&found)) {
            mend::mend(staged.path(), &target)?;
        } else {
            self.discard(&target)?;
            fs_err::rename(staged.path(), &target)?;
            set_mode(&target, 0o555)?;
            sync(&self.store.path().join(ARTIFACTS))?;
        }
        self.point_at(&id, None)?;
        Ok(target)
    }

    /// Adds a release's signatures to an artifact that is installed and sound, and makes it current.
    pub(crate) fn publish_signatures(&self, artifact: &Artifact, signatures: &[Vec<u8>]) -> Result<()> {
        if !mend::has_signatures(artifact.path(), signatures) {
            let staged = Staged::new(self.scratch()?)?;
            staged.write_signatures(signatures)?;
            let _lock = self.lock_store()?;
            mend::add_signatures(staged.path(), artifact.path())?;
        }
        self.make_current(artifact)
    }
}
