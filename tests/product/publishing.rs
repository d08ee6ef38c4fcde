//! What an operator does to a repository.

use crate::harness::{fleet::*, *};
use std::process::Stdio;

#[test]
fn init_needs_two_keys_and_never_starts_over() {
    let world = World::new();
    init_repository(&world);
    let before = snapshot(&world.path("www"));
    world.fails("repo init www --root-key root.key --sign release.key", 2, "already-exists");
    world.fails("repo init other --root-key root.key --sign root.key", 2, "usage");
    world.fails("repo renew www --sign root.key", 3, "key-untrusted");
    world.fails("repo revoke www 1 --sign release.key", 2, "release-unknown");
    world.fails("repo renew www --sign release.key --expires 0s", 2, "usage");
    assert_eq!(snapshot(&world.path("www")), before);
    assert_eq!(world.sh("grep -rl PRIVATE www || true"), "");
}

#[test]
fn publish_takes_only_what_is_vouched_for_and_signs_it() {
    let world = World::new();
    init_repository(&world);
    world.ok("keygen builder");
    let exported = export_revision(&world, "1", "builder");
    // One frame for all, as other tools and 0.1.0 write it.
    world.write(
        "plain.tar.zst",
        zstd::encode_all(zstd::Decoder::new(std::fs::File::open(world.path("1.tar.zst")).unwrap()).unwrap(), 1)
            .unwrap(),
    );
    world.fails("repo publish www 1.tar.zst --sign release.key", 3, "key-untrusted");
    world.fails("repo publish www 1.tar.zst plain.tar.zst --sign release.key --key builder.pub", 2, "usage");
    let by_digest = format!("plain.tar.zst --manifest-sha256 {}", text(&exported, "manifest_sha256"));
    world.sh("cp -R www empty");
    for vouched in ["1.tar.zst --key builder.pub", &by_digest] {
        world.sh("rm -r www; cp -R empty www");
        let published = world.ok(&format!("repo publish www {vouched} --sign release.key --fast"));
        assert_eq!((&published["release"], &published["channel"]), (&1.into(), &"stable".into()));
        let copy = world.sh("ls www/targets/*.release-1-*.tar.zst");
        assert_eq!(world.ok(&format!("verify {copy} --key release.pub"))["sha256"], exported["sha256"]);
    }
    assert_eq!(world.ok("repo revoke www 1 --sign release.key")["revoked"], serde_json::json!([1]));
    assert_has(&world.stdout("repo list www --key root.pub"), "channel stable: every release was revoked");
}

#[test]
fn publishers_at_once_lose_no_release() {
    let world = World::new();
    init_repository(&world);
    let revisions = ["1", "2", "3", "4"];
    for revision in revisions {
        export_revision(&world, revision, "release");
    }
    let start = |revision| {
        world
            .command(&format!("-q repo publish www {revision}.tar.zst --sign release.key --fast"))
            .stdout(Stdio::null())
            .spawn()
            .unwrap()
    };
    for mut publisher in revisions.map(start) {
        assert!(publisher.wait().unwrap().success());
    }
    let listed = world.ok("repo list www --key root.pub");
    let mut published: Vec<&str> =
        listed["releases"].as_array().unwrap().iter().map(|release| text(&release["bundles"][0], "sdk_rev")).collect();
    published.sort_unstable();
    assert_eq!((published, &listed["channels"][0]["release"]), (revisions.into(), &4.into()));
}

#[test]
fn a_publisher_does_not_sign_what_someone_else_has_put_in_the_folder() {
    let world = World::new();
    init_repository(&world);
    world.ok("keygen other");
    world.ok("keygen intruder");
    // Midway through a rotation a root names both keys, and the first of them has signed the rest.
    world.ok("repo init forged --root-key other.key --sign intruder.key");
    world.sh("cp -R forged turned");
    world.ok("repo rotate turned --root-key other.key --sign release.key");
    world.sh("cp turned/metadata/2.root.json forged/metadata");
    world.fails("repo renew forged --sign release.key", 3, "metadata-invalid");
    world.fails("repo rotate forged --root-key root.key --sign release.key", 3, "key-untrusted");
    world.ok("repo rotate forged --root-key other.key --sign release.key");
    world.ok("repo renew forged --sign release.key");
}

#[test]
fn only_the_operator_brings_the_expiry_nearer() {
    let world = World::new();
    init_repository(&world);
    let renew =
        |options: &str| text(&world.ok(&format!("repo renew www --sign release.key {options}")), "expires").to_owned();
    let far = renew("--expires 365d");
    publish_revision(&world, "1", "");
    assert_eq!(renew(""), far);
    let near = renew("--expires 1h");
    assert!(near < renew("") && renew("") < far);
}

#[test]
#[cfg(target_os = "linux")]
fn a_likely_slip_in_publishing_is_pointed_out() {
    let world = World::new();
    init_repository(&world);
    export_revision(&world, "1", "release");
    let target = export_foreign(&world);
    let publish = |args: &str| world.stderr(&format!("repo publish www {args} --sign release.key"));

    assert_has(&publish("1.tar.zst foreign.tar.zst"), "different revisions: 1, 2");
    assert_has(&publish("1.tar.zst"), &format!("no bundle for {target}, whose hosts stay on release 1"));
    assert_has(&publish("1.tar.zst"), "These bundles are release 2");
    assert_has(&publish("1.tar.zst --channel stabel"), "the channel stabel is new");
    world.ok("repo revoke www 1 --sign release.key --reason leaks");
    assert_has(&publish("foreign.tar.zst"), "was revoked (release 1, leaks)");
}

#[test]
fn a_newcomers_mistakes_get_their_remedies() {
    let world = World::new();
    init_repository(&world);
    world.ok("keygen other");
    export_revision(&world, "1", "other");
    world.tiny_sdk();
    for (args, status, code, remedy) in [
        ("repo renew www --sign release.pub", 2, "key-invalid", "the other file of the pair"),
        ("repo renew missing --sign release.key", 1, "io", "repo init"),
        ("repo publish www 1.tar.zst --sign release.key", 3, "key-untrusted", "Export it again"),
        ("repo promote www v1 --sign release.key", 2, "usage", "a release's number"),
        ("pin --sdk-rev 1 --source upstream", 2, "revision-unknown", "ls-remote"),
    ] {
        assert_has(&world.fails(args, status, code), remedy);
    }
    assert_has(&world.stderr("verify 1.tar.zst"), "does not check who made it");
    assert_has(&world.sh("gateway-install install 2>&1 || true"), "give no command");
}
