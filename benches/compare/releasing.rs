//! Getting an artifact onto hosts, and looking after a store.

use crate::{
    harness::{outside::*, *},
    hosting::adopt_executable,
    table::*,
};
use gateway_install::{Expect, verify_bundle, verify_directory};
use serde_json::json;

pub fn release() {
    for (size, shape, rounds) in [("1 MB", "head -c 1000000 real", 31), ("300 MB", "cat real", 15)] {
        let world = World::new();
        adopt_executable(&world, shape);
        world.sh("gateway-install keygen release; mkdir www");
        let pack =
            "sh tar -C dist -c sdk | zstd -qf -T0 -9 -o www/plain.tar.zst; openssl dgst -sha256 www/plain.tar.zst";
        Case::new(&world, 3).compare(
            &format!("`export`, {size}"),
            "export --sign release.key --out www/sdk.tar.zst",
            &[("tar, `zstd -9`, OpenSSL", pack)],
        );

        // zstd's default level, which DotSlash unpacks faster than level 9.
        world.sh("tar -C dist -c sdk | zstd -qf -o www/plain.tar.zst");
        let nginx = Nginx::start(&world);
        let platform = json!({
            "size": world.path("www/plain.tar.zst").metadata().unwrap().len(), "format": "tar.zst", "path": "sdk",
            "hash": "blake3", "digest": world.sh("b3sum --no-names www/plain.tar.zst").trim(),
            "providers": [{ "url": format!("{}/plain.tar.zst", nginx.url) }],
        });
        world.write(
            "sdk.dotslash",
            format!("#!/usr/bin/env dotslash\n{}", json!({ "name": "sdk", "platforms": { "linux-x86_64": platform } })),
        );
        std::os::unix::fs::symlink(input("python/bin/dotslash"), world.path("dotslash")).unwrap();
        let clear = || {
            world.sh("rm -rf host user/.cache copy; sync");
            // A virtual machine hands idle memory back to its host, and pays to touch it again.
            std::hint::black_box(vec![1u8; if size == "1 MB" { 1 } else { 1 << 30 }]);
        };
        let cold = Case { world: &world, rounds, prepare: &clear };
        let install = format!("--store host --sdk-rev 1 --key release.pub --from {}/sdk.tar.zst", nginx.url);
        cold.compare(
            &format!("install `--from` URL, {size}"),
            &install,
            &[("DotSlash", "./dotslash -- fetch sdk.dotslash")],
        );

        clear();
        world.sh(&format!(
            "strace -ff -T --seccomp-bpf -e trace=fsync,sync_file_range -o calls gateway-install -q {install}"
        ));
        let spent = |call: &str| {
            let lines = world.sh(&format!("grep -h '^{call}(' calls.* || true"));
            lines
                .lines()
                .filter_map(|line| line.rsplit_once('<')?.1.trim_end_matches('>').parse::<f64>().ok())
                .sum::<f64>()
                * 1000.0
        };
        row("... of which in `fsync`, all threads", spent("fsync"), "", None);
        if size != "1 MB" {
            row("... and in starting writeback, beside the download", spent("sync_file_range"), "", None);
        }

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
