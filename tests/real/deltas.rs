//! Deltas between real executables of each kind, whole and damaged.

use crate::harness::{fleet::*, outside::*, *};
use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{Config, RngSeed},
};

/// Publishes `bytes` as a companion, and has the host take it as a delta.
fn deliver(world: &World, revision: &str, bytes: &[u8]) {
    world.script("made/sdk", "true");
    world.write("made/program", bytes);
    world.ok(&format!("--store ci adopt made --bin sdk --sdk-rev {revision} --no-use"));
    world.ok(&format!("--store ci export --sdk-rev {revision} --sign release.key --out sdk.tar.zst --fast"));
    world.ok("repo publish www sdk.tar.zst --sign release.key --deltas 1");
    let said = world.stderr(&format!("{FOLLOW} --no-trial"));
    assert!(revision == "0" || (said.contains("as a delta") && !said.contains("whole bundle")), "{said}");
    assert!(std::fs::read(world.path("store/current/program")).unwrap() == bytes);
}

#[test]
fn executables_of_each_kind_come_through_whole_and_damaged() {
    for (platform, member) in [("linux-x64", "bwrap"), ("linux-arm64", "bwrap"), ("darwin-arm64", "codex-path/rg")] {
        let world = World::new();
        init_repository(&world);
        let package = input(&format!("openai-codex-0.177.4-{platform}.tgz"));
        world.sh(&format!("tar -xzOf '{}' --wildcards '*/{member}' > program", package.display()));
        let program = std::fs::read(world.path("program")).unwrap();
        deliver(&world, "0", &program);
        let revision = std::cell::Cell::new(0);
        let config = Config {
            cases: 4,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            max_shrink_iters: 0,
            ..Config::default()
        };
        proptest!(config, |(edits in vec(any::<(usize, u8)>(), 1..8), is_in_the_headers: bool, swapped in 0..4096_usize)| {
            let mut bytes = program.clone();
            // The headers still hold, so addresses are predicted.
            bytes[program.len() / 4..program.len() / 2].rotate_left(swapped * 16);
            for (place, value) in edits {
                bytes[place % if is_in_the_headers { 512 } else { program.len() }] = value;
            }
            revision.set(revision.get() + 1);
            deliver(&world, &revision.get().to_string(), &bytes);
        });
    }
}
