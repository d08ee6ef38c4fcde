//! The Node package, with the real SDK. `node/bench` prints the rows.

use crate::harness::{outside::*, *};

pub fn node() {
    let world = World::new();
    succeeds(world.json("adopt --bin bin/codex --sdk-rev 1").arg(input("codex-0.177.4")));
    for command in [
        "keygen release",
        "export --sign release.key --out sdk.tar.zst --fast",
        "--sdk-rev 1 --from sdk.tar.zst --key release.pub",
    ] {
        world.ok(command);
    }
    offline_home(&world);
    world.sh("mkdir work; sync");
    let mut node = world.program("node");
    node.arg(format!("{CHECKOUT}/node/bench/host.mjs")).args(["release.pub", "home"].map(|name| world.path(name)));
    print!("{}", stdout(node.current_dir(world.path("work"))));
}
