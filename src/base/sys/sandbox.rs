//! The system calls of the Linux sandbox that no library wraps safely.

use rustix::{process::Pid, thread::UnshareFlags};
use std::{
    ffi::CString,
    io,
    os::{
        fd::{AsFd, AsRawFd, FromRawFd, OwnedFd},
        unix::{ffi::OsStrExt, net::UnixDatagram},
    },
    path::Path,
};

fn checked<T: From<i8> + PartialEq>(result: T) -> io::Result<T> {
    if result == T::from(-1) { Err(io::Error::last_os_error()) } else { Ok(result) }
}

pub(crate) fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
    // SAFETY: only unsharing the table of descriptors is unsound, and that flag is left out.
    Ok(unsafe { rustix::thread::unshare_unsafe(namespaces - UnshareFlags::FILES) }?)
}

/// Gives the child's id in the parent, and `None` in the child.
pub(crate) fn fork() -> io::Result<Option<Pid>> {
    if std::fs::read_dir("/proc/self/task")?.count() != 1 {
        return Err(io::Error::other("a process with threads can't fork"));
    }
    // SAFETY: there is one thread, so the child finds no lock held and may go on as the parent would.
    checked(unsafe { libc::fork() }).map(Pid::from_raw)
}

/// `recursively` covers the mounts below it too.
pub(crate) fn make_read_only(mount: &Path, recursively: bool) -> io::Result<()> {
    const READ_ONLY: u64 = 1;
    let path = CString::new(mount.as_os_str().as_bytes())?;
    let attributes = libc::mount_attr { attr_set: READ_ONLY, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let flags = if recursively { libc::AT_RECURSIVE } else { 0 };
    let size = size_of_val(&attributes);
    // SAFETY: both pointers are valid for the call, and the size is the structure's own.
    checked(unsafe { libc::syscall(libc::SYS_mount_setattr, libc::AT_FDCWD, path.as_ptr(), flags, &attributes, size) })
        .map(drop)
}

/// A new network namespace starts with its loopback down.
pub(crate) fn bring_up_loopback() -> io::Result<()> {
    let mut ifr_name = [0; libc::IFNAMSIZ];
    ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
    let request = libc::ifreq { ifr_name, ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as _ } };
    let socket = UnixDatagram::unbound()?;
    // SAFETY: the request is of the type that this command reads.
    checked(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) }).map(drop)
}

/// The kernel's line to whoever answers the calls that a seccomp filter hands over.
pub(crate) struct Listener {
    descriptor: OwnedFd,
}

impl Listener {
    /// Puts this thread, and what it starts, under `filter`.
    pub(crate) fn install(filter: &[seccompiler::sock_filter]) -> io::Result<Self> {
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut().cast() };
        // A call that the broker has begun to make is not interrupted, and so not made twice.
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        // SAFETY: both crates lay an instruction out as the kernel does, and the kernel only copies them.
        let number =
            checked(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) })?;
        // SAFETY: the descriptor is new, so this is its only owner.
        Ok(Self { descriptor: unsafe { OwnedFd::from_raw_fd(number as i32) } })
    }

    pub(crate) fn receive(&self) -> io::Result<libc::seccomp_notif> {
        let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
        let mut call = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
        // SAFETY: the structure is of the type that this command fills.
        checked(unsafe { libc::ioctl(self.descriptor.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) })?;
        Ok(call)
    }

    pub(crate) fn respond(&self, mut response: libc::seccomp_notif_resp) -> io::Result<()> {
        // SAFETY: the structure is of the type that this command reads.
        checked(unsafe { libc::ioctl(self.descriptor.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) })
            .map(drop)
    }

    /// Gives the caller of `call` a copy of `file`, under `number` or else a free one, which it returns.
    pub(crate) fn hand_over(
        &self,
        call: u64,
        file: impl AsFd,
        number: Option<u32>,
        closes_on_exec: bool,
    ) -> io::Result<i32> {
        let request = libc::seccomp_notif_addfd {
            id: call,
            flags: if number.is_some() { libc::SECCOMP_ADDFD_FLAG_SETFD as u32 } else { 0 },
            srcfd: file.as_fd().as_raw_fd() as u32,
            newfd: number.unwrap_or(0),
            newfd_flags: if closes_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        // SAFETY: the structure is of the type that this command reads.
        checked(unsafe { libc::ioctl(self.descriptor.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &request) })
    }
}
