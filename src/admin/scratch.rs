//! Working directories. Each is leased by its maker, so one without a lease is debris.

use super::{lock::try_exclusive, set_mode};
use crate::{Result, error::if_found, lease::Lease};
use std::{
    fs::File,
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

const PREFIX: &str = "gateway-scratch-";

pub(crate) struct Scratch {
    path: PathBuf,
    _lease: Lease,
}

impl Scratch {
    pub(crate) fn new(parent: &Path) -> Result<Self> {
        loop {
            let path = tempfile::Builder::new()
                .prefix(PREFIX)
                .permissions(PermissionsExt::from_mode(0o700))
                .tempdir_in(parent)?
                .keep();
            // A sweep can take it before the lease does.
            if let Some(lease) = Lease::take(&path)? {
                return Ok(Self { path, _lease: lease });
            }
        }
    }

    /// For commands that need no store. Only the caller's own debris can be opened, and so swept.
    pub(crate) fn temporary() -> Result<Self> {
        let parent = fs_err::canonicalize(std::env::temp_dir())?;
        sweep(&parent)?;
        Self::new(&parent)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // What stays is swept by the next run.
        _ = remove_tree(&self.path);
    }
}

pub(super) fn sweep(parent: &Path) -> Result<()> {
    use std::os::unix::fs::MetadataExt;
    for entry in fs_err::read_dir(parent)? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.metadata().is_ok_and(|found| found.is_dir() && found.uid() == rustix::process::geteuid().as_raw())
            && let Ok(directory) = File::open(entry.path())
            && try_exclusive(&directory)?
        {
            _ = remove_tree(&entry.path());
        }
    }
    Ok(())
}

/// Removes whatever is at `path`, read-only directories too, and follows no link.
pub(crate) fn remove_tree(path: &Path) -> io::Result<()> {
    let Some(metadata) = if_found(fs_err::symlink_metadata(path))? else { return Ok(()) };
    if !metadata.is_dir() {
        return fs_err::remove_file(path);
    }
    match fs_err::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            set_mode(path, 0o700)?;
            fs_err::read_dir(path)?.try_for_each(|entry| remove_tree(&entry?.path()))?;
            fs_err::remove_dir(path)
        }
        removed => removed,
    }
}

/// A free name that the next sweep will clear.
pub(super) fn debris_path(parent: &Path) -> io::Result<PathBuf> {
    Ok(parent.join(format!("{PREFIX}{:016x}", getrandom::u64().map_err(io::Error::other)?)))
}
