//! Follows a command and all that it starts, with `ptrace`. It has these jobs:
//!
//! - to note what each package of a build asks of the file system;
//! - to give a build's hash maps the same order each time;
//! - under Landlock, to give it [shared memory](shared_memory) and [terminals] of its own;
//! - there, to keep a signal from failing a call that waits for the [broker](super::broker).

mod calls;
pub(crate) mod gate;
mod ledger;
mod shared_memory;
mod terminals;

pub(super) use ledger::Ledger;

use super::{Job, filter, thread::Thread};
use crate::{
    Sha256,
    base::{mutex::locked, sys::trace::Tracee},
};
use rustix::process::{Pid, WaitOptions, WaitStatus};
use std::{
    collections::HashMap,
    io::{self, Write},
    path::Path,
    process::Child,
    sync::Mutex,
};

/// Rust's standard library asks for this many, with a flag that nothing secret would use.
const HASH_KEY_BYTES: usize = 16;
const AT_A_CALL: i32 = libc::SIGTRAP | 0x80;

pub(super) struct Tracer<'a> {
    ledger: &'a Mutex<Ledger>,
    job: &'a Job,
    shielded: HashMap<i32, Shield>,
    /// The arguments that each thread gets back when its call has ended.
    redirected: HashMap<i32, [u64; 6]>,
}

/// A thread whose signals wait until one call has ended.
struct Shield {
    own_mask: u64,
    is_in_the_call: bool,
}

impl<'a> Tracer<'a> {
    /// Lets a [gate] go on. `None` if this machine denies tracing, and then the command runs untraced.
    pub(super) fn attach(gate: &mut Child, job: &'a Job, ledger: &'a Mutex<Ledger>) -> Option<Self> {
        let mut word = gate.stdin.take()?;
        Tracee(Pid::from_child(gate)).seize().ok()?;
        locked(ledger).begin(Thread(gate.id() as i32));
        // A gate that does not read has ended, which the wait tells.
        _ = word.write_all(gate::REPORT_CALLS);
        Some(Self { ledger, job, shielded: HashMap::new(), redirected: HashMap::new() })
    }

    /// Orphans that end meanwhile are reaped too.
    pub(super) fn wait_for(&mut self, command: Pid) -> io::Result<WaitStatus> {
        loop {
            // The threads of a traced process are waited for with no further flag.
            let waited = rustix::io::retry_on_intr(|| rustix::process::wait(WaitOptions::empty()))?;
            let Some((id, status)) = waited else { continue };
            match status.stopping_signal() {
                // It fails for a thread that was killed meanwhile. No other must stay stopped.
                Some(signal) => {
                    _ = self.handle_stop(Tracee(id), signal, status.as_raw() >> 16).or_else(|_| Tracee(id).resume(0))
                }
                None if id == command => return Ok(status),
                None => self.forget(id.as_raw_pid()),
            }
        }
    }

    fn forget(&mut self, id: i32) {
        self.shielded.remove(&id);
        self.redirected.remove(&id);
        locked(self.ledger).note_end(Thread(id));
    }

    fn handle_stop(&mut self, tracee: Tracee, signal: i32, event: i32) -> io::Result<()> {
        let thread = Thread(tracee.0.as_raw_pid());
        let mut delivered = 0;
        match event {
            libc::PTRACE_EVENT_SECCOMP => self.handle_call(tracee, thread)?,
            libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK | libc::PTRACE_EVENT_CLONE => {
                locked(self.ledger).note_child(thread, tracee.other_thread()?);
            }
            libc::PTRACE_EVENT_EXEC => {
                let earlier = tracee.other_thread()?;
                if earlier != thread.0 {
                    self.forget(earlier);
                }
                // The program whose arguments those were is gone.
                self.redirected.remove(&thread.0);
                locked(self.ledger).note_exec(thread);
            }
            0 if signal == AT_A_CALL => {
                if let Some(arguments) = self.redirected.remove(&thread.0) {
                    let mut registers = tracee.registers()?;
                    registers.restore_arguments(arguments);
                    tracee.set_registers(registers)?;
                }
                self.advance_shield(tracee, thread)?;
            }
            0 => {
                self.shield_if_interrupted(tracee, thread, signal)?;
                delivered = signal;
            }
            _ => {
                locked(self.ledger).note_start(thread);
                if signal != libc::SIGTRAP {
                    return tracee.leave_stopped();
                }
            }
        }
        let is_followed = self.shielded.contains_key(&thread.0) || self.redirected.contains_key(&thread.0);
        if is_followed { tracee.step(delivered) } else { tracee.resume(delivered) }
    }

