//! Large jobs stay within a generous bound on processor time and memory. The benchmark has the figures.

use crate::harness::*;

/// The peak memory of a command, in megabytes. It is killed after `seconds` of processor time.
fn peak_megabytes(world: &World, seconds: u32, args: &str) -> u64 {
    world.sh(&format!("ulimit -t {seconds}; /usr/bin/time -f %M -o peak gateway-install {args}"));
    world.read("peak").trim().parse::<u64>().unwrap() / 1000
}

#[test]
fn many_hunks_are_carried_without_reading_the_file_for_each() {
    let world = World::new();
    world.sh("mkdir upstream; seq -f 'line %g' 160000 > upstream/table");
    world.tiny_sdk();
    world.patch("many.patch", "sed -i '5~10s/line/changed/' table");
    world.sh("sed -i '1i top' upstream/table");
    world.release("v2", &[]);
    world.ok("pin --sdk-rev v1 --source upstream --patch many.patch");
    peak_megabytes(&world, 30, "pin --sdk-rev v2 --like v1");
    world.ok("checkout --sdk-rev v2 work");
    assert_eq!(world.sh("grep -c changed work/table; sed -n '1p;6p' work/table"), "16000\ntop\nchanged 5\n");
}

#[test]
fn memory_does_not_follow_files_times_patches() {
    let world = World::new();
    for file in 0..10_000 {
        world.write(format!("upstream/data/{}/{file}", file % 100), "one\n");
    }
    world.tiny_sdk();
    for patch in 0..400 {
        let path = format!("data/{}/{patch}", patch % 100);
        world.write(format!("series/{patch}.patch"), format!("--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n-one\n+two\n"));
    }
    world.release("v2", &[("news", "")]);
    let plain = peak_megabytes(&world, 60, "pin --sdk-rev v1 --source upstream --patch series/*");
    let carried = peak_megabytes(&world, 60, "pin --sdk-rev v2 --like v1");
    assert!(carried < 2 * plain + 20, "{carried} MB against {plain}");
}

#[test]
fn a_large_source_file_is_not_held_whole() {
    let world = World::new();
    world.sh("mkdir upstream; head -c 200000000 /dev/zero > upstream/large");
    world.tiny_sdk();
    world.sh("tar cf source.tar --exclude .git upstream; git -C upstream gc -q");
    for args in [
        "pin --sdk-rev v1 --source upstream",
        "pin --sdk-rev v1",
        "--project other pin --sdk-rev v1 --source source.tar",
    ] {
        assert!(peak_megabytes(&world, 60, args) < 100, "{args}");
    }
}

#[test]
fn a_trickling_body_ends_with_an_error() {
    use std::io::{Read, Write};
    let world = World::new();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/source.tar.gz", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        _ = stream.read(&mut [0; 4096]);
        _ = stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
        while stream.write_all(b"x").is_ok() {
            std::thread::sleep(std::time::Duration::from_secs(1));
        }
    });
    assert_has(&world.fails(&format!("pin --sdk-rev v1 --source {url}"), 1, "network"), "too slow");
}
