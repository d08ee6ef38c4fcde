//! A change of model while the earlier model is down, on stock builds of the real SDK and on the patched sample.

use crate::harness::{outside::*, *};
use serde_json::{Value, json};

const RELAY: &str = "relay --catalog ../home/models.json";

fn connect(world: &World, command: &str) -> Peer {
    let tool = env!("CARGO_BIN_EXE_gateway-install");
    Peer::connect(&mut beside_provider(world, &format!("'{tool}' {command} --home ../home -- app-server 2>>../events")))
}

/// Starts a chat that is too long for `probe-small`, and takes its own model down.
fn fill_a_chat(world: &World, host: &mut Peer) -> Value {
    world.sh("rm -f provider/down-*; echo 19000 > provider/usage-probe-large");
    let thread = host.call("thread/start", json!({}))["thread"]["id"].take();
    assert_eq!(host.converse(&thread, "probe-large"), ["completed"]);
    world.sh("touch provider/down-probe-large; rm provider/requests");
    thread
}

fn add_small_model(world: &World) {
    offline_home(world);
    let mut catalog: Value = serde_json::from_str(&world.read("home/models.json")).unwrap();
    let mut small = catalog["models"][0].clone();
    small["slug"] = "probe-small".into();
    small["context_window"] = 20_000.into();
    let models = catalog["models"].as_array_mut().unwrap();
    models.push(small);
    for model in models {
        model["tokenizer_family"] = "probe".into();
        model["supports_parallel_tool_calls"] = false.into();
    }
    world.write("home/models.json", catalog.to_string());
}

fn switch_on_stock(version: &str) {
    let world = World::new();
    succeeds(world.json("adopt --bin bin/codex --sdk-rev 1").arg(input(&format!("codex-{version}"))));
    add_small_model(&world);

    let mut host = connect(&world, "exec");
    let stuck = fill_a_chat(&world, &mut host);
    assert_eq!(host.converse(&stuck, "probe-small"), ["failed"]);
    assert_eq!(world.read("provider/requests"), "probe-large\n");
    let cold = fill_a_chat(&world, &mut host);
    drop(host);

    let mut host = connect(&world, RELAY);
    host.call("thread/resume", json!({ "threadId": cold }));
    assert_eq!(host.converse(&cold, "probe-small"), ["completed", "completed"]);
    assert_eq!(world.read("provider/requests"), "probe-small\nprobe-small\n");

    let warm = fill_a_chat(&world, &mut host);
    world.write("provider/down-probe-small", "");
    assert_eq!(host.converse(&warm, "probe-small"), ["failed", "recovery-failed"]);
    world.sh("rm provider/down-probe-small");
    assert_eq!(host.converse(&warm, "probe-small"), ["completed", "completed"]);
    assert_eq!(host.converse(&warm, "probe-small"), ["completed"]);
    assert_eq!(world.read("provider/requests"), "probe-small\n".repeat(4));
    assert_eq!(world.read("events").matches(r#""event":"recovered""#).count(), 2);
}

#[test]
fn the_relay_brings_an_old_stock_build_through_a_switch() {
    switch_on_stock("0.147.0");
}

#[test]
fn the_relay_brings_a_new_stock_build_through_a_switch() {
    switch_on_stock("0.177.4");
}

#[test]
fn the_relay_adds_no_turn_on_the_patched_sample() {
    let world = World::new();
    world.ok("--sdk-rev sample");
    add_small_model(&world);
    // The sample's patch is for the provider named gateway, and it reads no inline tables.
    let config = world.read("home/config.toml").replace("\"probe\"", "\"gateway\"").replace("s.probe", "s.gateway");
    world.write("home/config.toml", config.parse::<toml::Table>().unwrap().to_string());
    let mut host = connect(&world, RELAY);
    let thread = fill_a_chat(&world, &mut host);
    assert_eq!(host.converse(&thread, "probe-small"), ["completed"]);
    assert_eq!(world.read("provider/requests"), "probe-small\nprobe-small\n");
}
