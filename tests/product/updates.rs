//! `update`: channels, rollouts, revocation, and what it refuses.

use crate::{
    harness::{fleet::*, server::*, *},
    library::acquire,
};
use gateway_install::{Code, Expect, Launch, Registry, Store};
use serde_json::Value;

pub fn bytes(report: &Value) -> u64 {
    report["downloaded_bytes"].as_u64().unwrap()
}

#[test]
fn a_store_remembers_what_it_follows_and_pays_little_for_nothing_new() {
    let world = World::new();
    init_repository(&world);
    let server = Server::files(&world);
    world.fails("update", 2, "usage");
    world.fails(&format!("update --repo {}", server.url), 2, "usage");
    world.fails(&format!("update --repo {} --key release.pub", server.url), 3, "key-untrusted");
    world.fails(&format!("update --repo {} --key root.pub", server.url), 2, "release-unknown");
    publish_revision(&world, "1", "--channel canary");
    let first = world.ok(&format!("update --repo {}/ --key root.pub --channel canary", server.url));
    assert_eq!((&first["changed"], &first["release"]), (&true.into(), &1.into()));
    world.ok("repo renew www --sign release.key");
    let again = world.ok("update");
    assert!(again["changed"] == false && again["sha256"] == first["sha256"] && bytes(&again) < 1000, "{again}");

    publish_revision(&world, "2", "--channel canary");
    assert_eq!(world.ok("update --check")["release"], 2);
    let fetched = world.ok("update --no-use");
    assert!(fetched["current"] == false && bytes(&fetched) < bytes(&first) / 10, "a delta was not used: {fetched}");
    assert_eq!(world.stdout("exec"), "1\n");
    assert!(bytes(&world.ok("update")) < 1000);
    assert_eq!(world.stdout("exec --key release.pub"), "2\n");
    world.fails("--offline update", 1, "offline");
    world.fails("update --repo http://127.0.0.1:1", 1, "network");
}

#[test]
fn a_rollout_only_ever_adds_hosts() {
    let world = world_following();
    publish_revision(&world, "2", "--rollout 0");
    let mut admitted: Vec<Vec<usize>> = Vec::new();
    for rollout in [0, 30, 70, 100] {
        world.ok(&format!("repo promote www 2 --sign release.key --rollout {rollout}"));
        admitted.push(
            (0..40).filter(|host| world.ok(&format!("--store {host} {FOLLOW} --check"))["release"] == 2).collect(),
        );
    }
    assert!(
        admitted
            .windows(2)
            .all(|pair| pair[0].len() < pair[1].len() && pair[0].iter().all(|host| pair[1].contains(host))),
        "{admitted:?}"
    );
    assert_eq!((admitted[0].len(), admitted[3].len()), (0, 40));
    world.ok("update");
    world.ok("repo promote www 2 --sign release.key --rollout 0");
    assert_eq!(world.ok("update")["release"], 2);
    world.ok("repo promote www 1 --sign release.key");
    assert_eq!(world.ok("update")["release"], 1);
}

#[test]
fn a_rollback_stands_until_there_is_a_newer_release() {
    let world = world_following();
    publish_revision(&world, "2", "");
    world.ok("update");
    world.ok("keygen other");
    world.fails("rollback --key other.pub", 3, "key-untrusted");
    world.fails("use 1 --require missing", 3, "capability-missing");
    world.ok("rollback --key release.pub --sdk-rev 1");
    world.ok("repo promote www 2 --sign release.key");
    assert_eq!((world.ok("update")["changed"].take(), world.stdout("exec")), (false.into(), "1\n".into()));
    publish_revision(&world, "3", "");
    assert_eq!(world.ok("update")["release"], 3);
}

#[test]
fn a_revoked_release_is_left_and_never_launched_again() {
    let world = world_following();
    let bad = publish_revision(&world, "2", "");
    world.ok("update");
    world.ok("gc --keep 0");
    let registry = Registry::new(Store::new(world.path("store")));
    let held = acquire(&registry, &Expect::new(), &Launch::new()).unwrap();
    let mut chat = Peer::start(world.command("exec -- sh -c").arg("while read line; do echo 1; done"));
    chat.say("");

    world.ok("repo revoke www 2 --sign release.key --reason leaks");
    assert_eq!(world.ok("update")["release"], 1);
    assert_eq!((world.stdout("exec"), chat.say("")), ("1\n".into(), 1.into()));
    assert_has(&world.fails(&format!("exec --sha256 {}", text(&bad, "sha256")), 126, "revoked"), "leaks");
    for command in [
        "use 2",
        "verify --sdk-rev 2",
        "--sdk-rev 2 --from 2.tar.zst --key release.pub",
        "repo promote www 2 --sign release.key",
        "repo publish www 2.tar.zst --sign release.key",
    ] {
        world.fails(command, 3, "revoked");
    }
    world.fails("rollback", 3, "no-earlier-artifact");
    let by_digest = Expect::new().manifest_sha256(text(&bad, "manifest_sha256").parse().unwrap());
    assert_eq!(acquire(&registry, &by_digest, &Launch::new()).unwrap_err().code(), Code::Revoked);
    assert_eq!(held.spawn(|command| command).unwrap_err().code(), Code::Revoked);
    let flagged = &world.ok("status")["artifacts"][1];
    assert!(
        flagged["revoked"] == true
            && flagged["users"].as_array().unwrap().iter().any(|user| user["pid"] == chat.child.id()),
        "{flagged}"
    );

    world.ok("repo revoke www 1 --sign release.key");
    world.fails("update", 3, "revoked");
    world.fails("exec", 126, "revoked");
}

