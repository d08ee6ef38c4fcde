//! Changing a store. Every change is made aside and then renamed, so a crash leaves old or new.

pub(crate) mod attempt;
mod choosing;
pub(crate) mod current;
mod founding;
pub(crate) mod gate;
pub(crate) mod gc;
pub(crate) mod health;
pub(crate) mod journal;
mod lookup;
pub(crate) mod loose;
mod mend;
pub(crate) mod own_json;
pub(crate) mod remove;
pub(crate) mod repair;
mod retention;
pub(crate) mod revocations;
pub(crate) mod shelf;
pub(crate) mod signatures;
mod staged;
pub(crate) mod startable;
pub(crate) mod status;
pub(crate) mod subscription;
mod trial;
mod usage;
mod user_file;

pub(crate) use choosing::{Chooser, Use};
pub(crate) use gate::Gate;
pub(crate) use revocations::Revocations;
pub(crate) use shelf::Sound;
pub(crate) use staged::Staged;
pub(crate) use subscription::Subscription;
pub(crate) use user_file::write_atomically;

use crate::{
    Result, Store,
    base::{
        draft::Draft,
        error::if_found,
        files::{remove_tree, set_mode, sync},
        lock::Lock,
        progress::Progress,
        scratch::{self, Scratch},
        umask,
    },
    verifier::{
        Record, listing,
        store::{ARTIFACTS, ArtifactId, CACHE, REVOKED, STAGING},
    },
};
use std::{
    fs::Permissions,
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

/// A directory of [`Cache::Builds`] without this file is of no use to any build.
pub(crate) const BUILD_INDEX: &str = "index.json";
const LOCKS: &str = "locks";
/// What `update` has seen of each repository.
pub(crate) const REPOSITORIES: &str = "repositories";
const REPLACED: &str = "replaced";

/// The parts of a store that can be made again.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cache {
    Sources,
    /// Git's own record of a source, named `<tree digest>.<commit>`.
    Commits,
    Files,
    /// The pinned patches, as they were before any edit.
    Patches,
    Builds,
    /// Downloads that have not ended, named by the digest of their address.
    Downloads,
    Logs,
    /// What was stripped from an artifact's executables, named by its id.
    Symbols,
}

impl Cache {
    /// Whether we could have made an entry of this name. A store of 0.1.0 may hold the user's files too.
    fn has_name(self, name: &str) -> bool {
        let is_hex = |text: &str, digits: &[usize]| {
            digits.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
        };
        let after_sdk = name.split_once('@').map_or("", |(_, rest)| rest);
        match self {
            Self::Sources | Self::Files | Self::Patches | Self::Downloads => is_hex(name, &[64]),
            Self::Commits => {
                name.split_once('.').is_some_and(|(tree, commit)| is_hex(tree, &[64]) && is_hex(commit, &[40, 64]))
            }
            Self::Symbols => ArtifactId::parse(name).is_some(),
            Self::Builds => is_hex(after_sdk, &[16]),
            Self::Logs => {
                is_hex(after_sdk, &[12])
                    || ["-build.log", "-outside.log", "-test.log"].iter().any(|ending| after_sdk.ends_with(ending))
            }
        }
    }

    fn path(self, store: &Store) -> PathBuf {
        store.path().join(CACHE).join(match self {
            Self::Sources => "source-trees",
            Self::Commits => "source-commits",
            Self::Files => "extra-files",
            Self::Patches => "pinned-patches",
            Self::Builds => "build-dirs",
            Self::Downloads => "partial-downloads",
            Self::Logs => "build-logs",
            Self::Symbols => "symbols",
        })
    }
}

/// The folder with what was stripped from an artifact's executables, if it was built in this store.
pub(crate) fn symbols_of(store: &Store, record: &Record) -> Option<PathBuf> {
    Cache::Symbols.path(store).join(ArtifactId::of(record)).canonicalize().ok()
}

/// Shows that the caller holds the store's lock.
pub(crate) struct StoreLock {
    _lock: Lock,
}

/// The next content of one of the store's own files, which is on disk and not yet in its place.
struct Replacement {
    draft: Draft,
    _scratch: Scratch,
}

impl Replacement {
    fn place(self, path: &Path) -> Result<()> {
        self.draft.rename(path)
    }
}

/// A store that exists and is open for changes: its locks, its scratch space and its caches.
pub(crate) struct Writer<'a> {
    pub(crate) store: Store,
    progress: &'a dyn Progress,
}

