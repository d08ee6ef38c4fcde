//! A revocation holds, whatever happens to the host or to the repository afterwards.

use crate::harness::{fleet::*, server::*, *};
use std::{process::Stdio, sync::mpsc};

/// Release 2 is current, and has been revoked since the last update.
fn world_on_revoked() -> World {
    let world = world_following();
    publish_revision(&world, "2", "");
    world.ok("update");
    world.sh("cp -R www backup");
    revoke(&world, 2);
    world
}

/// Publishes the bundle of release 2 again, beside a new one for another platform.
fn publish_again(world: &World, repository: &str, mark: &str) {
    write_foreign(world, mark);
    world.ok(&format!("--store ci adopt foreign --bin sdk --sdk-rev {mark}"));
    world.ok(&format!(
        "--store ci export --sdk-rev {mark} --target aarch64-apple-darwin --sign release.key --out mac.tar.zst"
    ));
    world.ok(&format!("repo publish {repository} 2.tar.zst mac.tar.zst --sign release.key"));
}

#[test]
fn it_takes_effect_before_any_download() {
    let world = world_on_revoked();
    publish_revision(&world, "3", "");
    let (root, (tell, asked), (let_go, wait)) = (world.path("www"), mpsc::channel(), mpsc::channel::<()>());
    let server = Server::start(move |head, _| {
        if head.contains("release-3") {
            _ = tell.send(());
            _ = wait.recv();
        }
        file_response(&root, head)
    });
    let mut update = world.command(&format!("-q update --repo {}", server.url)).stdout(Stdio::null()).spawn().unwrap();
    asked.recv().unwrap();
    assert_eq!(world.stdout("exec"), "1\n");
    world.fails("exec --sdk-rev 2", 126, "revoked");
    drop(let_go);
    assert!(update.wait().unwrap().success());
    assert_eq!(world.stdout("exec"), "3\n");
}

#[test]
fn it_takes_effect_under_no_use_and_against_the_operators_choice() {
    for options in ["--no-use", "", "--channel stabel", "--release 2", "--release 9"] {
        let world = world_on_revoked();
        world.ok("use 2");
        world.command(&format!("update {options}")).output().unwrap();
        assert_eq!(world.stdout("exec"), "1\n", "{options}");
        world.fails("use 2", 3, "revoked");
        publish_revision(&world, "3", "");
        assert_eq!(world.ok("update")["release"], 3);
    }
}

#[test]
fn a_host_goes_back_even_to_a_build_that_it_once_rolled_back_from() {
    let world = world_following();
    publish_revision(&world, "2", "--channel canary");
    for command in ["update --channel canary", "rollback", "update --channel stable"] {
        world.ok(command);
    }
    revoke(&world, 1);
    assert_eq!(world.ok("update")["sdk_rev"], "2");
}

#[test]
fn a_restored_backup_does_not_lift_it() {
    let world = world_on_revoked();
    world.ok("update");
    world.sh("rm -r www; mv backup www");
    publish_again(&world, "www", "a");
    publish_again(&world, "www", "b");
    assert_has(&world.stderr("update"), "knows the build of release 4 to be revoked");
    world.fails("update --release 4", 3, "revoked");
    assert_eq!(world.stdout("exec"), "1\n");
}

#[test]
#[cfg(target_os = "linux")]
fn only_a_later_release_of_the_same_repository_lifts_it() {
    let world = world_on_revoked();
    world.ok("update");
    world.ok("repo init other --root-key root.key --sign release.key");
    world.ok("repo publish other 1.tar.zst --sign release.key");
    world.ok("repo publish other 2.tar.zst --sign release.key");
    world.ok("repo revoke other 2 --sign release.key");
    publish_again(&world, "other", "a");
    assert_eq!(world.ok("update --repo other --key root.pub")["release"], 1);
    publish_again(&world, "www", "b");
    assert_eq!(world.ok("update --repo www")["release"], 3);
    assert_eq!(world.stdout("exec"), "2\n");
}

#[test]
fn another_repository_at_the_address_is_followed_only_when_asked() {
    let world = world_on_revoked();
    world.ok("update");
    world.ok("keygen other");
    world.sh("mv www production");
    for (key, changes) in [("other", 1), ("release", 1), ("release", 6)] {
        world.sh("rm -rf www");
        world.ok(&format!("repo init www --root-key root.key --sign {key}.key"));
        for _ in 0..changes {
            world.ok(&format!("repo publish www 2.tar.zst --key release.pub --sign {key}.key"));
        }
        for command in ["update", FOLLOW] {
            world.fails(command, 3, "repository-changed");
        }
    }
    // A tool that compares only sizes leaves the first root as it was.
    world.sh("cp www/metadata/1.root.json own; cp production/metadata/1.root.json www/metadata");
    world.fails("update", 3, "repository-changed");
    world.sh("cp own www/metadata/1.root.json");
    world.ok("update --new-repository");
    assert_eq!(world.stdout("exec"), "1\n");
    publish_revision(&world, "3", "--channel beta");
    assert_eq!(world.ok("update --channel beta")["sdk_rev"], "3");
    world.sh("rm -r www; mv production www");
    publish_revision(&world, "4", "--channel beta");
    assert_eq!(world.ok("update --new-repository")["sdk_rev"], "4");
}

#[test]
fn an_install_that_has_read_the_repository_heeds_it() {
    let world = World::new();
    init_repository(&world);
    world.pinned_sdk();
    world.ok("--store ci --sdk-rev v1");
    world.ok("--store ci export --sign release.key --out v1.tar.zst --fast");
    world.ok("repo publish www v1.tar.zst --sign release.key");
    revoke(&world, 1);
    assert_has(&world.fails("--sdk-rev v1 --repo www --key root.pub", 3, "revoked"), "leaks");
    world.fails("verify", 4, "absent");
}

#[test]
fn a_check_lists_the_steps_and_takes_none() {
    let world = world_on_revoked();
    publish_revision(&world, "3", "");
    let checked = failure(&mut world.json("update --check"), 3, "revoked");
    let actions: Vec<&str> = checked["steps"].as_array().unwrap().iter().map(|step| text(step, "action")).collect();
    assert_eq!(actions, ["revoke", "switch", "refuse", "fetch", "switch"]);
    assert_eq!(world.stdout("exec"), "2\n");
}
