//! Each way into a turn, on the real SDK with its own catalog, while the chat's earlier model is down.

use crate::harness::{outside::*, *};
use gateway_install::{Catalog, Relay};
use serde_json::{Value, json};
use std::{collections::BTreeSet, io::Write};

const OLDEST: &str = "0.147.0";
const NEWEST: &str = "0.177.4";
/// Both releases have these, with one hash. The first is given a larger window where its release has none.
const LARGE: &str = "gpt-5.6-sol";
const SMALL: &str = "gpt-5.6-terra";
const FULL: u32 = 250_000;

fn run_sdk(world: &World, version: &str, args: &str) -> String {
    let sdk = input(&format!("codex-{version}/bin/codex"));
    stdout(&mut loopback_only(world, &format!("CODEX_HOME=home '{}' {args}", sdk.display())))
}

struct Scene {
    world: World,
    host: Option<Peer>,
    /// What has arrived and has not been asked for.
    heard: Vec<Value>,
    requests: u64,
    large: String,
}

impl Scene {
    fn new(version: &str) -> Self {
        let world = World::new();
        succeeds(world.json("adopt --bin bin/codex --sdk-rev 1").arg(input(&format!("codex-{version}"))));
        offline_home(&world);
        world.edit("home/config.toml", "model_catalog_json", "# ");
        let mut catalog: Value = serde_json::from_str(&run_sdk(&world, version, "debug models --bundled")).unwrap();
        let rows = catalog["models"].as_array_mut().unwrap();
        let larger = rows
            .iter()
            .find(|row| row["context_window"].as_u64() >= Some(500_000))
            .map(|row| text(row, "slug").to_owned());
        let row_of = |slug: &str| rows.iter().position(|row| row["slug"] == slug).unwrap();
        let (large, small) = (row_of(LARGE), row_of(SMALL));
        if larger.is_none() {
            rows[large]["context_window"] = 500_000.into();
            rows[large]["max_context_window"] = 500_000.into();
        }
        let mut foreign = rows[small].clone();
        foreign["slug"] = "claude-small".into();
        rows.push(foreign);
        world.write("home/models.json", catalog.to_string());
        let large = larger.unwrap_or(LARGE.into());
        world.edit("home/config.toml", "# ", "model_catalog_json");
        world.edit("home/config.toml", "probe-large", &large);
        let mut scene = Self { world, host: None, heard: Vec::new(), requests: 0, large };
        scene.restart();
        scene
    }

    fn restart(&mut self) {
        self.host = None;
        self.heard.clear();
        let relay = format!(
            "'{BINARY}' relay --catalog ../home/models.json --home ../home -- app-server --strict-config 2>>../events"
        );
        self.host = Some(Peer::start(&mut beside_provider(&self.world, &relay)));
        let capabilities = json!({ "experimentalApi": true });
        self.call(
            "initialize",
            json!({ "clientInfo": { "name": "test", "version": "1" }, "capabilities": capabilities }),
        );
    }

    fn send(&mut self, method: &str, params: Value) -> u64 {
        self.requests += 1;
        let request = json!({ "id": self.requests, "method": method, "params": params });
        writeln!(self.host.as_mut().unwrap().child.stdin.as_mut().unwrap(), "{request}").unwrap();
        self.requests
    }

