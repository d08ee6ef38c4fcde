//! The process between the installer and a confined command.

use super::{Job, Mechanism, trial};
use crate::{
    base::{
        supervisor::{Charge, Supervisor},
        sys,
    },
    outside::process::Processes,
};
use rustix::{
    io::Errno,
    process::{Pid, Signal, WaitOptions, WaitStatus},
};
use std::{
    ffi::OsString,
    io,
    process::{Child, Command, Stdio},
    thread,
};

/// A process that is started under this name is a warden.
pub(crate) const NAME: &str = "gateway-install-warden";

/// Does the job on stdin, and gives the command's exit status as a shell would.
pub(crate) fn run() -> io::Result<u8> {
    sys::close_inherited()?;
    // Without a session of the caller's, the command has no terminal to type into.
    rustix::process::setsid()?;
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    let job: Job = serde_json::from_str(&line)?;
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    if let Some(rules) = &job.trial {
        return trial::conduct(&job, rules).map(|()| 0);
    }
    #[cfg(target_os = "linux")]
    if job.mechanism == Some(Mechanism::Namespaces)
        && let Some(inner_warden) = super::namespaces::enter(&job)?
    {
        return wait_for(inner_warden).map(as_a_shell_would);
    }
    // A mark in its variables could reach a build's output. On Linux, strays become our children without one.
    let supervisor = Supervisor::start(Charge::default())?;
    let started = match job.mechanism {
        #[cfg(target_os = "linux")]
        Some(Mechanism::Landlock) => super::landlock::confine(&job, || start(&job, &[], &supervisor))?,
        #[cfg(not(target_os = "linux"))]
        Some(Mechanism::Seatbelt) => {
            let words = if job.words.is_empty() { vec!["/usr/bin/true".into()] } else { job.words.clone() };
            let launcher = super::seatbelt::launcher(&job);
            start(&Job { words, ..job }, &launcher, &supervisor)?
        }
        _ => start(&job, &[], &supervisor)?,
    };
    started.map_or(Ok(0), |command| supervise(&command, supervisor).map(as_a_shell_would))
}

/// The job's command, behind the words of `launcher`. `None` if the job has none.
pub(super) fn command(job: &Job, launcher: &[OsString]) -> Option<Command> {
    let mut words = launcher.iter().chain(&job.words);
    let mut command = Command::new(words.next()?);
    command.args(words).envs(job.env.iter().cloned()).current_dir(&job.directory).stdin(Stdio::null());
    Some(command)
}

fn start(job: &Job, launcher: &[OsString], supervisor: &Supervisor) -> io::Result<Option<Child>> {
    let Some(mut command) = command(job, launcher) else { return Ok(None) };
    let spawned = supervisor.adopt(&mut command).spawn();
    spawned
        .map(Some)
        .map_err(|error| io::Error::other(format!("{} did not start: {error}", command.get_program().display())))
}

/// Waits for the command, which is ended if our caller goes first. Then ends all that it has left.
pub(super) fn supervise(command: &Child, supervisor: Supervisor) -> io::Result<WaitStatus> {
    supervisor.watch(command);
    let pid = Pid::from_child(command);
    // It may have left its group.
    let end_command = move || _ = rustix::process::kill_process(pid, Signal::KILL);
    let watcher = thread::Builder::new().spawn(move || {
        _ = io::copy(&mut io::stdin(), &mut io::sink());
        end_command();
    });
    if watcher.is_err() {
        end_command();
    }
    let status = wait_for(pid);
    drop(supervisor);
    end_orphans()?;
    watcher.and(status)
}

fn as_a_shell_would(status: WaitStatus) -> u8 {
    status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}

/// Orphans that end meanwhile are reaped too.
fn wait_for(child: Pid) -> io::Result<WaitStatus> {
    loop {
        if let Some((ended, status)) = rustix::io::retry_on_intr(|| rustix::process::wait(WaitOptions::empty()))?
            && ended == child
        {
            return Ok(status);
        }
    }
}

/// On Linux, whatever loses its parent becomes our child, also if it has left its process group.
fn end_orphans() -> io::Result<()> {
    loop {
        match rustix::process::wait(WaitOptions::NOHANG) {
            Err(Errno::CHILD) => return Ok(()),
            Ok(None) => {
                let processes = Processes::snapshot()?;
                let is_child = |process: &&sysinfo::Process| {
                    process.parent().is_some_and(|parent| parent.as_u32() == std::process::id())
                };
                for orphan in processes.iter().filter(is_child) {
                    _ = orphan.kill();
                }
            }
            Ok(Some(_)) | Err(Errno::INTR) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
}
