//! Moving the `current` pointer: after an install, by `use`, and by `rollback`.

use super::{Admin, sync};
use crate::{
    Artifact, Expect, Result,
    error::{fail, if_found},
    store::{ARTIFACTS, ArtifactId, CURRENT, FIRST_INSTALL, History, Standing},
    text::list,
};
use std::{collections::BTreeSet, path::Path, sync::Arc};

const MIN_PREFIX: usize = 4;

impl Admin<'_> {
    /// The caller holds the store's lock.
    pub(super) fn point_at(&self, id: &ArtifactId, rolled_back_from: Option<&ArtifactId>) -> Result<()> {
        let root = self.store.path();
        let mut history = History::read(&self.store)?;
        let installed = self.store.installed()?;
        history.0.retain(|(known, _)| installed.binary_search(known).is_ok());
        history
            .0
            .iter_mut()
            .filter(|(known, _)| Some(known) == rolled_back_from)
            .for_each(|entry| entry.1 = Standing::RolledBack);
        history.push(id.clone());
        let lines = history
            .0
            .iter()
            .map(|(id, standing)| format!("{}{id}\n", if *standing == Standing::Good { "" } else { "-" }));

        // Both are written before either moves, so that a full disk changes nothing.
        let scratch = self.scratch()?;
        let (link, file) = (scratch.path().join(CURRENT), scratch.path().join(History::FILE));
        fs_err::write(&file, lines.collect::<String>())?;
        sync(&file)?;
        fs_err::os::unix::fs::symlink(Path::new(ARTIFACTS).join(id), &link)?;
        if if_found(fs_err::symlink_metadata(root.join(CURRENT)))?.is_some_and(|found| found.is_dir()) {
            fail!(StoreDamaged, "{} is a directory; move it away", root.join(CURRENT).display());
        }
        fs_err::rename(link, root.join(CURRENT))?;
        fs_err::rename(file, root.join(History::FILE))?;
        sync(root)?;
        self.end_first_install()
    }

    fn end_first_install(&self) -> Result<()> {
        if_found(fs_err::remove_file(self.store.path().join(FIRST_INSTALL)))?;
        Ok(())
    }

    pub(crate) fn verify_installed(&self, id: &ArtifactId, expect: &Expect) -> Result<Artifact> {
        match self.store.open(id, expect)? {
            Some(candidate) => Arc::new(candidate).verify(expect.depth()),
            None => fail!(NotInstalled, "the artifact {id} was removed"),
        }
    }

    /// The artifact's lease keeps `gc` away until the pointer has moved.
    pub(crate) fn make_current(&self, artifact: &Artifact) -> Result<()> {
        let id = ArtifactId::of(artifact.record());
        if self.store.current().is_ok_and(|current| current.as_ref() == Some(&id)) {
            return self.end_first_install();
        }
        let _lock = self.lock_store()?;
        self.point_at(&id, None)
    }

    /// `wanted` is a revision or a tag, or it starts a checksum, a manifest's digest or an id.
    pub(crate) fn use_artifact(&self, wanted: &str) -> Result<Artifact> {
        let (wanted, ids) = (wanted.trim(), self.store.by_recency()?);
        let digits = wanted.to_ascii_lowercase();
        let records = |ids: Vec<&ArtifactId>| {
            ids.into_iter().filter_map(|id| Some((id.clone(), self.store.record(id).ok()?))).collect::<Vec<_>>()
        };
        let may_start = |id: &&ArtifactId| {
            digits.len() >= MIN_PREFIX
                && id.to_string().split('-').any(|part| part.starts_with(&digits) || digits.starts_with(part))
        };
        let mut fitting = records(ids.iter().filter(may_start).collect());
        fitting.retain(|(id, record)| {
            [record.manifest.checksum().to_string(), record.sha256.to_string(), id.to_string()]
                .iter()
                .any(|name| name.starts_with(&digits))
        });
        let checksums: BTreeSet<_> = fitting.iter().map(|(_, record)| record.manifest.checksum()).collect();
        if checksums.len() > 1 {
            fail!(Usage, "{wanted} fits several checksums: {}", list(checksums));
        }
        if fitting.is_empty() {
            fitting = records(ids.iter().collect());
            fitting.retain(|(_, record)| record.manifest.revision.is_named(record.manifest.tag.as_ref(), wanted));
        }
        let Some((id, _)) = fitting.first() else {
            fail!(NotInstalled, "{wanted} is not installed; installed: {}", self.store.checksums(&ids));
        };
        if fitting.len() > 1 {
            self.progress.say(&format!(
                "{} artifacts fit {wanted}; taking the most recent. Their manifest digests tell them apart.",
                fitting.len()
            ));
        }
        // A checksum that the caller names is computed, as it is for `verify --sha256`.
        let artifact = self.verify_installed(id, &Expect { sha256: checksums.first().copied(), ..Expect::new() })?;
        self.make_current(&artifact)?;
        Ok(artifact)
    }

    pub(crate) fn rollback(&self) -> Result<Artifact> {
        let _lock = self.lock_store()?;
        let current = self.store.current().unwrap_or_default();
        let History(history) = History::read(&self.store)?;
        let earlier = history.iter().rev().find(|(id, standing)| {
            *standing == Standing::Good && Some(id) != current.as_ref() && self.store.artifact_path(id).exists()
        });
        let Some((id, _)) = earlier else {
            fail!(NoEarlierArtifact, "no installed artifact was current before this one")
        };
        let artifact = self.verify_installed(id, &Expect::new())?;
        self.point_at(id, current.as_ref())?;
        Ok(artifact)
    }
}
