//! Running other programs.

mod janitor;
mod table;

pub(crate) use janitor::Janitor;
pub(crate) use table::{Processes, variable};

use crate::{
    Code, Error, Result,
    base::{
        error::fail,
        supervisor::{Charge, Supervisor},
    },
};
use std::{
    io::{self, Read, Write},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Output, Stdio},
    thread,
    time::{Duration, Instant},
};

const TAIL_BYTES: usize = 16 << 10;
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
        io::ErrorKind::NotFound => Error::new(Code::ToolMissing, format!("{program} was not found")).caused_by(error),
        _ => Error::from(error).with_code(Code::ToolFailed).within(format!("{program} did not start")),
    })
}

/// Starts a child that is killed with all its descendants when the supervisor is dropped, or this process ends.
pub(crate) fn spawn_supervised(command: &mut Command) -> Result<(Child, Supervisor)> {
    let supervisor = Supervisor::start(Charge { follows_strays: true, ..Charge::default() })?;
    let child = spawn(supervisor.adopt(command))?;
    supervisor.watch(&child);
    Ok((child, supervisor))
}

/// `None` if the child is still running after `patience`.
pub(crate) fn wait_at_most(child: &mut Child, patience: Duration) -> io::Result<Option<ExitStatus>> {
    let deadline = Instant::now() + patience;
    loop {
        let status = child.try_wait()?;
        if status.is_some() || Instant::now() >= deadline {
            return Ok(status);
        }
        thread::sleep(Duration::from_millis(1));
    }
}

/// Runs a command to its end with `input` as its stdin, whatever its exit status.
pub(crate) fn output(command: &mut Command, input: &[u8]) -> Result<Output> {
    let mut child = spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()))?;
    let mut stdin = child.stdin.take().expect("it is piped");
    Ok(thread::scope(|scope| {
        if input.is_empty() {
            drop(stdin);
        } else {
            // A child that stops reading has failed, and says why itself.
            thread::Builder::new().spawn_scoped(scope, move || _ = stdin.write_all(input))?;
        }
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

/// Reads to the end, and keeps only as much as [`tail`] looks at.
pub(crate) fn read_tail(mut reader: impl Read) -> io::Result<Vec<u8>> {
    let mut kept = Vec::new();
    while (&mut reader).take(TAIL_BYTES as u64).read_to_end(&mut kept)? > 0 {
        kept.drain(..kept.len().saturating_sub(TAIL_BYTES));
    }
    Ok(kept)
}

pub(crate) fn tail(output: &[u8]) -> String {
    let text =
        crate::outside::redact::urls_in(&String::from_utf8_lossy(&output[output.len().saturating_sub(TAIL_BYTES)..]));
    let lines: Vec<&str> = text.trim_end().lines().collect();
    lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
}

/// A command from a pin's list of words, to run in a folder. A first word that names a file there means it.
///
/// The folder is at `real`, and the command sees it at `seen`.
pub(crate) fn from_words(words: &[String], real: &Path, seen: &Path, executable: &Path) -> Result<Command> {
    let mut words =
        words.iter().map(|word| if word == "{executable}" { executable.into() } else { PathBuf::from(word) });
    let Some(program) = words.next() else { fail!(PinInvalid, "a command has no words") };
    let mut command = Command::new(if real.join(&program).is_file() { seen.join(program) } else { program });
    command.args(words).current_dir(seen);
    Ok(command)
}
