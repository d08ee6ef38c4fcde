//! Carrying patches to a new revision, and editing them with git.

use crate::harness::*;
use serde_json::{Value, json};

fn numbered(name: &str) -> String {
    (1..=30).map(|line| format!("{name} {line}.\n")).collect()
}

fn statuses(report: &Value) -> Vec<&str> {
    report["patches"].as_array().unwrap().iter().map(|patch| text(patch, "status")).collect()
}

/// One patch for each name, to line 10 of its own file.
fn pin_series(world: &World, names: &[&str]) {
    names.iter().for_each(|name| world.write(format!("upstream/{name}"), numbered(name)));
    world.tiny_sdk();
    for name in names {
        world.patch_edit(&format!("{name}.patch"), name, " 10.", " ten.");
        world.write(format!("{name}.patch"), format!("Spell out {name}\n\n{}", world.read(format!("{name}.patch"))));
    }
    world.ok(&format!(
        "pin --sdk-rev v1 --source upstream {}",
        names.iter().map(|name| format!("--patch {name}.patch ")).collect::<String>()
    ));
}

#[test]
fn each_patch_is_reported_and_refreshed_and_the_old_pin_keeps_working() {
    let world = World::new();
    pin_series(&world, &["clean", "moved", "merged", "taken"]);
    world.edit("upstream/moved", "moved 1.", "new\nmoved 1.");
    world.edit("upstream/merged", " 8.", " eight.");
    world.edit("upstream/taken", " 10.", " ten.");
    world.edit("upstream/Cargo.toml", "1.0.0", "2.0.0");
    world.release("v2", &[]);

    let before = world.sh("find manifests patches -type f | sort | xargs cksum");
    assert_eq!(
        statuses(&world.ok("pin --sdk-rev v2 --like v1 --check")),
        ["clean", "moved", "merged", "already-upstream"]
    );
    assert_eq!(world.sh("find manifests patches -type f | sort | xargs cksum"), before);

    let pinned = world.ok("pin --sdk-rev v2 --like v1");
    assert_eq!(
        pinned["patch_files"],
        json!(["patches/clean.patch", "patches/moved.patch", "patches/tiny-v2/merged.patch"])
    );
    assert!(world.read("patches/tiny-v2/merged.patch").starts_with("Spell out merged\n\ndiff --git"));
    world.sh("cd upstream; git apply ../patches/clean.patch ../patches/moved.patch ../patches/tiny-v2/merged.patch");
    world.ok("checkout --sdk-rev v2 new");
    assert_eq!(world.read("new/merged"), numbered("merged").replace(" 8.", " eight.").replace(" 10.", " ten."));
    assert_eq!(world.read("new/moved"), world.read("upstream/moved"));
    world.ok("checkout --sdk-rev v1 old");
}

#[test]
fn conflicts_are_all_shown_and_resolved_with_ordinary_git() {
    let world = World::new();
    pin_series(&world, &["first", "fine", "last"]);
    ["first", "last"].iter().for_each(|name| world.edit(format!("upstream/{name}"), " 10.", " X."));
    world.edit("upstream/Cargo.toml", "1.0.0", "2.0.0");
    world.release("v2", &[]);
    let report = failure(&mut world.json("pin --sdk-rev v2 --like v1"), 3, "patch-conflict");
    assert_eq!(statuses(&report), ["conflict", "clean", "conflict"]);
    assert_eq!(report["patches"][2]["conflicts"][0]["line"], 10);
    world.fails("--sdk-rev v2", 2, "revision-unknown");

    assert_eq!(world.ok("checkout --sdk-rev v2 --like v1 work")["rebase_stopped"], true);
    world.fails("pin --sdk-rev v2 --from-checkout work", 2, "checkout-unfinished");
    for name in ["first", "last"] {
        assert_has(&world.read(format!("work/{name}")), "<<<<<<<");
        world.write(format!("work/{name}"), numbered(name).replace(" 10.", " X and ten."));
        world.sh("cd work; git add -A; git rebase --continue || git diff | grep -q '<<<<<<<'");
    }
    let pinned = world.ok("pin --sdk-rev v2 --from-checkout work");
    assert_eq!(
        pinned["patch_files"],
        json!(["patches/tiny-v2/first.patch", "patches/fine.patch", "patches/tiny-v2/last.patch"])
    );
    assert_has(&world.read("patches/tiny-v2/last.patch"), "-last X.\n+last X and ten.\n");
    world.ok("--sdk-rev v2");
}

