//! Confinement by Linux namespaces: a root of its own, its own processes, and only loopback.

use super::{Job, Moved, filter, view::DEVICES};
use crate::base::{links, sys::sandbox as sys};
use fs_err::os::unix::fs::symlink;
use rustix::{
    mount::{self, MountFlags, MountPropagationFlags, UnmountFlags},
    process::Pid,
    thread::UnshareFlags,
};
use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

/// Where the machine's root is while the new one is filled.
const OLD_ROOT: &str = "/.machine";
/// Programs that ignore TMPDIR find these empty and private.
const TEMPORARY: [&str; 2] = ["/tmp", "/dev/shm"];

/// A new process namespace holds only children. So this forks: the child comes back confined and with
/// `None`, and the parent gets its id.
pub(super) fn enter(job: &Job) -> io::Result<Option<Pid>> {
    let binds = Binds::plan(job);
    let is_root = rustix::process::geteuid().is_root();
    let mut namespaces = UnshareFlags::NEWNS | UnshareFlags::NEWPID | UnshareFlags::NEWIPC | UnshareFlags::NEWUTS;
    namespaces.set(UnshareFlags::NEWNET, !job.network);
    unshare(namespaces)?;
    if let Some(child) = sys::fork()? {
        return Ok(Some(child));
    }
    rustix::system::sethostname(b"localhost")?;
    if !job.network {
        sys::bring_up_loopback()?;
    }
    start_empty_root(is_root)?;
    binds.mount()?;
    for socket in job.covered.iter().filter(|socket| socket.exists()) {
        mount::mount_bind("/dev/null", socket)?;
    }
    mount::unmount(OLD_ROOT, UnmountFlags::DETACH)?;
    fs_err::remove_dir(OLD_ROOT)?;
    sys::make_read_only("/".as_ref(), false)?;
    filter::drop_privileges()?;
    filter::deny_keyrings()?;
    Ok(None)
}

/// Leaves this process with a loopback of its own, and no other network.
pub(super) fn leave_network() -> io::Result<()> {
    unshare(UnshareFlags::NEWNET)?;
    sys::bring_up_loopback()
}

fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
    // Root needs no user namespace, and in one it could not reach a toolchain in another user's home.
    if sys::unshare(namespaces).is_ok() {
        return Ok(());
    }
    let user = rustix::process::geteuid().as_raw();
    let group = rustix::process::getegid().as_raw();
    sys::unshare(namespaces | UnshareFlags::NEWUSER)?;
    fs_err::write("/proc/self/setgroups", "deny")?;
    fs_err::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs_err::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

fn start_empty_root(is_root: bool) -> io::Result<()> {
    mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    // Any directory will do, since the pivot uncovers it again.
    mount::mount("tmpfs", "/dev", "tmpfs", MountFlags::NOSUID, c"mode=755")?;
    let old_root = format!("/dev{OLD_ROOT}");
    fs_err::create_dir(&old_root)?;
    rustix::process::pivot_root("/dev", old_root)?;
    std::env::set_current_dir("/")?;

    let mut flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    // Root owns the kernel's settings in /proc, and needs no capability to change them.
    flags.set(MountFlags::RDONLY, is_root);
    fs_err::create_dir("/proc")?;
    mount::mount("proc", "/proc", "proc", flags, None)?;
    for folder in TEMPORARY {
        fs_err::create_dir_all(folder)?;
        mount::mount("tmpfs", folder, "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, c"mode=1777")?;
    }
    // Terminals of its own, among which none of the caller's shows. A kernel may be built without any.
    fs_err::create_dir("/dev/pts")?;
    _ = mount::mount(
        "devpts",
        "/dev/pts",
        "devpts",
        MountFlags::NOSUID | MountFlags::NOEXEC,
        c"newinstance,ptmxmode=666",
    );
    symlink("pts/ptmx", "/dev/ptmx")?;
    for (name, number) in [("fd", ""), ("stdin", "/0"), ("stdout", "/1"), ("stderr", "/2")] {
        symlink(format!("/proc/self/fd{number}"), format!("/dev/{name}"))?;
    }
    Ok(())
}

struct Bind {
    source: PathBuf,
    is_directory: bool,
    is_writable: bool,
}

/// What the new root shows of the machine.
#[derive(Default)]
struct Binds {
    /// By the path in the new root, so that a directory comes before what lies in it.
    mounts: BTreeMap<PathBuf, Bind>,
    links: BTreeMap<PathBuf, PathBuf>,
    /// Folders that a path enters and leaves again by `..`.
    passed: Vec<PathBuf>,
}

impl Binds {
    fn plan(job: &Job) -> Self {
        let mut binds = Self::default();
        // A device can be written through a read-only mount, which keeps its mode from being changed.
        for path in DEVICES.iter().map(Path::new).chain(job.reach.read.iter().map(PathBuf::as_path)) {
            binds.add(path, false, job.reach.moved.as_ref());
        }
        for path in &job.reach.write {
            binds.add(path, true, job.reach.moved.as_ref());
        }
        binds
    }

    /// What does not exist is left out.
    fn add(&mut self, path: &Path, is_writable: bool, moved: Option<&Moved>) {
        let (source, target) = match moved.and_then(|moved| Some(moved.real.join(path.strip_prefix(&moved.seen).ok()?)))
        {
            Some(source) => (source, path.to_owned()),
            None => {
                let Some(resolved) = links::resolve(path).ok().flatten().filter(|_| path.exists()) else { return };
                self.links.extend(resolved.links);
                self.passed.extend(resolved.passed);
                (resolved.path.clone(), resolved.path)
            }
        };
        if let Ok(metadata) = source.metadata() {
            self.mounts.insert(target, Bind { source, is_directory: metadata.is_dir(), is_writable });
        }
    }

    fn mount(self) -> io::Result<()> {
        // Every place is made before anything is mounted, so none is made on the machine itself.
        for (target, bind) in &self.mounts {
            fs_err::create_dir_all(if bind.is_directory { target } else { target.parent().unwrap_or(target) })?;
            if !bind.is_directory {
                fs_err::File::create(target)?;
            }
        }
        for folder in &self.passed {
            fs_err::create_dir_all(folder)?;
        }
        for (link, target) in &self.links {
            fs_err::create_dir_all(link.parent().unwrap_or(link))?;
            // It fails where the new root has something of its own, such as /dev/fd.
            _ = symlink(target, link);
        }
        // A write to a mere stand-in for one of the machine's folders must fail, not vanish.
        for folder in TEMPORARY {
            for stand_in in fs_err::read_dir(folder)? {
                let stand_in = stand_in?.path();
                if !stand_in.is_symlink() {
                    mount::mount_bind(&stand_in, &stand_in)?;
                    sys::make_read_only(&stand_in, false)?;
                }
            }
        }
        for (target, bind) in &self.mounts {
            let source = Path::new(OLD_ROOT).join(bind.source.strip_prefix("/").unwrap_or(&bind.source));
            let named = |errno| io::Error::other(format!("{} can't be mounted: {errno}", bind.source.display()));
            mount::mount_bind_recursive(source, target).map_err(named)?;
            if !bind.is_writable {
                sys::make_read_only(target, true)?;
            }
        }
        Ok(())
    }
}
