//! Moves a staged artifact into the store, or mends the copy that is there.

use super::{Staged, Writer};
use crate::{
    Result,
    base::{
        digest::Blake3,
        error::if_found,
        files::{remove_tree, set_mode, sync},
    },
    verifier::{
        Record, listing, signature,
        signature::MAX_SIGNATURE_BYTES,
        store::{ARTIFACTS, ArtifactId, FIRST_INSTALL},
    },
};
use std::{
    fs::Metadata,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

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
        if if_found(fs_err::symlink_metadata(&target))?.is_some_and(|found| found.is_dir() && is_ours(&found)) {
            set_mode(&target, 0o755)?;
            merge_signatures(staged.path(), &target)?;
            mend(staged.path(), &target, true)?;
        } else {
            if_found(fs_err::rename(&target, staged.scratch.path().join("replaced")))?;
            fs_err::rename(staged.path(), &target)?;
            set_mode(&target, 0o555)?;
            sync(&self.store.path().join(ARTIFACTS))?;
        }
        self.point_at(&id, None)?;
        Ok(target)
    }
}

fn is_ours(metadata: &Metadata) -> bool {
    listing::is_trusted_owner(metadata, rustix::process::geteuid().as_raw())
}

/// Makes `target` equal to `good` one file at a time. A file that is right keeps its inode, because
/// an executor finds its own path through it.
fn mend(good: &Path, target: &Path, is_top: bool) -> Result<()> {
    set_mode(good, 0o755)?;
    set_mode(target, 0o755)?;
    for entry in fs_err::read_dir(target)? {
        let name = entry?.file_name();
        let is_signature = is_top && signature::is_file_name(&name.to_string_lossy());
        if !is_signature && if_found(fs_err::symlink_metadata(good.join(&name)))?.is_none() {
            remove_tree(&target.join(name))?;
        }
    }
    for entry in fs_err::read_dir(good)?.collect::<Result<Vec<_>, _>>()? {
        let from = entry.path();
        let to = target.join(entry.file_name());
        let wanted = entry.metadata()?;
        let found = if_found(fs_err::symlink_metadata(&to))?;
        let usable = found.as_ref().filter(|found| is_ours(found) && found.file_type() == wanted.file_type());
        if wanted.is_dir() {
            if usable.is_none() {
                remove_tree(&to)?;
                fs_err::create_dir(&to)?;
            }
            mend(&from, &to, false)?;
        } else if let Some(found) = usable.filter(|found| found.len() == wanted.len() && has_same_bytes(&from, &to)) {
            if found.mode() != wanted.mode() {
                set_mode(&to, wanted.mode())?;
            }
        } else {
            if found.is_some_and(|found| found.is_dir()) {
                remove_tree(&to)?;
            }
            fs_err::rename(from, to)?;
        }
    }
    set_mode(target, 0o555)?;
    Ok(sync(target)?)
}

fn has_same_bytes(one: &Path, other: &Path) -> bool {
    let digest = |path: &Path| std::fs::File::open(path).and_then(Blake3::of_reader).ok();
    digest(one).is_some_and(|one| digest(other) == Some(one))
}

/// Adds new signatures to those already there, so that hosts with the older key keep working.
fn merge_signatures(staged: &Path, target: &Path) -> Result<()> {
    let read = |directory: &Path, name: &str| {
        signature::decode(&listing::read_small(directory, name, MAX_SIGNATURE_BYTES).ok()??)
    };
    let mut present = Vec::new();
    let mut free = Vec::new();
    for name in signature::file_names() {
        let path = target.join(&name);
        match read(target, &name) {
            Some(signature) if is_ours(&fs_err::symlink_metadata(&path)?) => {
                set_mode(&path, 0o444)?;
                present.push((signature, path));
            }
            _ => {
                remove_tree(&path)?;
                free.push(path);
            }
        }
    }
    let offered: Vec<_> = signature::file_names().map(|name| (read(staged, &name), staged.join(name))).collect();
    // With every name taken, a signature that this release lacks gives way.
    let displaced = present.iter().filter(|(old, _)| !offered.iter().any(|(new, _)| *new == Some(*old)));
    let mut places = free.iter().chain(displaced.map(|(_, path)| path));
    for (signature, path) in &offered {
        if signature.is_some_and(|new| present.iter().all(|(old, _)| *old != new))
            && let Some(place) = places.next()
        {
            fs_err::rename(path, place)?;
        }
        remove_tree(path)?;
    }
    Ok(())
}
