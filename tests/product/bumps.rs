//! Following upstream: `outdated`, `--latest`, `--replace`, `list` and `unpin`.

use crate::harness::{server::*, *};
use serde_json::{Value, json};

fn verdicts(report: &Value) -> Vec<(&str, bool)> {
    report["pins"][0]["newer"]
        .as_array()
        .unwrap()
        .iter()
        .map(|newer| (text(newer, "tag"), newer["applies"] == true))
        .collect()
}

/// `rust-v1.9.0` is pinned with a patch, in a project that is a git repository.
fn world_with_releases() -> World {
    let world = World::new();
    world.tiny_sdk();
    world.release("rust-v1.9.0", &[]);
    world.patch_edit("greeting.patch", "src/main.rs", "hello", "patched");
    world.release(
        "rust-v1.10.0",
        &[("src/main.rs", &format!("// New.\n{MAIN}")), ("Cargo.toml", &package("tiny", "1.10.0"))],
    );
    world.ok("--project project pin --sdk-rev rust-v1.9.0 --source upstream --patch greeting.patch");
    world.sh("cd project; git init -q; git add -A; git commit -qm pin");
    world
}

#[test]
fn outdated_gives_the_verdict_of_pin_for_each_stable_release_of_the_family() {
    let world = world_with_releases();
    world.release("rust-v1.11.0-alpha.1", &[]);
    world.release("js-v9.0.0", &[]);
    world.release("rust-v1.11.0", &[("src/main.rs", &MAIN.replace("hello", "changed"))]);
    world.sh("cd upstream; mkdir src/bin; git mv src/main.rs src/bin/main.rs");
    world.release("rust-v2.0.0", &[("src/bin/main.rs", MAIN)]);
    world.sh("git -C upstream tag -a -m annotated rust-v1.9.1 rust-v1.9.0");
    let expected = [("rust-v1.9.1", true), ("rust-v1.10.0", true), ("rust-v1.11.0", false), ("rust-v2.0.0", true)];
    assert_eq!(verdicts(&world.ok("--project project outdated")), expected);
    assert_eq!(verdicts(&failure(&mut world.json("--project project outdated --check"), 3, "outdated")), expected);
    assert_eq!(world.sh("git -C project status --porcelain"), "");

    // A pin by its commit, on a server that can't send parts of a tree.
    let commit = world.sh("git clone -q --bare upstream www/sdk.git; git -C www/sdk.git update-server-info; git -C upstream rev-parse rust-v1.9.0");
    let server = Server::files(&world);
    world.ok(&format!("pin --sdk-rev {commit} --source {}/sdk.git --patch greeting.patch", server.url));
    assert_eq!(verdicts(&world.ok("outdated")), expected[1..]);
}

#[test]
fn outdated_fetches_only_the_files_that_the_patches_touch() {
    let world = World::new();
    world.write("upstream/large", (0..50_000).map(|number| sha256(number.to_string())).collect::<String>());
    world.tiny_sdk();
    world.patch_edit("greeting.patch", "src/main.rs", "hello", "patched");
    world.release("v2", &[("src/main.rs", &MAIN.replace("hello", "changed"))]);
    world.script("ssh", "shift; sh -c \"$*\" | tee -a \"$HOME/sent\"");
    world.sh(
        "git -C upstream config uploadpack.allowFilter true; git -C upstream config uploadpack.allowAnySHA1InWant true",
    );
    let over_ssh = |args: &str| {
        let mut command = world.json(args);
        command.env("GIT_SSH", world.path("ssh")).env("GIT_SSH_VARIANT", "simple");
        command
    };
    succeeds(
        over_ssh("pin --sdk-rev v1 --patch greeting.patch --source")
            .arg(format!("server:{}", world.path("upstream").display())),
    );
    let sent = || world.path("user/sent").metadata().unwrap().len();
    let for_the_tree = sent();
    assert_eq!(verdicts(&succeeds(&mut over_ssh("--store empty outdated"))), [("v2", false)]);
    assert!(sent() - for_the_tree < for_the_tree / 100, "{} after {for_the_tree}", sent());
}

