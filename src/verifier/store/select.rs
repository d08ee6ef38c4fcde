//! Which artifact a caller means, and whether "none" is absence or damage.

use super::{ARTIFACTS, ArtifactId, FIRST_INSTALL, History, Store};
use crate::{
    Code, Error, Expect, Result,
    base::{
        error::fail,
        hold::{GC_PATIENCE, Hold},
        platform,
        wording::list,
    },
    verifier::{Candidate, Content, Platform, Record, Vouched, Voucher, listing},
};
use std::path::Path;

/// `gc` can take an artifact between the reading of `current` and the hold.
const ATTEMPTS: usize = 5;

impl Store {
    /// Holds the artifact that `expect` means, whose manifest has passed. Its files are not hashed yet.
    ///
    /// | `expect` names | The artifact is |
    /// |---|---|
    /// | A target | The most recent one for that target that meets the rest |
    /// | A digest or a revision | The current one if it fits, or else the most recent that meets the rest |
    /// | None of these | The current one. It is `None` only if the store has never had an install. |
    ///
    /// # Errors
    ///
    /// `NotInstalled` if nothing fits, `StoreDamaged` if `current` is lost, and otherwise the refusal of the nearest artifact.
    pub(crate) fn select(&self, expect: &Expect) -> Result<Option<Candidate>> {
        self.check_format()?;
        if let Platform::Target(target) = &expect.content.platform {
            let none = Error::new(
                Code::NotInstalled,
                format!("expected an artifact for {target} in {}, found none", self.path().display()),
            );
            return self.open_another(expect, none).map(Some);
        }
        let mut missing = None;
        for _ in 0..ATTEMPTS {
            let Some(id) = self.choose(expect)? else { return Ok(None) };
            match self.open(&id, expect) {
                Ok(None) => missing = Some(id),
                Err(error) if is_about_expectations(&error) => return self.open_another(expect, error).map(Some),
                opened => return opened,
            }
        }
        fail!(StoreDamaged, "{}: the current artifact {} is missing", self.path().display(), list(missing))
    }

    /// Several artifacts can share a checksum or a revision, and differ in signatures, inputs or capabilities.
    /// `refusal` is that of the first one tried.
    fn open_another(&self, expect: &Expect, refusal: Error) -> Result<Candidate> {
        if expect.content.sha256.is_none()
            && expect.content.sdk_rev.is_none()
            && expect.content.platform == Platform::Here
        {
            return Err(refusal);
        }
        let Content { sdk_rev, platform, .. } = expect.content.clone();
        let selectors = Content { sdk_rev, platform, ..Content::default() };
        let is_meant = |id: &ArtifactId| self.record(id).is_ok_and(|record| record.check(&selectors).is_ok());
        let mut nearest = None;
        for id in self
            .by_recency()?
            .iter()
            .filter(|id| id.fits(expect.content.sha256, expect.voucher.manifest_sha256) && is_meant(id))
        {
            match self.open(id, expect) {
                Ok(Some(candidate)) => return Ok(candidate),
                Ok(None) => {}
                Err(error) => nearest = nearest.or(Some(error)),
            }
        }
        Err(nearest.unwrap_or(refusal))
    }

    /// Holds an artifact and checks its manifest. `None` if it is gone.
    pub(crate) fn open(&self, id: &ArtifactId, expect: &Expect) -> Result<Option<Candidate>> {
        let candidate = self.open_even_if_revoked(id, expect)?;
        candidate.iter().try_for_each(Candidate::check_not_revoked)?;
        Ok(candidate)
    }

