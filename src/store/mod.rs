//! Changing a store. Every change is made aside and then renamed, so a crash leaves old or new.

mod current;
pub(crate) mod gc;
mod publish;
mod staged;
pub(crate) mod startable;
pub(crate) mod status;
mod usage;
mod user_file;

pub(crate) use staged::Staged;
pub(crate) use user_file::write_atomically;

use crate::{
    Result, Store,
    base::{
        draft::Draft,
        error::if_found,
        files::set_mode,
        lock::Lock,
        progress::Progress,
        scratch::{self, Scratch},
        umask,
    },
    verifier::{
        listing,
        store::{ARTIFACTS, CACHE, MARKER, STAGING},
    },
};
use std::{io::Write, os::unix::fs::MetadataExt, path::PathBuf};

/// A directory of [`Cache::Builds`] without this file is of no use to any build.
pub(crate) const BUILD_INDEX: &str = "index.json";
const LOCKS: &str = "locks";
const REPLACED: &str = "replaced";

/// The parts of a store that can be made again.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cache {
    Sources,
    /// Git's own record of a source, named `<tree digest>.<commit>`.
    Commits,
    Files,
    Builds,
    Logs,
}

impl Cache {
    const ALL: [Self; 5] = [Self::Sources, Self::Commits, Self::Files, Self::Builds, Self::Logs];

    fn path(self, store: &Store) -> PathBuf {
        store.path().join(CACHE).join(match self {
            Self::Sources => "source-trees",
            Self::Commits => "source-commits",
            Self::Files => "extra-files",
            Self::Builds => "build-dirs",
            Self::Logs => "build-logs",
        })
    }
}

/// A store that exists and is open for changes.
pub(crate) struct Writer<'a> {
    pub(crate) store: Store,
    progress: &'a dyn Progress,
}

impl<'a> Writer<'a> {
    /// Makes the store if need be, and clears what killed runs left in it.
    pub(crate) fn open(store: &Store, progress: &'a dyn Progress) -> Result<Self> {
        umask::fix();
        fs_err::create_dir_all(store.path())?;
        let writer = Self { store: Store::new(fs_err::canonicalize(store.path())?), progress };
        let root = writer.store.path();
        writer.store.check_format()?;
        let is_new = !root.join(MARKER).exists();
        if is_new && fs_err::read_dir(root)?.next().is_none() {
            // `mkdir` under a umask of 002 makes a directory that verification would refuse.
            _ = set_mode(root, fs_err::metadata(root)?.mode() & 0o7755);
        }
        listing::check_directory(root)?;
        for part in [ARTIFACTS, STAGING, LOCKS] {
            fs_err::create_dir_all(root.join(part))?;
        }
        scratch::sweep(&root.join(STAGING))?;
        if is_new {
            writer.write_marker()?;
        }
        Ok(writer)
    }

    /// `None` where there is no store, for commands that should not make one.
    pub(crate) fn open_existing(store: &Store, progress: &'a dyn Progress) -> Result<Option<Self>> {
        if if_found(fs_err::metadata(store.path().join(MARKER)))?.is_none() {
            return Ok(None);
        }
        Self::open(store, progress).map(Some)
    }

    pub(crate) fn scratch(&self) -> Result<Scratch> {
        Scratch::new(&self.store.path().join(STAGING))
    }

    pub(crate) fn cache(&self, cache: Cache) -> Result<PathBuf> {
        let path = cache.path(&self.store);
        fs_err::create_dir_all(&path)?;
        Ok(path)
    }

    /// Held for moments, around changes to `artifacts/` and `current`. Launches never take it.
    fn lock_store(&self) -> Result<Lock> {
        Lock::wait(&self.store.path().join(LOCKS).join("store"), "changing the store", self.progress)
    }

    /// Held for the whole of a build of one SDK.
    pub(crate) fn lock_build(&self, sdk: &str) -> Result<Lock> {
        Lock::wait(&self.build_lock_path(sdk), &format!("building {sdk}"), self.progress)
    }

    fn build_lock_path(&self, sdk: &str) -> PathBuf {
        self.store.path().join(LOCKS).join(format!("build-{sdk}"))
    }

    /// Keeps a copy of a user's file that is about to be replaced. `gc` leaves these alone.
    pub(crate) fn keep_replaced(&self, name: &str, bytes: &[u8]) -> Result<PathBuf> {
        let path = self.store.path().join(REPLACED).join(format!("{:.12}-{name}", crate::Sha256::of(bytes)));
        write_atomically(&path, |file| Ok(file.write_all(bytes)?))?;
        Ok(path)
    }

    fn write_marker(&self) -> Result<()> {
        let scratch = self.scratch()?;
        let mut draft = Draft::create(scratch.path().join(MARKER))?;
        draft.write_all(b"1\n")?;
        draft.commit(&self.store.path().join(MARKER))
    }
}
