//! `serve` in front of real releases, with a client that knows only the SDK's protocol.

use crate::harness::{fleet::*, outside::*, serving::*, *};
use serde_json::{Value, json};
use std::{collections::BTreeMap, path::Path};

const OLD: &str = "0.162.0";
const NEW: &str = "0.177.4";
const APPROVAL: &str = "item/commandExecution/requestApproval";

fn world() -> World {
    let world = World::new();
    init_repository(&world);
    offline_home(&world);
    world.edit("home/config.toml", "approval_policy = \"never\"", "approval_policy = \"on-request\"");
    let mut catalog: Value = serde_json::from_str(&world.read("home/models.json")).unwrap();
    let mut small = catalog["models"][0].clone();
    (small["slug"], small["context_window"]) = ("probe-small".into(), 20_000.into());
    catalog["models"].as_array_mut().unwrap().push(small);
    catalog["models"].as_array_mut().unwrap().iter_mut().for_each(|row| row["tokenizer_family"] = "anthropic".into());
    world.write("home/models.json", catalog.to_string());
    world
}

/// With no trial, as if that had missed any fault.
fn release(world: &World, revision: &str, folder: &Path) {
    succeeds(world.json(&format!("--store ci adopt --bin bin/codex --sdk-rev {revision}")).arg(folder));
    world.ok("--store ci export --sign release.key --out sdk.tar.zst --fast");
    world.ok("repo publish www sdk.tar.zst --sign release.key --deltas 0");
    world.ok(&format!("{FOLLOW} --no-trial"));
}

fn release_stock(world: &World, version: &str) {
    release(world, version, &input(&format!("codex-{version}")));
}

fn serve(world: &World) -> Listening {
    let options = "--key ../root.pub --catalog ../home/models.json --home ../home -- app-server --strict-config";
    Listening::start(|url| beside_provider(world, &format!("'{BINARY}' serve --listen {url} {options} 2>>../events")))
}

fn wait_for_event(world: &World, part: &str) {
    wait_until(part, || world.read("events").contains(part));
}

/// A client, and what it has said in each chat.
struct User {
    client: Client,
    said: BTreeMap<String, Vec<String>>,
}

impl User {
    fn new(socket: &Path) -> Self {
        Self { client: Client::connect(socket), said: BTreeMap::new() }
    }

    fn start_chat(&mut self) -> Value {
        self.client.call("thread/start", json!({}))["thread"]["id"].take()
    }

    fn resume(&mut self, chat: &Value) {
        self.client.call("thread/resume", json!({ "threadId": chat }));
    }

    fn try_to_say(&mut self, chat: &Value, model: Option<&str>) -> Value {
        let said = self.said.entry(chat.to_string()).or_default();
        let words = format!("message {}", said.len());
        let params = json!({ "threadId": chat, "model": model, "input": [{ "type": "text", "text": words }] });
        let reply = self.client.ask("turn/start", params);
        said.extend(reply["error"].is_null().then_some(words));
        reply
    }

    #[track_caller]
    fn say(&mut self, chat: &Value) {
        assert_eq!(self.try_to_say(chat, None)["error"], Value::Null);
    }

    #[track_caller]
    fn ending(&mut self, chat: &Value) -> Value {
        self.client.news("turn/completed", chat)["params"]["turn"]["status"].take()
    }

    #[track_caller]
    fn have_a_turn(&mut self, chat: &Value) {
        self.say(chat);
        assert_eq!(self.ending(chat), "completed");
    }

    fn serving(&mut self, chat: &Value) -> Value {
        self.client.call("gateway/generation/read", json!({ "threadId": chat }))
    }

    fn ask_for_approval(&mut self, world: &World, chat: &Value) -> Value {
        world.write("provider/call", "");
        self.say(chat);
        let question = self.client.news(APPROVAL, chat);
        world.sh("rm provider/call");
        question["id"].clone()
    }

    #[track_caller]
    fn approve(&mut self, chat: &Value, id: &Value) {
        self.client.write(&json!({ "id": id, "result": { "decision": "accept" } }));
        assert_eq!(self.client.news("serverRequest/resolved", chat)["params"]["requestId"], *id);
        assert_eq!(self.ending(chat), "completed");
    }

    fn check_history(&mut self, chat: &Value) {
        let read = self.client.call("thread/read", json!({ "threadId": chat, "includeTurns": true }));
        let turns = read["thread"]["turns"].as_array().unwrap();
        assert!(turns.iter().all(|turn| turn["status"] == "completed"), "{read}");
        let items = turns.iter().flat_map(|turn| turn["items"].as_array().unwrap());
        let (mut messages, mut replies) = (Vec::new(), 0);
        for item in items {
            messages.extend((item["type"] == "userMessage").then(|| text(&item["content"][0], "text")));
            replies += usize::from(item["type"] == "agentMessage");
        }
        assert_eq!(messages, self.said[&chat.to_string()]);
        assert_eq!(replies, messages.len(), "{read}");
    }
}

