//! One executor, from its verification to its end. Each has a thread.

use super::{
    Event,
    pool::{Entry, Phase, Pool, State},
    served::{Outcome, Served},
    socket::Socket,
    trouble::{Failure, Trouble, YOUTH},
};
use crate::{
    Code, Error, ErrorKind, Generation, GenerationId, Result,
    base::{
        stderr::Stderr,
        supervisor::{Charge, Supervisor, ending},
    },
    verifier::{Candidate, generation::versions::Versions, store::ArtifactId},
};
use rustix::process::{Pid, WaitIdOptions};
use std::{
    path::PathBuf,
    process::{Child, Stdio},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

const KEPT_STDERR_BYTES: usize = 8 << 10;

/// An artifact whose manifest has passed. Its files are not hashed yet.
#[derive(Clone)]
pub(super) struct Build {
    pub(super) id: GenerationId,
    pub(super) artifact: ArtifactId,
    pub(super) candidate: Arc<Candidate>,
}

impl Build {
    pub(super) fn new(pool: &Pool, candidate: Candidate) -> Self {
        let id = pool.settings.launch.identity(&candidate.record.manifest);
        Self { id, artifact: ArtifactId::of(&candidate.record), candidate: Arc::new(candidate) }
    }

    pub(super) fn home(&self, pool: &Pool) -> Option<PathBuf> {
        pool.settings.launch.setting.locate(&self.candidate.directory).ok()
    }
}

/// An executor that has listened.
pub(super) struct Running {
    /// It is not reaped while its entry is listening, so it can't become another process's.
    pub(super) pid: u32,
    pub(super) socket: PathBuf,
    pub(super) generation: Generation,
    pub(super) home: Option<PathBuf>,
}

impl Running {
    /// A much newer build may have run on its home since it started.
    pub(super) fn is_too_old(&self) -> bool {
        let manifest = &self.generation.artifact().record().manifest;
        self.home.as_ref().is_some_and(|home| Versions::read(home, manifest).is_ok_and(|found| found.check().is_err()))
    }

    pub(super) fn revocation(&self) -> Option<Error> {
        self.generation.artifact().candidate.check_not_revoked().err().filter(|error| error.code() == Code::Revoked)
    }

    pub(super) fn has_ended(&self) -> bool {
        Pid::from_raw(self.pid as i32).and_then(|child| ending(child, WaitIdOptions::NOHANG)).is_some()
    }
}

/// Starts an executor in the background.
pub(super) fn start(pool: &Arc<Pool>, build: Build) {
    let mut state = pool.state();
    if state.is_closed {
        return;
    }
    let number = state.next_number;
    state.next_number += 1;
    state.entries.insert(number, Entry::new(build.id, build.artifact.clone()));
    drop(state);
    let life =
        Life { pool: pool.clone(), number, id: build.id, artifact: build.artifact.clone(), home: build.home(pool) };
    let own = life.clone();
    if let Err(error) = thread::Builder::new().name("gateway-executor".into()).spawn(move || own.live(build)) {
        life.refuse(Failure::Hindered, Error::from(error).within("a thread for the executor"));
        life.leave(None);
    }
}

type Verdict = fn(Error) -> Failure;

fn verdict_on_spawn(error: &Error) -> Verdict {
    match error.code() {
        Code::SpawnFailed => Failure::NotStarted,
        Code::HomeTooNew | Code::HomeUnsafe => Failure::Hindered,
        _ if error.kind() == ErrorKind::Refused => Failure::Unverified,
        _ => Failure::Hindered,
    }
}

#[derive(Clone)]
struct Life {
    pool: Arc<Pool>,
    number: u64,
    id: GenerationId,
    artifact: ArtifactId,
    home: Option<PathBuf>,
}

/// The fields are dropped in this order, so the folder goes last.
struct Process {
    child: Child,
    versions: Versions,
    supervisor: Supervisor,
    socket: Arc<Socket>,
}

impl Life {
    fn live(&self, build: Build) {
        let settings = &self.pool.settings;
        let launch = settings.fresh_launch();
        let verified = self.pool.registry.verify(build.candidate, &settings.expect(), &launch);
        let spawned = verified.map_err(|error| (Failure::Unverified as Verdict, error)).and_then(|generation| {
            self.pool.change(|state| self.note_verified(state));
            let process = Socket::make(&launch.setting.variables).and_then(|socket| self.spawn(&generation, socket));
            Ok((process.map_err(|error| (verdict_on_spawn(&error), error))?, generation))
        });
        let last_word = match spawned {
            Ok((process, generation)) => self.run(process, generation),
            Err((verdict, error)) => {
                self.refuse(verdict, error);
                None
            }
        };
        self.leave(last_word);
    }

    fn entry<'a>(&self, state: &'a mut State) -> &'a mut Entry {
        state.entries.get_mut(&self.number).expect("only its own thread removes an entry")
    }

    fn note_verified(&self, state: &mut State) {
        self.entry(state).phase = Phase::Starting { since: Instant::now() };
        if let Some(trouble) = state.troubles.get_mut(&self.id) {
            trouble.is_unverified = false;
        }
    }

    fn spawn(&self, generation: &Generation, (socket, lock): (Socket, std::fs::File)) -> Result<Process> {
        let (grace, folder) = (self.pool.settings.stop_timeout, Some(socket.folder().to_owned()));
        let supervisor = Supervisor::start(Charge { grace, follows_strays: true, folder, lock: Some(lock) })?;
        let (child, versions) =
            generation.spawn_supervised(&supervisor, &socket.filled_into(generation.args()), |command| {
                command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped())
            })?;
        let mut state = self.pool.state();
        let entry = self.entry(&mut state);
        entry.stopper = Some(supervisor.stopper());
        if entry.is_stopping {
            entry.stop();
        }
        Ok(Process { child, versions, supervisor, socket: Arc::new(socket) })
    }

    /// Returns once nothing is left of the process, with the event that says so.
    fn run(&self, mut process: Process, generation: Generation) -> Option<Event> {
        let stderr = Stderr::drain(process.child.stderr.take(), KEPT_STDERR_BYTES);
        let pid = process.child.id();
        let listened = process.wait_for_socket(self.pool.settings.start_timeout);
        match listened {
            Ok(_) => self.open(&process, generation),
            Err(_) => _ = process.child.kill(),
        }
        let status = ending(Pid::from_child(&process.child), WaitIdOptions::empty()).unwrap_or_default();
        // One that has closed its socket was ending by itself, whoever was quicker.
        let was_told =
            matches!(self.entry(&mut self.pool.state()), Entry { is_stopping: true, is_unreachable: false, .. });
        let stderr = if was_told { String::new() } else { stderr.last() };
        let error = |cause: &str| {
            Error::new(Code::StartFailed, format!("the executor {cause} ({status}); its stderr:\n{stderr}"))
        };
        match listened {
            _ if was_told => self.pool.change(|state| self.entry(state).phase = Phase::Ended),
            Err(cause) => self.refuse(Failure::NotStarted, error(&cause)),
            Ok(listened) => {
                let had_a_lease = self.entry(&mut self.pool.state()).has_had_a_lease;
                let failure = Failure::Died { listened, had_a_lease, error: error("ended as soon as it listened") };
                let event = Event::Died { generation: self.id, pid, status, stderr };
                self.end(event, (listened.elapsed() < YOUTH).then_some(failure));
            }
        }
        _ = process.child.wait();
        drop(process.supervisor);
        was_told.then_some(Event::Stopped { generation: self.id, pid })
    }

    fn open(&self, Process { child, versions, socket, .. }: &Process, generation: Generation) {
        versions.note();
        socket.hold();
        self.pool.sweep();
        let running =
            Arc::new(Running { pid: child.id(), socket: socket.path.clone(), generation, home: self.home.clone() });
        self.pool.report(Event::Started { generation: self.id, pid: child.id() });
        let phase = Phase::Listening { since: Instant::now(), running, socket: socket.clone() };
        self.pool.change(|state| self.entry(state).phase = phase);
        self.note(Outcome::Listened);
    }

    fn refuse(&self, verdict: Verdict, error: Error) {
        self.end(Event::refused(&error), Some(verdict(error)));
    }

    fn end(&self, event: Event, failure: Option<Failure>) {
        let trouble = failure.map(|failure| Trouble::after(self.pool.state().troubles.get(&self.id), failure));
        if trouble.as_ref().is_some_and(|trouble| trouble.calls_for_fallback) {
            self.note(Outcome::Failed);
        }
        self.pool.change(|state| {
            self.entry(state).phase = Phase::Ended;
            self.pool.report(event);
            let Some(trouble) = trouble else { return };
            if state.entries.values().any(|entry| entry.serves_since().is_some()) && !trouble.is_unverified {
                self.pool.report(Event::Postponed { generation: self.id, delay_ms: trouble.delay.as_millis() as u64 });
            }
            state.troubles.insert(self.id, trouble);
        });
    }

    fn note(&self, outcome: Outcome) {
        if let Some(home) = &self.home {
            Served::note(home, &self.artifact, outcome);
        }
    }

    fn leave(&self, last_word: Option<Event>) {
        self.pool.change(|state| {
            state.entries.remove(&self.number);
            state.chats.forget(self.number);
            last_word.into_iter().for_each(|event| self.pool.report(event));
        });
    }
}

impl Process {
    /// When it began to listen, or why it has not.
    fn wait_for_socket(&self, timeout: Duration) -> Result<Instant, String> {
        let started = Instant::now();
        while !self.socket.is_listening() {
            if ending(Pid::from_child(&self.child), WaitIdOptions::NOHANG).is_some() {
                return Err("ended before it listened".into());
            }
            if started.elapsed() > timeout {
                return Err(format!("did not listen within {timeout:?}"));
            }
            // Quick starts are seen quickly, and a hang costs little.
            thread::sleep((started.elapsed() / 100).clamp(Duration::from_micros(250), Duration::from_millis(10)));
        }
        Ok(Instant::now())
    }
}
