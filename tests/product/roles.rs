//! Root keys, the release key and the renew key, and who may hold them.

use crate::harness::{fleet::*, *};
use serde_json::Value;

fn keygen(world: &World, keys: &[&str]) {
    keys.iter().for_each(|key| _ = world.ok(&format!("keygen {key}")));
}

#[test]
fn the_renew_key_moves_the_expiry_and_nothing_else() {
    let world = world_following();
    keygen(&world, &["renew", "other"]);
    world.fails("repo renew www --sign renew.key", 3, "key-untrusted");
    world.ok("repo rotate www --root-key root.key --sign release.key --renew-key renew.pub");
    let expires = world.ok("repo renew www --sign renew.key --expires 90d")["expires"].take();
    world.ok("update");
    assert_eq!(world.ok("status")["expires"], expires);
    export_revision(&world, "2", "renew");
    for change in
        ["publish www 2.tar.zst", "promote www 1", "revoke www 1", "prune www --keep 0", "remove-channel www stable"]
    {
        assert_has(&world.fails(&format!("repo {change} --sign renew.key"), 3, "key-untrusted"), "its renew key");
    }
    world.fails("--sdk-rev 2 --from 2.tar.zst --key root.pub", 3, "key-untrusted");
    assert_has(&world.stderr("repo renew www --sign renew.key --expires 900d"), "only the release key can renew those");

    publish_revision(&world, "3", "");
    world.ok("repo rotate www --root-key root.key --sign release.key --renew-key other.pub");
    world.fails("repo renew www --sign renew.key", 3, "key-retired");
    world.ok("repo renew www --sign other.key");
    assert_eq!(world.ok("update")["release"], 2);
}

#[test]
fn two_of_three_root_keys_replace_a_lost_one_and_hosts_change_nothing() {
    let world = World::new();
    keygen(&world, &["root", "b", "c", "d", "release", "next"]);
    let three = "--root-key root.key --root-key b.key --root-key c.key --sign release.key";
    world.fails(&format!("repo init www {three} --root-threshold 4"), 2, "usage");
    world.ok(&format!("repo init www {three} --root-threshold 2"));
    publish_revision(&world, "1", "");
    world.ok(FOLLOW);
    let before = snapshot(&world.path("www"));
    for too_few in ["b.key", "b.key --root-key b.key", "b.key --root-key d.key"] {
        assert_has(
            &world.fails(&format!("repo rotate www --root-key {too_few} --sign next.key"), 3, "key-untrusted"),
            "needs 2",
        );
    }
    assert_eq!(snapshot(&world.path("www")), before);

    let replace = "--root-key b.key --root-key c.key --new-root-key c.key --new-root-key d.key --sign next.key";
    world.ok(&format!("repo rotate www {replace}"));
    world.fails("repo rotate www --root-key root.key --root-key b.key --sign next.key", 3, "key-untrusted");
    export_revision(&world, "2", "next");
    world.ok("repo publish www 2.tar.zst --sign next.key");
    for (store, key) in [("store", "root"), ("late", "root"), ("new", "d")] {
        world.ok(&format!("--store {store} update --repo www --key {key}.pub"));
        for key in ["root", "d"] {
            assert_eq!(world.stdout(&format!("--store {store} exec --key {key}.pub")), "2\n");
        }
    }
}

#[test]
fn a_launch_by_the_root_key_takes_the_current_release_key_and_trusts_no_file_of_the_store() {
    let world = world_following();
    keygen(&world, &["next", "intruder", "intruders-root"]);
    export_revision(&world, "old", "release");
    world.ok("--sdk-rev old --from old.tar.zst --key root.pub --no-use");
    world.ok("verify --sdk-rev old --key root.pub");
    world.ok("repo rotate www --root-key root.key --sign next.key");
    world.ok("update");
    assert_eq!(world.stdout("exec --key root.pub"), "1\n");
    world.fails("verify --sdk-rev old --key root.pub", 3, "key-untrusted");

    export_revision(&world, "forged", "intruder");
    world.ok("--sdk-rev forged --from forged.tar.zst --key intruder.pub");
    world.ok("repo init theirs --root-key intruders-root.key --root-key root.key --sign intruder.key");
    for _ in 0..3 {
        world.ok("repo rotate theirs --root-key intruders-root.key --sign intruder.key");
    }
    // It names the host's root key, which has not signed it.
    let theirs = Value::from(world.read("theirs/metadata/4.root.json"));
    let mut kept: Value = serde_json::from_str(&world.read("store/roots.json")).unwrap();
    let own = kept["roots"].as_array().unwrap().clone();
    for roots in [vec![theirs.clone()], [own, vec![theirs]].concat()] {
        kept["roots"] = roots.into();
        world.write("store/roots.json", kept.to_string());
        world.fails("exec --key root.pub", 126, "key-untrusted");
    }
}

