//! What `serve` adds to a request, and what its clients and chats cost. The executor only answers.

use crate::{
    harness::{serving::*, *},
    table::*,
};
use serde_json::json;
use std::{cell::RefCell, process::Stdio, time::Instant};

pub fn serve() {
    let world = World::new();
    let echo = Echo::install(&world);
    world.write("models.json", r#"{"models": []}"#);
    let start = || {
        Listening::start(|url| {
            let mut command = world.command(&format!("serve --catalog models.json --listen {url}"));
            command.stderr(Stdio::null());
            command
        })
    };
    let serve = start();
    let [served, direct] = [&serve.socket, &echo.socket].map(|socket| RefCell::new(Client::connect(socket)));
    let compare = |case: &str, size: usize| {
        let params = json!({ "threadId": "chat", "text": "x".repeat(size) });
        let ask = |client: &RefCell<Client>| drop(client.borrow_mut().call("thread/read", params.clone()));
        let times = medians(20_000, &|| {}, &[&|| ask(&served), &|| ask(&direct)]);
        row(case, times[0], &peak_of(serve.child.id()), Some(("the executor's own socket", times[1])));
    };
    served.borrow_mut().call("thread/start", json!({ "name": "chat" }));
    compare("`serve`, there and back, 200 bytes", 200);
    compare("`serve`, there and back, 20,000 bytes", 20_000);
    let _others: Vec<Client> = (0..1000).map(|_| Client::connect(&serve.socket)).collect();
    compare("`serve`, there and back, 200 bytes, beside 1,000 connections", 200);

    let serve = start();
    let mut client = Client::connect(&serve.socket);
    for chats in [0..1000, 1000..100_000] {
        let started = Instant::now();
        for chat in chats.clone().map(|number| format!("{number:036}")) {
            client.call("thread/start", json!({ "name": chat }));
            client.call("thread/unsubscribe", json!({ "threadId": chat }));
        }
        let each = started.elapsed().as_secs_f64() * 1000.0 / chats.len() as f64;
        let case = format!("`serve`, a chat started and left, up to {} that stay loaded", chats.end);
        row(&case, each, &peak_of(serve.child.id()), None);
    }
}
