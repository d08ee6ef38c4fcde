//! A JSON-RPC client for `app-server`: one object a line, bounded in time and in bytes.

use super::{Failure, Verdict, transcript::Transcript};
use crate::outside::{process, process::Group};
use serde_json::{Value, json};
use std::{
    io::{BufRead, BufReader, Read, Write},
    process::{Child, Command, Stdio},
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

const MAX_OUTPUT_BYTES: u64 = 2 << 20;
const MAX_STDERR_KEPT: u64 = 64 << 10;
/// It saves the chat when its stdin closes.
const EXIT_PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct AppServer {
    child: Child,
    group: Group,
    messages: Receiver<Result<Value, String>>,
    stderr: Receiver<Vec<u8>>,
    transcript: Transcript,
    timeout: Duration,
    started: Instant,
    last_id: u64,
    /// Everything that it has said, because notifications and responses come in any order.
    heard: Vec<Value>,
}

impl AppServer {
    pub(super) fn start(mut command: Command, timeout: Duration, transcript: Transcript) -> Verdict<Self> {
        let group = Group::new()?;
        group.adopt(&mut command).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = process::spawn(&mut command).map_err(|error| Failure::Inconclusive(error.to_string()))?;
        let (stdout, mut errors) = child.stdout.take().zip(child.stderr.take()).expect("both are piped");
        let (send_message, messages) = mpsc::sync_channel(64);
        let (send_stderr, stderr) = mpsc::channel();
        // Neither thread is joined: a process that escaped the group could hold their pipes open.
        thread::Builder::new().spawn(move || {
            let mut lines = BufReader::new(stdout.take(MAX_OUTPUT_BYTES));
            for line in (&mut lines).split(b'\n').map_while(Result::ok).filter(|line| !line.trim_ascii().is_empty()) {
                let parsed = serde_json::from_slice(&line).ok().filter(Value::is_object);
                if send_message.send(Ok(parsed.unwrap_or_else(|| String::from_utf8_lossy(&line).into()))).is_err() {
                    return;
                }
            }
            if lines.get_ref().limit() == 0 {
                _ = send_message.send(Err(format!("it wrote more than {MAX_OUTPUT_BYTES} bytes")));
            }
        })?;
        thread::Builder::new().spawn(move || {
            let mut kept = 0;
            let mut block = [0; 8192];
            while let Ok(count @ 1..) = errors.read(&mut block) {
                if kept < MAX_STDERR_KEPT {
                    kept += count as u64;
                    _ = send_stderr.send(block[..count].to_vec());
                }
            }
        })?;
        let mut server = Self {
            child,
            group,
            messages,
            stderr,
            transcript,
            timeout,
            started: Instant::now(),
            last_id: 0,
            heard: Vec::new(),
        };
        server.call(
            "initialize",
            json!({ "clientInfo": { "name": "gateway-install", "version": env!("CARGO_PKG_VERSION") } }),
        )?;
        server.send(json!({ "method": "initialized" }));
        Ok(server)
    }

    /// All that a probe sends fits in a pipe, so this never waits. A failure shows at the next read.
    fn send(&mut self, message: Value) {
        _ = self.child.stdin.as_mut().map(|stdin| stdin.write_all(format!("{message}\n").as_bytes()));
        self.transcript.add("probe", message);
    }

    pub(super) fn call(&mut self, method: &str, params: Value) -> Verdict<Value> {
        self.last_id += 1;
        let id = self.last_id;
        self.send(json!({ "id": id, "method": method, "params": params }));
        let response = self.wait_for(&format!("the answer to {method}"), |message| {
            message["id"] == id && message.get("method").is_none()
        })?;
        response
            .get("result")
            .cloned()
            .ok_or_else(|| Failure::Inconclusive(format!("{method} failed: {}", response["error"]["message"])))
    }

    pub(super) fn wait_for(&mut self, what: &str, is_wanted: impl Fn(&Value) -> bool) -> Verdict<Value> {
        let mut found = self.heard.iter().find(|message| is_wanted(message)).cloned();
        while found.is_none() {
            let left = self.timeout.checked_sub(self.started.elapsed()).ok_or(RecvTimeoutError::Timeout);
            let why = match left.and_then(|left| self.messages.recv_timeout(left)) {
                Ok(Ok(message)) => {
                    self.transcript.add("sdk", message.clone());
                    found = is_wanted(&message).then(|| message.clone());
                    if message.is_object() {
                        self.heard.push(message);
                    }
                    continue;
                }
                Ok(Err(flood)) => flood,
                Err(RecvTimeoutError::Timeout) => format!("{:?} passed", self.timeout),
                Err(RecvTimeoutError::Disconnected) => "it ended".into(),
            };
            let said = process::tail(&self.end());
            return Err(Failure::Inconclusive(format!(
                "{why} before {what}{}{said}",
                if said.is_empty() { "" } else { "; its stderr:\n" }
            )));
        }
        Ok(found.unwrap_or_default())
    }

    /// The `params` of each notification of that name so far.
    pub(super) fn notifications<'a>(&'a self, method: &'a str) -> impl Iterator<Item = &'a Value> {
        self.heard.iter().filter(move |message| message["method"] == method).map(|message| &message["params"])
    }

    pub(super) fn start_thread(&mut self) -> Verdict<Value> {
        Ok(self.call("thread/start", json!({}))?["thread"]["id"].take())
    }

    /// Runs a turn to its end, and gives it with its `id`, `status` and `error`.
    pub(super) fn turn(&mut self, thread: &Value, text: &str, model: Option<&str>) -> Verdict<Value> {
        let mut params = json!({ "threadId": thread, "input": [{ "type": "text", "text": text }] });
        if let Some(model) = model {
            params["model"] = model.into();
        }
        let id = self.call("turn/start", params)?["turn"]["id"].take();
        let is_end = |message: &Value| message["method"] == "turn/completed" && message["params"]["turn"]["id"] == id;
        Ok(self.wait_for("the end of the turn", is_end)?["params"]["turn"].take())
    }

    /// Closes its stdin, and hears it out.
    pub(super) fn finish(&mut self) {
        drop(self.child.stdin.take());
        let deadline = Instant::now() + EXIT_PATIENCE;
        while let Some(Ok(Ok(message))) =
            deadline.checked_duration_since(Instant::now()).map(|left| self.messages.recv_timeout(left))
        {
            self.transcript.add("sdk", message.clone());
            self.heard.push(message);
        }
        while Instant::now() < deadline && matches!(self.child.try_wait(), Ok(None)) {
            thread::sleep(Duration::from_millis(1));
        }
        self.end();
    }

    /// Kills what is left, and gives what stderr has held since the last call.
    fn end(&mut self) -> Vec<u8> {
        self.group.kill();
        _ = self.child.kill();
        _ = self.child.wait();
        let said: Vec<u8> =
            std::iter::from_fn(|| self.stderr.recv_timeout(Duration::from_millis(200)).ok()).flatten().collect();
        if !said.is_empty() {
            self.transcript.add("stderr", String::from_utf8_lossy(&said));
        }
        said
    }
}

impl Drop for AppServer {
    fn drop(&mut self) {
        self.end();
    }
}
