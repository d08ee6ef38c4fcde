//! What upstream's code can reach.

#![cfg(target_os = "linux")]

use crate::harness::{prying::*, *};

/// A world for each way in which this machine can confine a build.
fn confining_worlds() -> Vec<World> {
    let machines =
        [Machine::of_this_run(), Machine::WithoutNamespaces].into_iter().filter(|machine| machine.has_sandbox());
    let world_on = |machine| {
        let mut world = World::new();
        world.machine = machine;
        world
    };
    machines.map(world_on).collect()
}

#[test]
fn scripts_macros_commands_and_checks_reach_nothing_but_their_own() {
    for world in confining_worlds() {
        let prying = Prying::pin(&world);
        assert_eq!(prying.install(&world, "gateway-install"), "looked", "{:?}", world.machine);
        assert!(!prying.was_contacted());
        assert_has(&world.read("store/current/manifest.toml"), "[sandbox]\nused = true\nnetwork = false\nread = []");
    }
}

#[test]
fn without_a_sandbox_a_build_is_refused_unless_asked_for_and_that_is_recorded() {
    let mut world = World::new();
    world.machine = Machine::WithoutSandbox;
    let prying = Prying::pin(&world);
    let by_default = |args: &str| {
        let mut command = world.json(args);
        command.env_remove("GATEWAY_NO_SANDBOX");
        command
    };
    assert_has(&fails(&mut by_default("--sdk-rev v1"), 1, "sandbox-missing"), "--no-sandbox");
    assert!(!prying.was_contacted());
    // This also shows that every try can succeed.
    assert_eq!(prying.install(&world, "env -u GATEWAY_NO_SANDBOX gateway-install --no-sandbox"), UNCONFINED);
    assert!(prying.was_contacted());
    assert_has(&world.read("store/current/manifest.toml"), "[sandbox]\nused = false");
    fails(&mut by_default("--sdk-rev v1"), 1, "sandbox-missing");
    fails(&mut by_default(&format!("probe store/current/bin/tiny --capability {ROLES}")), 1, "sandbox-missing");
    succeeds(&mut by_default("--sdk-rev sample"));
}

#[test]
fn a_pin_grants_the_network_or_a_path_and_the_release_says_so() {
    for world in confining_worlds() {
        let prying = Prying::pin(&world);
        world.edit(&prying.pin, "[build]", "[build]\nsandbox = { network = true, read = [\"~/notes\"] }");
        world.edit("tools/look", "dial own ||", ": ||");
        assert_eq!(prying.install(&world, "gateway-install"), "home tcp looked", "{:?}", world.machine);
        assert_has(&world.read("store/current/manifest.toml"), "used = true\nnetwork = true\nread = [\"~/notes\"]");
        world.ok("export --sign release.key --out sdk.tar.zst");
        let bundle = std::fs::read(world.path("sdk.tar.zst")).unwrap();
        let granted =
            &crate::bundles::statement(&bundle)["predicate"]["buildDefinition"]["externalParameters"]["sandbox"];
        assert_eq!(*granted, serde_json::json!({ "used": true, "network": true, "read": ["~/notes"] }));
    }
}

#[test]
fn a_probed_executable_is_confined_too() {
    for world in confining_worlds() {
        let prying = Prying::pin(&world);
        world.script("dist/sdk", "echo \"reached: $(look)\" >&2");
        assert_has(
            &world.fails(&format!("probe dist/sdk --capability {ROLES}"), 1, "probe-inconclusive"),
            "reached: looked",
        );
        let adopt = format!("adopt dist --bin sdk --sdk-rev 1 --capability {ROLES}");
        assert_has(&world.fails(&adopt, 3, "capability-failed"), "reached: looked");
        assert!(!prying.was_contacted());
    }
}

#[test]
fn a_link_that_a_build_leaves_does_not_bring_a_hidden_file_into_the_artifact() {
    for world in confining_worlds() {
        world.ok("keygen release");
        write_upstream(&world, "", &[]);
        let pin = pin_upstream(&world);
        world.edit(
            &pin,
            "[build]",
            &format!("[build]\nafter = [[\"ln\", \"-s\", {:?}, \"extra\"]]", world.path("release.key")),
        );
        assert_eq!(world.command("--sdk-rev v1").output().unwrap().status.code(), Some(3));

        let swap = format!(
            "\"$@\" || exit; for made in \"$CARGO_HOME\"/src/target/release/build/tiny/*/out/tiny; do [ ! -f \"$made\" ] || ln -sf {:?} \"$made\"; done",
            world.path("tools/look")
        );
        world.script("tools/look", "echo outside");
        world.script("upstream/wrap", &swap);
        world.release("v2", &[(".cargo/config.toml", "[build]\nrustc-wrapper = \"./wrap\"\n")]);
        world.ok("pin --sdk-rev v2 --source upstream");
        world.fails("--sdk-rev v2", 3, "path-unsafe");
        world.fails("verify", 4, "absent");
    }
}

#[test]
fn a_proxys_login_stays_outside_however_the_address_is_spelled() {
    let world = World::new();
    let script = script_that_runs("look.sh");
    write_upstream(
        &world,
        "",
        &[("build.rs", &script), ("look.sh", "echo $HTTPS_PROXY $ALL_PROXY"), ("src/main.rs", PRINTS_WHAT_WAS_SEEN)],
    );
    let pin = pin_upstream(&world);
    world.edit(&pin, "[build]", "[build]\nsandbox = { network = true }");
    let mut install = world.json("--offline --sdk-rev v1");
    succeeds(
        install
            .env("HTTPS_PROXY", "user:hunter2@proxy.invalid:9")
            .env("ALL_PROXY", "http://user:hun/ter2@proxy.invalid"),
    );
    assert_eq!(world.stdout("exec"), "proxy.invalid:9 http://proxy.invalid\n");
}

#[test]
fn a_socket_in_a_folder_that_is_shown_cannot_be_reached() {
    const CONNECTS: &str = r#"#include <stdio.h>
        #include <string.h>
        #include <sys/socket.h>
        #include <sys/un.h>
        int main(int count, char **words) {
            struct sockaddr_un address = { AF_UNIX };
            snprintf(address.sun_path, sizeof address.sun_path, "%s.sock", words[0]);
            int failed = connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *) &address, sizeof address);
            fputs(failed ? "kept out" : "connected", stderr);
        }"#;
    for world in confining_worlds() {
        world.adopt_c("1", CONNECTS);
        let _server = std::os::unix::net::UnixListener::bind(world.path("native/sdk.sock")).unwrap();
        assert_eq!(world.sh("native/sdk 2>&1"), "connected");
        let message = world.fails(&format!("probe native/sdk --capability {ROLES}"), 1, "probe-inconclusive");
        assert_has(&message, "kept out");
    }
}