#[test]
fn outdated_and_latest_work_for_a_crate() {
    let world = World::new();
    let _mirror = Server::mirror(&world);
    world.tiny_sdk();
    world.patch_edit("greeting.patch", "src/main.rs", "hello", "patched");
    for (version, word) in
        [("1.0.0", "hello"), ("1.10.0", "hello"), ("1.2.0", "changed"), ("2.0.0-rc.1", "hello"), ("3.0.0", "hello")]
    {
        publish(
            &world,
            "tiny",
            version,
            &[("src/main.rs", &MAIN.replace("hello", word)), ("Cargo.lock", &lock_of("tiny"))],
            None,
        );
    }
    world.edit("www/ti/ny/tiny", "\"3.0.0\",\"yanked\":false", "\"3.0.0\",\"yanked\":true");
    world.ok("pin --sdk-rev 1.0.0 --source crate:tiny --patch greeting.patch");
    assert_eq!(verdicts(&world.ok("outdated")), [("1.2.0", false), ("1.10.0", true)]);
    assert_eq!(world.ok("pin --like 1.0.0 --latest")["sdk_rev"], "1.10.0");
    world.ok("outdated --check");
}

#[test]
fn a_replacing_bump_changes_only_the_pin() {
    let world = world_with_releases();
    let bumped = world.ok("--project project pin --like rust-v1.9.0 --latest --replace");
    assert_eq!((&bumped["changed"], &bumped["patches"][0]["status"]), (&json!(true), &json!("moved")));
    let status = world.sh("cd project; git add -A; git status --porcelain --find-renames=20");
    assert_eq!(status, "R  manifests/tiny-rust-v1.9.0.toml -> manifests/tiny-rust-v1.10.0.toml\n");
    assert_eq!(
        world.ok("--project project diff rust-v1.9.0 rust-v1.10.0")["patches"],
        json!([{ "patch": "greeting.patch", "status": "same" }])
    );
    assert_eq!(world.ok("--project project pin --like rust-v1.10.0 --latest --replace")["changed"], false);
    world.ok("--project project --sdk-rev rust-v1.10.0");
    assert_eq!(world.stdout("exec"), "patched\n");

    // A conflict changes nothing, and a patch that upstream has taken goes.
    world.sh("cd project; git commit -qm bump");
    world.release("rust-v1.11.0", &[("src/main.rs", &MAIN.replace("hello", "changed"))]);
    world.fails("--project project pin --like rust-v1.10.0 --latest --replace", 3, "patch-conflict");
    assert_eq!(world.sh("git -C project status --porcelain"), "");
    world.release("rust-v1.12.0", &[("src/main.rs", &MAIN.replace("hello", "patched"))]);
    world.ok("--project project pin --like rust-v1.10.0 --latest --replace");
    assert_eq!(world.sh("ls project/manifests project/patches | grep '[.]'"), "tiny-rust-v1.12.0.toml\n");
}

#[test]
fn pins_share_a_patch_until_one_of_them_edits_it() {
    for is_committed in [true, false] {
        let world = world_with_releases();
        world.sh(if is_committed { "rm -rf store" } else { "rm -rf project/.git" });
        assert_eq!(
            world.ok("--project project pin --sdk-rev rust-v1.10.0 --like rust-v1.9.0")["patch_files"],
            json!(["patches/greeting.patch"])
        );
        world.edit("project/patches/greeting.patch", "patched", "edited");
        world.sh(if is_committed { "rm -rf store" } else { "true" });
        world.ok("--project project pin --sdk-rev rust-v1.10.0");
        for (revision, said) in [("rust-v1.9.0", "patched\n"), ("rust-v1.10.0", "edited\n")] {
            world.ok(&format!("--project project --sdk-rev {revision}"));
            assert_eq!(world.stdout("exec"), said);
        }
    }
}

#[test]
fn list_shows_the_pins_and_unpin_takes_only_what_is_its_own() {
    let world = world_with_releases();
    world.patch("own.patch", "echo own > own");
    world.ok("--project project pin --sdk-rev rust-v1.10.0 --like rust-v1.9.0 --patch own.patch");
    world.ok("--project project --sdk-rev rust-v1.9.0");
    world.write("project/manifests/broken.toml", "format = ");
    let listed = world.ok("--project project list");
    let pins: Vec<_> =
        listed["pins"].as_array().unwrap().iter().map(|pin| (text(pin, "tag"), pin["installed"] == true)).collect();
    assert_eq!(pins, [("rust-v1.9.0", true), ("rust-v1.10.0", false)]);
    assert_has(listed["unreadable"][0].as_str().unwrap(), "broken.toml");

    assert_eq!(world.ok("--project project unpin rust-v1.10.0")["patch_files"], json!(["patches/own.patch"]));
    assert_eq!(
        world.sh("git -C project status --porcelain; ls store/replaced | wc -l"),
        "?? manifests/broken.toml\n2\n"
    );
    world.fails("--project project unpin rust-v1.10.0", 2, "revision-unknown");
    world.fails("unpin sample", 2, "usage");
}

