//! Looking at a confined thread that waits in a system call.

use crate::base::sys::trace::read_memory;
use rustix::io::Errno;
use std::{
    ffi::CStr,
    fs::File,
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

/// Reading more would mostly reach into a second page, which doubles the cost.
const USUAL_NAME_BYTES: usize = 256;

#[derive(Clone, Copy)]
pub(super) struct Thread(pub(super) i32);

impl Thread {
    pub(super) fn in_proc(self, name: impl AsRef<Path>) -> PathBuf {
        Path::new("/proc").join(self.0.to_string()).join(name)
    }

    /// The link to where a relative name starts.
    pub(super) fn start_of(self, descriptor: i32) -> PathBuf {
        self.in_proc(if descriptor == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{descriptor}") })
    }

    /// Gives fewer bytes where the memory ends.
    pub(super) fn read(self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        // Some containers deny the faster call.
        let count = match read_memory(self.0, address, &mut bytes) {
            Ok(count) => count,
            Err(_) => File::open(self.in_proc("mem"))?.read_at(&mut bytes, address).map_err(|_| Errno::FAULT)?,
        };
        bytes.truncate(count);
        Ok(bytes)
    }

    pub(super) fn read_name(self, address: u64) -> io::Result<Vec<u8>> {
        for length in [USUAL_NAME_BYTES, libc::PATH_MAX as usize] {
            if let Ok(name) = CStr::from_bytes_until_nul(&self.read(address, length)?) {
                return Ok(name.to_bytes().to_owned());
            }
        }
        Err(Errno::NAMETOOLONG.into())
    }
}
