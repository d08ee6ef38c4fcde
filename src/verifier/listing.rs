//! Compares a directory's entries with the manifest, without reading their content.

use super::{manifest, manifest::Manifest};
use crate::{
    Code, Error, Result,
    base::{error::fail, input},
};
use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
};
use std::{
    collections::HashMap,
    fs::{File, Metadata},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

/// What `stat` says of a file. Any write, rename or change of mode or owner moves `changed`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Stamp {
    inode: (u64, u64),
    size: u64,
    changed: (i64, i64),
}

impl Stamp {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        Self {
            inode: (metadata.dev(), metadata.ino()),
            size: metadata.len(),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    /// File times tick coarsely, so a second change in the same tick would leave no trace.
    fn is_settled(&self, now: SystemTime) -> bool {
        let (seconds, nanoseconds) = self.changed;
        let tick = Duration::from_millis(if nanoseconds == 0 { 2000 } else { 20 });
        let changed = Duration::new(seconds.max(0) as u64, nanoseconds as u32);
        now.duration_since(UNIX_EPOCH).is_ok_and(|now| now.abs_diff(changed) > tick)
    }
}

/// A directory as it was seen.
pub(crate) struct Listing {
    /// In the manifest's order.
    pub(crate) files: Vec<(PathBuf, Stamp)>,
    directories: Vec<(PathBuf, Stamp)>,
    taken: SystemTime,
}

/// Whether modes and owners must be right too.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Checked,
    /// For `repair`, which is about to set them.
    #[cfg(feature = "cli")]
    Ignored,
}

impl Listing {
    pub(crate) fn take(root: &Path, manifest: &Manifest, access: Access) -> Result<Self> {
        let taken = SystemTime::now();
        let owner = rustix::process::geteuid().as_raw();
        let check_access = |name: &str, metadata: &Metadata| {
            if access == Access::Checked { check_writers(name, metadata, owner) } else { Ok(()) }
        };
        let listed: HashMap<&str, usize> = manifest.files.iter().map(|file| &*file.path).zip(0..).collect();
        let expected_directories = manifest.directories();
        let mut files = vec![None; listed.len()];
        let mut directories = Vec::new();
        let mut pending = vec![(root.to_owned(), String::new(), fs_err::symlink_metadata(root)?)];
        while let Some((directory, prefix, metadata)) = pending.pop() {
            check_access(if prefix.is_empty() { "the directory" } else { &prefix }, &metadata)?;
            for entry in std::fs::read_dir(&directory).map_err(|error| unreadable(&prefix, error))? {
                let entry = entry?;
                let name = entry.file_name();
                let path = format!("{prefix}{}", name.to_string_lossy());
                let metadata = entry.metadata().map_err(|error| unreadable(&path, error))?;
                let index = name.to_str().and(listed.get(&*path));
                if metadata.is_dir() && name.to_str().is_some() && expected_directories.contains(&*path) {
                    pending.push((entry.path(), path + "/", metadata));
                    continue;
                }
                if index.is_none() && !manifest::is_reserved(&path) && !expected_directories.contains(&*path) {
                    fail!(FileUnlisted, "{path} is not listed in the manifest");
                }
                check_regular(&path, &metadata)?;
                check_access(&path, &metadata)?;
                if let Some(&index) = index {
                    let file = &manifest.files[index];
                    let mode = if access == Access::Checked { metadata.mode() } else { file.mode() };
                    file.check_shape(metadata.len(), mode)?;
                    files[index] = Some((entry.path(), Stamp::of(&metadata)));
                }
            }
            directories.push((directory, Stamp::of(&metadata)));
        }
        if let Some(index) = files.iter().position(Option::is_none) {
            fail!(FileMissing, "{} is listed in the manifest and is missing", manifest.files[index].path);
        }
        Ok(Self { files: files.into_iter().flatten().collect(), directories, taken })
    }

    fn entries(&self) -> impl Iterator<Item = &(PathBuf, Stamp)> {
        self.directories.iter().chain(&self.files)
    }

    /// Whether equal stamps will prove that nothing has changed.
    pub(crate) fn is_settled(&self) -> bool {
        self.entries().all(|(_, stamp)| stamp.is_settled(self.taken))
    }

    pub(crate) fn is_unchanged(&self) -> bool {
        self.entries().all(|(path, stamp)| std::fs::symlink_metadata(path).is_ok_and(|now| Stamp::of(&now) == *stamp))
    }
}

/// For a directory above an artifact.
pub(crate) fn check_directory(path: &Path) -> Result<()> {
    check_writers(&path.to_string_lossy(), &fs_err::metadata(path)?, rustix::process::geteuid().as_raw())
}

pub(crate) fn is_trusted_owner(metadata: &Metadata, caller: u32) -> bool {
    [0, caller].contains(&metadata.uid())
}

fn check_writers(name: &str, metadata: &Metadata, caller: u32) -> Result<()> {
    let mode = metadata.mode() & 0o7777;
    if mode & 0o022 != 0 {
        return Err(Error::mismatch(
            Code::UnsafePermissions,
            name,
            "no write access for group and others",
            format!("mode {mode:o}"),
        ));
    }
    if metadata.is_file() && mode & 0o6000 != 0 {
        return Err(Error::mismatch(Code::FileMode, name, "no set-id bit", format!("mode {mode:o}")));
    }
    if !is_trusted_owner(metadata, caller) {
        return Err(Error::mismatch(
            Code::UnsafePermissions,
            name,
            format!("owner {caller} or root"),
            format!("owner {}", metadata.uid()),
        ));
    }
    Ok(())
}

fn check_regular(name: &str, metadata: &Metadata) -> Result<()> {
    let found = match metadata.file_type() {
        kind if kind.is_file() => return Ok(()),
        kind if kind.is_symlink() => "a symlink",
        kind if kind.is_dir() => "a directory",
        _ => "a special file",
    };
    Err(Error::mismatch(Code::FileNotRegular, name, "what the manifest lists", found))
}

/// Inside an artifact, a file that is gone or can't be read is damage, not bad luck.
fn unreadable(name: &str, error: std::io::Error) -> Error {
    let code = match Errno::from_io_error(&error) {
        Some(Errno::NOENT | Errno::NOTDIR) => Code::FileMissing,
        Some(Errno::LOOP | Errno::NXIO) => Code::FileNotRegular,
        Some(Errno::ACCESS) => Code::FileMode,
        _ => Code::Io,
    };
    if code == Code::Io {
        return Error::from(error).within(format!("{name} can't be read"));
    }
    Error::new(code, format!("{name} can't be read: {error}")).caused_by(error)
}

/// Opens a regular file without following a link or waiting on a pipe.
pub(crate) fn open_regular(path: &Path, name: &str) -> Result<(File, Stamp)> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY;
    let file =
        File::from(rustix::fs::open(path, flags, Mode::empty()).map_err(|errno| unreadable(name, errno.into()))?);
    let metadata = file.metadata()?;
    check_regular(name, &metadata)?;
    Ok((file, Stamp::of(&metadata)))
}

pub(crate) fn read_small(directory: &Path, name: &str, limit: u64) -> Result<Option<Vec<u8>>> {
    match open_regular(&directory.join(name), name) {
        Err(error) if error.code() == Code::FileMissing => Ok(None),
        opened => input::read_limited(opened?.0, limit, name).map(Some),
    }
}