#[test]
fn twenty_chats_come_through_all_that_can_happen() {
    let world = world();
    release_stock(&world, OLD);
    let serve = serve(&world);
    let mut user = User::new(&serve.socket);
    let mut chats: Vec<Value> = (0..10).map(|_| user.start_chat()).collect();
    chats.iter().for_each(|chat| user.have_a_turn(chat));

    // An upgrade in mid-turn.
    world.write("provider/slow-probe-large", "");
    chats.iter().for_each(|chat| user.say(chat));
    release_stock(&world, NEW);
    wait_for_event(&world, "draining");
    chats.extend((0..10).map(|_| user.start_chat()).collect::<Vec<_>>());
    let (old, new) = (chats[0].clone(), chats[19].clone());
    assert_eq!([&user.serving(&old)["sdkRev"], &user.serving(&new)["sdkRev"]], [OLD, NEW]);
    let page = user.client.call("thread/loaded/list", json!({ "limit": 15 }));
    let rest = user.client.call("thread/loaded/list", json!({ "cursor": page["nextCursor"] }));
    assert_eq!([&page, &rest].map(|page| page["data"].as_array().unwrap().clone()).concat(), chats);
    let listed = user.client.call("thread/list", json!({}));
    assert_eq!(listed["data"].as_array().unwrap().iter().filter(|chat| chat["status"]["type"] == "active").count(), 10);
    world.sh("rm provider/slow-*");
    chats[..10].iter().for_each(|chat| assert_eq!(user.ending(chat), "completed"));
    chats.iter().for_each(|chat| user.have_a_turn(chat));
    let fork = user.client.call("thread/fork", json!({ "threadId": old }))["thread"]["id"].take();
    assert_eq!(user.serving(&fork)["sdkRev"], NEW);

    // An approval on each generation at once, and the client's own restart meanwhile.
    let questions = [&old, &new].map(|chat| user.ask_for_approval(&world, chat));
    assert_ne!(questions[0], questions[1]);
    user.client = Client::uninitialized(&serve.socket);
    std::thread::sleep(std::time::Duration::from_secs(1));
    user.client = Client::connect(&serve.socket);
    chats.iter().for_each(|chat| user.resume(chat));
    for (chat, question) in [&old, &new].into_iter().zip(&questions) {
        assert_eq!(user.client.news(APPROVAL, chat)["id"], *question);
        user.approve(chat, question);
    }

    // A release that can't start.
    world.script("broken/bin/codex", "exit 1");
    release(&world, "broken", &world.path("broken"));
    wait_for_event(&world, "postponed");
    let newcomer = user.start_chat();
    user.have_a_turn(&newcomer);
    assert_eq!(user.serving(&newcomer)["sdkRev"], NEW);
    revoke(&world, 3);
    world.ok("update --no-trial");

    // A switch with the earlier model down, while a second client listens.
    let mut listener = Client::connect(&serve.socket);
    for chat in [&old, &new] {
        listener.call("thread/resume", json!({ "threadId": chat }));
        world.write("provider/usage-probe-large", "50000");
        user.have_a_turn(chat);
        world.sh("rm provider/usage-*; touch provider/down-probe-large");
        assert_eq!(user.try_to_say(chat, Some("probe-small"))["error"], Value::Null);
        assert_eq!([user.ending(chat), user.ending(chat)], ["completed"; 2]);
        world.sh("rm provider/down-*");
    }

    // A revocation, with one turn running on that build.
    let old_pid = user.serving(&old)["pid"].to_string();
    let question = user.ask_for_approval(&world, &old);
    revoke(&world, 1);
    world.ok("update --no-trial");
    assert_eq!(user.try_to_say(&chats[1], None)["error"]["data"]["code"], "revoked");
    user.have_a_turn(&new);
    user.approve(&old, &question);
    for chat in &chats[..10] {
        user.client.news("thread/closed", chat);
        user.resume(chat);
        assert_eq!(user.serving(chat)["sdkRev"], NEW);
    }
    assert!(!is_running(&old_pid));
    chats.iter().for_each(|chat| user.have_a_turn(chat));
    chats.iter().for_each(|chat| user.check_history(chat));
    assert!(world.read("events").lines().all(|line| serde_json::from_str::<Value>(line).is_ok()));
}

#[test]
fn an_old_executor_stays_for_a_turn_that_nobody_watches() {
    let world = world();
    release_stock(&world, OLD);
    let serve = serve(&world);
    let mut user = User::new(&serve.socket);
    let chat = user.start_chat();
    let old_pid = user.serving(&chat)["pid"].to_string();
    world.write("skills/handy/SKILL.md", "---\nname: handy\ndescription: A skill.\n---\n");
    user.client.call("skills/extraRoots/set", json!({ "extraRoots": [world.path("skills")] }));
    world.write("provider/slow-probe-large", "");
    user.say(&chat);
    user.client = Client::connect(&serve.socket);
    release_stock(&world, NEW);
    wait_for_event(&world, "draining");
    std::thread::sleep(std::time::Duration::from_secs(6));
    assert!(is_running(&old_pid));
    world.sh("rm provider/slow-*");
    wait_for_event(&world, "stopped");
    user.resume(&chat);
    user.check_history(&chat);
    assert_has(&user.client.call("skills/list", json!({})).to_string(), "handy");
}

