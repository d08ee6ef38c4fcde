//! The directory that a build runs in.
//!
//! Build scripts, macros and compilers embed their paths in more ways than flags can undo. So every
//! build of an SDK sees one and the same path. A sandbox that can move directories shows a scratch
//! directory of the store there. Any other build really runs there, and such builds take turns.

use crate::{
    Code, Error, Result,
    base::{
        error::{fail, if_found},
        files, links,
        lock::try_exclusive,
        progress::Progress,
        scratch::Scratch,
    },
    outside::{
        process::Janitor,
        sandbox::{Moved, Reach, Sandbox},
    },
    store::Writer,
    verifier::listing,
};
use std::{
    fs::{DirBuilder, File},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

/// Every user can write here, it lies on disk, and its name has no space.
const PARENT: &str = if cfg!(target_os = "macos") { "/private/var/tmp" } else { "/var/tmp" };

const TARGET: &str = "target";

/// The directory is cargo's home too, which ends cargo's search for a workspace above the tree.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Part {
    Tree,
    /// The locked crates, as local registries.
    Crates,
    /// Where cargo unpacks them.
    Registry,
    Git,
    /// The pin's extra files.
    Files,
    Tools,
    Temporary,
    /// Stands in for the user's home.
    User,
    /// The artifact's runtime files, where the pin's commands run.
    Artifact,
    /// What stripping takes out of the executables.
    Symbols,
    Config,
}

impl Part {
    const DIRECTORIES: [Self; 10] = [
        Self::Tree,
        Self::Crates,
        Self::Registry,
        Self::Git,
        Self::Files,
        Self::Tools,
        Self::Temporary,
        Self::User,
        Self::Artifact,
        Self::Symbols,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Tree => "src",
            Self::Crates => "crates",
            Self::Registry => "registry",
            Self::Git => "git",
            Self::Files => "files",
            Self::Tools => "tools",
            Self::Temporary => "tmp",
            Self::User => "user",
            Self::Artifact => "artifact",
            Self::Symbols => "symbols",
            Self::Config => "config.toml",
        }
    }
}

pub(crate) struct Place {
    paths: Moved,
    /// Cargo's target folder, below the tree.
    target: PathBuf,
    _keeper: Keeper,
}

/// What removes the directory.
enum Keeper {
    InStore { _scratch: Scratch },
    Shared { _janitor: Janitor },
}

impl Place {
    pub(super) fn take(sdk: &str, sandbox: &Sandbox, writer: &Writer, progress: &dyn Progress) -> Result<Self> {
        let seen = Path::new(PARENT).join(format!("gateway-build-{sdk}"));
        let place = if sandbox.moves_directories() {
            let scratch = writer.scratch()?;
            Self {
                paths: Moved { real: scratch.path().to_owned(), seen },
                target: TARGET.into(),
                _keeper: Keeper::InStore { _scratch: scratch },
            }
        } else {
            let hint = format!(
                "Without user namespaces, builds run in {PARENT}. It must be writable, and allow programs to run."
            );
            let lock = take_turn(&seen, progress).map_err(|error| error.with_hint(hint))?;
            let janitor = Janitor::new(&seen, Some(lock))?;
            Self {
                paths: Moved { real: fs_err::canonicalize(&seen)?, seen },
                target: TARGET.into(),
                _keeper: Keeper::Shared { _janitor: janitor },
            }
        };
        for part in Part::DIRECTORIES {
            fs_err::create_dir(place.real(part))?;
        }
        Ok(place)
    }

    /// As upstream's code sees the whole directory.
    pub(crate) fn root(&self) -> &Path {
        &self.paths.seen
    }

    pub(crate) fn seen(&self, part: Part) -> PathBuf {
        self.paths.seen.join(part.name())
    }

    pub(crate) fn real(&self, part: Part) -> PathBuf {
        self.paths.real.join(part.name())
    }

    /// For once the tree is there, and holds no link that leaves it. `configured` counts if it lies in the tree.
    pub(super) fn choose_target_folder(&mut self, workspace: &str, configured: Option<&Path>) -> Result<()> {
        let tree = self.real(Part::Tree);
        let below_tree =
            |path: &Path| Some(path.strip_prefix(&tree).ok()?.to_owned()).filter(|below| below.file_name().is_some());
        let configured = configured.and_then(|folder| below_tree(&links::resolve(folder).ok()??.path));
        let usual = below_tree(&fs_err::canonicalize(tree.join(workspace))?.join(TARGET));
        self.target = configured.or(usual).unwrap_or(TARGET.into());
        Ok(())
    }

    /// A link that upstream has checked in would lead the build's output astray.
    pub(super) fn clear_way_for_target(&self) -> Result<()> {
        let mut path = self.real(Part::Tree);
        for part in &self.target {
            path.push(part);
            if path.symlink_metadata().is_ok_and(|found| !found.is_dir()) {
                fs_err::remove_file(&path)?;
            }
        }
        Ok(())
    }

    pub(super) fn seen_target(&self) -> PathBuf {
        self.seen(Part::Tree).join(&self.target)
    }

    /// Upstream's code can put a link in its place.
    pub(super) fn real_target(&self) -> PathBuf {
        self.real(Part::Tree).join(&self.target)
    }

    /// Only parts are ever writable, so nothing can put a link in the place of one.
    pub(super) fn reach(&self, read: &[Part], write: &[Part]) -> Reach {
        let seen = |parts: &[Part]| parts.iter().map(|part| self.seen(*part)).collect();
        Reach { read: seen(read), write: seen(write), moved: Some(self.paths.clone()) }
    }

    /// Opens what cargo says that it made. A link could lead to a file that the sandbox hid.
    pub(super) fn open_output(&self, seen: &Path) -> Result<File> {
        let target = self.real_target();
        let real = seen.strip_prefix(self.seen_target()).ok().and_then(|below| target.join(below).canonicalize().ok());
        let Some(real) = real.filter(|real| real.starts_with(&target)) else {
            fail!(PathUnsafe, "the build's executable {} is not a file in its target directory", seen.display());
        };
        Ok(listing::open_regular(&real, &seen.to_string_lossy())?.0)
    }
}

/// Makes `path` an empty directory of ours, and gives the lock on it.
fn take_turn(path: &Path, progress: &dyn Progress) -> Result<File> {
    loop {
        // Others may open it, to wait for the lock. They can't reach anything in it.
        let is_new = match DirBuilder::new().mode(0o744).create(path) {
            Ok(()) => true,
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => false,
            Err(error) => return Err(Error::from(error).within(path.display())),
        };
        let opened = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_DIRECTORY).open(path);
        let Some(directory) = if_found(opened).map_err(|error| Error::from(error).within(path.display()))? else {
            continue;
        };
        if !try_exclusive(&directory)? {
            progress.say(&format!("Waiting for another build in {}", path.display()));
            directory.lock()?;
        }
        let metadata = directory.metadata()?;
        if if_found(fs_err::symlink_metadata(path))?.is_none_or(|found| found.ino() != metadata.ino()) {
            continue;
        }
        if is_new && metadata.uid() == rustix::process::geteuid().as_raw() {
            return Ok(directory);
        }
        // Nobody holds it, so it is debris, unless its maker is just about to lock it.
        if files::remove_tree(path).is_err() {
            drop(directory);
            std::thread::sleep(std::time::Duration::from_secs(1));
            if File::open(path).is_ok_and(|directory| directory.try_lock().is_ok()) {
                let owner = metadata.uid();
                return Err(Error::new(
                    Code::Io,
                    format!("{} was left by user {owner}, who must remove it", path.display()),
                ));
            }
        }
    }
}
