//! One shared executor's process, from its start to its end. Each has a thread, with which it ends.

use super::{
    Event,
    pool::{Pool, Seat},
};
use crate::{Code, Error, Result, base::stderr::Stderr};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};
use std::{
    ffi::OsString,
    fs::DirBuilder,
    hash::{BuildHasher, RandomState},
    os::unix::{fs::DirBuilderExt, net::UnixStream, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Stdio},
    thread,
    time::{Duration, Instant},
};

const PLACEHOLDER: &str = "{socket}";
const KEPT_STDERR_BYTES: usize = 8 << 10;
/// macOS takes 103 bytes for a socket's path.
const MAX_PARENT_BYTES: usize = 60;

/// A private directory for one socket. It goes when this is dropped.
pub(super) struct Socket {
    directory: PathBuf,
}

impl Socket {
    pub(super) fn make() -> Result<Self> {
        let named =
            ["RUNTIME_DIRECTORY", "XDG_RUNTIME_DIR", "TMPDIR"].into_iter().filter_map(|name| std::env::var(name).ok());
        // The path goes into a URL, so it must need no escaping.
        let is_plain = |path: &String| {
            path.starts_with('/')
                && path.len() <= MAX_PARENT_BYTES
                && path.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c))
        };
        let name = format!("gateway-{:016x}", RandomState::new().hash_one(Instant::now()));
        let make = |parent: String| {
            let directory = Path::new(&parent).join(&name);
            DirBuilder::new().mode(0o700).create(&directory).map(|()| Self { directory })
        };
        let made = named.filter(is_plain).find_map(|parent| make(parent).ok());
        made.map_or_else(|| make("/tmp".into()), Ok).map_err(|error| {
            Error::from(error)
                .within("a directory for the executor's socket in /tmp")
                .with_hint("Set TMPDIR to a short path that this user can write.")
        })
    }

    pub(super) fn path(&self) -> PathBuf {
        self.directory.join("socket")
    }

    fn filled_into(&self, args: &[OsString]) -> Vec<OsString> {
        let mut args = args.to_vec();
        if !args.iter().any(|arg| arg.to_string_lossy().contains(PLACEHOLDER)) {
            args.extend(["--listen".into(), format!("unix://{PLACEHOLDER}").into()]);
        }
        let fill = |arg: OsString| {
            arg.into_string()
                .map_or_else(|raw| raw, |text| text.replace(PLACEHOLDER, &self.path().to_string_lossy()).into())
        };
        args.into_iter().map(fill).collect()
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        _ = std::fs::remove_dir_all(&self.directory);
    }
}

pub(super) fn supervise(pool: &Pool, Seat { executor, generation }: Seat, socket: Socket) {
    let fail = |error: Error| {
        pool.remove(executor.number, |_| Event::refused(&error));
        _ = executor.started.set(Err(error));
    };
    // A group of its own keeps a terminal's signals for the host, which decides when chats end.
    let spawned = generation.spawn_attached(&socket.filled_into(generation.args()), |command| {
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).process_group(0)
    });
    let id = generation.id();
    drop(generation);
    let mut child = match spawned {
        Ok(child) => child,
        Err(error) => return fail(error),
    };
    let pid = child.id();
    let stderr = Stderr::drain(child.stderr.take(), KEPT_STDERR_BYTES);
    if let Some(entry) = pool.state().entries.get_mut(&executor.number) {
        entry.pid = Some(pid);
        if entry.is_stopping {
            entry.signal(Signal::TERM);
        }
    }
    if let Err(cause) = wait_for_socket(&child, &executor.socket, pool.settings.start_timeout) {
        _ = rustix::process::kill_process_group(Pid::from_child(&child), Signal::KILL);
        let status = ending(Pid::from_child(&child), WaitIdOptions::empty()).unwrap_or_default();
        drop(socket);
        fail(Error::new(Code::StartFailed, format!("the executor {cause} ({status}); its stderr:\n{}", stderr.last())));
        _ = child.wait();
        return;
    }
    pool.report(Event::Started { generation: id, pid });
    _ = executor.started.set(Ok(pid));

    let status = ending(Pid::from_child(&child), WaitIdOptions::empty()).unwrap_or_default();
    drop(socket);
    let stderr = stderr.last();
    pool.remove(executor.number, |was_told| {
        // Its pid is free from here on, and nobody can signal it any more.
        _ = child.wait();
        if was_told {
            Event::Stopped { generation: id, pid }
        } else {
            Event::Died { generation: id, pid, status, stderr }
        }
    });
}

fn wait_for_socket(child: &Child, socket: &Path, timeout: Duration) -> Result<(), String> {
    let started = Instant::now();
    while UnixStream::connect(socket).is_err() {
        if has_ended(child.id()) {
            return Err("ended before it listened".into());
        }
        if started.elapsed() > timeout {
            return Err(format!("did not listen within {timeout:?}"));
        }
        thread::sleep(Duration::from_millis(2));
    }
    Ok(())
}

pub(super) fn has_ended(child: u32) -> bool {
    Pid::from_raw(child as i32).and_then(|child| ending(child, WaitIdOptions::NOHANG)).is_some()
}

/// How the child ended, in words. It is not reaped.
fn ending(child: Pid, options: WaitIdOptions) -> Option<String> {
    let options = options | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    match rustix::io::retry_on_intr(|| rustix::process::waitid(WaitId::Pid(child), options)) {
        Ok(status) => status.map(|status| match status.terminating_signal() {
            Some(signal) => format!("signal {signal}"),
            None => format!("status {}", status.exit_status().unwrap_or_default()),
        }),
        // A host that ignores SIGCHLD has its children reaped for it.
        Err(_) => Some("an unknown status".into()),
    }
}