    /// For a caller that only looks. A spawn is refused all the same.
    pub(crate) fn open_even_if_revoked(&self, id: &ArtifactId, expect: &Expect) -> Result<Option<Candidate>> {
        let root = fs_err::canonicalize(self.path())?;
        let artifacts = root.join(ARTIFACTS);
        let directory = artifacts.join(id);
        // `gc` never removes the current artifact, and `status` locks it only for a moment.
        let patience = || {
            if self.current().is_ok_and(|current| current.as_ref() == Some(id)) {
                GC_PATIENCE / 50
            } else {
                GC_PATIENCE
            }
        };
        let Some(hold) = Hold::take(&directory, patience)? else { return Ok(None) };
        listing::check_directory(&root).and_then(|()| listing::check_directory(&artifacts))?;
        let record = self.vouch(&directory, &expect.voucher)?;
        if expect.content.platform == Platform::Here {
            platform::check_runs_here(&record.manifest.target)?;
        }
        record.check(&expect.content)?;
        if !expect.voucher.is_given() {
            id.check_names(&record, &directory)?;
        }
        let revocation = Self::new(root).revocation_path(record.sha256);
        let mut candidate = Candidate::new(directory, record, hold);
        candidate.revocation = Some(revocation);
        Ok(Some(candidate))
    }

    pub(crate) fn vouch(&self, directory: &Path, voucher: &Voucher) -> Result<Vouched> {
        Vouched::read(directory, &*voucher.in_store(self)?)
    }

    fn choose(&self, expect: &Expect) -> Result<Option<ArtifactId>> {
        let fits = |id: &ArtifactId| id.fits(expect.content.sha256, expect.voucher.manifest_sha256);
        let current = self.current();
        if current.as_ref().is_ok_and(|current| current.as_ref().is_some_and(fits)) {
            return current;
        }
        let installed = self.by_recency()?;
        if expect.content.sha256.is_some() || expect.voucher.manifest_sha256.is_some() {
            // Failing a full match, the nearest one is refused with what was expected and found.
            let has_checksum =
                |id: &&ArtifactId| expect.content.sha256.is_some() && id.fits(expect.content.sha256, None);
            if let Some(id) = installed.iter().find(|id| fits(id)).or_else(|| installed.iter().find(has_checksum)) {
                return Ok(Some(id.clone()));
            }
            if let Some(checksum) = expect.content.sha256 {
                fail!(
                    NotInstalled,
                    "checksum {checksum} is not installed in {}; installed: {}",
                    self.path().display(),
                    self.checksums(&installed)
                );
            }
        }
        current?.map_or_else(|| self.without_current(expect, !installed.is_empty()), |id| Ok(Some(id)))
    }

    fn without_current(&self, expect: &Expect, has_artifacts: bool) -> Result<Option<ArtifactId>> {
        let root = self.path();
        if root.is_symlink() && !root.exists() {
            fail!(StoreDamaged, "{} is a link that leads nowhere", root.display());
        }
        if root.join(History::FILE).exists() || (has_artifacts && !root.join(FIRST_INSTALL).exists()) {
            // A first install may have ended since `current` was read.
            let lost = || {
                Error::new(
                    Code::StoreDamaged,
                    format!("{} has had an install, and has no current artifact", root.display()),
                )
            };
            return self.current()?.ok_or_else(lost).map(Some);
        }
        // What was installed for later can be asked for by its revision.
        let has_revision = |id: &ArtifactId| {
            expect
                .content
                .sdk_rev
                .as_ref()
                .is_some_and(|wanted| self.record(id).is_ok_and(|record| record.manifest.is_named(wanted)))
        };
        if let Some(id) = self.by_recency()?.into_iter().find(has_revision) {
            return Ok(Some(id));
        }
        if expect.names_an_artifact() {
            fail!(NotInstalled, "expected an installed artifact in {}, found none", root.display());
        }
        Ok(None)
    }

    /// For messages.
    pub(crate) fn checksums(&self, ids: &[ArtifactId]) -> String {
        list(ids.iter().map(|id| match self.record(id) {
            Ok(Record { manifest, .. }) => format!("{} ({})", manifest.checksum(), manifest.label()),
            Err(_) => format!("{id} (damaged)"),
        }))
    }
}

fn is_about_expectations(error: &Error) -> bool {
    matches!(
        error.code(),
        Code::Unsigned
            | Code::KeyUntrusted
            | Code::WrongPlatform
            | Code::Revoked
            | Code::RevisionMismatch
            | Code::InputsMismatch
            | Code::CapabilityMissing
    )
}
