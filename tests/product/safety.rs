//! Nothing of the user's is lost or leaked.

use crate::harness::*;
use std::process::Stdio;

#[test]
fn checkout_never_writes_over_work() {
    let world = World::new();
    world.write("work/notes", "mine");
    world.sh("ln -s work link; ln -s nowhere/../work dangling");
    let before = snapshot(&world.path("work"));
    for directory in ["work", "new/../work", "link", "dangling", "link/new/..", "work/notes"] {
        world.fails(&format!("checkout --sdk-rev sample {directory}"), 2, "already-exists");
    }
    assert_eq!(snapshot(&world.path("work")), before);
    assert!(!world.path("new").exists());
}

#[test]
fn a_folder_that_holds_other_things_does_not_become_a_store() {
    let world = World::new();
    world.write("store/cache/build-logs/notes", "mine");
    world.write("store/staging/site/page", "mine");
    world.script("dist/sdk", "true");
    let before = snapshot(&world.path("store"));
    assert_has(&world.fails("adopt dist --bin sdk --sdk-rev 1", 2, "already-exists"), "cache");
    world.fails("--sdk-rev sample", 2, "already-exists");
    world.ok("gc --keep 0");
    assert_eq!(snapshot(&world.path("store")), before);

    world.sh("mkdir -p volume/lost+found");
    world.ok("--store volume adopt dist --bin sdk --sdk-rev 1");
}

#[test]
fn gc_deletes_only_what_we_made() {
    let world = World::new();
    world.adopt("1");
    let theirs = [
        "cache/sources/notes",
        "cache/files/notes",
        "cache/logs/notes.log",
        "cache/other/notes",
        "staging/site/page",
        "artifacts/notes",
    ];
    for path in theirs {
        world.write(format!("store/{path}"), "mine");
    }
    world.adopt("2");
    world.ok("gc --keep 0");
    assert_eq!(theirs.map(|path| world.read(format!("store/{path}"))), ["mine"; 6]);
}

#[test]
fn a_dry_run_changes_nothing_not_even_what_a_killed_install_left() {
    let world = World::new();
    let bundle = crate::bundles::exported(&world);
    world.sh("mkfifo pipe");
    world.ok("--store host adopt dist --bin bin/helper --sdk-rev old");
    world.ok("--store host adopt dist --bin bin/helper --sdk-rev new");
    let mut install =
        world.command(&format!("{} pipe", crate::bundles::INSTALL)).stderr(Stdio::null()).spawn().unwrap();
    let mut pipe = std::fs::File::create(world.path("pipe")).unwrap();
    std::io::Write::write_all(&mut pipe, &bundle[..bundle.len() - 100]).unwrap();
    wait_until("it has begun to write", || snapshot(&world.path("host/staging")).len() > 2);
    install.kill().unwrap();
    install.wait().unwrap();

    let before = snapshot(&world.path("host"));
    assert_eq!(world.ok("--store host gc --keep 0 --dry-run")["removed"].as_array().unwrap().len(), 1);
    assert_eq!(snapshot(&world.path("host")), before);
    world.ok("--store missing gc --dry-run");
    assert!(!world.path("missing").exists());
}

#[test]
fn gc_keeps_the_next_build_to_fall_back_to() {
    let world = World::new();
    for revision in ["one", "two", "bad"] {
        world.adopt(revision);
    }
    for command in ["rollback", "gc", "rollback"] {
        world.ok(command);
    }
    assert_eq!(world.stdout("exec"), "one\n");
}

#[test]
fn another_name_does_not_drop_a_pin() {
    let world = World::new();
    let pin = world.pinned_sdk();
    let before = world.read(&pin);
    for command in ["--source upstream", "", "--like v1"] {
        assert_has(&world.fails(&format!("pin --sdk-rev v1 --name other {command}"), 2, "already-exists"), "tiny");
    }
    assert_eq!(world.read(&pin), before);
}

#[test]
fn commands_at_once_lose_no_patch() {
    let world = World::new();
    let pin = world.pinned_sdk();
    let names = ["a", "b", "c", "d"];
    for name in names {
        world.patch(&format!("{name}.patch"), &format!("echo x > {name}"));
    }
    // Each has its own store, so only the project can make them wait.
    let start = |name| {
        world
            .command(&format!("-q --store {name} pin --sdk-rev v1 --patch {name}.patch"))
            .stdout(Stdio::null())
            .spawn()
            .unwrap()
    };
    for mut command in names.map(start) {
        assert!(command.wait().unwrap().success());
    }
    assert_eq!(world.read(pin).matches("[[patch]]").count(), 5);
}

