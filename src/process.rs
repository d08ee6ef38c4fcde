//! Running other programs, and making sure that they end.

use crate::{Code, Error, Result, error::fail};
use rustix::process::{Pid, Signal};
use std::{
    ffi::OsStr,
    fs::File,
    io::{self, Write},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    thread,
    time::Duration,
};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

const TAIL_LINES: usize = 25;

pub(crate) fn spawn(command: &mut Command) -> Result<Child> {
    // A file that we have just written stays busy while a child of another thread is before its exec.
    let mut spawned = command.spawn();
    for _ in 0..100 {
        if !spawned.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::ExecutableFileBusy) {
            break;
        }
        thread::sleep(Duration::from_millis(10));
        spawned = command.spawn();
    }
    let program = Path::new(command.get_program()).display();
    spawned.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Error::new(Code::ToolMissing, format!("{program} was not found")),
        _ => Error::new(Code::ToolFailed, format!("{program} did not start: {error}")),
    })
}

/// Runs a command to its end with `input` as its stdin, whatever its exit status.
pub(crate) fn output(command: &mut Command, input: &[u8]) -> Result<Output> {
    let mut child = spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()))?;
    let mut stdin = child.stdin.take().expect("it is piped");
    Ok(thread::scope(|scope| {
        // A child that stops reading has failed, and says why itself.
        scope.spawn(move || _ = stdin.write_all(input));
        child.wait_with_output()
    })?)
}

/// The stdout of a command that has to succeed.
pub(crate) fn stdout_of(command: &mut Command, input: &[u8], what: &str) -> Result<Vec<u8>> {
    let output = output(command, input)?;
    if !output.status.success() {
        return Err(failure(Code::ToolFailed, what, &output.stderr));
    }
    Ok(output.stdout)
}

/// An error that ends with what the program last said.
pub(crate) fn failure(code: Code, what: &str, stderr: &[u8]) -> Error {
    let said = tail(stderr);
    Error::new(
        if said.contains("No space left on device") { Code::DiskFull } else { code },
        format!("{what} failed:\n{said}"),
    )
}

pub(crate) fn tail(output: &[u8]) -> String {
    let text = crate::redact::urls_in(&String::from_utf8_lossy(&output[output.len().saturating_sub(16 << 10)..]));
    let lines: Vec<&str> = text.trim_end().lines().collect();
    lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
}

/// A process group that dies with this value, or with this process however it ends.
///
/// Its leader is a shell that waits for a pipe from us to close, and then kills the group. So no
/// signal handler is needed, and SIGKILL is covered too.
pub(crate) struct Group {
    leader: Child,
}

impl Group {
    /// The leader keeps `lock` open, so the next holder never meets this group's processes.
    pub(crate) fn new(lock: Option<File>) -> Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", "trap '' HUP INT TERM; read -r _; kill -s KILL 0"])
            .env_clear()
            .current_dir("/")
            .process_group(0);
        shell.stdin(Stdio::piped()).stdout(lock.map_or_else(Stdio::null, Stdio::from)).stderr(Stdio::null());
        Ok(Self { leader: spawn(&mut shell)? })
    }

    pub(crate) fn adopt<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.process_group(self.leader.id() as i32)
    }

    pub(crate) fn kill(&self) {
        _ = rustix::process::kill_process_group(Pid::from_child(&self.leader), Signal::KILL);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
        _ = self.leader.wait();
    }
}

/// The other processes on this machine, as far as the caller may see into them.
pub(crate) struct Processes(System);

impl Processes {
    pub(crate) fn snapshot() -> Result<Self> {
        let wanted =
            ProcessRefreshKind::nothing().without_tasks().with_exe(UpdateKind::Always).with_environ(UpdateKind::Always);
        let mut system =
            System::new().map_err(|error| Error::new(Code::Io, format!("processes can't be listed: {error}")))?;
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
        Ok(Self(system))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &sysinfo::Process> {
        self.0.processes().values().filter(|process| process.pid().as_u32() != std::process::id())
    }
}

pub(crate) fn variable<'a>(process: &'a sysinfo::Process, name: &str) -> Option<&'a OsStr> {
    use std::os::unix::ffi::OsStrExt;
    process
        .environ()
        .iter()
        .find_map(|entry| entry.as_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"="))
        .map(OsStr::from_bytes)
}

/// A command from a pin's list of words. A first word that names a file in `directory` means it.
pub(crate) fn from_words(words: &[String], directory: &Path, executable: &Path) -> Result<Command> {
    let mut words =
        words.iter().map(|word| if word == "{executable}" { executable.into() } else { PathBuf::from(word) });
    let Some(program) = words.next() else { fail!(PinInvalid, "a command has no words") };
    let mut command = Command::new(Some(directory.join(&program)).filter(|path| path.is_file()).unwrap_or(program));
    command.args(words).current_dir(directory);
    Ok(command)
}
