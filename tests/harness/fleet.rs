//! A repository in `www`, with the keys `root` and `release`.

use super::{World, sha256};
use serde_json::Value;

pub fn init_repository(world: &World) {
    for key in ["root", "release"] {
        world.ok(&format!("keygen {key}"));
    }
    world.ok("repo init www --root-key root.key --sign release.key");
}

/// Exports a script that prints `revision` as `<revision>.tar.zst`. Its data is much the same in every revision.
pub fn export_revision(world: &World, revision: &str, key: &str) -> Value {
    world.script("made/sdk", &format!("[ $# = 0 ] || exec \"$@\"\necho {revision}"));
    let line = |number: usize| if number % 500 == 7 { format!("{revision}\n") } else { sha256(number.to_string()) };
    world.write("made/data", (0..4000).map(line).collect::<String>());
    world.ok(&format!("--store ci adopt made --bin sdk --sdk-rev {revision}"));
    world.ok(&format!("--store ci export --sign {key}.key --out {revision}.tar.zst --fast"))
}

/// Exports revision 2 for Apple silicon as `foreign.tar.zst`, and gives its target.
#[cfg(target_os = "linux")]
pub fn export_foreign(world: &World) -> String {
    super::write_foreign(world, "");
    let target = super::text(&world.ok("--store ci adopt foreign --bin sdk --sdk-rev 2"), "target").to_owned();
    world.ok(&format!("--store ci export --target {target} --sign release.key --out foreign.tar.zst --fast"));
    target
}

/// Gives the artifact's report.
pub fn publish_revision(world: &World, revision: &str, options: &str) -> Value {
    let exported = export_revision(world, revision, "release");
    world.ok(&format!("repo publish www {revision}.tar.zst --sign release.key {options}"));
    exported
}

pub const FOLLOW: &str = "update --repo www --key root.pub";

/// A world whose store has taken release 1.
pub fn world_following() -> World {
    let world = World::new();
    init_repository(&world);
    publish_revision(&world, "1", "");
    world.ok(FOLLOW);
    world
}

/// Publishes what `folder` holds, whether or not its `sdk` can start.
pub fn publish_folder(world: &World, folder: &str, revision: &str) {
    world.ok(&format!("--store ci adopt {folder} --bin sdk --sdk-rev {revision} --no-use"));
    world.ok(&format!("--store ci export --sdk-rev {revision} --sign release.key --out {revision}.tar.zst --fast"));
    world.ok(&format!("repo publish www {revision}.tar.zst --sign release.key --deltas 0"));
}

pub fn publish_script(world: &World, revision: &str, body: &str) {
    world.script("scripted/sdk", body);
    publish_folder(world, "scripted", revision);
}

pub fn revoke(world: &World, release: usize) {
    world.ok(&format!("repo revoke www {release} --sign release.key --reason leaks"));
}
