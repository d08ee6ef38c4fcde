//! A release is started once, and checked, before a host switches to it.

use crate::harness::{fleet::*, server::*, *};
use serde_json::Value;

const CRASH: &str = "kill -s SEGV $$";

fn publish_c(world: &World, revision: &str, source: &str, options: &str) {
    world.write("program.c", source);
    world.sh(&format!("mkdir -p native; cc -w -o native/sdk program.c {options}"));
    publish_folder(world, "native", revision);
}

fn failed(world: &World) -> Vec<Value> {
    world.ok("status")["failed"].as_array().unwrap().iter().map(|failure| failure["release"].clone()).collect()
}

#[test]
fn a_release_that_dies_at_start_is_refused_remembered_and_shown() {
    let world = world_following();
    let server = Server::files(&world);
    publish_c(&world, "2", "#include <stdlib.h>\nint main(void) { abort(); }", "");
    publish_script(&world, "3", &format!("echo last words >&2; {CRASH}"));
    for _ in 0..3 {
        let message = world.fails(&format!("update --repo {}", server.url), 3, "cannot-start");
        assert!(message.contains("SIGSEGV") && message.contains("last words") && message.contains("--release 3"));
        world.ok("gc --keep 0");
        assert_eq!(world.stdout("exec"), "1\n");
    }
    assert_eq!(server.requests().iter().filter(|head| head.contains(".tar.zst")).count(), 2);
    assert_eq!(failed(&world), [3, 2]);
    for command in ["status", "log"] {
        let report = world.ok(command);
        assert!(report["last_update"]["error"]["code"] == "cannot-start" && report["expires"].is_string(), "{report}");
        assert_has(&world.stdout(command), "Release 2 failed here");
    }

    assert_eq!(failure(&mut world.json(&format!("--store new {FOLLOW}")), 3, "cannot-start")["release"], 1);
    assert_eq!(world.stdout("--store new exec"), "1\n");
    publish_revision(&world, "4", "");
    assert_eq!(world.ok("update")["release"], 4);
    assert!(world.ok("status")["last_update"]["error"].is_null());
}

#[test]
fn one_that_dislikes_its_argument_or_keeps_running_is_taken() {
    let world = world_following();
    for status in [2, 125, 127, 129, 139] {
        publish_c(&world, &format!("s{status}"), &format!("int main(void) {{ return {status}; }}"), "");
        assert_eq!(world.ok("update")["changed"], true);
    }
    // Root's own tools are closed to the trial's user.
    world.script("tools/private", "");
    set_mode(world.path("tools"), 0o700);
    publish_script(&world, "private", "exec env private");
    assert_eq!(world.ok("update")["changed"], true);
    publish_script(&world, "waits", "exec sleep 600");
    assert_eq!(world.ok("update")["changed"], true);
}

#[test]
#[cfg(target_os = "linux")]
fn one_that_cannot_load_is_refused_until_the_operator_tries_again() {
    let world = world_following();
    let make_library = |symbol: &str| {
        world.write("library.c", format!("int {symbol}(void) {{ return 0; }}"));
        world.sh("mkdir -p system; cc -shared -fPIC -o system/libours.so library.c");
    };
    make_library("newer");
    publish_c(
        &world,
        "2",
        "int newer(void); int main(void) { return newer(); }",
        "-Lsystem -lours -Wl,-rpath,\"$PWD/system\"",
    );
    make_library("older");
    assert_has(&world.fails("update", 3, "cannot-start"), "undefined symbol: newer");
    make_library("newer");
    // The trial's user must not be one who can't read the library.
    set_mode(world.path("system"), 0o700);
    world.fails("update", 3, "cannot-start");
    assert_eq!(world.ok("update --release 2")["release"], 2);
    assert!(world.ok("update")["changed"] == false && failed(&world).is_empty());

    world.sh("rm -r system");
    assert_has(&world.fails("update", 3, "cannot-start"), "libours.so");
    assert_eq!(world.stdout("exec"), "1\n");

    world.write("scripted/sdk", "#!/usr/bin/env no-such-interpreter\n");
    set_mode(world.path("scripted/sdk"), 0o755);
    publish_folder(&world, "scripted", "3");
    assert_has(&world.fails("update", 3, "cannot-start"), "no-such-interpreter");
    publish_script(&world, "wrapper", "exec \"$GATEWAY_ARTIFACT/libexec/real\" \"$@\"");
    assert_has(&world.fails("update", 3, "cannot-start"), "libexec/real");
    publish_script(&world, "4", &format!("sh -c '{CRASH}'; exit $?"));
    assert_has(&world.fails("update", 3, "cannot-start"), "SIGSEGV");
}

