//! Moving the `current` pointer: after an install, by `use`, and by `rollback`.

use super::{Writer, journal};
use crate::{
    Artifact, Expect, Result, Sha256, Store,
    base::{
        draft::Draft,
        error::{fail, if_found},
        files::sync,
        platform,
        wording::list,
    },
    verifier::{
        Record,
        manifest::Manifest,
        store::{ARTIFACTS, ArtifactId, CURRENT, FIRST_INSTALL, History},
    },
};
use std::{collections::BTreeSet, io::Write, path::Path, sync::Arc};

const MIN_PREFIX: usize = 4;
/// So many digits of a digest do not equal a revision by chance.
const UNMISTAKABLE_DIGITS: usize = 12;

impl Writer<'_> {
    /// The caller holds the store's lock.
    pub(super) fn point_at(&self, id: &ArtifactId, rolled_back_from: Option<&ArtifactId>) -> Result<()> {
        let root = self.store.path();
        if self.is_current(id) {
            return self.end_first_install();
        }
        let mut history = History::read(&self.store)?;
        let installed = self.store.installed()?;
        history.retain(|known| installed.binary_search(known).is_ok());
        if let Some(abandoned) = rolled_back_from {
            history.mark_rolled_back(abandoned);
        }
        history.push(id.clone());

        // Both are written before either moves, so that a full disk changes nothing.
        let scratch = self.scratch()?;
        let mut draft = Draft::create(scratch.path().join(History::FILE))?;
        draft.write_all(history.to_string().as_bytes())?;
        draft.file().sync_all()?;
        let link = scratch.path().join(CURRENT);
        fs_err::os::unix::fs::symlink(Path::new(ARTIFACTS).join(id), &link)?;
        if if_found(fs_err::symlink_metadata(root.join(CURRENT)))?.is_some_and(|found| found.is_dir()) {
            fail!(StoreDamaged, "{} is a directory; move it away", root.join(CURRENT).display());
        }
        fs_err::rename(link, root.join(CURRENT))?;
        draft.rename(&root.join(History::FILE))?;
        sync(root)?;
        self.note(
            if rolled_back_from.is_some() { journal::ROLLBACK } else { journal::SWITCH },
            self.store.record(id).ok().as_ref(),
        );
        self.update_waiting(id, false)?;
        self.end_first_install()
    }

    pub(crate) fn is_current(&self, id: &ArtifactId) -> bool {
        self.store.current().is_ok_and(|current| current.as_ref() == Some(id))
    }

    pub(super) fn check_startable(&self, directory: &Path, manifest: &Manifest) -> Result<()> {
        for warning in super::startable::check(directory, manifest)? {
            self.progress.say(&warning);
        }
        Ok(())
    }

    fn end_first_install(&self) -> Result<()> {
        // On a read-only mount, even removing what is not there fails.
        let marker = self.store.path().join(FIRST_INSTALL);
        if marker.exists() {
            if_found(fs_err::remove_file(marker))?;
        }
        Ok(())
    }

    pub(crate) fn verify_installed(&self, id: &ArtifactId, expect: &Expect) -> Result<Artifact> {
        match self.store.open(id, expect)? {
            Some(candidate) => Arc::new(candidate).verify(expect.depth()),
            None => fail!(NotInstalled, "the artifact {id} was removed"),
        }
    }

    /// The installed artifact with that manifest, for any platform, if it verifies.
    pub(crate) fn sound_copy(&self, id: &ArtifactId, manifest: Sha256) -> Option<Artifact> {
        if !id.fits(None, Some(manifest)) {
            return None;
        }
        let same = Expect::new().manifest_sha256(manifest).on_any_platform();
        self.verify_installed(id, &same).ok()
    }

    /// The artifact's hold keeps `gc` away until the pointer has moved.
    pub(crate) fn make_current(&self, artifact: &Artifact) -> Result<()> {
        let id = ArtifactId::of(artifact.record());
        if self.is_current(&id) {
            return self.end_first_install();
        }
        self.check_startable(artifact.path(), &artifact.record().manifest)?;
        let _lock = self.lock_store()?;
        self.point_at(&id, None)
    }

    /// `wanted` is a revision or a tag, or it starts a checksum, a manifest's digest or an id.
    pub(crate) fn use_artifact(&self, wanted: &str, expect: &Expect) -> Result<Artifact> {
        let (ids, checksum) = self.fitting(wanted.trim())?;
        if ids.len() > 1 {
            self.progress.say(&format!("{} artifacts fit {wanted}; taking the most recent that will do. Their manifest digests tell them apart.", ids.len()));
        }
        // A checksum that the caller names is computed, as it is for `verify --sha256`.
        let mut expect = expect.clone();
        expect.content.sha256 = expect.content.sha256.or(checksum);
        let will_do = |id: &&ArtifactId| self.store.open(id, &expect).is_ok();
        let artifact = self.verify_installed(ids.iter().find(will_do).unwrap_or(&ids[0]), &expect)?;
        self.make_current(&artifact)?;
        Ok(artifact)
    }

    /// The artifacts that `wanted` names, of which there is at least one, and their checksum if a digest named them.
    /// This machine's come first, and then the most recent.
    pub(crate) fn fitting(&self, wanted: &str) -> Result<(Vec<ArtifactId>, Option<Sha256>)> {
        let ids = self.store.by_recency()?;
        let mut fitting = self.started_by(&ids, &wanted.to_ascii_lowercase());
        let checksums: BTreeSet<Sha256> = fitting.iter().map(|(_, record)| record.manifest.checksum()).collect();
        if checksums.len() > 1 {
            fail!(Usage, "{wanted} fits several checksums: {}", list(checksums));
        }
        // A revision such as 2027 can also be the start of a digest.
        if fitting.is_empty() || wanted.len() < UNMISTAKABLE_DIGITS {
            let named: Vec<_> =
                self.records(ids.iter()).filter(|(_, record)| record.manifest.is_named(wanted)).collect();
            if fitting.is_empty() {
                fitting = named;
            } else if named.iter().any(|(_, record)| !checksums.contains(&record.manifest.checksum())) {
                fail!(Usage, "{wanted} is a revision, and also starts another artifact's digest; give a longer digest");
            }
        }
        if fitting.is_empty() {
            fail!(NotInstalled, "{wanted} is not installed; installed: {}", self.store.checksums(&ids));
        }
        fitting.sort_by_key(|(_, record)| !platform::runs_here(&record.manifest.target));
        Ok((fitting.into_iter().map(|(id, _)| id).collect(), checksums.first().copied()))
    }

    /// The artifacts whose checksum, manifest digest or id starts with `digits`.
    fn started_by(&self, ids: &[ArtifactId], digits: &str) -> Vec<(ArtifactId, Record)> {
        if digits.len() < MIN_PREFIX {
            return Vec::new();
        }
        // An id holds the start of both digests, so most manifests need not be read.
        let may_fit = |id: &&ArtifactId| {
            id.to_string().split('-').any(|part| part.starts_with(digits) || digits.starts_with(part))
        };
        let fits = |(id, record): &(ArtifactId, Record)| {
            let names = [record.manifest.checksum().to_string(), record.sha256.to_string(), id.to_string()];
            names.iter().any(|name| name.starts_with(digits))
        };
        self.records(ids.iter().filter(may_fit)).filter(fits).collect()
    }

    /// Passes over manifests that can't be read.
    fn records<'i>(&self, ids: impl Iterator<Item = &'i ArtifactId>) -> impl Iterator<Item = (ArtifactId, Record)> {
        ids.filter_map(|id| Some((id.clone(), self.store.record(id).ok()?)))
    }

    pub(crate) fn rollback(&self, expect: &Expect) -> Result<Artifact> {
        let _lock = self.lock_store()?;
        let targets = self.store.rollback_targets()?;
        let Some(id) = targets.first() else {
            fail!(NoEarlierArtifact, "no installed artifact was current before this one")
        };
        let artifact = self.ready_to_start(id, expect)?;
        self.go_back_to(id).map(|()| artifact)
    }

    /// A rollback that nobody watches, so it passes over what is damaged. `None` if nothing earlier will do.
    pub(crate) fn fall_back(&self) -> Result<Option<Artifact>> {
        let _lock = self.lock_store()?;
        for id in self.store.rollback_targets()? {
            match self.ready_to_start(&id, &Expect::new()) {
                Ok(artifact) => return self.go_back_to(&id).map(|()| Some(artifact)),
                Err(error) => self.progress.say(&format!("Passing over {id}: {error}")),
            }
        }
        Ok(None)
    }

    fn ready_to_start(&self, id: &ArtifactId, expect: &Expect) -> Result<Artifact> {
        let artifact = self.verify_installed(id, expect)?;
        self.check_startable(artifact.path(), &artifact.record().manifest)?;
        Ok(artifact)
    }

    fn go_back_to(&self, id: &ArtifactId) -> Result<()> {
        self.point_at(id, self.store.current().unwrap_or_default().as_ref())
    }
}

impl Store {
    /// Where rollbacks lead, in their order.
    pub(crate) fn rollback_targets(&self) -> Result<Vec<ArtifactId>> {
        let current = self.current().unwrap_or_default();
        let revoked = self.revoked_artifacts()?;
        let will_do = |id: &&ArtifactId| {
            Some(*id) != current.as_ref() && self.artifact_path(id).exists() && !revoked.contains(id)
        };
        Ok(History::read(self)?.fallbacks().filter(will_do).cloned().collect())
    }
}
