//! A JSON-RPC client for `app-server`: one object a line, bounded in time and in bytes.

use super::{
    Failure, Verdict,
    pipes::{Heard, MAX_OUTPUT_BYTES, Pipes},
    transcript::Transcript,
};
use crate::outside::process;
use serde_json::{Value, json};
use std::{
    process::Command,
    time::{Duration, Instant},
};

/// It saves the chat when its stdin closes.
const EXIT_PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct AppServer {
    pipes: Pipes,
    transcript: Transcript,
    timeout: Duration,
    deadline: Instant,
    last_id: u64,
    /// Everything that it has said, because notifications and responses come in any order.
    heard: Vec<Value>,
}

impl AppServer {
    pub(super) fn start(command: Command, timeout: Duration, transcript: Transcript) -> Verdict<Self> {
        let pipes = Pipes::start(command)?;
        let deadline = Instant::now() + timeout;
        let mut server = Self { pipes, transcript, timeout, deadline, last_id: 0, heard: Vec::new() };
        let client = json!({ "name": "gateway-install", "version": env!("CARGO_PKG_VERSION") });
        server.call("initialize", json!({ "clientInfo": client }))?;
        server.send(json!({ "method": "initialized" }));
        Ok(server)
    }

    fn send(&self, message: Value) {
        self.pipes.send(&message);
        self.transcript.add("probe", message);
    }

    fn note(&mut self, message: &Value) {
        self.transcript.add("sdk", message.clone());
        if message.is_object() {
            self.heard.push(message.clone());
        }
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
        if let Some(earlier) = self.heard.iter().find(|message| is_wanted(message)) {
            return Ok(earlier.clone());
        }
        let why = loop {
            match self.pipes.next(self.deadline) {
                Heard::Message(message) => {
                    self.note(&message);
                    if is_wanted(&message) {
                        return Ok(message);
                    }
                }
                Heard::Flood => break format!("it wrote more than {MAX_OUTPUT_BYTES} bytes"),
                Heard::Timeout => break format!("{:?} passed", self.timeout),
                Heard::Ended => break "it ended".into(),
            }
        };
        let said = process::tail(self.end().as_bytes());
        let heading = if said.is_empty() { "" } else { "; its stderr:\n" };
        Err(Failure::Inconclusive(format!("{why} before {what}{heading}{said}")))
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
        self.pipes.close_stdin();
        let deadline = Instant::now() + EXIT_PATIENCE;
        while let Heard::Message(message) = self.pipes.next(deadline) {
            self.note(&message);
        }
        self.pipes.wait_for_exit(deadline);
        self.end();
    }

    /// Kills what is left, and gives the end of its stderr.
    fn end(&mut self) -> String {
        let said = self.pipes.end();
        if !said.is_empty() {
            self.transcript.add("stderr", said.clone());
        }
        said
    }
}

impl Drop for AppServer {
    fn drop(&mut self) {
        self.end();
    }
}
