//! What a repository has withdrawn: releases, which no launch may use, and keys, which vouch for nothing new.

use super::{Writer, journal};
use crate::{
    PublicKey, Result, Sha256, Store,
    base::{error::if_found, files},
    verifier::{
        Record,
        store::{self, ArtifactId, REVOKED},
    },
};
use std::collections::HashSet;

fn retirement(key: Sha256) -> String {
    format!("{REVOKED}/key-{key}")
}

impl Store {
    pub(crate) fn is_revoked(&self, id: &ArtifactId) -> bool {
        self.record(id).is_ok_and(|record| self.check_not_revoked(&record).is_err())
    }

    /// It reads only the manifests whose ids fit a mark.
    pub(super) fn revoked_artifacts(&self) -> Result<HashSet<ArtifactId>> {
        let paths = files::entries(&self.path().join(REVOKED))?;
        let marks: Vec<Sha256> = paths.iter().filter_map(|path| path.file_name()?.to_str()?.parse().ok()).collect();
        let is_marked = |id: &ArtifactId| marks.iter().any(|mark| id.fits(None, Some(*mark)));
        Ok(self.installed()?.into_iter().filter(|id| is_marked(id) && self.is_revoked(id)).collect())
    }

    pub(crate) fn check_not_revoked(&self, record: &Record) -> Result<()> {
        store::check_not_revoked(&self.revocation_path(record.sha256), record)
    }

    pub(crate) fn is_retired(&self, key: &PublicKey) -> bool {
        self.path().join(retirement(key.fingerprint())).exists()
    }
}

impl Writer<'_> {
    pub(crate) fn revoke(&self, manifest: Sha256, reason: &str) -> Result<()> {
        if self.store.revocation_path(manifest).exists() {
            return Ok(());
        }
        fs_err::create_dir_all(self.store.path().join(REVOKED))?;
        self.replace_file(&format!("{REVOKED}/{manifest}"), reason.as_bytes())?;
        let mut with_reason = self.clone();
        with_reason.cause.reason = Some(reason.into());
        for id in self.store.installed()?.iter().filter(|id| id.fits(None, Some(manifest))) {
            with_reason.note(journal::REVOKE, self.store.record(id).ok().as_ref());
        }
        Ok(())
    }

    /// For a bundle that a sound release holds too.
    pub(crate) fn lift_revocation(&self, manifest: Sha256) -> Result<()> {
        Ok(if_found(fs_err::remove_file(self.store.revocation_path(manifest))).map(drop)?)
    }

    /// Whether this is news to the store.
    pub(crate) fn retire(&self, key: Sha256) -> Result<bool> {
        if self.store.path().join(retirement(key)).exists() {
            return Ok(false);
        }
        fs_err::create_dir_all(self.store.path().join(REVOKED))?;
        self.replace_file(&retirement(key), b"")?;
        Ok(true)
    }
}
