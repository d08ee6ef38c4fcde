//! `log`, `remove`, and what `status` knows of an artifact's past.

use crate::harness::{fleet::*, *};

#[test]
fn the_log_shows_every_change_and_is_only_appended_to() {
    let world = World::new();
    init_repository(&world);
    let first = world.adopt("0");
    publish_revision(&world, "1", "");
    world.ok("update --repo www --key root.pub");
    let so_far = world.read("store/journal") + "{\"cut short";
    world.write("store/journal", &so_far);
    let current = &world.ok("status")["artifacts"][0];
    assert_eq!((&current["release"], &current["signed_by"]), (&1.into(), &world.ok("repo list www")["release_keys"]));
    assert!(text(current, "installed").ends_with('Z') && current["target"].is_string());

    for command in ["rollback", "use 1", "repo revoke www 1 --sign release.key", "update", "remove 1"] {
        world.ok(command);
    }
    world.adopt("2");
    world.ok("gc --keep 0");
    let log = world.ok("log");
    let events = log["events"].as_array().unwrap();
    let shown: Vec<String> =
        events.iter().map(|event| format!("{} {}", text(event, "action"), text(event, "sdk_rev"))).collect();
    assert_eq!(
        shown.join(", "),
        "install 0, switch 0, install 1, switch 1, rollback 0, switch 1, revoke 1, rollback 0, remove 1, install 2, switch 2, remove 0"
    );
    assert_eq!(events[0]["manifest_sha256"], first["manifest_sha256"]);
    assert_eq!(
        (text(&events[2], "user"), path_of(&events[2], "source")),
        (world.sh("id -un").trim(), world.path("www"))
    );
    assert!(world.read("store/journal").starts_with(&so_far));
}

#[test]
fn remove_takes_one_artifact_that_nothing_needs() {
    let world = World::new();
    let old = world.adopt("1");
    let mut executor = Peer::start(world.command("exec -- sh -c").arg("echo 1; read line"));
    executor.hear();
    world.fails("remove 1", 3, "in-use");
    world.adopt("2");
    assert_has(&world.fails("remove 1", 3, "in-use"), &executor.child.id().to_string());
    assert!(text(&world.ok("status")["artifacts"][1]["users"][0], "started").ends_with('Z'));
    drop(executor);
    world.ok(&format!("remove {}", text(&old, "sha256")));
    assert!(!path_of(&old, "path").exists() && world.debris().is_empty());
    world.fails("remove 1", 3, "not-installed");
}

#[test]
fn a_revision_that_starts_another_artifacts_digest_removes_neither() {
    let world = World::new();
    let first = world.adopt("1");
    let digits = &text(&first, "sha256")[..4];
    world.adopt(digits);
    world.adopt("3");
    assert_has(&world.fails(&format!("remove {digits}"), 2, "usage"), "longer digest");
    assert_eq!(world.ok("status")["artifacts"].as_array().unwrap().len(), 3);
}