impl<'a> Writer<'a> {
    /// Makes the store if need be, and clears what killed runs left in it. A sound store is not touched.
    pub(crate) fn open(store: &Store, progress: &'a dyn Progress) -> Result<Self> {
        umask::fix();
        fs_err::create_dir_all(store.path())?;
        let writer = Self::untouched(store, progress)?;
        let root = writer.store.path();
        if !writer.store.is_marked()? {
            founding::mark(&writer.store)?;
        }
        listing::check_directory(root)?;
        for part in [ARTIFACTS, STAGING, LOCKS] {
            match fs_err::create_dir_all(root.join(part)) {
                // A copy of a store may lack its empty folders, and can still say what it holds.
                Err(error) if error.kind() == std::io::ErrorKind::ReadOnlyFilesystem => return Ok(writer),
                made => made?,
            }
        }
        // A folder needs a block, which may not be there when a revocation comes.
        _ = fs_err::create_dir(root.join(REVOKED));
        scratch::sweep(&root.join(STAGING))?;
        Ok(writer)
    }

    /// `None` where there is no store, for commands that should not make one.
    pub(crate) fn open_existing(store: &Store, progress: &'a dyn Progress) -> Result<Option<Self>> {
        if !store.is_marked()? {
            return Ok(None);
        }
        Self::open(store, progress).map(Some)
    }

    /// For a store that exists, when nothing is to be changed.
    pub(crate) fn untouched(store: &Store, progress: &'a dyn Progress) -> Result<Self> {
        let store = Store::new(fs_err::canonicalize(store.path())?);
        store.check_format()?;
        Ok(Self { store, progress })
    }

    pub(crate) fn progress(&self) -> &'a dyn Progress {
        self.progress
    }

    pub(crate) fn staging(&self) -> PathBuf {
        self.store.path().join(STAGING)
    }

    pub(crate) fn scratch(&self) -> Result<Scratch> {
        Scratch::new(&self.staging())
    }

    pub(crate) fn cache(&self, cache: Cache) -> Result<PathBuf> {
        let path = cache.path(&self.store);
        fs_err::create_dir_all(&path)?;
        Ok(path)
    }

    fn draft(&self, bytes: &[u8]) -> Result<Replacement> {
        let scratch = self.scratch()?;
        let mut draft = Draft::create(scratch.path().join("file"))?;
        draft.write_all(bytes)?;
        draft.file().sync_all()?;
        Ok(Replacement { draft, _scratch: scratch })
    }

    /// Replaces one of the store's own small files, whole or not at all.
    pub(crate) fn replace_file(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.replace_file_with_mode(name, bytes, 0o644)
    }

    fn replace_file_with_mode(&self, name: &str, bytes: &[u8], mode: u32) -> Result<()> {
        let replacement = self.draft(bytes)?;
        replacement.draft.file().set_permissions(Permissions::from_mode(mode))?;
        let path = self.store.path().join(name);
        replacement.place(&path)?;
        // Its folder may be new too.
        path.ancestors().skip(1).take_while(|folder| folder.starts_with(self.store.path())).try_for_each(sync)?;
        Ok(())
    }

    /// Moves a folder of symbols to where [`symbols_of`] finds it.
    pub(crate) fn keep_symbols(&self, folder: &Path, record: &Record) -> Result<()> {
        let place = self.cache(Cache::Symbols)?.join(ArtifactId::of(record));
        remove_tree(&place)?;
        Ok(fs_err::rename(folder, place)?)
    }

    /// A directory leaves in one rename, which needs no free space, and is deleted by the next sweep.
    fn discard(&self, path: &Path) -> Result<()> {
        if if_found(fs_err::symlink_metadata(path))?.is_some_and(|found| found.is_dir()) {
            _ = set_mode(path, 0o755);
            match fs_err::rename(path, scratch::debris_path(&self.staging())?) {
                // A directory in a container image's layer can't be renamed.
                Err(error) if error.kind() == std::io::ErrorKind::CrossesDevices => {}
                renamed => return Ok(renamed?),
            }
        }
        Ok(remove_tree(path)?)
    }

    /// Held for moments, around changes to `artifacts/` and `current`. Launches never take it.
    pub(crate) fn lock_store(&self) -> Result<StoreLock> {
        let lock = Lock::wait(&self.store.path().join(LOCKS).join("store"), "changing the store", self.progress)?;
        Ok(StoreLock { _lock: lock })
    }

    /// Held while the store learns from a repository, and acts on that.
    pub(crate) fn lock_update(&self) -> Result<Lock> {
        Lock::wait(&self.store.path().join(LOCKS).join("update"), "updating", self.progress)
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
}