#[test]
fn an_old_a_frozen_and_a_mixed_repository_are_refused() {
    let world = world_following();
    world.sh("cp -R www old");
    publish_revision(&world, "2", "");
    world.ok("update");
    publish_revision(&world, "3", "");
    world.sh("cp -R www new");
    let refused = |damage: &str, status: i32, code: &str| {
        world.sh(&format!("rm -rf www; cp -R new www; {damage}"));
        world.fails("update", status, code);
        assert_eq!(world.stdout("exec"), "2\n");
    };
    refused("rm -rf www; cp -R old www", 3, "metadata-replayed");
    world.fails("update --repo old --key root.pub", 3, "metadata-replayed");
    // Each pattern gives the earlier file, and then the current one.
    refused("cp www/metadata/*.targets.json", 3, "metadata-invalid");
    refused("cp www/metadata/*.snapshot.json", 3, "metadata-invalid");
    refused("sed -i s/100/0/ www/targets/*.index.json", 3, "metadata-invalid");
    refused("sed -i 's/\"version\":1/\"version\":2/' www/metadata/timestamp.json", 3, "metadata-invalid");
    refused("ln -sf /dev/zero www/metadata/timestamp.json", 3, "limit-exceeded");
    refused(
        "rm www/targets/*.delta; for bundle in www/targets/*.zst; do head -c 9999 /dev/zero >> $bundle; done",
        3,
        "limit-exceeded",
    );
    refused("gateway-install repo renew www --sign release.key --expires 1s; sleep 1.1", 3, "metadata-expired");
    assert_eq!(world.ok("repo list www")["expired"], true);
    world.ok("repo renew www --sign release.key");
    assert_eq!(world.ok("update")["release"], 3);
}

#[test]
fn a_retired_key_vouches_for_nothing_new() {
    let world = world_following();
    world.ok("keygen next");
    world.sh("cp -R www stolen");
    world.fails("repo rotate www --root-key release.key --sign next.key", 3, "key-untrusted");
    world.ok("repo rotate www --root-key root.key --sign next.key");
    assert_eq!(world.ok("update")["changed"], false);
    for key in ["release", "next"] {
        assert_eq!(world.stdout(&format!("exec --key {key}.pub")), "1\n");
    }
    world.ok(&format!("--store fresh {FOLLOW}"));
    world.ok("--store fresh verify --key next.pub");
    world.fails("--store fresh verify --key release.pub", 3, "key-untrusted");

    export_revision(&world, "2", "release");
    world.fails("repo publish www 2.tar.zst --sign release.key", 3, "key-retired");
    world.fails("repo publish www 2.tar.zst --sign next.key", 3, "key-untrusted");
    world.fails("--sdk-rev 2 --from 2.tar.zst --key release.pub", 3, "key-retired");
    for _ in 0..5 {
        world.ok("repo publish stolen 2.tar.zst --sign release.key");
    }
    world.fails("update --repo stolen", 3, "metadata-invalid");
    assert_eq!(world.ok("update")["release"], 1);
}

#[test]
fn nobody_builds_twice() {
    let world = World::new();
    init_repository(&world);
    let pin = world.pinned_sdk();
    let built = world.ok("--store ci --sdk-rev v1");
    world.ok("--store ci export --sign release.key --out v1.tar.zst --fast");
    world.ok("repo publish www v1.tar.zst --sign release.key --channel builds");
    let taken = world.ok("--sdk-rev v1 --repo www --key root.pub");
    // Only a sandboxed build is taken for a pin's.
    if world.machine == Machine::WithoutSandbox {
        return assert_eq!(taken["built"], true);
    }
    assert_eq!(
        (&taken["built"], &taken["release"], &taken["manifest_sha256"]),
        (&false.into(), &1.into(), &built["manifest_sha256"])
    );
    world.fails("--store other --sdk-rev v1 --repo www --key release.pub", 3, "key-untrusted");

    publish_revision(&world, "1", "");
    world.ok(&format!("--store follower {FOLLOW}"));
    assert_eq!(world.ok("--store follower --sdk-rev v1")["built"], false);
    world.edit(&pin, "[build]", "[build]\nrustflags = [\"--cfg\", \"other\"]");
    assert_eq!(world.ok("--store follower --sdk-rev v1")["built"], true);
    assert_eq!(world.ok("--store other --sdk-rev v1 --repo missing --key root.pub")["built"], true);
}