    fn wait_for(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(place) = self.heard.iter().position(&is_wanted) {
                return self.heard.remove(place);
            }
            self.heard.push(self.host.as_mut().unwrap().hear());
        }
    }

    fn reply_to(&mut self, id: u64) -> Value {
        self.wait_for(|message| message["id"] == id && message["method"].is_null())
    }

    #[track_caller]
    fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        let mut reply = self.reply_to(id);
        assert!(reply["error"].is_null(), "{method}: {reply}");
        reply["result"].take()
    }

    /// The statuses of the chat's next turns.
    fn endings<const COUNT: usize>(&mut self, chat: &Value) -> [String; COUNT] {
        let has_ended =
            |message: &Value| message["method"] == "turn/completed" && message["params"]["threadId"] == *chat;
        std::array::from_fn(|_| text(&self.wait_for(has_ended)["params"]["turn"], "status").into())
    }

    /// A chat that is too long for the small model. Its own goes down.
    fn full_chat(&mut self) -> Value {
        let large = self.large.clone();
        self.world.sh(&format!("rm -f provider/down-*; echo {FULL} > provider/usage-{large}"));
        let chat = self.call("thread/start", json!({}))["thread"]["id"].take();
        self.call("turn/start", message(&chat, json!({ "effort": "xhigh" })));
        assert_eq!(self.endings(&chat), ["completed"]);
        self.world.sh(&format!("touch provider/down-{large}; rm provider/requests"));
        chat
    }

    #[track_caller]
    fn check_survives(&mut self, way: &str, chat: &Value) {
        assert_eq!(self.endings(chat), ["completed"; 2], "{way}");
        let asked = self.world.read("provider/requests");
        assert!(asked.lines().all(|model| model.contains(SMALL)), "{way}: {asked}");
    }
}

fn message(chat: &Value, mut params: Value) -> Value {
    params["threadId"] = chat.clone();
    params["input"] = json!([{ "type": "text", "text": "Hello." }]);
    params
}

fn switch_by_each_way(version: &str) {
    let mut scene = Scene::new(version);
    let mode = json!({ "mode": "default", "settings": { "model": SMALL } });
    let names = [SMALL.into(), format!("acme/{SMALL}"), format!("{SMALL}-2026-01-01")];
    for params in
        names.map(|model: String| json!({ "model": model })).into_iter().chain([json!({ "collaborationMode": mode })])
    {
        let chat = scene.full_chat();
        scene.call("turn/start", message(&chat, params.clone()));
        scene.check_survives(&params.to_string(), &chat);
    }
    for method in ["turn/start", "thread/goal/set", "thread/queue/add"] {
        if method == "thread/queue/add" && version == OLDEST {
            continue;
        }
        let chat = scene.full_chat();
        scene.send("thread/settings/update", json!({ "threadId": chat, "model": SMALL }));
        scene.call(
            method,
            message(&chat, json!({ "objective": "Answer.", "tokenBudget": 1, "clientUserMessageId": "1" })),
        );
        scene.check_survives(method, &chat);
        scene.call("thread/goal/clear", json!({ "threadId": chat }));
    }

    if version != OLDEST {
        // A stop leaves the queue waiting.
        let chat = scene.full_chat();
        scene.world.write(format!("provider/slow-{}", scene.large), "");
        let turn = scene.call("turn/start", message(&chat, json!({})))["turn"]["id"].take();
        wait_until("the model is asked", || scene.world.path("provider/requests").exists());
        scene.call("thread/queue/add", message(&chat, json!({ "clientUserMessageId": "1" })));
        scene.call("turn/interrupt", json!({ "threadId": chat, "turnId": turn }));
        assert_eq!(scene.endings(&chat), ["interrupted"]);
        scene.world.sh("rm provider/slow-* provider/requests");
        scene.send("thread/settings/update", json!({ "threadId": chat, "model": SMALL }));
        // The reply may be an error, since the compaction's end has started the queue already.
        let start = scene.send("thread/queue/start", json!({ "threadId": chat }));
        scene.reply_to(start);
        scene.check_survives("thread/queue/start", &chat);
    }

    let openings = [
        ("thread/resume", json!({})),
        ("thread/resume", json!({ "excludeTurns": true })),
        ("thread/resume", json!({ "model": SMALL })),
        ("thread/fork", json!({})),
        ("thread/fork", json!({ "excludeTurns": true })),
        ("thread/fork", json!({ "excludeTurns": true, "model": SMALL })),
        ("thread/fork", json!({ "excludeTurns": true, "ephemeral": true })),
    ];
    let stored = openings.map(|opening| (opening, scene.full_chat()));
    scene.restart();
    for ((method, mut params), mut chat) in stored {
        params["threadId"] = chat.clone();
        // Only later releases tell which model wrote a chat that is not open.
        if method == "thread/fork" && version == OLDEST {
            scene.call("thread/resume", json!({ "threadId": chat }));
        }
        let opening = scene.send(method, params.clone());
        // A message can follow a resume at once. It needs a fork's reply for the chat's id.
        if method == "thread/fork" {
            chat = scene.reply_to(opening)["result"]["thread"]["id"].take();
        }
        scene.call("turn/start", message(&chat, json!({ "model": SMALL })));
        scene.check_survives(&format!("{method} {params}"), &chat);
    }
}

