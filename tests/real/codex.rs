//! The real SDK's published binaries.

use crate::harness::{outside::*, *};
use serde_json::{Value, json};
use std::{fs, os::unix::fs::FileExt};

fn adopt(world: &World, version: &str) -> Value {
    succeeds(world.json(&format!("adopt --bin bin/codex --sdk-rev {version}")).arg(input(&format!("codex-{version}"))))
}

#[test]
fn it_is_adopted_and_every_change_to_it_is_refused() {
    let world = World::new();
    let good = adopt(&world, "0.177.4");
    let checksum = text(&good, "sha256");
    assert!(world.sh("sha256sum store/current/bin/codex").starts_with(checksum));
    let trusts = [
        String::new(),
        format!("--sha256 {checksum}"),
        format!("--manifest-sha256 {}", text(&good, "manifest_sha256")),
    ];
    let flip = |name: &str| {
        let file = fs::File::options().read(true).write(true).open(world.path("store/current/bin").join(name)).unwrap();
        let (mut byte, offset) = ([0], file.metadata().unwrap().len() * 2 / 3);
        file.read_exact_at(&mut byte, offset).and_then(|()| file.write_all_at(&[byte[0] ^ 1], offset)).unwrap();
    };
    let damages: [&dyn Fn(); 5] = [
        &|| flip("codex"),
        &|| _ = world.sh("truncate -s -1 store/current/bin/codex"),
        &|| flip("codex-code-mode-host"),
        &|| world.write("store/current/bin/bwrap", ""),
        &|| _ = world.sh("rm store/current/codex-path/rg"),
    ];
    for damage in damages {
        trusts.iter().for_each(|trust| _ = world.ok(&format!("verify {trust}")));
        damage();
        for trust in &trusts {
            assert_eq!(world.command(&format!("verify {trust}")).output().unwrap().status.code(), Some(3));
        }
        adopt(&world, "0.177.4");
    }

    // Other bytes, under a manifest that is true of them in all but the checksum.
    flip("codex");
    let old = stdout(world.program("b3sum").arg("--no-names").arg(input("codex-0.177.4/bin/codex")));
    world.edit("store/current/manifest.toml", old.trim(), world.sh("b3sum --no-names store/current/bin/codex").trim());
    let name = format!("artifacts/{}-{}", &checksum[..16], &sha256(world.read("store/current/manifest.toml"))[..32]);
    world.sh(&format!("cd store; mv $(readlink current) {name}; ln -sfn {name} current"));
    world.fails(&format!("verify {}", trusts[1]), 3, "checksum-mismatch");
    world.fails(&format!("verify {}", trusts[2]), 3, "manifest-mismatch");
}

#[test]
fn an_old_version_keeps_serving_while_a_new_one_is_adopted() {
    let world = World::new();
    let old = adopt(&world, "0.162.0");
    offline_home(&world);
    world.sh("mkdir work");
    let start = |version: &str| {
        let exec = "exec env -i HOME=\"$HOME\" PATH=\"$PATH\" TMPDIR=\"$TMPDIR\" gateway-install --store ../store exec --home ../home";
        let mut executor = Peer::start(&mut loopback_only(
            &world,
            &format!("cd work; {exec} -- app-server --strict-config 2>/dev/null"),
        ));
        assert_has(
            text(
                &executor.call("initialize", json!({ "clientInfo": { "name": "test", "version": "0" } })),
                "userAgent",
            ),
            version,
        );
        executor
    };
    let mut executor = start("0.162.0");
    let first = executor.call("thread/start", json!({}));

    adopt(&world, "0.177.4");
    assert_has(&world.stdout("gc --keep 0"), &format!("in use by pid {}", executor.child.id()));
    assert_ne!(executor.call("thread/start", json!({}))["thread"]["id"], first["thread"]["id"]);
    assert_eq!(fs::read_link(format!("/proc/{}/exe", executor.child.id())).unwrap(), path_of(&old, "executable"));
    drop(start("0.177.4"));
    drop(executor);
    world.ok("gc --keep 0");
    assert!(!path_of(&old, "path").exists());
}

#[test]
fn stock_versions_get_their_known_verdicts_twenty_times() {
    let mut world = World::new();
    let probe = |world: &World, version: &str, options: &str| {
        let mut command =
            loopback_only(world, &format!("exec gateway-install --json probe \"$SDK\" --capability {options}"));
        command.env("SDK", input(&format!("codex-{version}/bin/codex")));
        command
    };
    for machine in [Machine::AsItIs, Machine::WithoutNamespaces].repeat(10) {
        world.machine = machine;
        for version in ["0.147.0", "0.177.4"] {
            assert_has(
                &fails(&mut probe(&world, version, COMPACTION), 3, "capability-failed"),
                "compaction went to the previous model",
            );
            succeeds(&mut probe(&world, version, &format!("{COMPACTION} --control")));
        }
        succeeds(&mut probe(&world, "0.147.0", ROLES));
        assert_has(
            &fails(&mut probe(&world, "0.177.4", ROLES), 3, "capability-failed"),
            "ignored its role's context window",
        );
    }
    succeeds(&mut probe(&world, "0.177.4", &format!("{ROLES} --control")));
}
