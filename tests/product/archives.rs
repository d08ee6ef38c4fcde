//! Archives as people get them, for `pin` and for `adopt`.

use crate::harness::{server::*, *};
use std::io::{Cursor, Write};
use zip::write::SimpleFileOptions;

const APPLE_DOUBLE: &[u8] = b"\0\x05\x16\x07\0\x02\0\0Mac OS X        \0\0";

fn zip_of(members: &[Member]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for Member { name, kind, mode, content } in members {
        let options = SimpleFileOptions::default().unix_permissions(*mode);
        if kind.is_symlink() {
            zip.add_symlink(name, str::from_utf8(content).unwrap(), options).unwrap();
        } else {
            zip.start_file(name, options).unwrap();
            zip.write_all(content).unwrap();
        }
    }
    zip.finish().unwrap().into_inner()
}

fn in_every_format(members: &[Member]) -> [Vec<u8>; 5] {
    let tar = tar_of(members);
    [
        gzip(&tar, 1),
        liblzma::encode_all(&tar[..], 1).unwrap(),
        zstd::encode_all(&tar[..], 1).unwrap(),
        zip_of(members),
        tar,
    ]
}

fn source() -> Vec<Member> {
    vec![
        Member::file("p/Cargo.toml", package("tiny", "1.0.0")),
        Member::file("p/Cargo.lock", lock_of("tiny")),
        Member::file("p/src/main.rs", MAIN),
        Member { mode: 0o755, ..Member::file("p/run", "#!/bin/sh\n") },
        Member::link("p/link", "src/main.rs"),
    ]
}

#[test]
fn every_format_gives_the_same_tree_whatever_its_name() {
    let world = World::new();
    let from_macos =
        ["._p", "p/._Cargo.toml", "p/src/._main.rs", "__MACOSX/p/._run"].map(|name| Member::file(name, APPLE_DOUBLE));
    let mut pins = Vec::new();
    for archive in [source(), [&from_macos[..], &source()].concat()].iter().flat_map(|members| in_every_format(members))
    {
        world.write("download", &archive);
        pins.push(world.read(path_of(&world.ok("pin --sdk-rev v1 --source download"), "pin")));
    }
    assert!(pins.iter().all(|pin| *pin == pins[0]), "{pins:#?}");
    world.ok("--store other --sdk-rev v1");
    assert_eq!(world.stdout("--store other exec"), "hello\n");
}

#[test]
fn a_cut_archive_is_refused_in_every_format() {
    let world = World::new();
    for archive in in_every_format(&source()) {
        world.write("download", &archive[..archive.len() / 2 + 1]);
        world.fails("pin --sdk-rev v1 --source download", 3, "archive-invalid");
    }
}

#[test]
fn adopt_takes_an_archive_and_links_that_stay_inside() {
    let world = World::new();
    let members = [
        Member {
            mode: 0o755,
            ..Member::file("sdk-1/libexec/real", "#!/bin/sh\ncat \"$GATEWAY_ARTIFACT/lib/libn.so.1\"\n")
        },
        Member::link("sdk-1/bin/sdk", "../libexec/real"),
        Member::file("sdk-1/lib/libn.so.1.0", "seven"),
        Member::link("sdk-1/lib/libn.so.1", "libn.so.1.0"),
        Member::file("._sdk-1", APPLE_DOUBLE),
    ];
    let mut digests = Vec::new();
    for archive in in_every_format(&members) {
        world.write("download", archive);
        digests.push(world.ok("adopt download --bin bin/sdk --sdk-rev 1")["manifest_sha256"].clone());
    }
    world.sh("tar xf download");
    let unpacked = world.ok("adopt sdk-1 --bin bin/sdk --sdk-rev 1");
    assert!(digests.iter().all(|digest| *digest == unpacked["manifest_sha256"]));
    assert_eq!(world.stdout("exec"), "seven");

    world.write("secret", "hunter2");
    let outside = world.root.to_str().unwrap();
    for bad in [
        vec![Member::link("sdk-1/out", outside)],
        vec![Member::link("sdk-1/out", outside), Member::file("sdk-1/out/planted", "")],
    ] {
        world.write("download", tar_of(&[&members[..], &bad].concat()));
        world.fails("adopt download --bin bin/sdk --sdk-rev 2", 3, "path-unsafe");
    }
    assert!(!world.path("planted").exists() && world.debris().is_empty());
}

#[test]
fn hard_links_count_towards_the_size_of_a_source() {
    let world = World::new();
    world.write("source/Cargo.toml", package("tiny", "1.0.0"));
    world.write("source/large", vec![0; 10 << 20]);
    for number in 0..1000 {
        std::fs::hard_link(world.path("source/large"), world.path(format!("source/{number}"))).unwrap();
    }
    world.sh("tar -cf source.tar source");
    world.fails("pin --sdk-rev 1 --source source.tar", 3, "limit-exceeded");
}

#[test]
#[cfg(target_os = "linux")]
fn the_holes_of_sparse_files_have_a_limit() {
    let world = World::new();
    world.script("dist/sdk", ":");
    world.sh("truncate -s 300M dist/holes; tar -czf dist.tgz --format=gnu --sparse dist");
    world.fails("adopt dist.tgz --bin sdk --sdk-rev 1", 3, "limit-exceeded");
}
