//! The system calls that no library wraps. All of the crate's `unsafe` is here.

#[cfg(all(feature = "cli", target_os = "linux"))]
pub(crate) mod sandbox;

use std::{
    fs::File,
    io,
    os::unix::process::CommandExt,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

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

/// Makes `command` fail to start from the moment that `has_expired` is set.
pub(crate) fn refuse_once_expired(command: &mut Command, has_expired: Arc<AtomicBool>) {
    let check = move || if has_expired.load(Ordering::SeqCst) { Err(rustix::io::Errno::BADF.into()) } else { Ok(()) };
    // SAFETY: the check reads one atomic and allocates nothing, so it may run between fork and exec.
    unsafe { command.pre_exec(check) };
}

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

/// Takes over a descriptor that the caller passed by number. Call it once, before opening any file.
#[cfg(feature = "cli")]
pub(crate) fn inherited_file(number: i32) -> io::Result<File> {
    use std::os::fd::FromRawFd;
    // SAFETY: duplicating a descriptor touches no memory, and fails if it is not open.
    let copy = unsafe { libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 3) };
    if copy == -1 {
        return Err(io::Error::last_os_error());
    }
    if number > 2 {
        // SAFETY: it is open, and nothing in this process owns it, because nothing was opened yet.
        drop(unsafe { File::from_raw_fd(number) });
    }
    // SAFETY: `copy` is new, so this is its only owner.
    Ok(unsafe { File::from_raw_fd(copy) })
}

/// Closes every descriptor but the standard three. Call it before opening any file.
#[cfg(feature = "cli")]
pub(crate) fn close_inherited() -> io::Result<()> {
    let listed = std::fs::read_dir(if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" })?;
    let numbers: Vec<i32> = listed.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect();
    for number in numbers.into_iter().filter(|number| *number > 2) {
        // SAFETY: nothing in this process owns it. The listing's own number is closed already, which is harmless.
        unsafe { libc::close(number) };
    }
    Ok(())
}
