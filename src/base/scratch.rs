//! Working directories. Each is held by its maker, so one that nobody holds is debris.

use super::{
    files::remove_tree,
    hold::{GC_PATIENCE, Hold},
    lock::try_exclusive,
};
use crate::Result;
use std::{
    fs::File,
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

/// A folder that needs no disk, on Linux.
pub(crate) const IN_MEMORY: &str = "/dev/shm";
const PREFIX: &str = "gateway-scratch-";

pub(crate) struct Scratch {
    path: PathBuf,
    _hold: Hold,
}

impl Scratch {
    pub(crate) fn new(parent: &Path) -> Result<Self> {
        loop {
            let path = tempfile::Builder::new()
                .prefix(PREFIX)
                .permissions(PermissionsExt::from_mode(0o700))
                .tempdir_in(parent)?
                .keep();
            // A sweep can take it before the hold does.
            if let Some(hold) = Hold::take(&path, || GC_PATIENCE)?.filter(Hold::renew) {
                return Ok(Self { path, _hold: hold });
            }
        }
    }

    /// For commands that need no store. Only the caller's own debris can be opened, and so swept.
    pub(crate) fn temporary() -> Result<Self> {
        let parent = fs_err::canonicalize(std::env::temp_dir())?;
        sweep(&parent)?;
        Self::new(&parent)
    }

    /// For small files that must be written also when a disk is full: in the first of `parents` that has room.
    pub(crate) fn with_room(parents: &[&Path]) -> Result<Self> {
        const ROOM: u64 = 40 << 20;
        let has_room = |parent: &&Path| {
            rustix::fs::statvfs(*parent).is_ok_and(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) >= ROOM)
        };
        let (roomy, tight): (Vec<&Path>, Vec<&Path>) = parents.iter().copied().partition(has_room);
        let mut made = Err(io::Error::from(io::ErrorKind::NotFound).into());
        for parent in roomy.into_iter().chain(tight).filter(|parent| parent.is_dir()) {
            made = sweep(parent).and_then(|()| Self::new(parent));
            if made.is_ok() {
                break;
            }
        }
        made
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

pub(crate) fn sweep(parent: &Path) -> Result<()> {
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

/// A free name that the next sweep will clear.
pub(crate) fn debris_path(parent: &Path) -> io::Result<PathBuf> {
    Ok(parent.join(format!("{PREFIX}{:016x}", getrandom::u64().map_err(io::Error::other)?)))
}