fn stop_the_guard_and_levels(version: &str) {
    let mut scene = Scene::new(version);
    let chat = scene.full_chat();
    scene.world.write(format!("provider/slow-{SMALL}"), "");
    let held = scene.send("turn/start", message(&chat, json!({ "model": SMALL })));
    scene.wait_for(|message| message["params"]["item"]["type"] == "contextCompaction");
    scene.call("turn/interrupt", json!({ "threadId": chat, "turnId": "" }));
    assert_eq!(scene.reply_to(held)["error"]["data"]["code"], "message-stopped");
    assert_eq!(scene.endings(&chat), ["interrupted"]);
    scene.world.sh("rm provider/slow-*");

    let chat = scene.full_chat();
    let refused = scene.send("turn/start", message(&chat, json!({ "model": "claude-small" })));
    assert_eq!(scene.reply_to(refused)["error"]["data"]["code"], "history-too-large");
    scene.call("turn/start", message(&chat, json!({ "model": "claude-small", "compactAnyway": true })));
    assert_eq!(scene.endings(&chat), ["completed"; 2]);
    // The chat had `xhigh`, and this is the new model's default.
    assert_eq!(scene.world.read("provider/requests"), "claude-small:medium\n".repeat(2));

    let chat = scene.full_chat();
    let last = scene.send("turn/start", message(&chat, json!({ "model": SMALL })));
    scene.host.as_mut().unwrap().child.stdin.take();
    assert!(scene.reply_to(last)["result"]["turn"].is_object());
}

#[test]
fn the_oldest_release_switches_by_each_way() {
    switch_by_each_way(OLDEST);
    stop_the_guard_and_levels(OLDEST);
}

#[test]
fn the_newest_release_switches_by_each_way() {
    switch_by_each_way(NEWEST);
    stop_the_guard_and_levels(NEWEST);
}

/// Whether the relay has it wait for the reply to its chat's resume.
fn is_held(method: &str) -> bool {
    let mut relay = Relay::new(Catalog::from_json(r#"{"models": []}"#).unwrap(), &[]);
    let mut send = |id, method| {
        relay.host_sent(json!({ "id": id, "method": method, "params": { "threadId": "a" } }).to_string().as_bytes())
    };
    send(0, "thread/resume");
    send(1, method).is_empty()
}

#[test]
fn every_request_in_the_sdks_schema_has_been_decided_on() {
    let listed = include_str!("passing-requests.txt").lines().filter(|line| !line.starts_with('#'));
    let passing: BTreeSet<&str> = listed.flat_map(str::split_whitespace).collect();
    let world = World::new();
    offline_home(&world);
    for version in [OLDEST, NEWEST] {
        run_sdk(&world, version, &format!("app-server generate-json-schema --experimental --out {version}"));
        let schema: Value = serde_json::from_str(&world.read(format!("{version}/ClientRequest.json"))).unwrap();
        let requests = schema["oneOf"].as_array().unwrap();
        let methods = requests.iter().map(|request| request["properties"]["method"]["enum"][0].as_str().unwrap());
        let undecided: Vec<&str> = methods.filter(|method| is_held(method) == passing.contains(method)).collect();
        assert!(requests.len() > 100 && undecided.is_empty(), "{version}: decide on {}", undecided.join(" "));
    }
}
