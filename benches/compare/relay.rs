//! What `relay` adds to a message, beside `exec`. The executor is `cat`, so each line makes both crossings.

use crate::{harness::*, table::*};
use serde_json::json;
use std::cell::RefCell;

fn peak(peer: &Peer) -> String {
    let status = std::fs::read_to_string(format!("/proc/{}/status", peer.child.id())).unwrap();
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    format!("{:.1} MB", kibibytes.unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6)
}

pub fn relay() {
    let world = World::new();
    world.write("models.json", r#"{"models": []}"#);
    world.script("built/sdk", "exec cat");
    world.ok("adopt built --bin sdk --sdk-rev 1");
    let [relayed, bare] =
        ["relay --catalog models.json", "exec"].map(|args| RefCell::new(Peer::start(&mut world.command(args))));
    for size in [200, 20_000] {
        let line = json!({ "method": "item/agentMessage/delta", "params": { "delta": "x".repeat(size) } }).to_string();
        let echo = |peer: &RefCell<Peer>| drop(peer.borrow_mut().say(&line));
        let times = medians(20_000, &|| {}, &[&|| echo(&relayed), &|| echo(&bare)]);
        let case = format!("`relay`, there and back, {size} bytes, 20,000 times");
        row(&case, times[0], &peak(&relayed.borrow()), Some(("`exec`", times[1])));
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
        row(&format!("`relay`, a chat opened and closed, {count} times"), each, &peak(&relayed.borrow()), None);
    }
}
