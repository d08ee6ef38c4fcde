//! A stand-in SDK: an `app-server` that switches models, compacts and spawns sub-agents.

mod api;
mod config;
mod json;
mod thread;

use config::Config;
use json::{Json, quote};
use std::{env, io, os::unix::process::CommandExt, process::Command, process::exit};
use thread::Thread;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() {
    let args: Vec<String> = env::args().skip(1).collect();
    let outcome = match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--version"] => return println!("sample-sdk {}", env!("CARGO_PKG_VERSION")),
        ["app-server"] | ["app-server", "--strict-config"] => serve(),
        ["run-tool", command] => become_companion(command),
        _ => Err("usage: sample-sdk --version | app-server [--strict-config]".into()),
    };
    if let Err(error) = outcome {
        eprintln!("sample-sdk: {error}");
        exit(1);
    }
}

fn serve() -> Result<()> {
    let config = Config::load()?;
    for line in io::stdin().lines() {
        let request = Json::parse(&line?)?;
        if let Err(error) = answer(&config, &request) {
            println!(r#"{{"id":{},"error":{{"code":-32600,"message":{}}}}}"#, request["id"], quote(&error.to_string()));
        }
    }
    Ok(())
}

fn answer(config: &Config, request: &Json) -> Result<()> {
    let params = &request["params"];
    let reply = |result: String| println!(r#"{{"id":{},"result":{result}}}"#, request["id"]);
    let reply_with = |thread: Thread| reply(format!(r#"{{"thread":{{"id":{}}}}}"#, quote(&thread.id)));
    match request["method"].text() {
        "initialize" => reply(format!(r#"{{"userAgent":"sample-sdk/{}"}}"#, env!("CARGO_PKG_VERSION"))),
        "initialized" => {}
        "thread/start" => reply_with(Thread::start(config, thread::new_id(), config.get("model"), "", "")?),
        "thread/resume" => reply_with(Thread::load(config, params["threadId"].text())?),
        "turn/start" => {
            let mut thread = Thread::load(config, params["threadId"].text())?;
            let turn = thread::new_id();
            reply(format!(r#"{{"turn":{{"id":"{turn}","status":"inProgress"}}}}"#));
            let text: String = params["input"].items().iter().map(|item| item["text"].text()).collect();
            thread.run_turn(&turn, &text, params["model"].text());
        }
        "command/exec" => {
            let command = params["command"].items().last().ok_or("no command")?;
            reply(format!(r#"{{"stdout":{}}}"#, quote(&run_tool(command.text())?)));
        }
        other => return Err(format!("unknown method {other}").into()),
    }
    Ok(())
}

/// Like the real SDK, this runs its own path again, and from there a companion.
fn run_tool(command: &str) -> Result<String> {
    let output = Command::new(env::current_exe()?).args(["run-tool", command]).output()?;
    Ok(String::from_utf8([output.stdout, output.stderr].concat())?)
}

fn become_companion(command: &str) -> Result<()> {
    Err(Command::new(env::current_exe()?.with_file_name("sample-tool-host")).arg(command).exec().into())
}
