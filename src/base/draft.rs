//! Replacing a file whole or not at all.

use crate::Result;
use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

/// A file that is written under another name. It is removed unless it takes its place.
pub(crate) struct Draft {
    file: fs_err::File,
    is_placed: bool,
}

impl Draft {
    /// `path` must be free, and on the file system of the place that the draft will take.
    pub(crate) fn create(path: PathBuf) -> io::Result<Self> {
        let file = fs_err::OpenOptions::new().read(true).write(true).create_new(true).open(path)?;
        Ok(Self { file, is_placed: false })
    }

    #[cfg(feature = "cli")]
    pub(crate) fn file(&self) -> &std::fs::File {
        self.file.file()
    }

    /// Puts the content on disk, and then at `target`.
    pub(crate) fn commit(self, target: &Path) -> Result<()> {
        self.file.sync_all()?;
        self.rename(target)
    }

    /// Skips the sync. This is for what is synced already, and for caches, which are checked when read.
    pub(crate) fn rename(mut self, target: &Path) -> Result<()> {
        fs_err::rename(self.file.path(), target)?;
        self.is_placed = true;
        Ok(())
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.is_placed {
            _ = std::fs::remove_file(self.file.path());
        }
    }
}
