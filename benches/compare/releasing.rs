//! Getting an artifact onto hosts, and looking after a store.

use crate::{harness::*, hosting::adopt_executable, table::*};
use gateway_install::{Expect, verify_bundle, verify_directory};

pub fn release() {
    for (size, shape, rounds) in [("1 MB", "head -c 1000000 real", 31), ("300 MB", "cat real", 15)] {
        let world = World::new();
        adopt_executable(&world, shape);
        world.ok("keygen release");
        world.ok("export --sign release.key --out www/sdk.tar.zst");
        let clear = || _ = world.sh("rm -rf host copy; sync");
        let cold = Case { world: &world, rounds, prepare: &clear };
        let by_hand = "sh cp -R dist copy; openssl dgst -sha256 copy/sdk; sync copy/sdk";
        cold.compare(
            &format!("`adopt`, {size}"),
            "--store host adopt dist --bin sdk --sdk-rev 1",
            &[("cp, OpenSSL, sync", by_hand)],
        );
        let (unpack, openssl) =
            ("sh zstd -dc www/sdk.tar.zst | openssl dgst -sha256", "openssl dgst -sha256 store/current/sdk");
        let warm = Case::new(&world, rounds);
        warm.compare(
            &format!("`verify BUNDLE`, {size}"),
            "verify www/sdk.tar.zst --key release.pub",
            &[("zstd into OpenSSL", unpack)],
        );
        warm.compare(&format!("`verify DIR`, {size}"), "verify store/current", &[("OpenSSL", openssl)]);
        let bundle = || drop(verify_bundle(world.path("www/sdk.tar.zst"), &Expect::new()).unwrap());
        let directory = || drop(verify_directory(world.path("store/current"), &Expect::new()).unwrap());
        let times = medians(
            rounds,
            &|| {},
            &[&bundle, &|| run(&mut command(&world, unpack)), &directory, &|| run(&mut command(&world, openssl))],
        );
        row(&format!("`verify_bundle`, {size}"), times[0], "", Some(("zstd into OpenSSL", times[1])));
        row(&format!("`verify_directory`, {size}"), times[2], "", Some(("OpenSSL", times[3])));
    }
}

pub fn upkeep() {
    for count in [2, 200] {
        let world = World::new();
        let adopted: Vec<_> = (0..count).map(|revision| world.adopt(&revision.to_string())).collect();
        let [oldest, newest] = [0, count - 1].map(|index| format!("use {}", text(&adopted[index], "sha256")));
        Case::new(&world, 31).compare(&format!("`status`, {count} artifacts"), "status", &[]);
        let forward = || _ = world.ok(&newest);
        let switching = Case { world: &world, rounds: 31, prepare: &forward };
        switching.compare(&format!("`use`, {count} artifacts"), &oldest, &[]);
        let there_and_back = || [&oldest, &newest].into_iter().for_each(|args| _ = world.ok(args));
        Case { prepare: &there_and_back, ..switching }.compare(
            &format!("`rollback`, {count} artifacts"),
            "rollback",
            &[],
        );
        let refill = || _ = world.sh("rm -rf copy; cp -a store copy; sync");
        Case { world: &world, rounds: 7, prepare: &refill }.compare(
            &format!("`gc --keep 0`, {count} artifacts"),
            "--store copy gc --keep 0",
            &[("`rm -rf`", "rm -rf copy/artifacts")],
        );
    }
    let world = World::new();
    let clear = || _ = world.sh("rm -f new.*");
    let openssl = "sh openssl genpkey -algorithm ed25519 -out new.key; openssl pkey -in new.key -pubout -out new.pub";
    Case { world: &world, rounds: 31, prepare: &clear }.compare("`keygen`", "keygen new", &[("OpenSSL", openssl)]);
}
