//! `serve` as a process, a plain WebSocket client, and an executor that only answers.

use super::{World, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use std::{
    os::unix::net::{UnixListener, UnixStream},
    path::{Path, PathBuf},
    process::{Child, Command},
    thread,
    time::Duration,
};
use tungstenite::{Message, WebSocket, protocol::WebSocketConfig};

/// A process that listens at a socket. It is killed when this is dropped.
pub struct Listening {
    pub child: Child,
    pub socket: PathBuf,
    _folder: tempfile::TempDir,
}

impl Listening {
    /// `command` is made from the socket's URL. A world's own path is too long for one.
    pub fn start(command: impl FnOnce(&str) -> Command) -> Self {
        let folder = tempfile::tempdir_in("/tmp").unwrap();
        let socket = folder.path().join("sdk.sock");
        let child = command(&format!("unix://{}", socket.display())).spawn().unwrap();
        let listening = Self { child, socket, _folder: folder };
        wait_until("it listens", || UnixStream::connect(&listening.socket).is_ok());
        listening
    }

    pub fn terminate(&self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
    }

    pub fn wait_for_success(&mut self) {
        wait_until("it has ended", || self.child.try_wait().unwrap().is_some());
        assert!(self.child.wait().unwrap().success());
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

pub struct Client {
    pub socket: WebSocket<UnixStream>,
    /// What has arrived and has not been asked for.
    pub heard: Vec<Value>,
    requests: u64,
}

fn config() -> Option<WebSocketConfig> {
    Some(WebSocketConfig::default().read_buffer_size(8192).max_frame_size(None))
}

impl Client {
    pub fn uninitialized(path: &Path) -> Self {
        let stream = UnixStream::connect(path).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let (socket, _) = tungstenite::client::client_with_config("ws://localhost/", stream, config()).unwrap();
        Self { socket, heard: Vec::new(), requests: 0 }
    }

    pub fn connect(path: &Path) -> Self {
        let mut client = Self::uninitialized(path);
        client.call("initialize", json!({ "clientInfo": { "name": "test", "version": "1" } }));
        client.write(&json!({ "method": "initialized" }));
        client
    }

    pub fn write(&mut self, message: &Value) {
        self.socket.send(Message::text(message.to_string())).unwrap();
    }

    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.requests += 1;
        self.write(&json!({ "id": self.requests, "method": method, "params": params }));
        self.requests
    }

    #[track_caller]
    pub fn wait_for(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        let mut place = self.heard.iter().position(&is_wanted);
        while place.is_none() {
            let message: Value = serde_json::from_slice(&self.socket.read().unwrap().into_data()).unwrap();
            place = is_wanted(&message).then_some(self.heard.len());
            self.heard.push(message);
        }
        self.heard.remove(place.unwrap())
    }

    /// The next notification or request of that method about that chat.
    #[track_caller]
    pub fn news(&mut self, method: &str, chat: &Value) -> Value {
        self.wait_for(|message| message["method"] == method && message["params"]["threadId"] == *chat)
    }

    #[track_caller]
    pub fn reply_to(&mut self, id: u64) -> Value {
        self.wait_for(|message| message["id"] == id && message["method"].is_null())
    }

    #[track_caller]
    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.reply_to(id)
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let mut reply = self.ask(method, params);
        assert!(reply["error"].is_null(), "{method}: {reply}");
        reply["result"].take()
    }
}

/// An executor's socket, served by threads of this process. It answers each request with its parameters, and
/// `thread/start` with the chat that `name` says. `flood` has it send `count` notifications of 100 kB first.
pub struct Echo {
    pub socket: PathBuf,
    _folder: tempfile::TempDir,
}

impl Echo {
    /// Makes it the world's current artifact.
    pub fn install(world: &World) -> Self {
        let folder = tempfile::tempdir_in("/tmp").unwrap();
        let socket = folder.path().join("echo");
        let listener = UnixListener::bind(&socket).unwrap();
        thread::spawn(move || listener.incoming().flatten().for_each(|stream| _ = thread::spawn(|| answer(stream))));
        world.script("echo/sdk", &format!("ln -s '{}' \"${{2#unix://}}\"; exec sleep 3600", socket.display()));
        world.ok("adopt echo --bin sdk --sdk-rev echo");
        Self { socket, _folder: folder }
    }
}

fn answer(stream: UnixStream) -> Option<()> {
    let mut socket = tungstenite::accept_with_config(stream, config()).ok()?;
    loop {
        let mut request: Value = serde_json::from_slice(&socket.read().ok()?.into_data()).ok()?;
        let params = request["params"].take();
        if request["method"] == "flood" {
            let delta = Message::text(json!({ "method": "item/delta", "params": "x".repeat(100_000) }).to_string());
            (0..params["count"].as_u64()?).try_for_each(|_| socket.send(delta.clone()).ok())?;
        }
        let is_start = request["method"] == "thread/start";
        let result = if is_start { json!({ "thread": { "id": params["name"] }, "model": "any" }) } else { params };
        if !request["id"].is_null() {
            socket.send(Message::text(json!({ "id": request["id"], "result": result }).to_string())).ok()?;
        }
    }
}