#[test]
fn a_revocation_is_told_and_gc_keeps_no_place_for_it() {
    let world = world_following();
    publish_revision(&world, "2", "");
    let bad = world.ok("update");
    world.ok("repo revoke www 2 --sign release.key --reason leaks");
    assert_has(&world.fails("update --check", 3, "revoked"), "was revoked: release 2, leaks");
    assert_has(&world.stderr("update"), "was revoked: release 2, leaks");
    publish_revision(&world, "3", "");
    let never_used = world.ok("update --no-use");
    world.ok("repo revoke www 3 --sign release.key");
    world.ok("update");
    world.ok("gc");
    assert!(!path_of(&bad, "path").exists() && !path_of(&never_used, "path").exists());
}

#[test]
fn a_host_leaves_a_revoked_release_even_if_the_next_one_cannot_be_had() {
    let world = world_following();
    publish_revision(&world, "2", "--deltas 0");
    let damaged = world.ok("update");
    publish_revision(&world, "3", "--deltas 0");
    publish_revision(&world, "4", "--deltas 0");
    world.ok("update");
    world.ok("repo revoke www 4 --sign release.key --reason leaks");
    std::os::unix::fs::symlink(path_of(&damaged, "path"), world.path("second")).unwrap();
    world.sh("chmod -R u+w second/; echo >> second/data; mkdir away; mv www/targets/*release-3* away");
    world.fails("update", 3, "bundle-missing");
    assert_eq!(world.stdout("exec"), "1\n");
    assert_has(&world.stdout("log"), "(release 4, leaks)");

    // That was no operator's choice, so the host goes on to the channel's release.
    world.sh("mv away/* www/targets");
    assert_eq!(world.ok("update")["release"], 3);
}

#[test]
fn a_check_says_that_a_revoked_artifact_would_be_left() {
    let world = World::new();
    init_repository(&world);
    world.adopt("0");
    publish_revision(&world, "1", "");
    assert!(world.ok(FOLLOW).get("revoked").is_none());
    world.ok("repo revoke www 1 --sign release.key --reason leaks");
    let checked = failure(&mut world.json("update --check"), 3, "revoked");
    assert_eq!((&checked["changed"], text(&checked, "revoked")), (&true.into(), "release 1, leaks"));
    assert_eq!(world.ok("update")["sdk_rev"], "0");
}

#[test]
fn fetching_from_another_channel_does_not_move_the_host_there() {
    let world = world_following();
    publish_revision(&world, "2", "--channel canary");
    assert_eq!(world.ok("update --no-use --channel canary")["release"], 2);
    assert_eq!(world.ok("update")["release"], 1);
    world.ok(&format!("--store new {FOLLOW} --no-use --channel canary"));
    assert_eq!(world.ok("--store new update")["release"], 2);
}

#[test]
fn a_host_that_only_fetches_cannot_switch_to_a_revoked_release() {
    let world = world_following();
    publish_revision(&world, "2", "");
    world.ok("update --no-use");
    publish_revision(&world, "3", "");
    for release in [1, 2] {
        world.ok(&format!("repo revoke www {release} --sign release.key"));
    }
    assert!(world.ok("update --no-use")["revoked"].is_string());
    world.fails("use 2", 3, "revoked");
    // It had nothing to go back to.
    assert_eq!(world.stdout("exec"), "3\n");
}

#[test]
fn a_new_key_also_vouches_for_what_a_host_may_go_back_to() {
    let world = world_following();
    publish_revision(&world, "2", "");
    world.ok("update");
    world.ok("rollback");
    world.ok("keygen next");
    world.ok("repo rotate www --root-key root.key --sign next.key");
    world.ok("update");
    assert_eq!(world.stdout("exec --key next.pub"), "1\n");
    world.ok("use 2 --key next.pub");
}

#[test]
fn an_update_that_leaves_a_new_host_with_nothing_fails_and_says_why() {
    let world = World::new();
    init_repository(&world);
    publish_revision(&world, "1", "--rollout 0");
    assert_has(&world.fails(FOLLOW, 4, "absent"), "rolled out to 0% of hosts");
    world.ok("repo revoke www 1 --sign release.key");
    assert_has(&world.fails("update", 4, "absent"), "was revoked");
    publish_revision(&world, "2", "");
    assert_eq!(world.ok("update")["release"], 2);
    world.ok("repo revoke www 2 --sign release.key");
    world.sh("rm store/current");
    world.fails("update", 3, "store-damaged");
}

#[test]
fn update_and_status_say_where_a_host_stands() {
    let world = world_following();
    assert_eq!(world.ok("status")["channel"], "stable");
    assert_eq!(world.stderr("update"), "Already up to date\n");
    publish_revision(&world, "2", "--rollout 0");
    assert_has(&world.stderr("update"), "Release 2 is rolled out to 0% of hosts");
    world.ok("repo promote www 2 --sign release.key");
    assert_has(&world.stderr("update"), "Switched from 1 to 2");
    let next = world.ok("keygen next");
    world.ok("repo rotate www --root-key root.key --sign next.key");
    assert_has(&world.stderr("update"), &format!("need {}", text(&next, "fingerprint")));
    assert_eq!(world.stderr("update"), "Already up to date\n");
}
