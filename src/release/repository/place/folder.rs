//! A repository in a folder. Commands take turns by a lock, so none is ever overtaken.

use super::{Head, Place};
use crate::{
    Result,
    base::{draft::Draft, error::if_found, files, input, lock::Lock, progress::Progress, umask},
    release::repository::{HEAD, client::MAX_SMALL_BYTES, no_repository},
};
use rustix::fs::{Timespec, Timestamps, UTIME_NOW};
use std::{
    cell::OnceCell,
    fs::File,
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

/// The start of the name of a folder that a command works in. It lies here, so that its files can be renamed into place.
const WORK: &str = ".gateway-work-";

pub(super) struct Folder {
    root: PathBuf,
    work: OnceCell<tempfile::TempDir>,
    _lock: Lock,
}

impl Folder {
    /// Waits for any other publisher.
    pub(super) fn lock(root: &Path, may_be_new: bool, progress: &dyn Progress) -> Result<Self> {
        if may_be_new {
            umask::as_caller(|| fs_err::create_dir_all(root))?;
        }
        let Some(root) = if_found(fs_err::canonicalize(root))? else { return Err(no_repository(root.display())) };
        let lock = Lock::on_directory(&root, "changing the repository", progress)?;
        let is_left_over =
            |path: &PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(WORK));
        files::entries(&root)?.into_iter().filter(is_left_over).try_for_each(|left| files::remove_tree(&left))?;
        Ok(Self { root, work: OnceCell::new(), _lock: lock })
    }

    fn write(&self, path: &str, mut content: impl Read) -> Result<()> {
        let work = self.work_folder()?;
        let draft = umask::as_caller(|| Draft::create(work.join("draft")))?;
        io::copy(&mut content, &mut draft.file())?;
        let place = self.root.join(path);
        let folder = place.parent().unwrap_or(&self.root);
        umask::as_caller(|| fs_err::create_dir_all(folder))?;
        draft.commit(&place)?;
        Ok(files::sync(folder)?)
    }
}

impl Place for Folder {
    fn head(&self) -> Result<Option<Head>> {
        let path = self.root.join(HEAD);
        let Some(found) = if_found(fs_err::metadata(&path))? else { return Ok(None) };
        Ok(Some(Head {
            bytes: input::read_file(&path, MAX_SMALL_BYTES)?,
            tag: String::new(),
            written: found.modified()?,
            is_a_copy: (found.mtime(), found.mtime_nsec()) != (found.ctime(), found.ctime_nsec()),
        }))
    }

    fn replace_head(&self, _: Option<&Head>, bytes: &[u8]) -> Result<bool> {
        self.write(HEAD, bytes)?;
        // This makes its change time equal to the other. A copy that keeps the one can't keep both.
        let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
        let times = Timestamps { last_access: now, last_modification: now };
        _ = File::open(self.root.join(HEAD)).map(|file| rustix::fs::futimens(file, &times));
        Ok(true)
    }

    fn create(&self, path: &str, bytes: &[u8]) -> Result<bool> {
        if self.root.join(path).exists() {
            return Ok(false);
        }
        self.write(path, bytes).map(|()| true)
    }

    fn upload(&self, path: &str, file: &Path) -> Result<()> {
        self.write(path, File::from(fs_err::File::open(file)?))
    }

    fn list(&self, folder: &str) -> Result<Vec<(String, SystemTime)>> {
        let name = |path: PathBuf| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        // With no patience, the times don't matter.
        Ok(files::entries(&self.root.join(folder))?
            .into_iter()
            .map(|path| (name(path), SystemTime::UNIX_EPOCH))
            .collect())
    }

    fn remove(&self, paths: &[String]) -> Result<()> {
        Ok(paths.iter().try_for_each(|path| if_found(fs_err::remove_file(self.root.join(path))).map(drop))?)
    }

    fn check_conditions(&self) -> Result<()> {
        Ok(())
    }

    fn patience(&self) -> Duration {
        Duration::ZERO
    }

    fn work_folder(&self) -> Result<&Path> {
        if self.work.get().is_none() {
            _ = self.work.set(tempfile::Builder::new().prefix(WORK).tempdir_in(&self.root)?);
        }
        Ok(self.work.get().expect("it was just made").path())
    }
}
