//! What `relay` adds to a message, beside `exec`. The executor is `cat`, so each line makes both crossings.

use crate::{harness::*, table::*};
use gateway_install::{Catalog, Relay};
use serde_json::{Value, json};
use std::cell::RefCell;

pub fn relay() {
    library();
    command_line();
}

fn delta_of(size: usize) -> String {
    json!({ "method": "item/agentMessage/delta", "params": { "delta": "x".repeat(size) } }).to_string()
}

fn library() {
    for count in [10, 1000] {
        let instructions = "Be helpful. ".repeat(1000);
        let row = |index| json!({ "slug": format!("model-{index}"), "context_window": 200_000, "base_instructions": instructions });
        let text = json!({ "models": (0..count).map(row).collect::<Vec<_>>() }).to_string();
        let parse = || drop(serde_json::from_str::<Value>(&text).unwrap());
        let read = || drop(Catalog::from_json(&text).unwrap());
        compare_call(&format!("`Catalog::from_json`, {count} models"), 31, &read, &[("a whole parse", &parse)]);
    }
    let relay = RefCell::new(Relay::new(Catalog::from_json(r#"{"models": []}"#).unwrap(), &[]));
    for size in [200, 2_000_000] {
        let line = delta_of(size);
        let parse = || drop(serde_json::from_str::<Value>(&line).unwrap());
        let pass = || drop(relay.borrow_mut().executor_sent(line.as_bytes()));
        compare_call(&format!("`Relay::executor_sent`, {size} bytes"), 1001, &pass, &[("a whole parse", &parse)]);
    }
}

fn command_line() {
    let world = World::new();
    world.write("models.json", r#"{"models": []}"#);
    world.script("built/sdk", "exec cat");
    world.ok("adopt built --bin sdk --sdk-rev 1");
    let [relayed, bare] =
        ["relay --catalog models.json", "exec"].map(|args| RefCell::new(Peer::start(&mut world.command(args))));
    for size in [200, 20_000] {
        let line = delta_of(size);
        let echo = |peer: &RefCell<Peer>| drop(peer.borrow_mut().say(&line));
        let times = medians(20_000, &|| {}, &[&|| echo(&relayed), &|| echo(&bare)]);
        let case = format!("`relay`, there and back, {size} bytes, 20,000 times");
        row(&case, times[0], &peak_of(relayed.borrow().child.id()), Some(("`exec`", times[1])));
    }
    let mut chat = 0;
    for count in [1000, 100_000] {
        let started = std::time::Instant::now();
        for _ in 0..count {
            chat += 1;
            for message in [
                json!({ "id": chat, "method": "thread/start", "params": {} }),
                json!({ "id": chat, "result": { "thread": { "id": chat.to_string() }, "model": "a" } }),
                json!({ "method": "thread/closed", "params": { "threadId": chat.to_string() } }),
            ] {
                relayed.borrow_mut().say(&message.to_string());
            }
        }
        let each = started.elapsed().as_secs_f64() * 1000.0 / f64::from(count);
        row(
            &format!("`relay`, a chat opened and closed, {count} times"),
            each,
            &peak_of(relayed.borrow().child.id()),
            None,
        );
    }
}
