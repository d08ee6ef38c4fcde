//! Takes back the write access that a volume's mounter gave to a group, as Kubernetes' `fsGroup` does at every start.
//!
//! Others could write meanwhile. So an artifact gets its modes back only after all of it has been hashed.

use super::{LOCKS, REPOSITORIES};
use crate::{
    Error, Result, Store,
    base::files::{self, set_mode},
    verifier::{
        self, Vouched, Voucher,
        generation::home::HOME,
        manifest::Manifest,
        store::{ARTIFACTS, ArtifactId, CACHE, REVOKED, STAGING},
    },
};
use std::{
    collections::HashMap,
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

pub(crate) struct Repaired {
    pub(crate) sound: Vec<ArtifactId>,
    /// These stay as they are, so launches go on refusing them.
    pub(crate) refused: Vec<(ArtifactId, Error)>,
}

/// Each manifest must pass `voucher`.
pub(crate) fn repair(store: &Store, voucher: &Voucher) -> Result<Repaired> {
    let mut repaired = Repaired { sound: Vec::new(), refused: Vec::new() };
    let mut records = Vec::new();
    for id in store.installed()? {
        match hash_whole(store, &id, voucher) {
            Ok(record) => records.push((id, record)),
            Err(error) => repaired.refused.push((id, error)),
        }
    }
    protect_own_files(store.path())?;
    for (id, record) in records {
        restore_modes(&store.artifact_path(&id), &record.manifest)?;
        repaired.sound.push(id);
    }
    Ok(repaired)
}

fn hash_whole(store: &Store, id: &ArtifactId, voucher: &Voucher) -> Result<Vouched> {
    let directory = store.artifact_path(id);
    let record = store.vouch(&directory, voucher)?;
    id.check_names(&record, &directory)?;
    verifier::check_content(&directory, &record.manifest)?;
    Ok(record)
}

/// All of the store but its artifacts, and but the user's own folders in it.
fn protect_own_files(root: &Path) -> io::Result<()> {
    deny_writes_by_others(root)?;
    for path in files::entries(root)?.into_iter().filter(|path| !path.is_symlink()) {
        let is_among = |names: &[&str]| names.iter().any(|name| path.ends_with(name));
        if is_among(&[HOME]) {
            set_mode(&path, 0o700)?;
        } else if is_among(&[ARTIFACTS, STAGING]) {
            deny_writes_by_others(&path)?;
        } else if is_among(&[CACHE, LOCKS, REPOSITORIES, REVOKED]) || path.is_file() {
            for entry in files::walk(&path) {
                deny_writes_by_others(entry?.path())?;
            }
        }
    }
    Ok(())
}

fn restore_modes(directory: &Path, manifest: &Manifest) -> io::Result<()> {
    let listed: HashMap<PathBuf, u32> =
        manifest.files.iter().map(|file| (directory.join(&file.path), file.mode())).collect();
    for entry in files::walk(directory) {
        let entry = entry?;
        let unlisted = if entry.file_type().is_dir() { 0o555 } else { 0o444 };
        let mode = listed.get(entry.path()).copied().unwrap_or(unlisted);
        if !entry.path_is_symlink() && fs_err::symlink_metadata(entry.path())?.mode() & 0o7777 != mode {
            set_mode(entry.path(), mode)?;
        }
    }
    Ok(())
}

fn deny_writes_by_others(path: &Path) -> io::Result<()> {
    let found = fs_err::symlink_metadata(path)?;
    if !found.is_symlink() && found.mode() & 0o022 != 0 {
        set_mode(path, found.mode() & 0o755)?;
    }
    Ok(())
}
