//! Stores that hold the real SDK, whole or in part.

use crate::harness::{outside::input, *};
use serde_json::Value;
use std::fs::File;

/// A small program that can start, filled up with the real executable's bytes.
pub const ONE_MEGABYTE: &str = "cat /bin/true real | head -c 1000000";

/// Adopts what the command `shape` makes of the real executable, which it finds as `real`.
pub fn adopt_executable(world: &World, shape: &str) -> Value {
    std::os::unix::fs::symlink(input("codex-0.177.4/bin/codex"), world.path("real")).unwrap();
    world.sh(&format!("mkdir dist; {shape} > dist/sdk; chmod +x dist/sdk"));
    let adopted = world.ok("adopt dist --bin sdk --sdk-rev 1");
    world.sh("sync");
    adopted
}

/// Adopts a whole package into the store `ci`.
pub fn adopt_package(world: &World, version: &str) {
    let mut adopt = world.json(&format!("--store ci adopt --bin bin/codex --sdk-rev {version}"));
    succeeds(adopt.arg(input(&format!("codex-{version}"))));
}

/// Installs a whole package as a host gets it: from a bundle that `release.key` has signed.
pub fn install_package(world: &World, version: &str) -> Value {
    adopt_package(world, version);
    world.ok("keygen release");
    world.ok("--store ci export --sign release.key --out sdk.tar.zst --fast");
    let installed = world.ok(&format!("--sdk-rev {version} --from sdk.tar.zst --key release.pub"));
    world.sh("rm -rf ci; sync");
    installed
}

/// The paths of the current artifact's files, with spaces between them.
pub fn current_files(world: &World) -> String {
    world.sh("find store/current/ -type f").replace('\n', " ")
}

/// Drops those files from the page cache.
pub fn evict(world: &World, files: &str) {
    for path in files.split_whitespace() {
        rustix::fs::fadvise(File::open(world.path(path)).unwrap(), 0, None, rustix::fs::Advice::DontNeed).unwrap();
    }
}
