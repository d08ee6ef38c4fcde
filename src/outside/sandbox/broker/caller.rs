//! Looking at the thread that waits for an answer.

use crate::{base::sys::sandbox::Listener, outside::sandbox::thread::Thread};
use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
};
use std::{
    ffi::OsStr,
    fs::File,
    io,
    os::{fd::AsFd, unix::ffi::OsStrExt},
    path::Path,
};

pub(super) struct Caller<'a> {
    pub(super) call: libc::seccomp_notif,
    pub(super) listener: &'a Listener,
}

impl Caller<'_> {
    pub(super) fn thread(&self) -> Thread {
        Thread(self.call.pid as i32)
    }

    /// The file that an `*at` call means: the descriptor's own, or the one whose name is at that address.
    pub(super) fn open(&self, descriptor: i32, name: Option<u64>, at_flags: i32) -> io::Result<File> {
        let Some(address) = name else { return self.open_path(descriptor, b"", true) };
        let name = self.thread().read_name(address)?;
        self.open_path(descriptor, &name, name.is_empty() || at_flags & libc::AT_SYMLINK_NOFOLLOW == 0)
    }

    pub(super) fn open_path(&self, descriptor: i32, name: &[u8], follows_link: bool) -> io::Result<File> {
        let start = self.thread().start_of(descriptor);
        let name = Path::new(OsStr::from_bytes(name));
        let path = match name.strip_prefix("/proc/self") {
            Ok(rest) => self.thread().in_proc(rest),
            Err(_) if name.as_os_str().is_empty() => start,
            Err(_) => start.join(name),
        };
        let mut flags = OFlags::PATH | OFlags::CLOEXEC;
        flags.set(OFlags::NOFOLLOW, !follows_link);
        Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
    }

    /// The `O_` flags of one of its descriptors.
    pub(super) fn flags_of(&self, descriptor: u32) -> io::Result<i32> {
        Ok(i32::from_str_radix(&self.about(descriptor, "flags:")?, 8).map_err(|_| Errno::BADF)?)
    }

    /// What the kernel says of one of its descriptors under that key.
    pub(super) fn about(&self, descriptor: u32, key: &str) -> io::Result<String> {
        let all =
            std::fs::read_to_string(self.thread().in_proc(format!("fdinfo/{descriptor}"))).map_err(|_| Errno::BADF)?;
        Ok(all.lines().find_map(|line| line.strip_prefix(key)).ok_or(Errno::BADF)?.trim().into())
    }

    /// Puts a socket or a terminal in its table with those `O_` flags, under `number` or else a free one.
    pub(super) fn give(&self, socket: impl AsFd, number: Option<u32>, flags: i32) -> io::Result<i32> {
        rustix::io::ioctl_fionbio(&socket, flags & libc::O_NONBLOCK != 0)?;
        self.listener.hand_over(self.call.id, socket, number, flags & libc::O_CLOEXEC != 0)
    }
}
