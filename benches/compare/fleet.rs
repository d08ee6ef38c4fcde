//! Hosts that follow a repository of the real SDK's packages, beside DotSlash.

use crate::{
    harness::{fleet::init_repository, outside::*, *},
    inputs::adopt_package,
    table::*,
};
use serde_json::json;

const OLD: &str = "0.177.3";
const NEW: &str = "0.177.4";

pub fn fleet() {
    let world = World::new();
    init_repository(&world);
    let nginx = Nginx::start(&world);
    let once = Case::new(&world, 1);
    let follow = format!("update --repo {} --key root.pub", nginx.url);
    adopt_package(&world, OLD);
    once.compare_slow(
        "`export --fast`, the package",
        "--store ci export --sign release.key --out old.tar.zst --fast",
        &[],
    );
    world.ok("repo publish www old.tar.zst --sign release.key");
    world.ok(&format!("--store old {follow}"));
    adopt_package(&world, NEW);
    once.compare_slow("`export`, the package", "--store ci export --sign release.key --out new.tar.zst", &[]);
    once.compare_slow("`repo publish` with one delta", "repo publish www new.tar.zst --sign release.key", &[]);

    world.sh("cp new.tar.zst www");
    write_dotslash_file(&world, &nginx.url);
    for (what, pattern) in
        [("bundle", "new.tar.zst"), ("delta", "www/targets/*.delta"), ("`zstd -9`", "www/plain.tar.zst")]
    {
        let bytes: f64 = world.sh(&format!("stat -c %s {pattern}")).trim().parse().unwrap();
        println!("| ... size of the {what} | {:.1} MB | | | | |", bytes / 1e6);
    }
    let dotslash = [("DotSlash", "./dotslash -- fetch sdk.dotslash")];
    let empty = || _ = world.sh("rm -rf host user/.cache; sync");
    let on_old = || _ = world.sh("rm -rf host user/.cache; cp -a old host; sync");
    Case { world: &world, rounds: 9, prepare: &empty }.compare(
        "first `update`, loopback",
        &format!("--store host {follow}"),
        &dotslash,
    );

    Case { world: &world, rounds: 9, prepare: &empty }.compare(
        "install `--from` a URL, loopback",
        &format!("--store host --sdk-rev {NEW} --from {}/new.tar.zst --key release.pub", nginx.url),
        &dotslash,
    );

    Case { world: &world, rounds: 9, prepare: &on_old }.compare(
        "`update` by a delta, loopback",
        "--store host update",
        &dotslash,
    );

    world.sh("tc qdisc add dev lo root tbf rate 100mbit burst 256kb latency 200ms");
    Case { world: &world, rounds: 3, prepare: &empty }.compare_slow(
        "first `update`, 100 Mbit/s",
        &format!("--store host {follow}"),
        &dotslash,
    );
    Case { world: &world, rounds: 3, prepare: &on_old }.compare_slow(
        "`update` by a delta, 100 Mbit/s",
        "--store host update",
        &dotslash,
    );
    world.ok("--store host update");
    let bytes = world.ok("--store host update")["downloaded_bytes"].take();
    Case::new(&world, 21).compare(&format!("`update` with nothing new ({bytes} bytes)"), "--store host update", &[]);
    world.sh("tc qdisc del dev lo root");
}

pub fn trial() {
    let world = World::new();
    init_repository(&world);
    for (version, options) in [(OLD, "--repo www --key root.pub"), (NEW, "--no-use")] {
        adopt_package(&world, version);
        world.ok("--store ci export --sign release.key --out sdk.tar.zst --fast");
        world.ok("repo publish www sdk.tar.zst --sign release.key --deltas 0");
        world.ok(&format!("--store fetched update {options}"));
    }
    let with_both = || _ = world.sh("rm -rf host; cp -a fetched host; sync");
    Case { world: &world, rounds: 15, prepare: &with_both }.compare(
        "`update` to a fetched release, with its trial",
        "--store host update",
        &[("`--no-trial`", "gateway-install -q --no-trial --store host update")],
    );
}

fn write_dotslash_file(world: &World, url: &str) {
    world.sh(&format!(
        "tar -C '{}' -c . | zstd -q -T0 -9 -o www/plain.tar.zst",
        input(&format!("codex-{NEW}")).display()
    ));
    let platform = json!({
        "size": world.path("www/plain.tar.zst").metadata().unwrap().len(), "format": "tar.zst", "path": "bin/codex",
        "hash": "blake3", "digest": world.sh("b3sum --no-names www/plain.tar.zst").trim(),
        "providers": [{ "url": format!("{url}/plain.tar.zst") }],
    });
    world.write(
        "sdk.dotslash",
        format!("#!/usr/bin/env dotslash\n{}", json!({ "name": "sdk", "platforms": { "linux-x86_64": platform } })),
    );
    std::os::unix::fs::symlink(input("python/bin/dotslash"), world.path("dotslash")).unwrap();
}
