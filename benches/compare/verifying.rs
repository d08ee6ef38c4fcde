//! Verifying an installed artifact.

use crate::{
    harness::{outside::*, *},
    inputs::*,
    table::*,
};
use gateway_install::{Expect, PublicKey, Store};
use std::{fs, io::Read};

pub fn verify() {
    for version in ["0.177.4", "0.147.0"] {
        package(version);
    }
    executable("1 MB", ONE_MEGABYTE, 201);
    executable("300 MB", "cat real", 31);
    executable("3 GB", "cat real real real real real real real real real real", 5);
}

fn package(version: &str) {
    let world = World::new();
    install_package(&world, version);
    let expect = Expect::new().key(PublicKey::from_file(world.path("release.pub")).unwrap());
    beside_hashers(&world, 31, &format!("package {version}"), "--key release.pub", &expect);
    let loosen = || _ = world.sh("chmod -R g+w store");
    let by_hand = format!("sh b3sum {}; chmod -R g-w store", current_files(&world));
    Case { world: &world, rounds: 11, prepare: &loosen }.compare(
        &format!("`repair --key`, package {version}"),
        "repair --key release.pub",
        &[("b3sum, chmod", &by_hand)],
    );
}

fn executable(size: &str, shape: &str, rounds: usize) {
    let world = World::new();
    let adopted = adopt_executable(&world, shape);
    let digest = text(&adopted, "manifest_sha256");
    let expect = Expect::new().manifest_sha256(digest.parse().unwrap());
    beside_hashers(&world, rounds, size, &format!("--manifest-sha256 {digest}"), &expect);
    Case::new(&world, rounds).compare(
        &format!("`verify --sha256`, {size}"),
        &format!("verify --sha256 {}", text(&adopted, "sha256")),
        &[("OpenSSL", "openssl dgst -sha256 store/current/sdk")],
    );
}

/// `trust` and `expect` say the same, for the command and for the library.
fn beside_hashers(world: &World, rounds: usize, input: &str, trust: &str, expect: &Expect) {
    let files = current_files(world);
    let b3sum = format!("b3sum {files}");
    let openssl = format!("openssl dgst -sha256 {files}");
    let others = [("OpenSSL", &*openssl), ("b3sum", &*b3sum)];
    let option = trust.split(' ').next().unwrap();
    let case = format!("`verify {option}`, {input}");
    let args = format!("verify {trust}");
    Case::new(world, rounds).compare(&case, &args, &others);

    let store = Store::new(world.path("store"));
    compare_call(
        &format!("`Store::verify`, {input}"),
        rounds,
        &|| drop(store.verify(expect).unwrap()),
        &[("b3sum", &|| run(&mut command(world, &b3sum)))],
    );

    let cold = Case { world, rounds: rounds.min(11), prepare: &|| evict(world, &files) };
    cold.compare(&format!("{case}, cold cache"), &args, &others);
}

pub fn scale() {
    for files in [10, 2000] {
        let world = World::new();
        let mut executable = fs::File::open(input("codex-0.177.4/bin/codex")).unwrap();
        // `World::adopt` adds three files.
        for index in 0..files - 3 {
            let mut part = [0; 20_000];
            executable.read_exact(&mut part).unwrap();
            world.write(format!("dist/data/{}/{index}", index % 20), part);
        }
        world.adopt("1");
        world.sh("find store/current/ -type f > list; xargs b3sum < list > b3; xargs sha256sum < list > sha");
        Case::new(&world, 51).compare(
            &format!("`verify`, {files} files of 20 kB"),
            "verify",
            &[("`sha256sum -c`", "sha256sum --quiet -c sha"), ("`b3sum -c`", "b3sum --quiet -c b3")],
        );
        let clear = || _ = world.sh("rm -rf copy; sync");
        let by_hand = "sh cp -R dist copy; find copy -type f | xargs sha256sum > sums; sync -f copy";
        Case { world: &world, rounds: 7, prepare: &clear }.compare(
            &format!("`adopt`, {files} files"),
            "--store copy adopt dist --bin bin/sdk --sdk-rev 1",
            &[("cp, sha256sum, sync", by_hand)],
        );
    }

    let world = World::new();
    let oldest = world.ok("--sdk-rev sample");
    let case = Case::new(&world, 201);
    case.compare("install of what is installed", "--sdk-rev sample", &[("`verify`", "gateway-install verify")]);
    world.sh("cp -a store alone");
    (1..200).for_each(|revision| _ = world.adopt(&revision.to_string()));
    let by_checksum = format!("verify --sha256 {}", text(&oldest, "sha256"));
    let alone = format!("gateway-install --store alone {by_checksum}");
    case.compare("`verify --sha256`, the oldest of 200 artifacts", &by_checksum, &[("the same among 1", &alone)]);
    world.ok("--sdk-rev sample");
    case.compare("`verify`, 200 artifacts", "verify", &[("the same among 1", "gateway-install --store alone verify")]);
    case.compare(
        "install of what is installed, 200 artifacts",
        "--sdk-rev sample",
        &[("`verify`", "gateway-install verify")],
    );
}
