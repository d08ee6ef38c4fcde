//! A hold keeps a directory from being removed. It is a shared `flock`, which the kernel drops with its holder.

use super::error::{fail, if_found};
use crate::{Error, Result};
use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
};
use std::{
    fs::{File, Metadata},
    os::unix::fs::MetadataExt,
    path::Path,
    time::{Duration, Instant},
};

/// `gc` locks a directory only to look for its users and rename it.
pub(crate) const GC_PATIENCE: Duration = Duration::from_secs(1);

pub(crate) struct Hold {
    directory: File,
    pub(crate) inode: (u64, u64),
}

impl Hold {
    /// `None` if the directory is gone.
    ///
    /// Anyone who can read a directory can lock it, so this waits only for `patience`. It then goes on
    /// without the lock: whoever has that keeps `gc` away meanwhile, and [`renew`](Self::renew) tries again.
    pub(crate) fn take(path: &Path, patience: impl FnOnce() -> Duration) -> Result<Option<Self>> {
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::DIRECTORY | OFlags::NOFOLLOW;
        let directory = match rustix::fs::open(path, flags, Mode::empty()) {
            Ok(descriptor) => File::from(descriptor),
            Err(Errno::NOENT) => return Ok(None),
            Err(Errno::NOTDIR | Errno::LOOP) => fail!(FileNotRegular, "{} is not a directory", path.display()),
            Err(errno) => return Err(Error::from(std::io::Error::from(errno)).within(path.display())),
        };
        let inode_of = |metadata: Metadata| (metadata.dev(), metadata.ino());
        let hold = Self { inode: inode_of(directory.metadata()?), directory };
        if !hold.renew() {
            let deadline = Instant::now() + patience();
            while !hold.renew() && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        let is_still_there = if_found(fs_err::symlink_metadata(path))?.map(inode_of) == Some(hold.inode);
        Ok(is_still_there.then_some(hold))
    }

    /// False while someone else has the directory locked. A file system without locks has no such person.
    pub(crate) fn renew(&self) -> bool {
        !matches!(self.directory.try_lock_shared(), Err(std::fs::TryLockError::WouldBlock))
    }
}