#[test]
fn a_checkout_keeps_authors_and_folds_fixups() {
    let world = World::new();
    world.pinned_sdk();
    world.ok("checkout --sdk-rev v1 work");
    assert_eq!(
        world.sh("cd work; git fsck --strict --no-dangling 2>&1; git diff-files --name-only; git status --porcelain"),
        ""
    );
    world.sh("cd work; echo one > notes; git add -A; git commit -qm 'Add notes' -m 'With a body.' --author 'Test Author <author@example.invalid>'
        sed -i s/patched/mended/ src/main.rs; git commit -qa --fixup HEAD~; echo two >> notes; git commit -qa --fixup HEAD~");
    let pinned = world.ok("pin --sdk-rev v1 --from-checkout work");
    assert_eq!(pinned["patch_files"], json!(["patches/greeting.patch", "patches/add-notes.patch"]));
    assert_has(&world.read("patches/greeting.patch"), "+    println!(\"mended\");");
    assert_has(&world.read("patches/add-notes.patch"), "+one\n+two\n");

    world.ok("checkout --sdk-rev v1 again");
    assert_eq!(world.sh("git -C again log -1 --format='%an: %s'"), "Test Author: Add notes\n");
    assert_eq!(world.ok("pin --sdk-rev v1 --from-checkout again")["changed"], false);
    assert_eq!(
        world.sh("cd upstream; git am -q ../patches/add-notes.patch; git log -1 --format='%an: %b'").trim(),
        "Test Author: With a body."
    );
    world.sh("cd again; echo x > x; git add -A; git commit -qm 'fixup! nothing'");
    world.fails("pin --sdk-rev v1 --from-checkout again", 2, "checkout-unfinished");
}

#[test]
fn drop_takes_out_the_one_patch_that_it_names_and_leaves_its_file() {
    let world = world_with_releases();
    fails(world.json("--project project pin --sdk-rev rust-v1.9.0 --drop").arg(""), 2, "usage");
    let bumped =
        world.ok("--project project pin --like rust-v1.9.0 --latest --replace --drop ./patches/greeting.patch");
    assert_eq!(bumped["patch_files"], json!([]));
    assert!(world.path("project/patches/greeting.patch").exists());

    let again = world.ok("--project project pin --like rust-v1.10.0 --latest --patch greeting.patch");
    assert_eq!((&again["patch_files"], text(&again, "tag")), (&json!(["patches/greeting.patch"]), "rust-v1.10.0"));
}

#[test]
fn unpin_removes_nothing_if_it_cannot_finish() {
    let world = World::new();
    let pin = world.pinned_sdk();
    world.sh("mkdir manifests/folder.toml");
    assert!(!world.command("unpin v1").output().unwrap().status.success());
    assert!(pin.exists());
}

#[test]
fn a_git_mirror_lists_the_releases_of_an_archive() {
    let world = world_with_releases();
    world.sh("for tag in rust-v1.9.0 rust-v1.10.0; do git -C upstream archive -o ../$tag.tar $tag; done");
    world.ok("pin --sdk-rev rust-v1.9.0 --source {rev}.tar --source upstream --patch greeting.patch");
    assert_eq!(verdicts(&world.ok("outdated")), [("rust-v1.10.0", true)]);
    world.ok("pin --like rust-v1.9.0 --latest --replace");
    assert!(world.ok("outdated --check")["pins"][0].get("unknown").is_none());
}

#[test]
fn a_release_that_is_pinned_by_its_commit_is_not_outdated() {
    let world = world_with_releases();
    let commit = world.sh("git -C upstream rev-parse rust-v1.10.0");
    world.ok(&format!("--project project pin --like rust-v1.9.0 --sdk-rev {commit}"));
    world.ok("--project project outdated --check");
}
