//! Starts a program once to see what becomes of it, with no network and no more rights than a host would give it.
//!
//! Unlike a build, it reads all that its user can. A hidden library would make a sound program fail.

use super::{Job, Reach, warden};
use crate::{
    Code, Result,
    base::{
        files::set_mode,
        stderr::Stderr,
        supervisor::{Charge, Supervisor},
    },
    outside::process,
};
use rustix::process::{Resource, Rlimit};
use serde::{Deserialize, Serialize};
use std::{
    ffi::OsString,
    io::{self, Read, Write},
    os::unix::{fs::MetadataExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

/// `nobody`, as user and as group.
const STRANGER: u32 = 65534;
const STDERR_KEPT: usize = 2048;

#[derive(Serialize, Deserialize)]
pub(super) struct Rules {
    is_run_by_stranger: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Fate {
    Exited(i32),
    Signalled(i32),
    KeptRunning,
    /// With the kernel's error number.
    NotStarted(i32),
    /// Why this machine can't hold a trial.
    Untried(String),
}

pub(crate) struct Trial<'a> {
    /// It gets no variables but those that were set on it.
    pub(crate) command: &'a Command,
    /// The files that it needs in order to start.
    pub(crate) loaded: &'a [PathBuf],
    /// An empty folder, and the only one that it may write.
    pub(crate) folder: &'a Path,
    pub(crate) patience: Duration,
}

impl Trial<'_> {
    /// Gives the end of its stderr too.
    pub(crate) fn run(&self) -> Result<(Fate, String)> {
        let Self { command, folder, patience, .. } = *self;
        let job = Job {
            reach: Reach { write: vec![folder.into()], ..Reach::default() },
            words: [command.get_program()].into_iter().chain(command.get_args()).map(OsString::from).collect(),
            env: command.get_envs().filter_map(|(name, value)| Some((name.into(), value?.into()))).collect(),
            directory: folder.into(),
            trial: Some(Rules { is_run_by_stranger: self.hand_to_stranger() }),
            ..Job::default()
        };
        let mut confined = super::start(&job, Stdio::piped(), Stdio::piped())?;
        let stderr = Stderr::drain(confined.warden.stderr.take(), STDERR_KEPT);
        let mut stdout = confined.warden.stdout.take().expect("it is piped");
        let has_ended = process::wait_at_most(&mut confined.warden, patience)?.is_some();
        drop(confined);
        let said = stderr.last();
        if !has_ended {
            return Ok((Fate::KeptRunning, said));
        }
        let mut report = String::new();
        stdout.read_to_string(&mut report)?;
        match serde_json::from_str(&report) {
            Ok(fate) => Ok((fate, said)),
            Err(_) => Err(process::failure(Code::ToolFailed, "the trial's supervisor", said.as_bytes())),
        }
    }

    /// Root updates for hosts that run as other users. If those could not start the program, the host is root too.
    fn hand_to_stranger(&self) -> bool {
        rustix::process::geteuid().is_root()
            && self.loaded.iter().all(|path| is_open_to_all(path))
            && self.folder.parent().is_some_and(|scratch| set_mode(scratch, 0o711).is_ok() && is_passable(scratch))
            && std::os::unix::fs::chown(self.folder, Some(STRANGER), Some(STRANGER)).is_ok()
    }
}

fn has_mode(path: &Path, bits: u32) -> bool {
    path.metadata().is_ok_and(|found| found.mode() & bits == bits)
}

fn is_passable(folder: &Path) -> bool {
    folder.ancestors().all(|above| has_mode(above, 0o001))
}

pub(crate) fn is_open_to_all(file: &Path) -> bool {
    let can_be_reached = |path: &Path| path.parent().is_some_and(is_passable);
    has_mode(file, 0o004) && can_be_reached(file) && file.canonicalize().is_ok_and(|real| can_be_reached(&real))
}

/// The warden's side. It writes the [`Fate`] to its stdout, since a status can't tell a signal from an exit.
pub(super) fn conduct(job: &Job, rules: &Rules) -> io::Result<()> {
    // Dumping the core of a large SDK takes seconds.
    rustix::process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    let fate = match confine(job, rules) {
        Ok(launcher) => start_and_wait(job, rules, &launcher)?,
        Err(error) => Fate::Untried(format!("it can't be kept from the network here ({error})")),
    };
    io::stdout().write_all(serde_json::to_string(&fate)?.as_bytes())
}

fn start_and_wait(job: &Job, rules: &Rules, launcher: &[OsString]) -> io::Result<Fate> {
    let mut command = warden::command(job, launcher).ok_or(io::ErrorKind::InvalidInput)?;
    command.stdout(Stdio::null());
    if rules.is_run_by_stranger {
        command.uid(STRANGER).gid(STRANGER);
    }
    let supervisor = Supervisor::start(Charge { follows_strays: !cfg!(target_os = "linux"), ..Charge::default() })?;
    let child = match supervisor.adopt(&mut command).spawn() {
        Ok(child) => child,
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied && !is_within_rights(job, &error) => {
            return Ok(Fate::Untried(format!("it can't be started with fewer rights here ({error})")));
        }
        Err(error) => return error.raw_os_error().map(Fate::NotStarted).ok_or(error),
    };
    let status = warden::supervise(&child, supervisor, warden::wait_for)?;
    Ok(match status.terminating_signal() {
        Some(signal) => Fate::Signalled(signal),
        None => Fate::Exited(status.exit_status().unwrap_or_default()),
    })
}

/// Whether a refusal to start is about the program, and not about the rights that the trial gave up.
fn is_within_rights(job: &Job, refusal: &io::Error) -> bool {
    refusal.raw_os_error() != Some(libc::EPERM) && job.words.first().is_some_and(|path| Path::new(path).exists())
}

/// Gives the words that go before the command.
#[cfg(target_os = "linux")]
fn confine(job: &Job, rules: &Rules) -> io::Result<Vec<OsString>> {
    use super::{filter, landlock, namespaces};
    let is_cut_off = namespaces::leave_network().is_ok();
    if rules.is_run_by_stranger {
        // The change of user drops the rest.
        rustix::thread::set_no_new_privs(true)?;
    } else {
        filter::drop_privileges()?;
    }
    if !is_cut_off {
        filter::deny_network()?;
    }
    // A host's executor may write all that its user can, so the trial goes on without this.
    _ = landlock::limit_writes(job);
    Ok(Vec::new())
}

#[cfg(not(target_os = "linux"))]
fn confine(job: &Job, _: &Rules) -> io::Result<Vec<OsString>> {
    const PROFILE: &str = r#"(version 1)(allow default)(deny network*)(deny file-write*)
        (allow file-write* (subpath "/dev") (subpath (param "FOLDER")))"#;
    let mut folder = OsString::from("-DFOLDER=");
    folder.push(job.directory.canonicalize()?);
    Ok(vec!["/usr/bin/sandbox-exec".into(), folder, "-p".into(), PROFILE.into(), "--".into()])
}
