//! Answers the system calls that Landlock can't judge: sockets, terminals, and changes to a file's mode or times.
//!
//! A call that points into its caller's memory is never let through after a check, since another
//! thread could change that memory. The broker makes such a call itself, from its own copy.

mod caller;
mod metadata;
mod sockets;
mod terminals;

use super::{
    Job,
    filter::{ATTRIBUTE_CALLS, OWNER_CALLS},
    tracer::Ledger,
};
use crate::base::{mutex::locked, sys::sandbox::Listener};
use caller::Caller;
use rustix::io::Errno;
use std::{
    collections::HashSet,
    fs::File,
    io,
    path::PathBuf,
    sync::{Arc, Mutex},
    thread,
};

pub(super) struct Broker {
    readable: Vec<PathBuf>,
    writable: Vec<PathBuf>,
    allows_network: bool,
    /// The inodes of the TCP sockets that were made for the sandbox.
    own_sockets: Mutex<HashSet<u64>>,
    /// A call that comes here does not come to the tracer.
    ledger: Arc<Mutex<Ledger>>,
}

enum Answer {
    /// The call's result.
    Done(i32),
    /// The kernel makes the call as it was asked.
    Proceed,
}

impl Broker {
    pub(super) fn new(job: &Job, ledger: Arc<Mutex<Ledger>>) -> Self {
        let real = |paths: &[PathBuf]| paths.iter().filter_map(|path| path.canonicalize().ok()).collect::<Vec<_>>();
        let writable = real(&job.reach.write);
        let readable = [real(&job.reach.read), writable.clone(), vec!["/proc".into()]].concat();
        Self { readable, writable, allows_network: job.network, own_sockets: Mutex::default(), ledger }
    }

    /// Runs until the warden exits.
    pub(super) fn serve(&self, listener: &Listener) {
        thread::scope(|scope| {
            loop {
                // It fails for a caller that was killed or interrupted while it waited.
                let Ok(call) = listener.receive() else {
                    thread::sleep(std::time::Duration::from_millis(1));
                    continue;
                };
                let respond = move || _ = listener.respond(response(call.id, self.answer(&Caller { call, listener })));
                // A connection can wait on a server that is itself waiting for an answer.
                let may_wait = libc::c_long::from(call.data.nr) == libc::SYS_connect;
                if !may_wait || thread::Builder::new().spawn_scoped(scope, respond).is_err() {
                    respond();
                }
            }
        })
    }

    fn answer(&self, caller: &Caller) -> io::Result<Answer> {
        let [first, second, third, fourth, ..] = caller.call.data.args;
        let number = caller.call.data.nr.into();
        // These two are refused below, so they hide nothing.
        if ![libc::SYS_io_uring_setup, libc::SYS_openat2].contains(&number) {
            locked(&self.ledger).note_call(caller.thread(), number, caller.call.data.args);
        }
        match number {
            libc::SYS_socket => self.socket(caller, first as i32, second as i32, third as i32),
            libc::SYS_socketpair => sockets::pair(first as i32, second as i32),
            libc::SYS_connect => self.connect(caller, first as u32, second, third as usize),
            libc::SYS_ioctl => terminals::open_peer(caller, first as u32, third as i32),
            libc::SYS_fchmod => self.change_mode(caller.open(first as i32, None, 0)?, second),
            libc::SYS_fchmodat => self.change_mode(caller.open(first as i32, Some(second), 0)?, third),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_chmod => self.change_mode(caller.open(libc::AT_FDCWD, Some(first), 0)?, second),
            libc::SYS_truncate => self.truncate(caller.open(libc::AT_FDCWD, Some(first), 0)?, second),
            libc::SYS_utimensat => {
                let name = if second == 0 { None } else { Some(second) };
                self.change_times(caller, caller.open(first as i32, name, fourth as i32)?, third)
            }
            libc::SYS_faccessat | libc::SYS_faccessat2 => self.may_read(caller.open(first as i32, Some(second), 0)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_access => self.may_read(caller.open(libc::AT_FDCWD, Some(first), 0)),
            // Archivers that run as root fail if they can't set owners, which no build depends on.
            call if OWNER_CALLS.contains(&call) => Ok(Answer::Done(0)),
            call if ATTRIBUTE_CALLS.contains(&call) => Err(Errno::NOTSUP.into()),
            _ => Err(Errno::NOSYS.into()),
        }
    }

    /// A path that leads to this very file, if the sandbox may change it.
    fn own_file(&self, file: &File) -> io::Result<PathBuf> {
        lying_in(&self.writable, file)
    }
}

fn lying_in(folders: &[PathBuf], file: &File) -> io::Result<PathBuf> {
    let by_descriptor = PathBuf::from(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)));
    let real = std::fs::read_link(&by_descriptor)?;
    if !folders.iter().any(|folder| real.starts_with(folder)) {
        return Err(Errno::ACCESS.into());
    }
    Ok(by_descriptor)
}

fn response(id: u64, answer: io::Result<Answer>) -> libc::seccomp_notif_resp {
    let nothing = libc::seccomp_notif_resp { id, val: 0, error: 0, flags: 0 };
    match answer {
        Ok(Answer::Done(value)) => libc::seccomp_notif_resp { val: value.into(), ..nothing },
        Ok(Answer::Proceed) => {
            libc::seccomp_notif_resp { flags: libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32, ..nothing }
        }
        Err(error) => libc::seccomp_notif_resp { error: -error.raw_os_error().unwrap_or(libc::EACCES), ..nothing },
    }
}
