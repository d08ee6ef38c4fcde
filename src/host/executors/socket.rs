//! The private folder in which an executor listens.
//!
//! The host locks the folder, and the executor's guardian locks a file in it. So the next host can tell what a dead
//! one has left, and when that has ended. The lock also keeps systemd's cleaner away.

use crate::{
    Error, Result,
    base::{mutex::locked, supervisor::unique_digits, variables::Variables},
};
use socket2::{Domain, SockAddr, Type};
use std::{
    ffi::OsString,
    fs::{self, DirBuilder, File},
    io,
    os::{
        fd::AsRawFd,
        unix::fs::{DirBuilderExt, MetadataExt, symlink},
    },
    path::{Path, PathBuf},
    sync::Mutex,
    thread,
    time::{Duration, Instant},
};

const PLACEHOLDER: &str = "{socket}";
const PREFIX: &str = "gateway-";
const GUARDIANS_FILE: &str = "guardian";
/// The content of a file that has replaced the one which the guardian holds.
const REMADE: &str = "remade";
/// macOS takes 103 bytes for a socket's path.
const MAX_PARENT_BYTES: usize = 60;
const PATIENCE_WITH_ORPHANS: Duration = Duration::from_secs(2);

/// The folder goes when this is dropped.
pub(super) struct Socket {
    pub(super) path: PathBuf,
    folder: PathBuf,
    handles: Mutex<Handles>,
}

struct Handles {
    _lock: File,
    /// The socket's inode, which still takes connections when it has no name any more.
    inode: Option<File>,
    /// What the path leads through. The SDK makes it a link to a socket elsewhere.
    names: Vec<File>,
}

/// Where a folder may go, the best first.
fn parents(variables: &Variables) -> impl Iterator<Item = PathBuf> {
    // The path goes into a URL, so it must need no escaping.
    let is_plain = |path: &String| {
        path.starts_with('/')
            && path.len() <= MAX_PARENT_BYTES
            && path.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c))
    };
    let names = ["RUNTIME_DIRECTORY", "XDG_RUNTIME_DIR", "TMPDIR"];
    let named = names.into_iter().filter_map(|name| variables.get(name)?.into_string().ok());
    named.filter(is_plain).chain(["/tmp".into()]).map(PathBuf::from)
}

fn make_locked(folder: &Path) -> io::Result<File> {
    DirBuilder::new().mode(0o700).create(folder)?;
    let lock = File::open(folder)?;
    lock.lock()?;
    Ok(lock)
}

