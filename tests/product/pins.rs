//! Writing, finding and editing pins.

use crate::harness::*;
use serde_json::json;

#[test]
fn pin_works_everything_out_and_answers_to_commit_tag_and_prefix() {
    let world = World::new();
    let pin = world.pinned_sdk();
    let commit = world.sh("git -C upstream rev-parse v1").trim().to_owned();
    assert_eq!(pin, world.path("manifests/tiny-v1.toml"));
    assert_eq!(world.read("patches/greeting.patch"), world.read("greeting.patch"));
    assert!(!world.path("store/cache/build-dirs").exists());
    world.sh("rm -rf upstream");
    for name in ["v1", &commit, &commit[..7], &commit.to_uppercase()] {
        assert_eq!(world.ok(&format!("--offline --sdk-rev {name}"))["sdk_rev"], commit);
        world.ok(&format!("--project user verify --sdk-rev {name}"));
    }
}

#[test]
fn what_cannot_be_told_is_listed() {
    let world = World::new();
    world.write("upstream/src/bin/other.rs", MAIN);
    world.tiny_sdk();
    assert_has(&world.fails("pin --sdk-rev v1 --source upstream", 2, "executable-unclear"), "other, tiny");
    world.fails("pin --sdk-rev v7 --source upstream --bin tiny", 2, "revision-unknown");
    world.fails("pin --sdk-rev v1 --source upstream --bin tiny --capability made-up", 2, "capability-unprovable");
    assert!(!world.path("manifests").exists());

    world.sh("cd upstream; mkdir one; git mv Cargo.* src one; cp -R one two; rm two/src/bin/other.rs");
    world.release("v2", &[]);
    assert_has(&world.fails("pin --sdk-rev v2 --source upstream", 2, "workspace-unclear"), "one, two");
    assert_eq!(world.ok("pin --sdk-rev v2 --source upstream --workspace two/")["executables"], json!(["tiny"]));
    world.ok("pin --sdk-rev v1 --source upstream --bin other --bin tiny");
    world.fails("--sdk-rev v", 2, "revision-ambiguous");
}

#[test]
fn pinning_again_keeps_settings_and_comments() {
    let world = World::new();
    let pin = world.pinned_sdk();
    world.edit(
        &pin,
        "[build]",
        "[build]\n# Debug builds for now.\nprofile = \"dev\" # really\nsccache = false\nenv = { A = \"1\" } # inline",
    );
    world.edit(&pin, "file = \"patches/greeting.patch\"", "file = \"patches/greeting.patch\" # ours");
    world.patch("patches/notes.patch", "echo notes > NOTES");
    world.edit(&pin, "# SHA-256 of Cargo.lock", "[[patch]]\nfile = \"patches/notes.patch\"\n\n# SHA-256 of Cargo.lock");
    world.fails("--sdk-rev v1", 3, "patch-changed");
    assert_eq!(world.ok("pin --sdk-rev v1")["patch_files"], json!(["patches/greeting.patch", "patches/notes.patch"]));
    world.ok("pin --sdk-rev v1 --drop notes.patch");
    world.release("v2", &[("NEWS", "")]);
    let carried = world.read(path_of(&world.ok("pin --sdk-rev v2 --like v1"), "pin"));
    for text in [world.read(&pin), carried] {
        assert_has(
            &text,
            "# Debug builds for now.\nprofile = \"dev\" # really\nsccache = false\nenv = { A = \"1\" } # inline",
        );
        assert_has(&text, "greeting.patch\" # ours");
    }
    assert_eq!(world.ok("pin --sdk-rev v1 --source upstream")["patch_files"], json!([]));
    assert_has(&world.read(&pin), "profile = \"dev\"");
}

#[test]
fn a_patch_of_the_same_name_never_overwrites_another_pins() {
    let world = World::new();
    world.pinned_sdk();
    world.release("v2", &[("NEWS", "")]);
    world.patch_edit("greeting.patch", "src/main.rs", "hello", "second");
    assert_eq!(
        world.ok("pin --sdk-rev v2 --source upstream --patch greeting.patch")["patch_files"],
        json!(["patches/tiny-v2/greeting.patch"])
    );
    assert_has(&world.read("patches/greeting.patch"), "patched");
}

#[test]
fn a_branch_that_moves_names_its_newest_pin() {
    let world = World::new();
    let first = world.tiny_sdk();
    world.ok("pin --sdk-rev HEAD --source upstream");
    let second = world.release("v2", &[("NEWS", "")]);
    world.ok("pin --sdk-rev HEAD --source upstream");
    assert_eq!(world.ok("checkout --sdk-rev HEAD new")["sdk_rev"], second);
    assert_eq!(world.ok(&format!("checkout --sdk-rev {first} old"))["sdk_rev"], first);
}