#[test]
fn check_fails_where_the_install_would() {
    let world = World::new();
    let pin = world.pinned_sdk();
    let sound = world.read(&pin);
    let patch = world.ok("pin --sdk-rev v1 --check")["patch_files"][0].as_str().unwrap().to_owned();
    let same_failure = || {
        let status = |args: &str| world.command(args).output().unwrap().status.code();
        assert_ne!(status("--sdk-rev v1"), Some(0));
        assert_ne!(status("pin --sdk-rev v1 --check"), Some(0), "{}", world.read(&pin));
    };
    world.edit(&patch, "patched", "edited");
    world.fails("pin --sdk-rev v1 --check", 3, "patch-changed");
    world.edit(&patch, "edited", "patched");
    world.write("helper", "unpinned");
    for (old, new) in [
        ("[build]\n", "[build]\nprofile = \"missing\"\n"),
        ("[build]\n", "[build]\nfeatures = [\"missing\"]\n"),
        ("package = \"tiny\"", "package = \"missing\""),
        ("to = \"1.0.0\"", "to = \"2.0.0\""),
        ("[[build.executable]]", "[[build.file]]\nsource = \"helper\"\npath = \"helper\"\n[[build.executable]]"),
    ] {
        world.edit(&pin, old, new);
        same_failure();
        world.write(&pin, &sound);
    }
    world.ok("pin --sdk-rev v1 --check");
}

#[test]
fn adopt_refuses_a_private_key_and_not_a_mention_of_one() {
    let world = World::new();
    world.write("dist/manual", "Keys look like this:\n-----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----\n");
    world.adopt("1");
    world.ok("keygen release");
    let key = world.read("release.key");
    for content in
        [key.clone(), format!("\u{feff}{}", key.replace('\n', "\r\n")), serde_json::json!({ "key": key }).to_string()]
    {
        world.write("dist/deep/settings", content);
        assert_has(&world.fails("adopt dist --bin bin/sdk --sdk-rev 2", 3, "private-key"), "deep/settings");
    }
    assert_eq!(world.sh(&format!("grep -rlF -- '{}' store || true", key.lines().nth(1).unwrap())), "");
}

#[test]
fn a_password_is_cut_even_where_the_address_does_not_parse() {
    let world = World::new();
    world.ok("keygen release");
    for address in [
        "http://user:hunter2@127.0.0.1:port/a",
        "http://user:hun/ter2#hunter2@127.0.0.1:99999/a",
        "http://user:hunter2@[/a",
    ] {
        for command in
            ["--sdk-rev 1 --key release.pub --from {}", "pin --sdk-rev 1 --source {}.tar.gz", "verify {}", "status {}"]
        {
            for form in ["", "--json"] {
                let output = world.command(&format!("{form} {}", command.replace("{}", address))).output().unwrap();
                let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
                assert!(!output.status.success() && !said.contains("hunter2"), "{said}");
            }
        }
    }
}

#[test]
fn adopt_never_copies_a_stores_home() {
    let world = World::new();
    world.adopt("1");
    world.stdout("exec");
    world.sh("mv store dist");
    assert_has(&world.fails("--store dist/store adopt dist --bin bin/sdk --sdk-rev 2", 2, "usage"), "is a store");
}

#[test]
fn a_library_named_like_a_licence_is_part_of_the_generation() {
    let world = World::new();
    let generations = ["\0old", "\0new"].map(|content| {
        world.write("dist/license_check.so.1.0", content);
        world.adopt("1");
        world.ok("verify")["generation"].take()
    });
    assert_ne!(generations[0], generations[1]);
}

#[test]
fn upstreams_cargo_configuration_includes_nothing_of_the_callers() {
    let world = World::new();
    world.tiny_sdk();
    world.write("private", "this is no TOML");
    let includes = format!("include = [{:?}, \"config.toml\"]", world.path("private").to_str().unwrap());
    world.release("v2", &[(".cargo/config.toml", &includes)]);
    world.ok("pin --sdk-rev v2 --source upstream");
}
