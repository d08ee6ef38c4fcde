//! Which hosts get a release, and the operator's say in it.

use crate::harness::{fleet::*, *};
use serde_json::json;
use std::collections::BTreeSet;

#[test]
fn a_halted_rollout_gives_the_release_to_no_further_host() {
    let world = world_following();
    publish_revision(&world, "2", "");
    publish_revision(&world, "3", "");
    revoke(&world, 3);
    world.ok("repo promote www 2 --rollout 0 --sign release.key");
    assert_eq!(world.ok("update")["release"], 1);
    let channel = &world.ok("repo list www")["channels"][0];
    assert_eq!((&channel["release"], &channel["otherwise"]), (&json!(2), &json!([{ "release": 1, "rollout": 100 }])));
}

#[test]
fn copies_of_one_store_spread_over_a_rollout_and_each_keeps_its_place() {
    let world = world_following();
    publish_revision(&world, "2", "--rollout 50");
    let releases = |choose: &dyn Fn(usize) -> String| -> Vec<u64> {
        (0..24).map(|host| world.ok(&format!("update --check {}", choose(host)))["release"].as_u64().unwrap()).collect()
    };
    let by_name = releases(&|host| format!("--host-id pod-{host}"));
    assert_eq!(BTreeSet::from_iter(by_name.clone()), [1, 2].into());
    assert_eq!(BTreeSet::from_iter(releases(&|_| String::new())).len(), 1);

    // The store was made under another host name. Only the id makes up for the names that this test can't give.
    let with_ids = |first_name: &str| {
        releases(&|host| {
            world.write("store/host-id", host.to_string());
            world.write("store/host-name", first_name);
            String::new()
        })
    };
    assert_ne!(with_ids("the builder"), with_ids(&world.sh("uname -n")));

    let outside = by_name.iter().position(|release| *release == 1).unwrap();
    world.ok(&format!("update --host-id pod-{outside}"));
    assert_eq!(BTreeSet::from_iter(with_ids("the builder")), [1].into());
}

#[test]
fn a_named_release_is_taken_exactly_and_stays_until_the_channel_moves_on() {
    let world = World::new();
    init_repository(&world);
    publish_revision(&world, "1", "--channel builds --rollout 0");
    assert_eq!(world.ok(&format!("{FOLLOW} --release 1"))["release"], 1);
    publish_revision(&world, "2", "");
    assert_eq!(world.ok("update")["release"], 2);
    world.fails("update --release 3", 2, "release-unknown");
    world.ok("update --release 1");
    assert_eq!(world.ok("update")["sdk_rev"], "1");
    publish_script(&world, "3", "kill -s SEGV $$");
    world.fails(&format!("--store image {FOLLOW} --release 3"), 3, "cannot-start");
    world.fails("--store image verify", 4, "absent");
    publish_revision(&world, "4", "");
    assert_eq!(world.ok("update")["release"], 4);
}

#[test]
fn a_choice_stays_also_in_a_store_that_switches_by_hand() {
    let world = world_following();
    publish_revision(&world, "2", "");
    for command in ["update --no-use", "use 2", "rollback"] {
        world.ok(command);
    }
    assert_has(text(&world.ok("update"), "reason"), "moved this store off release 2");
    assert_eq!(world.stdout("exec"), "1\n");
}

#[test]
fn a_new_host_takes_an_older_release_while_the_latest_cannot_be_had() {
    let world = world_following();
    publish_revision(&world, "2", "");
    publish_revision(&world, "3", "");
    world.sh("rm www/targets/*release-3*");
    for (store, runs) in [("store", "1\n"), ("new", "2\n")] {
        world.fails(&format!("--store {store} {FOLLOW}"), 3, "bundle-missing");
        assert_eq!(world.stdout(&format!("--store {store} exec")), runs);
    }
}
