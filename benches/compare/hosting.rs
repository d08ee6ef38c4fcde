//! What a host waits for.

use crate::{
    harness::{outside::*, *},
    table::*,
};
use gateway_install::{Expect, Generation, Launch, Lookup, Registry, Store};
use serde_json::Value;
use std::{fs, process::Stdio, sync::Barrier, thread};

/// Adopts the real executable alone, cut or repeated to the size that `shape` gives it.
pub fn adopt_executable(world: &World, shape: &str) -> Value {
    std::os::unix::fs::symlink(input("codex-0.177.4/bin/codex"), world.path("real")).unwrap();
    world.sh(&format!("mkdir dist; {shape} > dist/sdk; chmod +x dist/sdk"));
    let adopted = world.ok("adopt dist --bin sdk --sdk-rev 1");
    world.sh("sync");
    adopted
}

pub fn verify() {
    let sizes = [
        ("1 MB", "head -c 1000000 real", 201),
        ("300 MB", "cat real", 31),
        ("3 GB", "cat real real real real real real real real real real", 5),
    ];
    for (size, shape, rounds) in sizes {
        let world = World::new();
        let adopted = adopt_executable(&world, shape);
        let by_manifest = format!("verify --manifest-sha256 {}", text(&adopted, "manifest_sha256"));
        let (b3sum, openssl) =
            (("b3sum", "b3sum store/current/sdk"), ("OpenSSL", "openssl dgst -sha256 store/current/sdk"));
        let warm = Case::new(&world, rounds);
        warm.compare(&format!("`verify --manifest-sha256`, {size}"), &by_manifest, &[openssl, b3sum]);
        warm.compare(
            &format!("`verify --sha256`, {size}"),
            &format!("verify --sha256 {}", text(&adopted, "sha256")),
            &[openssl],
        );

        let evict = || {
            rustix::fs::fadvise(
                fs::File::open(world.path("store/current/sdk")).unwrap(),
                0,
                None,
                rustix::fs::Advice::DontNeed,
            )
            .unwrap()
        };
        Case { prepare: &evict, rounds: rounds.min(15), ..warm }.compare(
            &format!("`verify --manifest-sha256`, {size}, cold cache"),
            &by_manifest,
            &[openssl, b3sum],
        );

        let (store, expect) = (
            Store::new(world.path("store")),
            Expect::new().manifest_sha256(text(&adopted, "manifest_sha256").parse().unwrap()),
        );
        let times = medians(
            rounds,
            &|| {},
            &[&|| drop(store.verify(&expect).unwrap()), &|| run(&mut command(&world, b3sum.1))],
        );
        row(&format!("`Store::verify`, {size}"), times[0], "", Some(("b3sum", times[1])));
    }
}

pub fn scale() {
    for files in [10, 2000] {
        let world = World::new();
        let bytes = fs::read(input("codex-0.177.4/bin/codex")).unwrap();
        bytes
            .chunks(20_000)
            .take(files - 3)
            .enumerate()
            .for_each(|(index, part)| world.write(format!("dist/data/{}/{index}", index % 20), part));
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

pub fn launch() {
    let world = World::new();
    let adopted = adopt_executable(&world, "cat real");
    offline_home(&world);
    let (expect, launch) = (Expect::new(), Launch::new().args(["--version"]).home(world.path("home")));
    let registry = Registry::new(Store::new(world.path("store")));
    let acquire = || -> Generation {
        let Lookup::Verified(generation) = registry.acquire(&expect, &launch).unwrap() else { panic!("absent") };
        generation
    };
    let forty = || {
        let barrier = Barrier::new(40);
        let request = || (barrier.wait(), acquire());
        thread::scope(|scope| drop([(); 40].map(|()| scope.spawn(request)).map(|thread| thread.join().unwrap())));
    };
    let times = medians(41, &|| {}, &[&forty, &|| drop(acquire())]);
    row("40 `Registry::acquire` at once, 300 MB", times[0], "", Some(("one", times[1])));

    let generation = acquire();
    row("`Registry::acquire`, live generation", medians(501, &|| {}, &[&|| drop(acquire())])[0], "", None);
    let user = world.path("user");
    let spawn = || {
        assert!(
            generation
                .spawn(|command| command.env_clear().env("HOME", &user).stdout(Stdio::null()).stderr(Stdio::null()))
                .unwrap()
                .wait()
                .unwrap()
                .success()
        )
    };
    let bare = || {
        run(std::process::Command::new(path_of(&adopted, "executable"))
            .arg("--version")
            .env_clear()
            .env("HOME", &user)
            .env("CODEX_HOME", world.path("home"))
            .stderr(Stdio::null()))
    };
    let times = medians(301, &|| {}, &[&spawn, &bare]);
    row("`Generation::spawn` of `--version`, 300 MB", times[0], "", Some(("bare spawn", times[1])));

    let exec = || {
        run(world
            .command("exec --home home -- --version")
            .env_clear()
            .env("GATEWAY_STORE", "store")
            .env("HOME", &user)
            .stderr(Stdio::null()))
    };
    let times = medians(101, &|| {}, &[&exec, &|| run(&mut world.command("verify")), &bare]);
    row("`exec -- --version`, 300 MB", times[0], "", Some(("`verify`, then bare", times[1] + times[2])));
}
