//! Looking at the thread that waits for an answer.

use crate::base::sys::sandbox::Listener;
use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
};
use std::{
    ffi::{CStr, OsStr},
    fs::File,
    io,
    os::{
        fd::AsFd,
        unix::{ffi::OsStrExt, fs::FileExt},
    },
    path::{Path, PathBuf},
};

pub(super) struct Caller<'a> {
    pub(super) call: libc::seccomp_notif,
    pub(super) listener: &'a Listener,
}

impl Caller<'_> {
    fn in_proc(&self, name: impl AsRef<Path>) -> PathBuf {
        Path::new("/proc").join(self.call.pid.to_string()).join(name)
    }

    /// Gives fewer bytes where the memory ends.
    pub(super) fn read(&self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let count = File::open(self.in_proc("mem"))?.read_at(&mut bytes, address).map_err(|_| Errno::FAULT)?;
        bytes.truncate(count);
        Ok(bytes)
    }

    /// The file that an `*at` call means: the descriptor's own, or the one whose name is at that address.
    pub(super) fn open(&self, descriptor: i32, name: Option<u64>, at_flags: i32) -> io::Result<File> {
        let Some(address) = name else { return self.open_path(descriptor, b"", true) };
        let bytes = self.read(address, libc::PATH_MAX as usize)?;
        let name = CStr::from_bytes_until_nul(&bytes).map_err(|_| Errno::NAMETOOLONG)?;
        self.open_path(descriptor, name.to_bytes(), name.is_empty() || at_flags & libc::AT_SYMLINK_NOFOLLOW == 0)
    }

    pub(super) fn open_path(&self, descriptor: i32, name: &[u8], follows_link: bool) -> io::Result<File> {
        let start = self.in_proc(if descriptor == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{descriptor}") });
        let name = Path::new(OsStr::from_bytes(name));
        let path = match name.strip_prefix("/proc/self") {
            Ok(rest) => self.in_proc(rest),
            Err(_) if name.as_os_str().is_empty() => start,
            Err(_) => start.join(name),
        };
        let mut flags = OFlags::PATH | OFlags::CLOEXEC;
        flags.set(OFlags::NOFOLLOW, !follows_link);
        Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
    }

    /// The `O_` flags of one of its descriptors.
    pub(super) fn flags_of(&self, descriptor: u32) -> io::Result<i32> {
        let about = std::fs::read_to_string(self.in_proc(format!("fdinfo/{descriptor}"))).map_err(|_| Errno::BADF)?;
        let flags = about.lines().find_map(|line| i32::from_str_radix(line.strip_prefix("flags:")?.trim(), 8).ok());
        Ok(flags.ok_or(Errno::BADF)?)
    }

    /// Puts a socket in its table with those `O_` flags, under `number` or else a free one.
    pub(super) fn give(&self, socket: impl AsFd, number: Option<u32>, flags: i32) -> io::Result<i32> {
        rustix::io::ioctl_fionbio(&socket, flags & libc::O_NONBLOCK != 0)?;
        self.listener.hand_over(self.call.id, socket, number, flags & libc::O_CLOEXEC != 0)
    }
}
