//! Locks that the kernel releases. The file only says who holds it, and never needs removing.

use super::progress::Progress;
use crate::Result;
use std::{
    fs::{File, TryLockError},
    io::Write,
    path::Path,
};

pub(crate) struct Lock {
    _file: File,
}

impl Lock {
    pub(crate) fn wait(path: &Path, purpose: &str, progress: &dyn Progress) -> Result<Self> {
        if let Some(lock) = Self::try_take(path)? {
            return Ok(lock);
        }
        // The holder signs just after it locks.
        std::thread::sleep(std::time::Duration::from_millis(10));
        let holder = fs_err::read_to_string(path)?.trim().parse::<u32>();
        let holder =
            holder.map_or_else(|_| "another gateway-install".into(), |pid| format!("gateway-install (pid {pid})"));
        progress.say(&format!("Waiting for {holder}, which is {purpose}"));
        let file = open(path)?;
        file.lock()?;
        Ok(Self::signed(file))
    }

    pub(crate) fn try_take(path: &Path) -> Result<Option<Self>> {
        let file = open(path)?;
        Ok(try_exclusive(&file)?.then(|| Self::signed(file)))
    }

    /// Looks without making the file or writing to it.
    pub(crate) fn is_held(path: &Path) -> bool {
        File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// For a folder of the user's, which gets no file for it.
    pub(crate) fn on_directory(path: &Path, purpose: &str, progress: &dyn Progress) -> Result<Self> {
        let directory: File = fs_err::File::open(path)?.into();
        if !try_exclusive(&directory)? {
            progress.say(&format!("Waiting for another process, which is {purpose}"));
            directory.lock()?;
        }
        Ok(Self { _file: directory })
    }

    fn signed(mut file: File) -> Self {
        // A full disk must not stop `gc` from taking a lock.
        _ = writeln!(file, "{:<10}", std::process::id());
        Self { _file: file }
    }
}

fn open(path: &Path) -> Result<File> {
    use fs_err::os::unix::fs::OpenOptionsExt;
    Ok(fs_err::OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(path)?.into())
}

pub(crate) fn try_exclusive(file: &File) -> Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}
