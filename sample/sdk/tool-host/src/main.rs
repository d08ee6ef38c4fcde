//! The companion. The server finds it beside itself, and has it run each shell command.

use std::process::{Command, exit};

fn main() {
    let Some(command) = std::env::args().nth(1) else {
        eprintln!("usage: sample-tool-host COMMAND");
        exit(2);
    };
    println!("[sample-tool-host {}]", env!("CARGO_PKG_VERSION"));
    exit(Command::new("/bin/sh").args(["-c", &command]).status().ok().and_then(|status| status.code()).unwrap_or(1));
}
