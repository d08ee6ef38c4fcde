//! The main job.

use crate::harness::*;
use serde_json::json;
use std::{fs, os::unix::fs::MetadataExt, process::Stdio};

#[test]
fn the_sample_installs_on_a_fresh_machine_and_is_then_only_verified() {
    let world = World::new();
    let first = world.ok("--offline --sdk-rev sample");
    assert_eq!((&first["sdk_rev"], &first["capabilities"]), (&json!("sample"), &json!([ROLES, COMPACTION])));
    assert_eq!(first["sha256"], sha256(fs::read(path_of(&first, "executable")).unwrap()));
    let artifact = path_of(&first, "path");
    assert_eq!(first["manifest_sha256"], sha256(world.read(artifact.join("manifest.toml"))));
    assert_eq!(
        world.read(artifact.join("patches/02-role-context-limits.patch")),
        world.read(format!("{CHECKOUT}/patches/role-context-limits.patch"))
    );
    assert_has(&world.read(artifact.join("notices/NOTICE")), "stand-in");
    assert_eq!(
        [&artifact, &artifact.join("bin/sample-tool-host")].map(|path| fs::metadata(path).unwrap().mode() & 0o777),
        [0o555; 2]
    );
    assert_eq!(world.stdout("exec -- --version"), "sample-sdk 1.0.0\n");

    let again = succeeds(world.json("--sdk-rev sample").env("PATH", ""));
    assert_eq!((&again["built"], &again["path"]), (&json!(false), &first["path"]));
}

#[test]
fn the_committed_sample_pin_is_what_pin_writes() {
    let world = World::new();
    let written = path_of(&world.ok("pin --sdk-rev sample"), "pin");
    assert_eq!(world.read(written), world.read(format!("{CHECKOUT}/manifests/sample-sdk-sample.toml")));
}

#[test]
fn installing_again_restores_any_damage() {
    let world = World::new();
    world.pinned_sdk();
    let good = world.ok("--sdk-rev v1");
    for damage in [
        "echo x >> bin/tiny",
        "rm -r notices; ln -s /tmp notices",
        "mkdir -p a/b; chmod 777 . bin/tiny",
        "echo x > manifest.toml",
        "rm -rf \"$(pwd -P)\"",
    ] {
        world.sh(&format!("chmod -R u+w store/current/; cd store/current; {damage}"));
        assert_eq!(world.command("verify").output().unwrap().status.code(), Some(3), "{damage}");
        assert_eq!(world.ok("--sdk-rev v1")["manifest_sha256"], good["manifest_sha256"]);
        assert_eq!(world.stdout("exec"), "patched\n");
    }
}

#[test]
fn bad_input_leaves_the_store_and_current_as_they_were() {
    let world = World::new();
    let current = world.adopt("old");
    let pin = world.pinned_sdk();
    let pinned = world.read(&pin);

    assert_has(&world.fails("--sdk-rev v9", 2, "revision-unknown"), "pinned: v1 (tiny ");
    assert_has(&fails(world.json("--sdk-rev v1").env("PATH", ""), 1, "tool-missing"), "Install Rust");
    world.fails("--sdk-rev v1 --require undeclared", 3, "capability-missing");

    world.edit(&pin, "[build]", "[build]\nprofle = \"dev\"");
    assert_has(&world.fails("--sdk-rev v1", 2, "pin-invalid"), "| profle = \"dev\"");
    world.write(&pin, pinned.replace("[build]", "[build]\ntoolchain = \"1.2.3\""));
    assert_has(&world.fails("--sdk-rev v1", 1, "toolchain-missing"), "rustup toolchain install 1.2.3");
    world.write(&pin, pinned.replace("format = 1", "format = 2\nnew = 1"));
    world.fails("--sdk-rev v1", 3, "format-unknown");
    for (line, code) in
        pinned.lines().filter(|line| line.starts_with("tree = ")).zip(["source-mismatch", "tree-mismatch"])
    {
        world.write(&pin, pinned.replace(line, &format!("tree = \"{}\"", "0".repeat(64))));
        assert_has(
            &world.fails("--sdk-rev v1", 3, code),
            &format!("expected {}, found {}", "0".repeat(64), &line[8..72]),
        );
    }

    world.write(&pin, &pinned);
    world.edit("patches/greeting.patch", "\"patched\"", "patched");
    assert_has(&world.fails("--sdk-rev v1", 3, "patch-changed"), "`gateway-install pin --sdk-rev v1`");
    world.ok("pin --sdk-rev v1");
    let broken = world.fails("--sdk-rev v1", 1, "build-failed");
    assert_has(&broken, "src/main.rs:6:");
    let log = broken.lines().find_map(|line| line.strip_prefix("The full log is ")).unwrap();
    assert_has(&world.read(log), "could not compile `tiny`");

    world.edit("patches/greeting.patch", "\"hello\"", "\"goodbye\"");
    assert_has(
        &world.fails("pin --sdk-rev v1", 3, "patch-failed"),
        "greeting.patch: line 1: src/main.rs: hunk 1 does not apply at line 3: at line 6",
    );

    assert_eq!(world.ok("verify")["path"], current["path"]);
    assert_eq!(fs::read_dir(world.path("store/artifacts")).unwrap().count(), 1);
    assert_eq!(world.debris(), [""; 0]);
}

