//! Git repositories, archives and crates.

use crate::harness::{server::*, *};
use tar::EntryType;

fn tiny_archive(extra: &[Member]) -> Vec<u8> {
    let base = [
        Member::file("p/Cargo.toml", package("tiny", "1.0.0")),
        Member::file("p/Cargo.lock", lock_of("tiny")),
        Member::file("p/src/main.rs", MAIN),
    ];
    tar_of(&[&base, extra].concat())
}

fn tree_digest(world: &World, source: &str) -> String {
    let pin = world.read(path_of(&world.ok(&format!("pin --sdk-rev v1 --source {source}")), "pin"));
    pin.lines().find(|line| line.starts_with("tree = ")).unwrap().into()
}

#[test]
fn git_and_its_archives_give_one_tree() {
    let world = World::new();
    let long = "x".repeat(101);
    world.script("upstream/run.sh", "");
    world.sh(&format!("cd upstream; echo 1 > {long}a; echo 2 > {long}b; ln -s {long}a link"));
    world.tiny_sdk();
    world.sh("cd upstream; git archive --prefix=p/ -o ../prefixed-v1.tar.gz v1; git archive -o ../bare.tgz v1");
    let from_git = tree_digest(&world, "upstream");
    assert_eq!(tree_digest(&world, "prefixed-{rev}.tar.gz"), from_git);
    assert_eq!(tree_digest(&world, "bare.tgz"), from_git);
}

#[test]
fn a_remote_repository_is_fetched_by_tag_and_by_short_commit() {
    let world = World::new();
    let commit = world.tiny_sdk();
    world.release("v2", &[("NEWS", "")]);
    world.sh("git clone -q --bare upstream www/sdk.git; git -C www/sdk.git update-server-info");
    let server = Server::files(&world);
    let url = server.url.replace("//", "//user:hunter2@") + "/sdk.git";
    for name in ["v1", &commit[..8]] {
        let output = world.command(&format!("pin --sdk-rev {name} --source {url}")).output().unwrap();
        let said =
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap() + &world.read("manifests/tiny-v1.toml");
        assert!(output.status.success() && !said.contains("hunter2"), "{said}");
    }
    world.fails(&format!("pin --sdk-rev v9 --source {url}"), 2, "revision-unknown");
    world.fails(&format!("--offline --store other checkout --sdk-rev {commit} work"), 1, "offline");
}

#[test]
fn the_tree_decides_and_not_the_compression_or_the_mirror() {
    let world = World::new();
    let (server, tar) = (Server::files(&world), tiny_archive(&[]));
    world.write("www/a-v1.tar.gz", gzip(&tar, 1));
    world.ok(&format!("pin --sdk-rev v1 --source {0}/a-{{rev}}.tar.gz --source {0}/b-{{rev}}.tar.gz", server.url));
    world.ok("--offline checkout --sdk-rev v1 cached");
    world.fails("--offline --store one checkout --sdk-rev v1 none", 1, "offline");

    // Two gzip members, padded with zeros.
    world.write("www/a-v1.tar.gz", [gzip(&tar[..700], 9), gzip(&tar[700..], 9), vec![0; 999]].concat());
    world.ok("--store one checkout --sdk-rev v1 recompressed");

    world.write("www/a-v1.tar.gz", gzip(&tiny_archive(&[Member::file("p/version", "substituted")]), 1));
    assert_has(&world.fails("--store two checkout --sdk-rev v1 changed", 3, "source-mismatch"), "pin the git source");
    assert!(!world.path("changed").exists());
    world.write("www/b-v1.tar.gz", gzip(&tar, 6));
    world.ok("--store two checkout --sdk-rev v1 mirrored");

    world.sh("printf X | dd of=\"$(ls store/cache/source-trees/*)\" conv=notrunc 2>/dev/null");
    world.ok("checkout --sdk-rev v1 healed");
    assert_eq!(world.read("healed/Cargo.toml"), package("tiny", "1.0.0"));
}