    fn handle_call(&mut self, tracee: Tracee, thread: Thread) -> io::Result<()> {
        let registers = tracee.registers()?;
        let mut ledger = locked(self.ledger);
        match registers.call() {
            (libc::SYS_getrandom, [address, _, flags, ..]) => {
                let is_for_a_builds_map = self.job.watch.is_some() && flags as u32 == libc::GRND_INSECURE;
                let Some(package) = ledger.owner(thread).filter(|_| is_for_a_builds_map) else {
                    return Ok(());
                };
                // Packages that name temporary files by these keys must not collide.
                let keys = <[u8; 32]>::from(Sha256::of(&*package));
                if tracee.write(address, &keys[..HASH_KEY_BYTES]).is_ok() {
                    tracee.answer(registers, HASH_KEY_BYTES as i64)?;
                }
            }
            // With memory of this kind, a new glibc makes random numbers without a call.
            (libc::SYS_mmap, _) => tracee.answer(registers, (-libc::EINVAL).into())?,
            // It would tell of a traced child's end before its parent can reap it, at which tokio panics.
            (libc::SYS_pidfd_open, _) => tracee.answer(registers, (-libc::ENOSYS).into())?,
            (number, arguments) => {
                if self.job.is_under_landlock() && terminals::redirect(tracee, registers).unwrap_or(false) {
                    self.redirected.insert(thread.0, arguments);
                    return Ok(());
                }
                let temporary =
                    self.job.env.iter().rfind(|(name, _)| name == "TMPDIR").filter(|_| self.job.is_under_landlock());
                if let Some((_, folder)) = temporary
                    && shared_memory::redirect(tracee, registers, Path::new(folder)).unwrap_or(false)
                {
                    self.redirected.insert(thread.0, arguments);
                }
                let made =
                    if self.redirected.contains_key(&thread.0) { tracee.registers()?.call().1 } else { arguments };
                ledger.note_call(thread, number, made);
            }
        }
        Ok(())
    }

    /// A signal that is blocked by now goes back into the queue, and the kernel makes the call again.
    fn shield_if_interrupted(&mut self, tracee: Tracee, thread: Thread, signal: i32) -> io::Result<()> {
        if !self.job.is_under_landlock() || signal == libc::SIGSTOP || self.shielded.contains_key(&thread.0) {
            return Ok(());
        }
        let registers = tracee.registers()?;
        if filter::waits_only_for_the_broker(registers.call().0)
            && registers.would_restart(|at| thread.read(at, 4).ok())
        {
            let own_mask = tracee.replace_signal_mask(u64::MAX)?;
            self.shielded.insert(thread.0, Shield { own_mask, is_in_the_call: false });
        }
        Ok(())
    }

    fn advance_shield(&mut self, tracee: Tracee, thread: Thread) -> io::Result<()> {
        match self.shielded.remove(&thread.0) {
            Some(Shield { own_mask, is_in_the_call: true }) => _ = tracee.replace_signal_mask(own_mask)?,
            Some(shield) => _ = self.shielded.insert(thread.0, Shield { is_in_the_call: true, ..shield }),
            None => {}
        }
        Ok(())
    }
}
