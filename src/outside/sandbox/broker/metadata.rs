//! Modes, times and sizes change only on the sandbox's own files.

use super::{Answer, Broker, Caller};
use rustix::{
    fs::{AtFlags, Mode, Timespec, Timestamps, UTIME_NOW},
    io::Errno,
};
use std::{fs::File, io, os::unix::fs::OpenOptionsExt};

impl Broker {
    /// Landlock lets `access` say yes to a file that `open` then refuses, which cargo's git library does
    /// not survive. This answer only informs, so the call may go on after the check.
    pub(super) fn may_read(&self, file: io::Result<File>) -> io::Result<Answer> {
        if let Some(file) = file.ok().filter(|file| file.metadata().is_ok_and(|found| found.is_file())) {
            super::lying_in(&self.readable, &file)?;
        }
        Ok(Answer::Proceed)
    }

    pub(super) fn change_mode(&self, file: File, mode: u64) -> io::Result<Answer> {
        rustix::fs::chmod(self.own_file(&file)?, Mode::from_raw_mode(mode as u32))?;
        Ok(Answer::Done(0))
    }

    pub(super) fn truncate(&self, file: File, size: u64) -> io::Result<Answer> {
        File::options().write(true).custom_flags(libc::O_NONBLOCK).open(self.own_file(&file)?)?.set_len(size)?;
        Ok(Answer::Done(0))
    }

    /// `address` holds two `timespec`s, or is null for the present.
    pub(super) fn change_times(&self, caller: &Caller, file: File, address: u64) -> io::Result<Answer> {
        self.own_file(&file)?;
        let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
        let mut times = Timestamps { last_access: now, last_modification: now };
        if address != 0 {
            let bytes = caller.thread().read(address, 4 * size_of::<i64>())?;
            let ([first, second, third, fourth], _) = bytes.as_chunks() else { return Err(Errno::FAULT.into()) };
            let time = |seconds, nanoseconds| Timespec {
                tv_sec: i64::from_ne_bytes(seconds),
                tv_nsec: i64::from_ne_bytes(nanoseconds),
            };
            times = Timestamps { last_access: time(*first, *second), last_modification: time(*third, *fourth) };
        }
        rustix::fs::utimensat(&file, "", &times, AtFlags::EMPTY_PATH)?;
        Ok(Answer::Done(0))
    }
}
