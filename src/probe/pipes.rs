//! A probed process and its three streams. Nothing here waits longer than the caller says.

use super::{Failure, Verdict};
use crate::{
    base::{stderr::Stderr, supervisor::Supervisor},
    outside::process,
};
use serde_json::Value;
use std::{
    io::{BufRead, BufReader, Read, Write},
    process::{Child, ChildStdout, Command, Stdio},
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender},
    thread,
    time::Instant,
};

pub(super) const MAX_OUTPUT_BYTES: u64 = 2 << 20;
const MAX_STDERR_KEPT: usize = 64 << 10;

pub(super) enum Heard {
    /// A line that is no JSON object comes as a string.
    Message(Value),
    Flood,
    Timeout,
    Ended,
}

pub(super) struct Pipes {
    child: Child,
    supervisor: Option<Supervisor>,
    lines: Option<Sender<String>>,
    heard: Receiver<Heard>,
    stderr: Option<Stderr>,
}

impl Pipes {
    pub(super) fn start(mut command: Command) -> Verdict<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (mut child, supervisor) =
            process::spawn_supervised(&mut command).map_err(|error| Failure::Inconclusive(error.to_string()))?;
        let mut stdin = child.stdin.take().expect("it is piped");
        let stdout = child.stdout.take().expect("it is piped");
        let stderr = Some(Stderr::drain(child.stderr.take(), MAX_STDERR_KEPT));
        let (lines, to_write) = mpsc::channel::<String>();
        let (tell, heard) = mpsc::sync_channel(64);
        // No thread is joined: a process that escaped the supervisor could hold their pipes open.
        thread::Builder::new().spawn(move || to_write.iter().try_for_each(|line| stdin.write_all(line.as_bytes())))?;
        thread::Builder::new().spawn(move || listen(stdout, &tell))?;
        Ok(Self { child, supervisor: Some(supervisor), lines: Some(lines), heard, stderr })
    }

    /// A failure shows in what is heard next.
    pub(super) fn send(&self, message: &Value) {
        if let Some(lines) = &self.lines {
            _ = lines.send(format!("{message}\n"));
        }
    }

    pub(super) fn next(&self, deadline: Instant) -> Heard {
        let Some(left) = deadline.checked_duration_since(Instant::now()) else { return Heard::Timeout };
        match self.heard.recv_timeout(left) {
            Ok(heard) => heard,
            Err(RecvTimeoutError::Timeout) => Heard::Timeout,
            Err(RecvTimeoutError::Disconnected) => Heard::Ended,
        }
    }

    pub(super) fn close_stdin(&mut self) {
        self.lines = None;
    }

    pub(super) fn wait_for_exit(&mut self, deadline: Instant) {
        _ = process::wait_at_most(&mut self.child, deadline.saturating_duration_since(Instant::now()));
    }

    /// Kills what is left. The first call gives the end of its stderr.
    pub(super) fn end(&mut self) -> String {
        _ = self.child.kill();
        _ = self.child.wait();
        self.supervisor = None;
        self.stderr.take().map(Stderr::last).unwrap_or_default()
    }
}

fn listen(stdout: ChildStdout, tell: &SyncSender<Heard>) {
    let mut lines = BufReader::new(stdout.take(MAX_OUTPUT_BYTES));
    for line in (&mut lines).split(b'\n').map_while(Result::ok).filter(|line| !line.trim_ascii().is_empty()) {
        let object = serde_json::from_slice(&line).ok().filter(Value::is_object);
        let message = object.unwrap_or_else(|| String::from_utf8_lossy(&line).into());
        if tell.send(Heard::Message(message)).is_err() {
            return;
        }
    }
    if lines.get_ref().limit() == 0 {
        _ = tell.send(Heard::Flood);
    }
}
