//! A hold keeps a directory from being removed. It is a shared `flock`, which the kernel drops with its holder.

use super::error::{fail, if_found};
use crate::{Error, Result};
use rustix::fs::{Mode, OFlags};
use std::{fs::File, os::unix::fs::MetadataExt, path::Path};

pub(crate) struct Hold {
    _directory: File,
    pub(crate) inode: (u64, u64),
}

impl Hold {
    /// `None` if the directory is gone. `gc` locks it only to look for users and rename it.
    pub(crate) fn take(path: &Path) -> Result<Option<Self>> {
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::DIRECTORY | OFlags::NOFOLLOW;
        let directory = match rustix::fs::open(path, flags, Mode::empty()) {
            Ok(descriptor) => File::from(descriptor),
            Err(rustix::io::Errno::NOENT) => return Ok(None),
            Err(rustix::io::Errno::NOTDIR | rustix::io::Errno::LOOP) => {
                fail!(FileNotRegular, "{} is not a directory", path.display())
            }
            Err(errno) => return Err(Error::from(std::io::Error::from(errno)).within(path.display())),
        };
        rustix::io::retry_on_intr(|| rustix::fs::flock(&directory, rustix::fs::FlockOperation::LockShared))
            .map_err(std::io::Error::from)?;
        let inode_of = |metadata: std::fs::Metadata| (metadata.dev(), metadata.ino());
        let inode = inode_of(directory.metadata()?);
        let still_there = if_found(fs_err::symlink_metadata(path))?.map(inode_of) == Some(inode);
        Ok(still_there.then_some(Self { _directory: directory, inode }))
    }
}
