//! An executor host that keeps each chat on the build that it began with.
//!
//! It reads commands from stdin. `open` starts a chat on the current artifact, and `ask N` has chat N
//! say which build it runs. Install another build between two `open`s to see both live side by side.

use gateway_install::{Expect, Generation, Launch, Lookup, Registry, Store};
use serde_json::{Value, json};
use std::{
    io::{self, BufRead, BufReader, Write},
    process::{Child, ChildStdout, Stdio},
};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

struct Chat {
    generation: Generation,
    executor: Child,
    replies: BufReader<ChildStdout>,
}

impl Chat {
    fn open(registry: &Registry) -> Result<Option<Self>> {
        let Lookup::Verified(generation) = registry.acquire(&Expect::new(), &Launch::new().args(["app-server"]))?
        else {
            return Ok(None);
        };
        let mut executor = generation.spawn(|command| command.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
        let replies = BufReader::new(executor.stdout.take().ok_or("no stdout")?);
        let mut chat = Self { generation, executor, replies };
        chat.call("initialize", json!({ "clientInfo": { "name": "example", "version": "0" } }))?;
        chat.call("thread/start", json!({}))?;
        Ok(Some(chat))
    }

    fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        writeln!(
            self.executor.stdin.as_mut().ok_or("no stdin")?,
            "{}",
            json!({ "id": method, "method": method, "params": params })
        )?;
        for line in (&mut self.replies).lines() {
            let mut message: Value = serde_json::from_str(&line?)?;
            if message["id"] == method {
                return Ok(message["result"].take());
            }
        }
        Err("the executor ended".into())
    }
}

fn main() -> Result<()> {
    let registry = Registry::new(Store::from_env()?);
    let mut chats: Vec<Chat> = Vec::new();
    for line in io::stdin().lines() {
        let answer = match line?.strip_prefix("ask ") {
            Some(number) => {
                let chat = chats.get_mut(number.parse::<usize>()?).ok_or("no such chat")?;
                chat.call("command/exec", json!({ "command": ["sh", "-c", "echo $GATEWAY_SDK_SHA256"] }))?
            }
            None => match Chat::open(&registry)? {
                None => json!({ "absent": true }),
                Some(chat) => {
                    let answer =
                        json!({ "chat": chats.len(), "generation": chat.generation.id(), "pid": chat.executor.id() });
                    chats.push(chat);
                    answer
                }
            },
        };
        println!("{answer}");
    }
    // Waiting closes an executor's stdin, which ends it.
    chats.iter_mut().try_for_each(|chat| chat.executor.wait().map(drop))?;
    Ok(())
}