#[test]
fn a_death_unloads_its_chats_and_sigterm_waits_for_turns() {
    let world = world();
    release_stock(&world, NEW);
    let mut serve = serve(&world);
    let mut user = User::new(&serve.socket);
    let [chat, other] = [(); 2].map(|()| user.start_chat());
    user.have_a_turn(&other);
    let question = user.ask_for_approval(&world, &chat);
    world.sh(&format!("kill -9 {}", user.serving(&chat)["pid"]));
    assert_eq!(user.client.news("serverRequest/resolved", &chat)["params"]["requestId"], question);
    assert_eq!(user.ending(&chat), "interrupted");
    for chat in [&chat, &other] {
        user.client.news("thread/closed", chat);
        user.resume(chat);
    }

    let question = user.ask_for_approval(&world, &chat);
    serve.terminate();
    wait_for_event(&world, "shutting-down");
    assert_eq!(user.try_to_say(&other, None)["error"]["data"]["code"], "shutting-down");
    user.approve(&chat, &question);
    serve.wait_for_success();

    serve = self::serve(&world);
    user.client = Client::connect(&serve.socket);
    user.resume(&chat);
    let pid = user.serving(&chat)["pid"].to_string();
    user.ask_for_approval(&world, &chat);
    serve.terminate();
    wait_until("it has had the first", || world.read("events").matches("shutting-down").count() == 2);
    serve.terminate();
    serve.wait_for_success();
    assert!(!is_running(&pid));
}

/// Every message of one conversation, without its ids and times. The SDK's own order varies between its threads.
fn conversation(world: &World, socket: &Path) -> Vec<String> {
    let mut client = Client::uninitialized(socket);
    let mut all = Vec::new();
    let mut ask = |client: &mut Client, method, params| all.push_mut(client.ask(method, params)).clone();
    ask(&mut client, "model/list", json!({}));
    for _ in 0..2 {
        ask(&mut client, "initialize", json!({ "clientInfo": { "name": "test", "version": "1" } }));
    }
    ask(&mut client, "no/such/method", json!({}));
    let chat = ask(&mut client, "thread/start", json!({}))["result"]["thread"]["id"].take();
    let message = json!({ "threadId": chat, "input": [{ "type": "text", "text": "Hello." }] });
    let mut awaited = Vec::new();
    for needs_approval in [false, true] {
        if needs_approval {
            world.write("provider/call", "");
        }
        ask(&mut client, "turn/start", message.clone());
        if needs_approval {
            let question = awaited.push_mut(client.news(APPROVAL, &chat));
            world.sh("rm provider/call");
            client.write(&json!({ "id": question["id"], "result": { "decision": "decline" } }));
        }
        awaited.push(client.news("turn/completed", &chat));
    }
    ask(&mut client, "thread/resume", json!({ "threadId": chat }));
    // It is the last of what follows a resume.
    awaited.push(client.news("thread/goal/cleared", &chat));
    // An archive is left out, since the SDK itself varies in what it says of the chat's status then.
    for method in ["thread/loaded/list", "thread/list", "thread/unsubscribe", "turn/start"] {
        ask(&mut client, method, json!({ "threadId": chat }));
    }
    let is_of_an_id_or_time = |word: &str| word.contains(|letter: char| letter.is_ascii_digit());
    let masked = |message: &Value| {
        let text = message.to_string();
        let words = text.split_inclusive(['"', ',', ':', ' ', '/', '}']);
        words.map(|word| if is_of_an_id_or_time(word) { "#" } else { word }).collect()
    };
    let mut messages: Vec<String> = all.iter().chain(&awaited).chain(&client.heard).map(masked).collect();
    messages.sort();
    messages
}

#[test]
fn a_conversation_is_the_same_as_with_the_sdk_itself() {
    let world = world();
    release_stock(&world, NEW);
    world.sh("cp -a home fresh");
    let sdk = format!("'{BINARY}' exec --home ../home -- app-server --strict-config 2>/dev/null");
    let direct = Listening::start(|url| beside_provider(&world, &format!("{sdk} --listen {url}")));
    let expected = conversation(&world, &direct.socket);
    drop(direct);
    world.sh("rm -r home; mv fresh home");
    let served = conversation(&world, &serve(&world).socket);
    assert!(expected.len() > 30);
    snapbox::assert_data_eq!(served.join("\n"), snapbox::Data::text(expected.join("\n")).raw());
}
