//! Moves lines both ways through a `Relay`. A side that stops reading slows only the side that writes to it.

use crate::{
    Action, Error, Relay, Result,
    base::{input::MIB, mutex::locked},
};
use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Write},
    sync::{
        Arc, Condvar, Mutex, PoisonError,
        mpsc::{self, SyncSender},
    },
    thread,
};

const LINE_LIMIT: u64 = 128 * MIB;
const BUFFER_SIZE: usize = 64 * 1024;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Host,
    Executor,
}

#[derive(Clone)]
pub(super) struct Connection {
    shared: Arc<Shared>,
    to_executor: Outbox,
    to_host: Outbox,
}

struct Shared {
    state: Mutex<State>,
    /// The executor has said something, or has ended.
    has_news: Condvar,
}

struct State {
    relay: Relay,
    has_host_ended: bool,
    has_executor_ended: bool,
    is_inside_a_line: bool,
}

impl Connection {
    pub(super) fn new(relay: Relay, executor: File, host: File) -> Self {
        let state =
            Mutex::new(State { relay, has_host_ended: false, has_executor_ended: false, is_inside_a_line: false });
        let shared = Arc::new(Shared { state, has_news: Condvar::new() });
        Self { shared, to_executor: Outbox::new(executor), to_host: Outbox::new(host) }
    }

    /// The outbox that `side`'s lines go to, and the one that leads back to it.
    fn outboxes(&self, side: Side) -> (&Outbox, &Outbox) {
        match side {
            Side::Host => (&self.to_executor, &self.to_host),
            Side::Executor => (&self.to_host, &self.to_executor),
        }
    }

    /// Runs until `side` has no more to say, or the other side has gone.
    pub(super) fn pump(&self, side: Side, source: impl Read) -> Result<()> {
        let (onward, back) = self.outboxes(side);
        let mut source = BufReader::with_capacity(BUFFER_SIZE, source);
        loop {
            let mut line = Vec::new();
            if (&mut source).take(LINE_LIMIT + 1).read_until(b'\n', &mut line)? == 0 {
                return Ok(());
            }
            if line.len() as u64 > LINE_LIMIT {
                let whose = if side == Side::Host { "a line from the host" } else { "a line from the executor" };
                return Err(Error::over_limit(whose, LINE_LIMIT, "bytes"));
            }
            self.route(side, &line);
            back.flush_in_background();
            let is_batch_over = !source.buffer().contains(&b'\n');
            if is_batch_over && onward.lines.flush().is_err() {
                return Ok(());
            }
        }
    }

    fn route(&self, side: Side, line: &[u8]) {
        // Lines are queued under this lock, so they leave in the order that the relay chose.
        let mut state = locked(&self.shared.state);
        let mut actions =
            if side == Side::Host { state.relay.host_sent(line) } else { state.relay.executor_sent(line) };
        if state.has_executor_ended {
            actions.extend(state.relay.executor_ended());
        }
        state.is_inside_a_line |= side == Side::Executor && !line.ends_with(b"\n");
        self.perform(actions, side, line);
        if state.has_host_ended {
            self.shared.has_news.notify_one();
        }
    }

    fn perform(&self, actions: Vec<Action>, side: Side, line: &[u8]) {
        for action in actions {
            match action {
                Action::PassOn => self.outboxes(side).0.push(line),
                Action::ToExecutor(text) => self.to_executor.push((text + "\n").as_bytes()),
                Action::ToHost(text) => self.to_host.push((text + "\n").as_bytes()),
                Action::Log(event) => {
                    _ = io::stderr().write_all(format!("{}\n", serde_json::json!({ "relay": event })).as_bytes());
                }
            }
        }
    }

    /// Passes on the end of `side`'s lines, once each request that the relay holds has its reply.
    pub(super) fn close_after(&self, side: Side) {
        let mut state = locked(&self.shared.state);
        if side == Side::Host {
            state.has_host_ended = true;
            drop(
                self.shared
                    .has_news
                    .wait_while(state, |state| state.relay.is_holding())
                    .unwrap_or_else(PoisonError::into_inner),
            );
        } else {
            state.has_executor_ended = true;
            // An executor that dies can leave half a line.
            let answers = state.relay.executor_ended();
            if !answers.is_empty() && state.is_inside_a_line {
                self.to_host.push(b"\n");
            }
            self.perform(answers, side, b"");
            self.shared.has_news.notify_one();
            drop(state);
        }
        let lines = &self.outboxes(side).0.lines;
        _ = lines.flush();
        locked(&lines.sink).take();
    }
}

#[derive(Clone)]
struct Outbox {
    lines: Arc<Lines>,
    wake: SyncSender<()>,
}

struct Lines {
    queued: Mutex<Vec<u8>>,
    sink: Mutex<Option<File>>,
}

impl Outbox {
    fn new(sink: File) -> Self {
        let lines = Arc::new(Lines { queued: Mutex::default(), sink: Mutex::new(Some(sink)) });
        let (wake, woken) = mpsc::sync_channel(1);
        let background = lines.clone();
        thread::spawn(move || woken.iter().for_each(|()| _ = background.flush()));
        Self { lines, wake }
    }

    fn push(&self, line: &[u8]) {
        locked(&self.lines.queued).extend_from_slice(line);
    }

    /// Whoever reads a side must not wait to write to it, since that side may be waiting to be read.
    fn flush_in_background(&self) {
        if !locked(&self.lines.queued).is_empty() {
            _ = self.wake.try_send(());
        }
    }
}

impl Lines {
    fn flush(&self) -> io::Result<()> {
        let mut sink = locked(&self.sink);
        let bytes = std::mem::take(&mut *locked(&self.queued));
        sink.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write_all(&bytes)
    }
}