#[test]
fn a_checkout_is_upstream_plus_one_commit_a_patch_and_turns_back_into_the_series() {
    let world = World::new();
    pin_series(&world, &["one", "two", "three"]);
    let pin = path_of(&world.ok("pin --sdk-rev v1"), "pin");
    let pinned = world.read(&pin);
    world.ok("checkout --sdk-rev v1 work");
    assert_eq!(
        world.sh("cd work; git status --porcelain; git log --format=%s"),
        "Spell out three\nSpell out two\nSpell out one\nUpstream tiny v1\n"
    );
    world.fails("checkout --sdk-rev v1 work", 2, "already-exists");
    world.ok("pin --sdk-rev v1 --from-checkout work");
    assert_eq!(world.read(&pin), pinned);

    world.sh("cd work; git reset -q --hard HEAD~; echo more >> two; git commit -qa --amend --no-edit; printf '\\0\\1' > new.bin");
    assert_has(&world.fails("pin --sdk-rev v1 --from-checkout work", 2, "checkout-unfinished"), "new.bin");
    world.sh("cd work; git add -A; git commit -qm 'Add a binary file' -m 'Binary files a and b differ'");
    let files = json!(["patches/one.patch", "patches/two.patch", "patches/add-a-binary-file.patch"]);
    assert_eq!(world.ok("pin --sdk-rev v1 --from-checkout work")["patch_files"], files);
    assert_eq!(world.read("patches/one.patch"), world.read("one.patch"));
    world.ok("checkout --sdk-rev v1 again");
    assert_eq!(world.sh("git -C again rev-parse HEAD^{tree}"), world.sh("git -C work rev-parse HEAD^{tree}"));
}

#[test]
fn a_commit_keeps_its_author_and_its_whole_message() {
    let world = World::new();
    world.tiny_sdk();
    world.sh(
        "cd upstream; echo 1 > new; git add new; git commit -q --author 'Zoë Test <z@example.invalid>' -m 'Grüße an alle, die diese überaus lange Zeile für öde halten'
        git format-patch --stdout -1 > ../mail.patch; git reset -q --hard v1",
    );
    world.ok("pin --sdk-rev v1 --source upstream --patch mail.patch");
    world.ok("checkout --sdk-rev v1 work");
    let shown = world.sh("git -C work log -1 --format='%an: %s'");
    assert_eq!(shown, "Zoë Test: Grüße an alle, die diese überaus lange Zeile für öde halten\n");

    world.sh("cd work; echo 2 > new; git commit -qam Second -m 'diff -u shows it' -m 'The end.'");
    world.ok("pin --sdk-rev v1 --from-checkout work");
    world.ok("checkout --sdk-rev v1 again");
    assert_has(&world.sh("git -C again log -1"), "The end.");
}

#[test]
fn deleting_a_file_that_upstream_renamed_and_edited_is_a_conflict() {
    let world = World::new();
    world.write("upstream/old", numbered("old"));
    world.tiny_sdk();
    world.patch("remove.patch", "rm old");
    world.ok("pin --sdk-rev v1 --source upstream --patch remove.patch");
    world.sh("cd upstream; mv old new; echo more >> new");
    world.release("v2", &[]);
    assert_eq!(statuses(&failure(&mut world.json("pin --sdk-rev v2 --like v1"), 3, "patch-conflict")), ["conflict"]);
    world.sh("rm upstream/new");
    world.release("v3", &[("other", &numbered("other"))]);
    assert_eq!(statuses(&world.ok("pin --sdk-rev v3 --like v1")), ["already-upstream"]);
}

#[test]
fn a_new_patch_never_takes_the_file_of_one_that_stays() {
    let world = World::new();
    pin_series(&world, &["fix"]);
    let kept = world.read("patches/fix.patch");
    world.patch("other.patch", "echo 1 > other");
    world.sh("mkdir new; mv other.patch new/fix.patch");
    world.ok("pin --sdk-rev v1 --source upstream --patch new/fix.patch --patch patches/fix.patch");
    assert_eq!(world.read("patches/fix.patch"), kept);
    world.ok("pin --sdk-rev v1 --check");
}
