//! The process between the installer and a confined command.

use super::{Job, Mechanism, trial, watch::Report};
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
    collections::BTreeMap,
    ffi::OsString,
    fs::File,
    io::{self, Write},
    os::fd::AsFd,
    process::{Child, Command, Stdio},
    thread,
    time::SystemTime,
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
    if let Some(watch) = job.watch.as_ref().filter(|_| job.words.is_empty()) {
        return send(&watch.report(watch.questions.clone(), BTreeMap::new(), SystemTime::now())).map(|()| 0);
    }
    // A mark in its variables could reach a build's output. On Linux, strays become our children without one.
    run_command(job, Supervisor::start(Charge::default())?)
}

#[cfg(target_os = "linux")]
fn run_command(job: Job, supervisor: Supervisor) -> io::Result<u8> {
    use super::tracer::{Ledger, Tracer, gate};
    use std::{
        os::unix::process::CommandExt,
        sync::{Arc, Mutex},
    };
    let has_broker = job.is_under_landlock();
    let is_traced = !job.words.is_empty() && (has_broker || job.watch.is_some());
    let launcher: Vec<OsString> = is_traced.then(|| job.installer.clone().into()).into_iter().collect();
    let mut command = command(&job, &launcher);
    if let Some(gate) = command.as_mut().filter(|_| is_traced) {
        gate.arg0(gate::NAME).stdin(Stdio::piped());
    }
    let ledger = Arc::new(Mutex::new(Ledger::default()));
    let began = SystemTime::now();
    let spawn = || start(command, &supervisor);
    let started = if has_broker { super::landlock::confine(&job, ledger.clone(), spawn) } else { spawn() };
    let Some(mut child) = started? else { return Ok(0) };
    let Some(mut tracer) = Tracer::attach(&mut child, &job, &ledger) else {
        return supervise(&child, supervisor, wait_for).map(as_a_shell_would);
    };
    let status = supervise(&child, supervisor, |command| tracer.wait_for(command))?;
    if let Some(watch) = &job.watch {
        let (questions, packages) = std::mem::take(&mut *crate::base::mutex::locked(&ledger)).into_parts();
        // A caller that has gone wants no report.
        _ = send(&watch.report(questions, packages, began));
    }
    Ok(as_a_shell_would(status))
}

#[cfg(not(target_os = "linux"))]
fn run_command(mut job: Job, supervisor: Supervisor) -> io::Result<u8> {
    let mut launcher = Vec::new();
    if job.mechanism == Some(Mechanism::Seatbelt) {
        launcher = super::seatbelt::launcher(&job);
        if job.words.is_empty() {
            job.words.push("/usr/bin/true".into());
        }
    }
    let started = start(command(&job, &launcher), &supervisor)?;
    started.map_or(Ok(0), |child| supervise(&child, supervisor, wait_for).map(as_a_shell_would))
}

/// Our input is a socket, which the command never gets.
fn send(report: &Report) -> io::Result<()> {
    File::from(io::stdin().as_fd().try_clone_to_owned()?).write_all(&serde_json::to_vec(report)?)
}

/// The job's command, behind the words of `launcher`. `None` if the job has none.
pub(super) fn command(job: &Job, launcher: &[OsString]) -> Option<Command> {
    let mut words = launcher.iter().chain(&job.words);
    let mut command = Command::new(words.next()?);
    command.args(words).envs(job.env.iter().cloned()).current_dir(&job.directory).stdin(Stdio::null());
    Some(command)
}

fn start(command: Option<Command>, supervisor: &Supervisor) -> io::Result<Option<Child>> {
    let Some(mut command) = command else { return Ok(None) };
    let spawned = supervisor.adopt(&mut command).spawn();
    spawned
        .map(Some)
        .map_err(|error| io::Error::other(format!("{} did not start: {error}", command.get_program().display())))
}

/// Waits for the command, which is ended if our caller goes first. Then ends all that it has left.
pub(super) fn supervise(
    command: &Child,
    supervisor: Supervisor,
    wait: impl FnOnce(Pid) -> io::Result<WaitStatus>,
) -> io::Result<WaitStatus> {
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
    let status = wait(pid);
    drop(supervisor);
    end_orphans()?;
    watcher.and(status)
}

fn as_a_shell_would(status: WaitStatus) -> u8 {
    status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}

/// Orphans that end meanwhile are reaped too.
pub(super) fn wait_for(child: Pid) -> io::Result<WaitStatus> {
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
