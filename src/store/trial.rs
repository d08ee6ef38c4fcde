//! Starts an artifact once, and judges by what becomes of it whether it can start here.

use super::{Writer, startable};
use crate::{
    Code, Error, Result, Sha256,
    base::{
        error::fail,
        scratch::{IN_MEMORY, Scratch},
    },
    outside::{
        binary::Binary,
        process,
        sandbox::trial::{Fate, Trial, is_open_to_all},
    },
    verifier::Candidate,
};
use std::{env, io, process::Command, time::Duration};

/// A program that knows it ends at once, and one that does not says so.
const ARGUMENT: &str = "--version";
const PATIENCE: Duration = Duration::from_secs(3);

/// What glibc's loader, musl's and macOS's `sandbox-exec` say as they give up. Their statuses are ordinary ones.
const LOADERS_WORDS: [&str; 8] = [
    "error while loading shared libraries",
    "symbol lookup error",
    "not found (required by",
    "CPU ISA level is lower than required",
    "Fatal glibc error",
    "Error loading shared library",
    "Error relocating",
    "execvp() of",
];
/// What shells and `env` say of a command that they can't start.
const SHELLS_WORDS: [&str; 5] =
    ["not found", "No such file", "Permission denied", "Exec format error", "cannot execute"];
/// A shell reports the death of its child as 128 and the signal's number.
const CRASHES: [i32; 7] =
    [libc::SIGILL, libc::SIGTRAP, libc::SIGABRT, libc::SIGBUS, libc::SIGFPE, libc::SIGKILL, libc::SIGSEGV];

/// Names this machine until its next boot. A trial says nothing of another kernel or processor.
pub(super) fn this_boot() -> Sha256 {
    let boot_id = std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    Sha256::of([rustix::system::uname().release().to_bytes(), &boot_id].concat())
}

/// Fails with `CannotStart` if the artifact is at fault. Any other error says nothing about it.
pub(super) fn run(writer: &Writer, artifact: &Candidate) -> Result<()> {
    let manifest = &artifact.record.manifest;
    let executable = artifact.directory.join(&manifest.executable);
    let binary = Binary::read(&executable)?;
    let mut loaded = binary.needs(&startable::library_path(manifest)).unwrap_or_default();
    loaded.push(executable.clone());

    let scratch = Scratch::with_room(&[&std::path::absolute(env::temp_dir())?, &writer.staging(), IN_MEMORY.as_ref()])?;
    let folder = scratch.path().join("trial");
    fs_err::create_dir(&folder)?;
    let mut command = Command::new(&executable);
    command.arg(ARGUMENT).env("HOME", &folder).env("TMPDIR", &folder);
    for name in ["PATH", startable::LIBRARY_PATH] {
        command.envs(env::var_os(name).map(|value| (name, value)));
    }
    artifact.set_variables(&mut command, &folder);

    let (fate, said) = Trial { command: &command, loaded: &loaded, folder: &folder, patience: PATIENCE }.run()?;
    let name = &manifest.executable;
    let flaw = match fate {
        Fate::Signalled(signal) => died_of(signal),
        Fate::Exited(status) if binary.is_script() && CRASHES.contains(&(status - 128)) => died_of(status - 128),
        Fate::Exited(status) if is_loaders_refusal(status, &said) => "could not be loaded".into(),
        Fate::Exited(126 | 127) if binary.is_script() && names_a_missing_program(&said) => {
            if names_a_closed_program(&said) {
                writer.progress().say(&format!("Warning: {name} needs more rights than its trial has: {said}"));
                return Ok(());
            }
            "could not start its program".into()
        }
        Fate::Exited(_) | Fate::KeptRunning => return Ok(()),
        Fate::NotStarted(errno) if is_about_the_file(errno) => {
            format!("could not be loaded ({})", io::Error::from_raw_os_error(errno))
        }
        Fate::NotStarted(errno) => {
            fail!(SpawnFailed, "{name} was not started: {}", io::Error::from_raw_os_error(errno))
        }
        Fate::Untried(cause) => {
            writer.progress().say(&format!("Warning: {name} gets no trial, because {cause}"));
            return Ok(());
        }
    };
    let last_words = if said.is_empty() { String::new() } else { format!(":\n{}", process::tail(said.as_bytes())) };
    Err(Error::new(Code::CannotStart, format!("`{name} {ARGUMENT}` {flaw} at its trial{last_words}")))
}

fn died_of(signal: i32) -> String {
    format!("died of {}", signal_hook::low_level::signal_name(signal).unwrap_or("a signal"))
}

fn is_loaders_refusal(status: i32, said: &str) -> bool {
    status != 0 && LOADERS_WORDS.iter().any(|words| said.contains(words))
}

/// A script that takes our argument for a command only dislikes it.
fn names_a_missing_program(said: &str) -> bool {
    let last_line = said.lines().last().unwrap_or_default();
    SHELLS_WORDS.iter().any(|words| last_line.contains(words)) && !last_line.contains(ARGUMENT)
}

/// Whether the caller could have started it. A shell names the program between colons, and `env` in quotes too.
fn names_a_closed_program(said: &str) -> bool {
    let fields = said.lines().last().unwrap_or_default().split(": ").skip(1);
    let mut programs = fields.filter_map(|field| which::which(field.trim_matches(['\'', '‘', '’'])).ok());
    rustix::process::geteuid().is_root() && programs.any(|program| !is_open_to_all(&program))
}

/// The other errors are the machine's, such as a lack of processes or a `noexec` mount.
fn is_about_the_file(errno: i32) -> bool {
    #[cfg(target_os = "linux")]
    if errno == libc::ELIBBAD {
        return true;
    }
    [libc::ENOEXEC, libc::ENOENT, libc::ELOOP, libc::EINVAL].contains(&errno)
}