#[test]
fn nothing_in_an_archive_reaches_outside_its_tree() {
    let world = World::new();
    let special = |kind: EntryType, target: &str| Member { kind, ..Member::file("p/special", target) };
    for (members, code) in [
        (vec![Member::file("p/../../escaped", "")], "path-unsafe"),
        (vec![Member::file("/escaped", "")], "path-unsafe"),
        (vec![Member::link("p/l", "src"), Member::file("p/l/through", "")], "path-unsafe"),
        (vec![special(EntryType::Link, "/etc/passwd")], "path-unsafe"),
        (vec![special(EntryType::Fifo, "")], "file-not-regular"),
        (vec![Member::file("p/src/main.rs", "other")], "file-repeated"),
        (vec![Member::file(&format!("p/{}x", "d/".repeat(70)), "")], "limit-exceeded"),
        (vec![Member::file(&"n".repeat(2 << 20), "")], "limit-exceeded"),
    ] {
        world.write("bad.tar.gz", gzip(&tiny_archive(&members), 1));
        world.fails("pin --sdk-rev v1 --source bad.tar.gz", 3, code);
    }
    let whole = gzip(
        &tiny_archive(&[
            Member::link("p/a", "b"),
            special(EntryType::Link, "p/src/main.rs"),
            Member::file("p/.git/config", "[core]"),
        ]),
        1,
    );
    for bytes in [&whole[..whole.len() - 4], &whole[..200], b"<html>Not found</html>", b""] {
        world.write("bad.tar.gz", bytes);
        world.fails("pin --sdk-rev v1 --source bad.tar.gz", 3, "archive-invalid");
    }
    world.write("good.tar.gz", whole);
    world.ok("pin --sdk-rev v1 --source good.tar.gz");
    world.ok("checkout --sdk-rev v1 work");
    assert_eq!((world.sh("readlink work/a"), world.read("work/special")), ("b\n".into(), MAIN.into()));
}

#[test]
fn bombs_are_refused_early() {
    let world = World::new();
    let with_size = |size: u64| {
        let mut header = tar::Header::new_gnu();
        header.set_path("zeros").unwrap();
        header.set_mode(0o644);
        header.set_size(size);
        header.set_cksum();
        gzip(header.as_bytes(), 9)
    };
    world.write("huge.tar.gz", with_size(1 << 40));
    assert_has(&world.fails("pin --sdk-rev v1 --source huge.tar.gz", 3, "limit-exceeded"), "zeros");
    world.write("dense.tar.gz", [with_size(1 << 30), gzip(&vec![0; 1 << 20], 9).repeat(1024)].concat());
    assert_has(&world.fails("pin --sdk-rev v1 --source dense.tar.gz", 3, "limit-exceeded"), "expansion");
    assert_eq!(world.debris(), [""; 0]);
}

#[test]
fn a_crate_comes_from_the_users_own_registry() {
    let world = World::new();
    let _mirror = Server::mirror(&world);
    for version in ["1.0.0", "1.0.1"] {
        publish(
            &world,
            "tiny",
            version,
            &[("src/main.rs", &MAIN.replace("hello", version)), ("Cargo.lock", &lock_of("tiny"))],
            None,
        );
    }
    world.fails("pin --sdk-rev 2.0.0 --source crate:tiny", 2, "revision-unknown");
    world.ok("pin --sdk-rev 1.0.0 --source crate:tiny");
    world.ok("--offline --sdk-rev 1.0.0");
    assert_eq!(world.stdout("exec"), "1.0.0\n");
}

#[test]
fn a_store_inside_another_repository_still_gets_its_patches() {
    let world = World::new();
    world.sh("git init -q .");
    world.pinned_sdk();
    world.ok("--sdk-rev v1");
    assert_eq!(world.stdout("exec"), "patched\n");
}

#[test]
fn a_yanked_crate_can_still_be_pinned_and_built() {
    let world = World::new();
    let _mirror = Server::mirror(&world);
    publish(&world, "tiny", "1.0.0", &[("src/main.rs", MAIN), ("Cargo.lock", &lock_of("tiny"))], None);
    world.edit("www/ti/ny/tiny", "\"yanked\":false", "\"yanked\":true");
    world.ok("pin --sdk-rev 1.0.0 --source crate:tiny");
    world.ok("--store other --sdk-rev 1.0.0");
    assert_eq!(world.stdout("--store other exec"), "hello\n");
}

#[test]
fn a_link_that_points_outside_is_kept_and_never_followed() {
    let world = World::new();
    world.write("secret", "hunter2");
    let script = "readlink relative; cat LICENSE 2>/dev/null || echo unreadable";
    write_upstream(
        &world,
        "",
        &[("build.rs", &script_that_runs("look")), ("look", script), ("src/main.rs", PRINTS_WHAT_WAS_SEEN)],
    );
    world.sh("ln -s ../neighbour/.editorconfig upstream/relative; ln -s \"$PWD/secret\" upstream/LICENSE");
    install_upstream(&world);
    // Without a sandbox, nothing would keep a build from following it, so it is not there.
    let link = if world.machine == Machine::WithoutSandbox { "" } else { "../neighbour/.editorconfig\n" };
    assert_eq!(world.stdout("exec"), format!("{link}unreadable\n"));
    assert_eq!(world.sh("grep -rl hunter2 store || true"), "");
    world.ok("checkout --sdk-rev v1 work");
    assert_eq!(world.sh("readlink work/relative"), "../neighbour/.editorconfig\n");
    world.patch("drop.patch", "rm relative");
    world.ok("pin --sdk-rev v1 --patch drop.patch");
}