impl Socket {
    /// It also gives the file that the guardian is to hold.
    pub(super) fn make(variables: &Variables) -> Result<(Self, File)> {
        let name = format!("{PREFIX}{}", unique_digits());
        let make = |folder: PathBuf| -> io::Result<(Self, File)> {
            let handles = Mutex::new(Handles { _lock: make_locked(&folder)?, inode: None, names: Vec::new() });
            let socket = Self { path: folder.join("socket"), folder, handles };
            let held = File::create(socket.folder.join(GUARDIANS_FILE))?;
            held.lock()?;
            Ok((socket, held))
        };
        let mut last = io::ErrorKind::NotFound.into();
        let made = parents(variables).find_map(|parent| make(parent.join(&name)).map_err(|error| last = error).ok());
        made.ok_or_else(|| {
            Error::from(last)
                .within("a directory for the executor's socket in /tmp")
                .with_hint("Set TMPDIR to a short path that this user can write.")
        })
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(super) fn filled_into(&self, args: &[OsString]) -> Vec<OsString> {
        let mut args = args.to_vec();
        if !args.iter().any(|arg| arg.to_string_lossy().contains(PLACEHOLDER)) {
            args.extend(["--listen".into(), format!("unix://{PLACEHOLDER}").into()]);
        }
        let fill = |arg: OsString| {
            arg.into_string()
                .map_or_else(|raw| raw, |text| text.replace(PLACEHOLDER, &self.path.to_string_lossy()).into())
        };
        args.into_iter().map(fill).collect()
    }

    /// It never waits. A full queue is a sign of listening too.
    pub(super) fn is_listening(&self) -> bool {
        let connect = || {
            let probe = socket2::Socket::new(Domain::UNIX, Type::STREAM, None)?;
            probe.set_nonblocking(true)?;
            probe.connect(&SockAddr::unix(&self.path)?)
        };
        connect().map_or_else(|error: io::Error| error.kind() == io::ErrorKind::WouldBlock, |()| true)
    }

    /// For once it listens.
    pub(super) fn hold(&self) {
        let mut handles = locked(&self.handles);
        handles.inode = handle_of(&self.path, true);
        let link = self.path.is_symlink().then(|| handle_of(&self.path, false)).flatten();
        handles.names = link.into_iter().chain(handle_of(&self.path, true)).collect();
    }

    /// Quicker than a look at the path, and blind only to a move.
    pub(super) fn has_a_name(&self) -> bool {
        let is_linked = |name: &File| rustix::fs::fstat(name).is_ok_and(|status| status.st_nlink > 0);
        match &*locked(&self.handles).names {
            [] => self.path.exists(),
            names => names.iter().all(is_linked),
        }
    }

    /// Gives the socket its name back, if a cleaner of temporary files has taken that. False if it can't.
    pub(super) fn restore(&self) -> bool {
        if self.path.exists() {
            // The executor may have made it anew.
            if !self.has_a_name() {
                self.hold();
            }
            return true;
        }
        let mut handles = locked(&self.handles);
        let Some(descriptor) = handles.inode.as_ref().map(File::as_raw_fd) else { return false };
        if let Ok(lock) = make_locked(&self.folder) {
            handles._lock = lock;
            _ = fs::write(self.folder.join(GUARDIANS_FILE), REMADE);
        }
        if !is_own(&self.folder) {
            return false;
        }
        _ = fs::remove_file(&self.path);
        let target = format!("/proc/{}/fd/{descriptor}", std::process::id());
        if symlink(target, &self.path).is_ok() && self.is_listening() {
            handles.names = handle_of(&self.path, false).into_iter().collect();
            return true;
        }
        _ = fs::remove_file(&self.path);
        false
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.folder);
    }
}

#[cfg(target_os = "linux")]
fn handle_of(path: &Path, follows: bool) -> Option<File> {
    use rustix::fs::{Mode, OFlags, open};
    let last_link = if follows { OFlags::empty() } else { OFlags::NOFOLLOW };
    open(path, OFlags::PATH | OFlags::CLOEXEC | last_link, Mode::empty()).ok().map(File::from)
}

/// Only Linux can open a socket's inode.
#[cfg(not(target_os = "linux"))]
fn handle_of(_: &Path, _: bool) -> Option<File> {
    None
}

fn is_own(folder: &Path) -> bool {
    folder.symlink_metadata().is_ok_and(|found| found.is_dir() && found.uid() == rustix::process::geteuid().as_raw())
}

/// Ends what dead hosts have left. Their executors hold chats that this host may be about to resume.
pub(super) fn sweep(variables: &Variables) {
    let is_ours = |entry: &fs::DirEntry| {
        let name = entry.file_name();
        let digits = name.to_str().and_then(|name| name.strip_prefix(PREFIX));
        digits.is_some_and(|digits| digits.len() == 16 && digits.chars().all(|c| c.is_ascii_hexdigit()))
    };
    let remove_if_orphaned = |folder: PathBuf| {
        // A host makes this file after it has locked the folder.
        let guardians = is_own(&folder).then(|| File::open(folder.join(GUARDIANS_FILE)).ok())??;
        let lock = File::open(&folder).ok()?;
        lock.try_lock_shared().ok()?;
        // A guardian takes that as the end of the grace.
        _ = fs::remove_dir_all(&folder);
        Some(guardians)
    };
    let entries = parents(variables).flat_map(fs::read_dir).flatten().flatten();
    let guardians: Vec<File> = entries.filter(is_ours).filter_map(|entry| remove_if_orphaned(entry.path())).collect();
    let began = Instant::now();
    for guardian in guardians {
        let is_remade = guardian.metadata().is_ok_and(|file| file.len() > 0);
        while (is_remade || guardian.try_lock_shared().is_err()) && began.elapsed() < PATIENCE_WITH_ORPHANS {
            thread::sleep(Duration::from_millis(2));
        }
    }
}
