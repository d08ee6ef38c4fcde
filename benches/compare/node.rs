//! The Node package, with the real SDK. `node/bench` prints the rows.

use crate::{
    harness::{outside::*, *},
    inputs::install_package,
};

pub fn node() {
    let world = World::new();
    install_package(&world, "0.177.4");
    offline_home(&world);
    world.sh("mkdir work; sync");
    let mut node = world.program("node");
    node.arg(format!("{CHECKOUT}/node/bench/host.mjs")).args(["release.pub", "home"].map(|name| world.path(name)));
    print!("{}", stdout(node.current_dir(world.path("work"))));
}
