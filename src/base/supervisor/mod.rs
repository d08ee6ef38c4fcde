//! The one way in which a child ends: SIGTERM to it and its descendants, a time of grace, and then SIGKILL.
//!
//! A small shell, the *guardian*, does that when we tell it to or when our end of its pipe closes. So a stop and this
//! process's death are the same thing, and neither needs a signal handler or a helper binary.

use super::{mutex::locked, sys};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group};
use std::{
    env,
    fs::File,
    hash::{BuildHasher, RandomState},
    io::{self, Write},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, ChildStdin, Command, Stdio},
    sync::{Arc, Condvar, Mutex},
    thread,
    time::{Duration, Instant},
};

const SHELL: &str = "/bin/sh";
const SYSTEM_PATH: &str = "/usr/bin:/bin:/run/current-system/sw/bin";
/// How long past the grace a guardian may take, before we end its group ourselves.
const GUARDIANS_TIME: Duration = Duration::from_secs(1);

/// What a supervisor looks after. The default is a process group that gets no grace.
#[derive(Default)]
pub(crate) struct Charge {
    pub(crate) grace: Duration,
    /// Whether to follow descendants that leave the group. It takes a variable in the child's environment.
    pub(crate) follows_strays: bool,
    /// The guardian removes it last.
    pub(crate) folder: Option<PathBuf>,
    /// It stays open, and so locked, until all is over.
    pub(crate) lock: Option<File>,
}

/// Dropping it stops what is left, and waits for that. Reap the child first if it has a grace.
pub(crate) struct Supervisor {
    /// `None` on a machine without a shell. There the child leads the group, and the kernel kills it with its thread.
    guardian: Option<Child>,
    grace: Duration,
    mark: Option<String>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    is_over: Condvar,
}

#[derive(Default)]
struct State {
    lifeline: Option<ChildStdin>,
    /// `None` once nothing may be signalled any more.
    group: Option<Pid>,
    has_child: bool,
    is_stopping: bool,
}

/// Stops a supervisor's charge from another thread.
#[derive(Clone)]
pub(crate) struct Stopper {
    shared: Arc<Shared>,
    grace: Duration,
}

/// Differs from call to call, and from process to process.
pub(crate) fn unique_digits() -> String {
    format!("{:016x}", RandomState::new().hash_one(Instant::now()))
}

impl Supervisor {
    pub(crate) fn start(Charge { grace, follows_strays, folder, lock }: Charge) -> io::Result<Self> {
        let mark = follows_strays.then(|| format!("GATEWAY_SUPERVISOR_{}", unique_digits()));
        let mut shell = Command::new(SHELL);
        shell.args(["-c", include_str!("guardian.sh"), "gateway-guardian", &format!("{:.3}", grace.as_secs_f64())]);
        shell.arg(mark.as_deref().unwrap_or_default()).arg(folder.unwrap_or_default());
        shell.env_clear().env("PATH", format!("{SYSTEM_PATH}:{}", env::var("PATH").unwrap_or("/bin".into())));
        shell.stdin(Stdio::piped()).stdout(lock.map_or_else(Stdio::null, Stdio::from)).stderr(Stdio::null());
        let mut guardian = match shell.current_dir("/").process_group(0).spawn() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            spawned => Some(spawned?),
        };
        let lifeline = guardian.as_mut().and_then(|guardian| guardian.stdin.take());
        let state = State { lifeline, group: guardian.as_ref().map(Pid::from_child), ..State::default() };
        let shared = Arc::new(Shared { state: Mutex::new(state), is_over: Condvar::new() });
        Ok(Self { guardian, grace, mark, shared })
    }

    /// Has `command` start in this supervisor's care. Tell it of the child with [`watch`](Self::watch).
    pub(crate) fn adopt<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        if self.guardian.is_none() {
            sys::end_with_this_thread(command);
        }
        command.envs(self.mark.iter().map(|mark| (mark, "1")));
        command.process_group(self.guardian.as_ref().map_or(0, |guardian| guardian.id() as i32))
    }

    pub(crate) fn watch(&self, child: &Child) {
        let mut state = locked(&self.shared.state);
        state.has_child = true;
        state.group.get_or_insert(Pid::from_child(child));
        state.tell(&child.id().to_string());
    }

    pub(crate) fn stopper(&self) -> Stopper {
        Stopper { shared: self.shared.clone(), grace: self.grace }
    }
}

impl State {
    /// False if no guardian hears it.
    fn tell(&mut self, line: &str) -> bool {
        self.lifeline.as_mut().is_some_and(|lifeline| lifeline.write_all(format!("{line}\n").as_bytes()).is_ok())
    }

    fn signal(&self, signal: Signal) {
        if let Some(group) = self.group {
            _ = kill_process_group(group, signal);
        }
    }
}

impl Stopper {
    /// It does not wait. Only the first call counts.
    pub(crate) fn stop(&self) {
        let mut state = locked(&self.shared.state);
        if std::mem::replace(&mut state.is_stopping, true) {
            return;
        }
        let has_guardian = state.tell("stop");
        if !has_guardian {
            state.signal(Signal::TERM);
        }
        // A guardian can be killed or get stuck, and a stop must end in a kill all the same.
        let patience = if has_guardian { self.grace.saturating_add(GUARDIANS_TIME) } else { self.grace };
        let shared = self.shared.clone();
        let count_down = move || {
            let waited =
                shared.is_over.wait_timeout_while(locked(&shared.state), patience, |state| state.group.is_some());
            waited.unwrap_or_else(|poisoned| poisoned.into_inner()).0.signal(Signal::KILL);
        };
        if thread::Builder::new().name("gateway-countdown".into()).spawn(count_down).is_err() && !has_guardian {
            state.signal(Signal::KILL);
        }
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        let has_strays_or_grace = self.mark.is_some() || !self.grace.is_zero();
        let guardian = self.guardian.as_ref().map(Pid::from_child);
        if let Some(guardian) = guardian.filter(|_| has_strays_or_grace && locked(&self.shared.state).has_child) {
            self.stopper().stop();
            if ending(guardian, WaitIdOptions::NOHANG).is_none() {
                _ = kill_process(guardian, Signal::USR1);
                ending(guardian, WaitIdOptions::empty());
            }
        }
        let mut state = locked(&self.shared.state);
        state.signal(Signal::KILL);
        state.group = None;
        self.shared.is_over.notify_all();
        drop(state);
        if let Some(guardian) = &mut self.guardian {
            _ = guardian.wait();
        }
    }
}

/// How a child ended, in words. It is not reaped, so its pid stays its own.
pub(crate) fn ending(child: Pid, options: WaitIdOptions) -> Option<String> {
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
