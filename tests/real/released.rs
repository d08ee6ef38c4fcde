//! Hosts and publishers on the release that first had repositories.

use crate::harness::{fleet::*, *};

const RELEASED: &str = "3206f9f";

#[test]
#[ignore = "it builds another release from the history"]
fn its_hosts_follow_us_and_its_repositories_take_the_new_roles() {
    let world = World::online();
    let built = format!("{CHECKOUT}/target/released");
    world.sh(&format!(
        "mkdir source; git -c safe.directory='*' -C '{CHECKOUT}' archive {RELEASED} | tar -xC source; cd source
         cargo build -q --locked --target-dir '{built}'; ln -s '{built}/debug/gateway-install' ../tools/old"
    ));
    ["root", "release", "renew", "next", "second"].iter().for_each(|key| _ = world.ok(&format!("keygen {key}")));
    export_revision(&world, "1", "release");
    world.sh(
        "old repo init www --root-key root.key --sign release.key; old repo publish www 1.tar.zst --sign release.key",
    );
    let old_host =
        |store: &str| world.sh(&format!("old --store {store} -q {FOLLOW} >/dev/null; old --store {store} exec"));
    assert_eq!(old_host("host"), "1\n");

    publish_revision(&world, "2", "");
    assert_eq!(old_host("host"), "2\n");
    world.ok("repo rotate www --root-key root.key --new-root-key second.key --sign release.key --renew-key renew.pub");
    world.ok("repo prune www --keep 1 --sign release.key");
    world.ok("repo renew www --sign renew.key");
    assert_eq!([old_host("host"), old_host("new")], ["2\n"; 2]);

    assert_has(&world.stderr("repo rotate www --root-key second.key --sign next.key"), "Upgrade them, or publish");
    assert_eq!(old_host("host"), "2\n");
    export_revision(&world, "3", "next");
    world.ok("repo publish www 3.tar.zst --sign next.key");
    assert_eq!([old_host("host"), old_host("newer")], ["3\n"; 2]);
    world.ok("repo revoke www 3 --sign next.key");
    assert_eq!(old_host("host"), "2\n");

    // Its store has kept only the latest root.
    world.ok("--store host update");
    assert_eq!(world.stdout("--store host exec --key root.pub"), "2\n");
}
