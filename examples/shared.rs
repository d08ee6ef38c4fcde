//! A host whose chats share executors, and that follows upgrades without ending a chat.
//!
//! Usage: `shared KEY HOME`. It reads `say CHAT`, `leave CHAT` and `exit` from stdin, and answers each with a line of JSON.

use gateway_install::{Executors, Expect, Launch, Lease, Lookup, PublicKey, Registry, Sharing, Store};
use serde_json::{Value, json};
use std::{collections::HashMap, os::unix::net::UnixStream};
use tungstenite::WebSocket;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const THREADS: &str = "threads.json";

struct Chat {
    socket: WebSocket<UnixStream>,
    thread: Value,
    lease: Lease,
}

impl Chat {
    /// `thread` is the SDK's id for a chat that has begun already.
    fn join(lease: Lease, thread: Option<&Value>) -> Result<Self> {
        let (socket, _) = tungstenite::client("ws://localhost/", UnixStream::connect(lease.socket())?)?;
        let mut chat = Self { socket, thread: Value::Null, lease };
        chat.call("initialize", json!({ "clientInfo": { "name": "example", "version": "0" } }))?;
        let mut loaded = match thread {
            Some(thread) => chat.call("thread/resume", json!({ "threadId": thread }))?,
            None => chat.call("thread/start", json!({}))?,
        };
        chat.thread = loaded["thread"]["id"].take();
        Ok(chat)
    }

    fn say(&mut self) -> Result<Value> {
        let thread = self.thread.clone();
        self.call("turn/start", json!({ "threadId": thread, "input": [{ "type": "text", "text": "Hello" }] }))?;
        let is_due = |method: &str| method == "turn/completed" || method.ends_with("/requestApproval");
        let ended = self.next(|message| {
            message["method"].as_str().is_some_and(is_due) && message["params"]["threadId"] == thread
        })?;
        let status = ended["params"]["turn"]["status"].as_str().unwrap_or("awaits approval");
        let sdk_rev = self.lease.generation().artifact().sdk_rev();
        Ok(json!({ "status": status, "thread": thread, "pid": self.lease.pid(), "sdk_rev": sdk_rev }))
    }

    fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.socket.send(json!({ "id": method, "method": method, "params": params }).to_string().into())?;
        let mut reply = self.next(|message| message["id"] == method)?;
        reply.get_mut("result").map(Value::take).ok_or_else(|| reply.to_string().into())
    }

    fn next(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Result<Value> {
        loop {
            let message = serde_json::from_slice(&self.socket.read()?.into_data()).unwrap_or_default();
            if is_wanted(&message) {
                return Ok(message);
            }
        }
    }
}

fn main() -> Result<()> {
    let [_, key, home] = &std::env::args().collect::<Vec<_>>()[..] else { return Err("usage: shared KEY HOME".into()) };
    let launch = Launch::new().args(["app-server", "--strict-config"]).home(home);
    let sharing = Sharing::new(Expect::new().key(PublicKey::from_file(key)?), launch)
        .on_event(|event| eprintln!("{}", json!(event)));
    let executors = Executors::new(Registry::new(Store::from_env()?), sharing)?;

    // A real host keeps the SDK's ids in its database.
    let mut threads: HashMap<String, Value> =
        std::fs::read(THREADS).map_or(Ok(HashMap::new()), |kept| serde_json::from_slice(&kept))?;
    let mut chats: HashMap<String, Chat> = HashMap::new();
    for line in std::io::stdin().lines() {
        let line = line?;
        let (verb, name) = line.split_once(' ').unwrap_or((&line, ""));
        let answer = match (verb, chats.get_mut(name)) {
            ("exit", _) => std::process::exit(0),
            ("leave", _) => json!({ "left": chats.remove(name).is_some() }),
            (_, Some(chat)) => chat.say()?,
            (_, None) => match executors.lease(name)? {
                Lookup::Absent => json!({ "absent": true }),
                Lookup::Verified(lease) => {
                    let chat = chats.entry(name.into()).or_insert(Chat::join(lease, threads.get(name))?);
                    threads.insert(name.into(), chat.thread.clone());
                    std::fs::write(THREADS, json!(threads).to_string())?;
                    chat.say()?
                }
            },
        };
        println!("{answer}");
    }
    executors.close();
    Ok(())
}
