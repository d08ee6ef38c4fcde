//! `status`, `use`, `rollback` and `gc`, with executors running.

use crate::harness::*;
use serde_json::{Value, json};
use std::fs;

fn revisions(world: &World) -> Vec<String> {
    world.ok("status")["artifacts"]
        .as_array()
        .unwrap()
        .iter()
        .map(|artifact| text(artifact, "sdk_rev").into())
        .collect()
}

fn run_tool(executor: &mut Peer) -> Value {
    executor.call("command/exec", json!({ "command": ["echo $GATEWAY_SDK_SHA256"] }))["stdout"].take()
}

#[test]
fn upgrades_rollback_gc_and_repair_leave_a_running_executor_whole() {
    let world = World::new();
    let old = world.ok("--sdk-rev sample");
    let old_generation = world.ok("verify -- app-server")["generation"].take();
    let mut executor = Peer::start(&mut world.command("exec -- app-server"));
    let answer = format!("[sample-tool-host 1.0.0]\n{}\n", text(&old, "sha256"));
    assert_eq!(run_tool(&mut executor), answer);

    world.sh("chmod -R u+w store/current/; rm store/current/bin/sample-tool-host");
    world.ok("--sdk-rev sample");
    let second = world.install_sample_variant("second");
    let third = world.install_sample_variant("third");
    assert_eq!(world.ok("rollback")["sha256"], second["sha256"]);
    assert_has(&world.stdout("gc --keep 0"), &format!("in use by pid {}", executor.child.id()));
    assert!(!path_of(&third, "path").exists());

    assert_eq!(run_tool(&mut executor), answer);
    let status = world.ok("status");
    assert_eq!(status["current"], second["sha256"]);
    let users = &status["artifacts"][1]["users"];
    let started = text(&users[0], "started");
    assert_eq!(*users, json!([{ "pid": executor.child.id(), "generation": old_generation, "started": started }]));
    assert_has(
        run_tool(&mut Peer::start(&mut world.command("exec -- app-server"))).as_str().unwrap(),
        text(&second, "sha256"),
    );
    assert_ne!(world.ok("verify -- app-server")["generation"], old_generation);

    drop(executor);
    world.ok("gc --keep 0");
    assert!(!path_of(&old, "path").exists());
}

#[test]
fn an_executor_that_closes_every_descriptor_stays_protected() {
    let world = World::new();
    let source = "#include <unistd.h>\nint main(void) { char c; for (int fd = 3; fd < 1024; fd++) close(fd); write(1, \"1\\n\", 2); read(0, &c, 1); }";
    let old = world.adopt_c("1", source);
    let mut executor = Peer::start(&mut world.command("exec"));
    executor.hear();
    world.adopt("2");
    world.ok("gc --keep 0");
    assert!(path_of(&old, "executable").exists());
    executor.child.kill().unwrap();
    drop(executor);
    world.ok("gc --keep 0");
    assert_eq!(revisions(&world), ["2"]);
}

#[test]
fn an_executor_outlives_its_host() {
    let world = World::new();
    world.script(
        "dist/sdk",
        "read line; echo '{\"id\":\"initialize\"}'; read line; echo '{\"id\":\"thread/start\"}'; exec sleep 100",
    );
    let old = world.ok("adopt dist --bin sdk --sdk-rev 1");
    let mut host = Peer::start(&mut world.program(example("host")));
    let pid = host.say("open")["pid"].to_string();
    host.child.kill().unwrap();
    drop(host);
    world.adopt("2");
    assert_has(&world.stdout("gc --keep 0"), &format!("in use by pid {pid}"));
    world.sh(&format!("kill {pid}"));
    wait_until("it has ended", || !is_running(&pid));
    world.ok("gc --keep 0");
    assert!(!path_of(&old, "path").exists());
}

#[test]
fn the_rust_example_keeps_a_chat_open_across_an_upgrade() {
    let world = World::new();
    check_example_host(&world, &mut world.program(example("host")));
}

#[test]
fn use_and_rollback_move_only_to_what_verifies() {
    let world = World::new();
    world.fails("rollback", 4, "absent");
    let installed = ["1", "2", "3", "4"].map(|revision| world.adopt(revision));
    assert_eq!(["3", "2", "1"].map(|_| world.ok("rollback")["sdk_rev"].take()), ["3", "2", "1"]);
    world.fails("rollback", 3, "no-earlier-artifact");
    assert_eq!(world.ok(&format!("use {}", text(&installed[3], "sha256")[..8].to_uppercase()))["sdk_rev"], "4");
    assert_has(&world.fails("use 0000000000", 3, "not-installed"), text(&installed[0], "sha256"));

    set_mode(path_of(&installed[0], "executable"), 0o777);
    world.fails("rollback", 3, "unsafe-permissions");
    world.fails(&format!("use {}", text(&installed[0], "sha256")), 3, "unsafe-permissions");
    assert_eq!(world.stdout("exec"), "4\n");

    assert_eq!(world.ok("gc --dry-run")["removed"].as_array().unwrap().len(), 2);
    assert_eq!(revisions(&world), ["4", "1", "2", "3"]);
    world.ok("gc --keep 2");
    assert_eq!(revisions(&world), ["4", "1", "2"]);
    fs::remove_file(world.path("store/current")).unwrap();
    world.fails("gc --keep 0", 3, "store-damaged");
    assert_eq!(revisions(&world).len(), 3);
}

#[test]
fn gc_trims_caches_and_says_why_the_rest_stays() {
    let world = World::new();
    world.pinned_sdk();
    world.ok("--sdk-rev v1");
    world.ok("checkout --sdk-rev sample work");
    let kinds = |report: &Value, key: &str| {
        report[key].as_array().unwrap().iter().map(|item| text(item, "kind").to_owned()).collect::<Vec<_>>().join(" ")
    };
    let first = world.ok("gc");
    assert_eq!((&*kinds(&first, "kept"), &*kinds(&first, "removed")), ("artifact symbols source patch", "source log"));
    world.adopt("prebuilt");
    let second = world.ok("gc --keep 0");
    assert_eq!(
        (&*kinds(&second, "removed"), &second["kept"][1]["reason"]),
        ("artifact symbols", &json!("a pin of the project names it"))
    );
    assert_eq!(world.debris(), [""; 0]);

    world.write("not-a-store/staging/gateway-scratch-1/file", "mine");
    world.ok("--store not-a-store gc");
    assert_eq!(world.read("not-a-store/staging/gateway-scratch-1/file"), "mine");
}

#[test]
fn installs_gc_use_and_exec_run_at_once() {
    let world = World::new();
    world.adopt("0");
    let rounds = |body: &str| format!("for round in $(seq 40); do {body}; done");
    let scripts = [
        rounds(
            "cp -R dist d$round; echo $round > d$round/data; gateway-install -q adopt d$round --bin bin/sdk --sdk-rev $round",
        ),
        rounds("gateway-install gc --keep 1"),
        rounds("gateway-install rollback 2>err || grep -q no-earlier-artifact err; gateway-install status"),
        rounds("gateway-install exec -- sh -c '\"$GATEWAY_ARTIFACT/bin/helper\"'; gateway-install verify"),
    ];
    std::thread::scope(|scope| scripts.iter().for_each(|script| _ = scope.spawn(|| world.sh(script))));
    world.ok("verify");
}
