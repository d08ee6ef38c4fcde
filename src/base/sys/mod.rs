//! The system calls that no library wraps. All of the crate's `unsafe` is here.

mod process;
#[cfg(all(feature = "cli", target_os = "linux"))]
pub(crate) mod sandbox;
#[cfg(all(feature = "cli", target_os = "linux"))]
pub(crate) mod trace;

use std::{fs::File, io};

#[cfg(target_os = "linux")]
mod file_leases {
    use super::{File, io};
    use std::os::fd::AsRawFd;

    /// The same on every Linux architecture that Rust supports, and absent from `libc`.
    const F_SETSIG: libc::c_int = 10;

    fn fcntl(file: &File, command: libc::c_int, argument: libc::c_int) -> io::Result<libc::c_int> {
        // SAFETY: the descriptor is open, and every command used here takes an integer.
        match unsafe { libc::fcntl(file.as_raw_fd(), command, argument) } {
            -1 => Err(io::Error::last_os_error()),
            value => Ok(value),
        }
    }

    fn take(file: &File, kind: libc::c_int) -> io::Result<()> {
        // A broken lease sends SIGIO, which kills. Taking the lease makes us its receiver, so first
        // choose a signal that is ignored by default, and afterwards have it sent to nobody.
        fcntl(file, F_SETSIG, libc::SIGURG)?;
        fcntl(file, libc::F_SETLEASE, kind)?;
        fcntl(file, libc::F_SETOWN, 0).map(drop)
    }

    /// Holds writers back until the file is closed. `WouldBlock` means that one has it open now.
    pub(crate) fn shut_out_writers(file: &File) -> io::Result<()> {
        take(file, libc::F_RDLCK)
    }

    /// False from the moment that a writer asks, while the kernel still holds that writer back.
    pub(crate) fn writers_are_shut_out(file: &File) -> bool {
        fcntl(file, libc::F_GETLEASE, 0).is_ok_and(|kind| kind == libc::F_RDLCK)
    }

    /// Whether any process, of any user or namespace, runs the file or has it open.
    #[cfg(feature = "cli")]
    pub(crate) fn is_open_elsewhere(file: File) -> bool {
        take(&file, libc::F_WRLCK).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }
}

#[cfg(not(target_os = "linux"))]
mod file_leases {
    use super::{File, io};

    pub(crate) fn shut_out_writers(_: &File) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn writers_are_shut_out(_: &File) -> bool {
        false
    }

    #[cfg(feature = "cli")]
    pub(crate) fn is_open_elsewhere(_: File) -> bool {
        false
    }
}

pub(crate) use file_leases::*;
pub(crate) use process::*;

/// Starts writing a range to disk without waiting, so that the final sync has little left to do.
#[cfg(feature = "cli")]
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub(crate) fn start_writeback(file: &File, offset: u64, length: u64) {
    #[cfg(target_os = "linux")]
    // SAFETY: the descriptor is open, and the call touches no memory. A failure shows at the sync.
    unsafe {
        libc::sync_file_range(
            std::os::fd::AsRawFd::as_raw_fd(file),
            offset as _,
            length as _,
            libc::SYNC_FILE_RANGE_WRITE,
        );
    }
}