#[test]
#[cfg(target_os = "linux")]
fn the_trial_has_no_network_no_secret_and_no_way_to_write() {
    let world = world_following();
    let server = Server::files(&world);
    let port = server.url.rsplit(':').next().unwrap();
    world.sh("mkdir -m 777 open; chmod 755 user");
    let source = format!(
        r#"#include <arpa/inet.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <unistd.h>
        int main(void) {{
            struct sockaddr_in to = {{ AF_INET, htons({port}), {{ htonl(INADDR_LOOPBACK) }} }};
            int is_online = connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&to, sizeof to) == 0;
            fopen("{}/open/written", "w");
            fprintf(stderr, "online %d, token %d, root %d, home %d", is_online, !!getenv("GATEWAY_TOKEN"), !geteuid(),
                chdir(getenv("CODEX_HOME")) == 0 && fopen("own", "w"));
            abort();
        }}"#,
        world.root.display()
    );
    publish_c(&world, "2", &source, "");
    let message = fails(world.json("update").env("GATEWAY_TOKEN", "hunter2"), 3, "cannot-start");
    assert_has(&message, "online 0, token 0, root 0, home 1");
    assert!(server.requests().is_empty());
    assert!(!world.path("open/written").exists() || world.machine == Machine::WithoutSandbox);
}

#[test]
fn the_health_check_is_remembered_and_never_blocks_the_way_back() {
    let world = world_following();
    world.script(
        "check",
        "cd \"$GATEWAY_ARTIFACT\"; word=$(\"$GATEWAY_EXECUTABLE\"); echo saw $word$GATEWAY_TOKEN; [ $word = 3 ]",
    );
    publish_revision(&world, "2", "");
    let message = fails(world.json("update --health ./check").env("GATEWAY_TOKEN", "hunter2"), 3, "unhealthy");
    assert!(message.contains("saw 2") && !message.contains("hunter2"), "{message}");
    publish_revision(&world, "3", "");
    assert_eq!(succeeds(world.json("update").current_dir("/"))["release"], 3);
    world.fails("use 1", 3, "unhealthy");

    revoke(&world, 3);
    world.fails("update", 3, "unhealthy");
    assert_eq!(failed(&world), [2]);
    assert_eq!(world.stdout("exec"), "1\n");
    assert_has(&fails(world.json("--probe-timeout 1 update --health").arg("sleep 600"), 3, "unhealthy"), "did not end");
    assert_eq!(succeeds(world.json("update --health").arg(""))["release"], 2);
}

#[test]
fn every_route_passes_the_same_gate() {
    let world = world_following();
    publish_script(&world, "2", CRASH);
    world.fails("adopt scripted --bin sdk --sdk-rev other", 3, "cannot-start");
    world.fails("--sdk-rev 2 --from 2.tar.zst --key release.pub", 3, "cannot-start");
    assert_eq!(world.ok("status")["artifacts"].as_array().unwrap().len(), 1);
    world.ok("update --no-use");
    world.fails("use 2", 3, "cannot-start");

    world.ok("--no-trial use 2");
    assert_has(&world.stdout("gc --keep 0"), "the last good build");
    // The operator's choice gives way to a build that starts.
    world.fails("update", 3, "cannot-start");
    assert_eq!(world.stdout("exec"), "1\n");
}

#[test]
fn gc_keeps_a_sound_build_while_the_current_one_is_damaged() {
    let world = world_following();
    publish_revision(&world, "2", "");
    world.ok("update");
    world.sh("chmod u+w store/current/data; echo >> store/current/data; mv www away");
    world.ok("gc --keep 0");
    world.fails("update", 1, "io");
    assert_eq!(world.stdout("exec"), "1\n");
}

#[test]
fn a_damaged_artifact_is_restored_also_if_the_operator_chose_it() {
    let world = world_following();
    publish_revision(&world, "2", "");
    world.ok("update");
    world.ok("rollback");
    world.sh("chmod u+w store/current/data; echo >> store/current/data");
    world.fails("update --check", 3, "file-size");
    assert_eq!(world.ok("update")["changed"], false);
    assert_eq!((world.stdout("exec"), world.ok("status")["held"].take()), ("1\n".into(), true.into()));
}

#[test]
fn a_revocation_waits_for_no_health_check() {
    for has_earlier in [true, false] {
        let world = world_following();
        publish_revision(&world, "2", "");
        world.ok("update");
        publish_revision(&world, "3", "");
        world.ok("update --no-use");
        if !has_earlier {
            world.ok("remove 1");
        }
        revoke(&world, 2);
        succeeds(world.json("update --health").arg("gateway-install exec >> seen; true"));
        assert_eq!(
            (world.read("seen"), world.stdout("exec")),
            (if has_earlier { "1\n" } else { "" }.into(), "3\n".into())
        );
    }
}

#[test]
fn a_host_with_nothing_asks_the_health_check_again() {
    let world = World::new();
    init_repository(&world);
    publish_revision(&world, "1", "");
    publish_revision(&world, "2", "");
    fails(world.json(FOLLOW).args(["--health", "test -e fine"]), 3, "unhealthy");
    world.ok("gc");
    world.sh("touch fine; rm www/targets/*release-*");
    assert_eq!(world.ok("update")["release"], 2);
}