/// Its build script waits to be let go.
fn slow_sdk(world: &World, name: &str) {
    world.write("upstream/build.rs", format!("fn main() {{ {PAUSE} }}"));
    world.tiny_sdk();
    world.patch_edit("word.patch", "src/main.rs", "\"hello\"", "include_str!(concat!(env!(\"OUT_DIR\"), \"/word\"))");
    world.ok(&format!("pin --sdk-rev v1 --source upstream --patch word.patch --name {name}"));
}

#[test]
fn two_installs_share_one_build_which_blocks_nothing_else() {
    let world = World::new();
    world.adopt("old");
    slow_sdk(&world, "shared");
    let first = world.json("--sdk-rev v1").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let script = Paused::wait_for(&world, "shared");
    let second = world
        .json("--sdk-rev v1")
        .stdout(Stdio::piped())
        .stderr(fs::File::create(world.path("said")).unwrap())
        .spawn()
        .unwrap();
    let waiting = format!("Waiting for gateway-install (pid {}), which is building shared\n", first.id());
    wait_until("the second says whom it waits for", || world.read("said") == waiting);

    assert_eq!(world.stdout("exec"), "old\n");
    assert_has(&world.stdout("gc --keep 0"), "a build is running");
    script.let_go();
    let [first, second] = [first, second]
        .map(|child| serde_json::from_slice::<serde_json::Value>(&child.wait_with_output().unwrap().stdout).unwrap());
    assert_eq!((&first["built"], &second["built"], &first["path"]), (&json!(true), &json!(false), &second["path"]));
}

#[test]
fn no_compiler_outlives_a_signal_and_the_next_build_is_whole() {
    use rustix::process::{Pid, Signal, kill_process};
    let world = World::new();
    slow_sdk(&world, "signalled");
    // A shell ignores SIGINT in the jobs that it runs in the background, and they pass that on.
    let hears_interrupt = !world.program("sh").args(["-c", "kill -INT $$"]).status().unwrap().success();
    for signal in [Signal::TERM, Signal::KILL].into_iter().chain(hears_interrupt.then_some(Signal::INT)) {
        let mut install = world.command("-q --sdk-rev v1").spawn().unwrap();
        let script = Paused::wait_for(&world, "signalled");
        kill_process(Pid::from_child(&install), signal).unwrap();
        assert!(!install.wait().unwrap().success());
        wait_until("the build script has ended", || !script.is_running());
        world.fails("verify", 4, "absent");
    }
    let mut install = world.command("-q --sdk-rev v1").stdout(Stdio::null()).spawn().unwrap();
    Paused::wait_for(&world, "signalled").let_go();
    assert!(install.wait().unwrap().success());
    assert_eq!(world.stdout("exec"), "whole\n");
    assert_eq!(world.debris(), [""; 0]);
}