/// The release key is now `next`, and `stolen` is the repository from before.
fn world_after_a_killed_rotation() -> World {
    let world = world_following();
    keygen(&world, &["next"]);
    world.sh("cp -R www stolen");
    world.ok("repo rotate www --root-key root.key --sign next.key");
    // So it stands after a kill before the last step.
    world.sh("rm www/metadata/3.root.json");
    world
}

#[test]
fn a_retired_key_is_worthless_although_the_root_still_names_it() {
    let world = world_after_a_killed_rotation();
    assert_has(&world.stderr("update"), "was retired");
    assert_has(&world.stderr("repo renew www --sign next.key"), "still names a retired key");
    world.ok("repo revoke stolen 1 --sign release.key");
    world.sh("cp -R www sound; cp -R stolen/. www");
    world.fails("update", 3, "key-retired");
    assert_eq!(world.stdout("exec --key root.pub"), "1\n");

    world.sh("rm -r www; mv sound www");
    world.ok("update");
    world.ok("repo rotate www --root-key root.key --sign next.key");
    assert_eq!(world.ok("repo list www")["release_keys"].as_array().unwrap().len(), 1);
}

#[test]
fn a_reading_that_fails_leaves_a_host_no_timestamp_of_a_retired_key() {
    let world = world_after_a_killed_rotation();
    world.ok("update");
    // Its version is later than the sound one's, and the lists that it names are not served.
    world.ok("repo revoke stolen 1 --sign release.key");
    world.sh("cp www/metadata/timestamp.json sound; cp stolen/metadata/timestamp.json www/metadata");
    assert!(!world.command("update").output().unwrap().status.success());
    world.sh("cp sound www/metadata/timestamp.json");
    assert_eq!(world.ok("update")["release"], 1);
}

#[test]
fn what_a_signing_program_returns_is_checked_before_anything_is_written() {
    let world = world_following();
    export_revision(&world, "2", "release");
    let files = || world.sh("find www -type f | sort; cat www/metadata/timestamp.json");
    let before = files();
    for (signing, cause) in [
        ("head -c 64 /dev/zero", "no signature of the message"),
        ("echo c2lnbmF0dXJl", "13 bytes of text"),
        ("echo the token is locked >&2; exit 1", "the token is locked"),
    ] {
        world.script("signer", &format!("[ $1 = sign ] || exec cat release.pub\n{signing}"));
        for args in [
            "repo publish www 2.tar.zst",
            "repo revoke www 1",
            "repo rotate www --root-key root.key",
            "export --out new",
        ] {
            assert_has(&world.fails(&format!("{args} --sign exec:signer"), 1, "signer-failed"), cause);
        }
    }
    assert!(files() == before && !world.path("new").exists());
    let mut no_agent = world.json("repo renew www --sign agent:release.pub");
    assert_has(&fails(no_agent.env_remove("SSH_AUTH_SOCK"), 1, "signer-failed"), "SSH_AUTH_SOCK");
}

#[test]
fn a_root_key_signs_no_executable() {
    let world = world_following();
    export_revision(&world, "2", "root");
    world.fails("--sdk-rev 2 --from 2.tar.zst --key root.pub", 3, "key-untrusted");
    world.sh("mv store/roots.json .");
    world.ok("--sdk-rev 2 --from 2.tar.zst --key root.pub");
    world.sh("mv roots.json store");
    world.fails("exec --key root.pub", 126, "key-untrusted");
}
