//! `update` by a delta or by a chain of them, and when it takes the whole bundle.

use crate::{
    harness::{fleet::*, server::*, *},
    updates::bytes,
};
use serde_json::Value;

#[test]
fn a_delta_is_used_only_on_a_sound_base_and_judged_by_the_manifest() {
    let world = world_following();
    publish_revision(&world, "2", "");
    let whole = world.path("2.tar.zst").metadata().unwrap().len();
    world.sh("cp -a store start; cp -R www sound");
    let delta = world.sh("ls www/targets/*.delta").trim().to_owned();
    let content = liblzma::decode_all(&std::fs::read(world.path(&delta)).unwrap()[..]).unwrap();
    let mut forged = content;
    *forged.iter_mut().rfind(|byte| **byte > 0).unwrap() ^= 1;
    world.write("forged", liblzma::encode_all(&forged[..], 7).unwrap());
    for (damage, uses_delta) in [
        (":".into(), true),
        ("chmod -R u+w store; printf x | dd of=store/current/data conv=notrunc 2>&1".into(), false),
        (format!("printf xxxx | dd of={delta} bs=1 seek=100 conv=notrunc 2>&1"), false),
        (format!("truncate -s 200 {delta}"), false),
        (format!("cp forged {delta}"), false),
        (format!("rm {delta}"), false),
    ] {
        world.sh(&format!("chmod -R u+w store; rm -rf store www; cp -a start store; cp -R sound www; {damage}"));
        assert_eq!(bytes(&world.ok("update")) < whole, uses_delta, "{damage}");
        assert_eq!((world.stdout("exec --key release.pub"), world.debris()), ("2\n".into(), vec![]));
    }
}

#[test]
fn a_host_that_is_behind_follows_a_chain_of_deltas() {
    let world = world_following();
    ["2", "3", "4", "5"].into_iter().for_each(|revision| _ = publish_revision(&world, revision, "--deltas 1"));
    world.sh("cp -a store start; mkdir away; mv www/targets/*.zst away");
    assert_has(&world.stderr("update"), "as 4 deltas from 1");
    assert_eq!((world.stdout("exec --key release.pub"), world.debris()), ("5\n".into(), vec![]));
    assert_eq!(world.ok("status")["artifacts"].as_array().unwrap().len(), 2);

    world.sh("chmod -R u+w store; rm -rf store; mv start store; mv away/* www/targets");
    world.sh("for delta in www/targets/*from-3.delta; do echo damage > \"$delta\"; done");
    assert_has(&world.stderr("update"), "Taking the whole bundle");
    assert_eq!((world.stdout("exec"), world.debris()), ("5\n".into(), vec![]));
}

#[test]
fn a_chain_that_was_cut_goes_on_without_fetching_its_deltas_again() {
    let world = world_following();
    ["2", "3", "4"].into_iter().for_each(|revision| _ = publish_revision(&world, revision, "--deltas 1"));
    let (root, outage) = (world.path("www"), world.path("outage"));
    let server = Server::start(move |head, _| {
        let path = root.join(&head.split(' ').nth(1).unwrap()[1..]);
        let Ok(body) = std::fs::read(path) else { return response("404 Not Found", "", b"") };
        let is_cut = outage.exists() && head.contains("from-3.delta");
        let until_the_cut = if head.contains("\nrange:") { 0 } else { 100 };
        ranged_response(&body, head, if is_cut { until_the_cut } else { usize::MAX })
    });
    let update = format!("update --repo {}", server.url);
    world.write("outage", "");
    world.fails(&update, 1, "network");
    assert_eq!(world.stdout("exec"), "1\n");

    world.sh("rm outage");
    let earlier = server.requests().len();
    assert_eq!(world.ok(&update)["release"], 4);
    let mut fetched = server.requests().split_off(earlier);
    fetched.retain(|head| head.contains(".release-"));
    assert!(fetched.len() == 3 && fetched.iter().all(|head| head.contains("\nrange:")), "{fetched:#?}");
    assert_eq!(world.sh("find store/cache/partial-downloads -type f"), "");
}

#[test]
fn a_damaged_release_does_not_hold_up_the_next() {
    let world = world_following();
    world.sh("for bundle in www/targets/*.zst; do echo damage > \"$bundle\"; done");
    export_revision(&world, "2", "release");
    assert_has(&world.stderr("repo publish www 2.tar.zst --sign release.key"), "get no delta");
    assert_eq!(world.ok("update")["release"], 2);
}

#[test]
fn a_new_channel_gets_deltas_and_older_hosts_are_offered_none() {
    let world = world_following();
    publish_revision(&world, "2", "--channel canary");
    let index = world.sh("cat \"$(ls -t www/targets/*.index.json | head -1)\"; rm www/targets/*.zst");
    let bundle = &serde_json::from_str::<Value>(&index).unwrap()["releases"][1]["bundles"][0];
    assert_eq!(bundle["deltas"], serde_json::json!({}));
    assert_eq!(world.ok("update --channel canary")["release"], 2);
}