#[test]
fn files_as_people_save_them_give_the_same_artifact() {
    let world = World::new();
    let pin = world.pinned_sdk();
    let clean = world.ok("--sdk-rev v1");
    let shout = |line: &str| match line.split_once('"') {
        Some((key, value)) if value.len() > 40 => format!("  {key}\" {}  ", value.to_uppercase()),
        _ => line.to_owned(),
    };
    world.write(&pin, format!("\u{feff}{}", world.read(&pin).lines().map(shout).collect::<Vec<_>>().join("\r\n")));
    world.write(
        "patches/greeting.patch",
        format!("\u{feff}{}\r\n  \r\n", world.read("patches/greeting.patch").replace('\n', "\r\n")),
    );
    assert_eq!(world.ok("--store other --sdk-rev v1")["manifest_sha256"], clean["manifest_sha256"]);
    world.ok("pin --sdk-rev v1");
    assert_eq!(world.ok("--sdk-rev v1")["built"], false);
}

#[test]
fn oversized_pins_and_patches_are_refused() {
    let world = World::new();
    let pin = world.pinned_sdk();
    std::fs::File::create(world.path("huge.patch")).unwrap().set_len(1 << 34).unwrap();
    world.fails("pin --sdk-rev v1 --patch huge.patch", 3, "limit-exceeded");
    world.write(&pin, world.read(&pin) + &"#".repeat(1 << 20));
    world.fails("--sdk-rev v1", 3, "limit-exceeded");
}

#[test]
fn a_workspace_of_the_real_size_is_pinned_and_its_checkout_is_locked() {
    let world = World::new();
    generate_workspace(&world, 135, 6000);
    assert_eq!(world.sh("git -C upstream ls-files | wc -l").trim(), "6000");
    let metadata = "cargo metadata --locked --offline --format-version 1 >/dev/null";
    world.sh(&format!("cd upstream/sdk; if {metadata} 2>&1; then exit 1; fi"));
    assert_eq!(
        world.ok("pin --sdk-rev v1 --source upstream")["lock_repair"],
        json!(["135 members from 0.0.0 to 1.0.0"])
    );
    world.ok("checkout --sdk-rev v1 work");
    assert_eq!(world.sh(&format!("cd work/sdk; {metadata}; git status --porcelain")), "");
}

#[test]
fn two_patches_may_have_one_name() {
    let world = World::new();
    world.pinned_sdk();
    world.release("v3", &[("NEWS", "")]);
    world.sh("mkdir other");
    world.patch("other/greeting.patch", "echo notes > NOTES");
    assert_eq!(
        world.ok("pin --sdk-rev v3 --like v1 --patch other/greeting.patch")["patch_files"].as_array().unwrap().len(),
        2
    );
}

#[test]
fn replacing_a_pin_loses_no_edit() {
    let world = World::new();
    world.pinned_sdk();
    world.release("v2", &[("NEWS", "")]);
    let pin = path_of(&world.ok("pin --sdk-rev v2 --like v1"), "pin");
    world.edit("patches/greeting.patch", "patched", "precious");
    world.ok("pin --sdk-rev v2");
    world.edit(&pin, "[build]", "[build]\nfeature = \"a precious typo\"");
    assert_eq!(world.ok("gc")["removed"], json!([]));
    world.ok("pin --sdk-rev v2 --like v1");
    world.edit("patches/tiny-v1/greeting.patch", "patched", "precious too");
    world.write("greeting.patch", world.read("greeting.patch").replace("patched", "third"));
    world.ok("pin --sdk-rev v1 --source upstream --patch greeting.patch");
    world.ok("gc --keep 0");
    assert_eq!(world.sh("grep -rl precious patches manifests store/replaced | wc -l").trim(), "3");
}

#[test]
fn a_prefix_does_not_cut_a_number_and_a_missing_project_is_not_skipped() {
    let world = World::new();
    world.tiny_sdk();
    world.release("v1.2.10", &[]);
    world.ok("pin --sdk-rev v1.2.10 --source upstream");
    world.ok("checkout --sdk-rev v1.2 work");
    world.adopt("v1.2.1");
    world.write("manifests/another-tool.toml", "image = \"v1.2.1\"");
    world.ok("verify --sdk-rev v1.2.1");
    world.fails("--project typo verify --sdk-rev v1.2.1", 2, "usage");
}
