//! Getting an artifact onto hosts, and looking after a store.

use crate::{harness::*, inputs::*, table::*};
use gateway_install::{Expect, verify_bundle, verify_directory};

pub fn release() {
    for (size, shape, rounds) in [("1 MB", ONE_MEGABYTE, 31), ("300 MB", "cat real", 15)] {
        let world = World::new();
        adopt_executable(&world, shape);
        world.ok("keygen release");
        world.ok("export --sign release.key --out www/sdk.tar.zst --fast");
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
        let unpacking = || run(&mut command(&world, unpack));
        compare_call(&format!("`verify_bundle`, {size}"), rounds, &bundle, &[("zstd into OpenSSL", &unpacking)]);
        let hashing = || run(&mut command(&world, openssl));
        compare_call(&format!("`verify_directory`, {size}"), rounds, &directory, &[("OpenSSL", &hashing)]);
    }
}

pub fn upkeep() {
    for count in [2, 200] {
        let world = World::new();
        let adopted: Vec<_> = (0..count).map(|revision| world.adopt(&revision.to_string())).collect();
        Case::new(&world, 31).compare(&format!("`status`, {count} artifacts"), "status", &[]);
        Case::new(&world, 31).compare(&format!("`status --prometheus`, {count} artifacts"), "status --prometheus", &[]);
        Case::new(&world, 31).compare(&format!("`log`, {count} artifacts"), "log", &[]);
        let [old_sha256, new_sha256] = [0, count - 1].map(|index| text(&adopted[index], "sha256"));
        let difference = format!("diff {old_sha256} {new_sha256}");
        Case::new(&world, 31).compare(&format!("`diff` of two artifacts among {count}"), &difference, &[]);
        let [oldest, newest] = [old_sha256, new_sha256].map(|sha256| format!("use {sha256}"));
        let forward = || _ = world.ok(&newest);
        let switching = Case { world: &world, rounds: 31, prepare: &forward };
        switching.compare(&format!("`use`, {count} artifacts"), &oldest, &[]);
        let there_and_back = || [&oldest, &newest].into_iter().for_each(|args| _ = world.ok(args));
        Case { prepare: &there_and_back, ..switching }.compare(
            &format!("`rollback`, {count} artifacts"),
            "rollback",
            &[],
        );
        world.ok(&oldest);
        let refill = || _ = world.sh("rm -rf copy; cp -a store copy; sync");
        Case { world: &world, rounds: 7, prepare: &refill }.compare(
            &format!("`gc --keep 0`, {count} artifacts"),
            "--store copy gc --keep 0",
            &[("`rm -rf`", "rm -rf copy/artifacts")],
        );
        Case { world: &world, rounds: 7, prepare: &refill }.compare(
            &format!("`remove`, {count} artifacts"),
            &format!("--store copy remove {new_sha256}"),
            &[],
        );
    }
    let world = World::new();
    let clear = || _ = world.sh("rm -f new.*");
    let openssl = "sh openssl genpkey -algorithm ed25519 -out new.key; openssl pkey -in new.key -pubout -out new.pub";
    Case { world: &world, rounds: 31, prepare: &clear }.compare("`keygen`", "keygen new", &[("OpenSSL", openssl)]);
}
