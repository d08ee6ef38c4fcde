//! What repositories have withdrawn: artifacts, which no launch may use, and keys, which vouch for nothing new.
//!
//! Each fact is the name of a file in `revoked/`. An empty file says as much, so a full disk keeps out none of them.

use super::Writer;
use crate::{
    Code, Error, PublicKey, Result, Sha256, Store,
    base::{error::if_found, files},
    verifier::{
        Record,
        manifest::MANIFEST,
        store::{self, ArtifactId, REVOKED},
    },
};
use std::{
    collections::{BTreeMap, BTreeSet},
    io::Write,
    path::{Path, PathBuf},
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Revocations {
    /// By the manifest's digest.
    pub(crate) artifacts: BTreeMap<Sha256, Revocation>,
    /// By their fingerprints.
    pub(crate) retired_keys: BTreeSet<Sha256>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Revocation {
    /// Whether launches refuse it. The current artifact is barred only once the store has left it.
    pub(crate) is_barred: bool,
    /// A store may know that an artifact was revoked, and not by whom.
    pub(crate) origins: BTreeSet<Origin>,
}

/// Where a revocation was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Origin {
    pub(crate) repository: Sha256,
    /// The last release that held the artifact.
    pub(crate) release: u64,
}

impl Revocations {
    pub(crate) fn read(store: &Store) -> Result<Self> {
        let mut found = Self::default();
        for path in files::entries(&store.path().join(REVOKED))? {
            found.add(&path.file_name().unwrap_or_default().to_string_lossy());
        }
        Ok(found)
    }

    /// A name of another form is not ours.
    fn add(&mut self, name: &str) -> Option<()> {
        if let Some(key) = name.strip_prefix("key-") {
            self.retired_keys.insert(key.parse().ok()?);
            return Some(());
        }
        match name.split('.').collect::<Vec<_>>()[..] {
            [manifest] => self.artifacts.entry(manifest.parse().ok()?).or_default().is_barred = true,
            [manifest, repository, release] => {
                let origin = Origin { repository: repository.parse().ok()?, release: release.parse().ok()? };
                self.artifacts.entry(manifest.parse().ok()?).or_default().origins.insert(origin);
            }
            _ => return None,
        }
        Some(())
    }

    /// The manifest's digest, if that artifact is revoked.
    pub(crate) fn find(&self, id: &ArtifactId) -> Option<Sha256> {
        let (lowest, highest) = id.manifest_range();
        self.artifacts.range(lowest..=highest).next().map(|(manifest, _)| *manifest)
    }

    pub(crate) fn is_retired(&self, key: &PublicKey) -> bool {
        self.retired_keys.contains(&key.fingerprint())
    }

    /// Empty if the disk had no room for it.
    pub(crate) fn reason(&self, store: &Store, manifest: Sha256) -> String {
        let origins = self.artifacts.get(&manifest).into_iter().flat_map(|known| known.origins.iter().rev());
        let paths =
            origins.map(|origin| origin_path(store, manifest, *origin)).chain([store.revocation_path(manifest)]);
        let mut reasons = paths.filter_map(|path| std::fs::read_to_string(path).ok());
        reasons.find(|reason| !reason.is_empty()).unwrap_or_default()
    }

    pub(crate) fn check(&self, store: &Store, record: &Record) -> Result<()> {
        if self.artifacts.contains_key(&record.sha256) {
            return Err(store::revoked(record, &self.reason(store, record.sha256)));
        }
        Ok(())
    }
}

fn origin_path(store: &Store, manifest: Sha256, Origin { repository, release }: Origin) -> PathBuf {
    store.path().join(format!("{REVOKED}/{manifest}.{repository}.{release}"))
}

/// Changes what a store knows to be withdrawn. Nothing becomes current meanwhile.
pub(crate) struct Marks<'a> {
    store: &'a Store,
    _lock: super::StoreLock,
}

impl<'a> Marks<'a> {
    pub(crate) fn open(writer: &'a Writer) -> Result<Self> {
        Ok(Self { store: &writer.store, _lock: writer.lock_store()? })
    }

    pub(crate) fn learn(&self, manifest: Sha256, origin: Origin, reason: &str) -> Result<()> {
        mark(&origin_path(self.store, manifest, origin), reason)
    }

    /// Has every launch refuse the artifact.
    pub(crate) fn bar(&self, manifest: Sha256, reason: &str) -> Result<()> {
        let path = self.store.revocation_path(manifest);
        match mark(&path, reason) {
            // Without its manifest the artifact is refused too, and that file's room may be enough for the mark.
            Err(error) if error.code() == Code::DiskFull => {
                self.remove_manifest(manifest)?;
                mark(&path, reason)
            }
            marked => marked,
        }
    }

    fn remove_manifest(&self, manifest: Sha256) -> Result<()> {
        for id in self.store.installed()?.iter().filter(|id| id.fits(None, Some(manifest))) {
            let directory = self.store.artifact_path(id);
            files::set_mode(&directory, 0o755)?;
            files::remove_tree(&directory.join(MANIFEST))?;
        }
        Ok(())
    }

    /// The bar goes last, so that a kill leaves the artifact refused.
    pub(crate) fn lift(&self, manifest: Sha256) -> Result<()> {
        let known = Revocations::read(self.store)?.artifacts.remove(&manifest).unwrap_or_default();
        for origin in known.origins {
            fs_err::remove_file(origin_path(self.store, manifest, origin))?;
        }
        Ok(if_found(fs_err::remove_file(self.store.revocation_path(manifest))).map(drop)?)
    }

    pub(crate) fn retire(&self, key: Sha256) -> Result<()> {
        mark(&self.store.path().join(format!("{REVOKED}/key-{key}")), "")
    }

    /// Puts the changes on disk.
    pub(crate) fn close(self) -> Result<()> {
        files::sync(&self.store.path().join(REVOKED))?;
        Ok(files::sync(self.store.path())?)
    }
}

fn mark(path: &Path, reason: &str) -> Result<(), Error> {
    fs_err::create_dir_all(path.parent().unwrap_or(path))?;
    // The name is the fact, and the reason only adds to a message.
    _ = fs_err::File::create(path)?.write_all(reason.as_bytes());
    Ok(())
}
