//! Takes back the write access that a volume's mounter gave to a group, as Kubernetes' `fsGroup` does at every start.
//!
//! Others could write meanwhile. So an artifact gets its modes back only after all of it has been hashed.

use super::{LOCKS, Writer};
use crate::{
    Code, Error, Expect, Result,
    base::{
        digest::{self, Digests},
        error::fail,
        files::{self, set_mode},
    },
    verifier::{
        Vouched,
        generation::home::HOME,
        listing, manifest,
        store::{ARTIFACTS, ArtifactId, CACHE, STAGING},
    },
};
use std::{os::unix::fs::MetadataExt, path::Path};

pub(crate) struct Repaired {
    pub(crate) sound: Vec<ArtifactId>,
    /// These stay as they are, so launches go on refusing them.
    pub(crate) refused: Vec<(ArtifactId, Error)>,
}

impl Writer<'_> {
    /// `expect` holds the keys or the digest that must vouch for each manifest.
    pub(crate) fn repair(&self, expect: &Expect) -> Result<Repaired> {
        let root = self.store.path();
        let mut repaired = Repaired { sound: Vec::new(), refused: Vec::new() };
        let mut records = Vec::new();
        for id in self.store.installed()? {
            match self.hash_whole(&id, expect) {
                Ok(record) => records.push((id, record)),
                Err(error) => repaired.refused.push((id, error)),
            }
        }
        close(root)?;
        for path in files::entries(root)?.into_iter().filter(|path| !path.is_symlink()) {
            if path.ends_with(HOME) {
                set_mode(&path, 0o700)?;
            } else if [ARTIFACTS, STAGING].iter().any(|name| path.ends_with(name)) {
                close(&path)?;
            } else if path.is_file()
                || [CACHE, LOCKS, super::REPOSITORIES, crate::verifier::store::REVOKED]
                    .iter()
                    .any(|name| path.ends_with(name))
            {
                files::walk(&path)
                    .into_iter()
                    .try_for_each(|entry| close(entry.map_err(std::io::Error::from)?.path()))?;
            }
        }
        for (id, record) in records {
            let directory = self.store.artifact_path(&id);
            for entry in files::walk(&directory) {
                let entry = entry.map_err(std::io::Error::from)?;
                let is_executable = record
                    .manifest
                    .files
                    .iter()
                    .any(|file| file.executable && directory.join(&file.path) == entry.path());
                let mode = if entry.file_type().is_dir() || is_executable { 0o555 } else { 0o444 };
                if !entry.path_is_symlink() && fs_err::symlink_metadata(entry.path())?.mode() & 0o7777 != mode {
                    set_mode(entry.path(), mode)?;
                }
            }
            repaired.sound.push(id);
        }
        Ok(repaired)
    }

    fn hash_whole(&self, id: &ArtifactId, expect: &Expect) -> Result<Vouched> {
        let directory = self.store.artifact_path(id);
        let record = Vouched::read(&directory, expect)?;
        if ArtifactId::of(&record) != *id {
            return Err(Error::mismatch(
                Code::ManifestMismatch,
                "the manifest",
                format!("that of artifact {id}"),
                ArtifactId::of(&record),
            ));
        }
        for file in &record.manifest.files {
            let (content, _) = listing::open_regular(&directory.join(&file.path), &file.path)?;
            let hashed = digest::copy_hashing(content, file.size, |_| Ok(()))?;
            file.check_digests(Digests { sha256: Some(hashed.sha256), blake3: Some(hashed.blake3) })?;
        }
        let entries = files::walk(&directory).into_iter().flatten().filter(|entry| !entry.file_type().is_dir());
        let listed =
            entries.filter(|entry| entry.depth() > 1 || !manifest::is_reserved(&entry.file_name().to_string_lossy()));
        if listed.count() != record.manifest.files.len() {
            fail!(FileUnlisted, "it holds a file that is not listed in the manifest");
        }
        Ok(record)
    }
}

/// Takes write access from the group and from others.
fn close(path: &Path) -> Result<()> {
    let found = fs_err::symlink_metadata(path)?;
    if !found.is_symlink() && found.mode() & 0o022 != 0 {
        set_mode(path, found.mode() & 0o755)?;
    }
    Ok(())
}
