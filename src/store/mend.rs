//! Makes an installed artifact equal to a good copy, one file at a time.
//!
//! What is right is not touched, not even its mode: a launch takes any change as a reason to hash again,
//! and an executor finds its own path through its file's inode.

use crate::{
    Result,
    base::{
        digest::Blake3,
        error::if_found,
        files::{remove_tree, set_mode, sync},
    },
    verifier::{
        listing,
        signature::{self},
    },
};
use std::{fs::Metadata, os::unix::fs::MetadataExt, path::Path};

const READ_ONLY: u32 = 0o555;

pub(super) fn is_ours(metadata: &Metadata) -> bool {
    listing::is_trusted_owner(metadata, rustix::process::geteuid().as_raw())
}

/// A directory that is made writable only once something in it must change.
pub(super) struct Folder<'a> {
    path: &'a Path,
    is_open: bool,
}

impl<'a> Folder<'a> {
    pub(super) fn at(path: &'a Path) -> Result<Self> {
        let mut folder = Self { path, is_open: false };
        if fs_err::symlink_metadata(path)?.mode() & 0o777 != READ_ONLY {
            folder.open()?;
        }
        Ok(folder)
    }

    pub(super) fn open(&mut self) -> Result<()> {
        if !self.is_open {
            set_mode(self.path, 0o755)?;
            self.is_open = true;
        }
        Ok(())
    }

    pub(super) fn remove(&mut self, entry: &Path) -> Result<()> {
        if if_found(fs_err::symlink_metadata(entry))?.is_some() {
            self.open()?;
            remove_tree(entry)?;
        }
        Ok(())
    }

    pub(super) fn close(self) -> Result<()> {
        if self.is_open {
            set_mode(self.path, READ_ONLY)?;
            sync(self.path)?;
        }
        Ok(())
    }
}

/// `good` is used up.
pub(super) fn mend(good: &Path, target: &Path) -> Result<()> {
    super::signatures::move_in(good, target)?;
    mend_folder(good, target, true)
}

fn mend_folder(good: &Path, target: &Path, is_top: bool) -> Result<()> {
    set_mode(good, 0o755)?;
    let mut folder = Folder::at(target)?;
    for entry in fs_err::read_dir(target)? {
        let name = entry?.file_name();
        let is_signature = is_top && signature::is_file_name(&name.to_string_lossy());
        if !is_signature && if_found(fs_err::symlink_metadata(good.join(&name)))?.is_none() {
            folder.remove(&target.join(name))?;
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
                folder.remove(&to)?;
                folder.open()?;
                fs_err::create_dir(&to)?;
            }
            mend_folder(&from, &to, false)?;
        } else if let Some(found) = usable.filter(|found| found.len() == wanted.len() && has_same_bytes(&from, &to)) {
            if found.mode() != wanted.mode() {
                set_mode(&to, wanted.mode())?;
            }
        } else {
            if found.is_some_and(|found| found.is_dir()) {
                folder.remove(&to)?;
            }
            folder.open()?;
            fs_err::rename(from, to)?;
        }
    }
    folder.close()
}

fn has_same_bytes(one: &Path, other: &Path) -> bool {
    let digest = |path: &Path| std::fs::File::open(path).and_then(Blake3::of_reader).ok();
    digest(one).is_some_and(|one| digest(other) == Some(one))
}
