//! Pinning, building and probing.

use crate::{
    harness::{outside::*, *},
    table::*,
};

pub fn probe() {
    let world = World::new();
    world.ok("--sdk-rev sample");
    let both = format!("--capability {COMPACTION} --capability {ROLES}");
    Case::new(&world, 11).compare(
        "`probe`, both, the sample",
        &format!("probe store/current/bin/sample-sdk {both}"),
        &[],
    );
    std::os::unix::fs::symlink(input("codex-0.177.4"), world.path("real")).unwrap();
    // Under the control every scenario runs to its end, as it does for a patched build.
    Case::new(&world, 5).compare(
        "`probe --control`, both, the real SDK",
        &format!("probe real/bin/codex {both} --control"),
        &[],
    );
    let clear = || _ = world.sh("rm -rf fresh");
    Case { world: &world, rounds: 5, prepare: &clear }.compare(
        "install of the sample, cold",
        "--store fresh --sdk-rev sample",
        &[],
    );
    Case::new(&world, 5).compare("`verify --rebuild`, the sample", "verify --rebuild", &[]);
}

pub fn pin() {
    for (files, rounds) in [(6000, 7), (60_000, 3)] {
        let world = World::new();
        generate_workspace(&world, 135, files);
        let mut patches = String::new();
        for part in 0..6 {
            let file = format!("sdk/member-{part:04}/src/part_{part}.rs");
            world.patch_edit(&format!("{part}.patch"), &file, &format!("item_{part}_100"), "patched");
            patches += &format!(" --patch {part}.patch");
        }
        for part in 0..3 {
            world.edit(format!("upstream/sdk/member-{part:04}/src/part_{part}.rs"), "pub fn", "// New.\npub fn");
        }
        world.edit("upstream/sdk/Cargo.toml", "1.0.0", "2.0.0");
        world.release("v2", &[]);
        world.sh("git -C upstream gc -q");

        let clear = || _ = world.sh("rm -rf work; sync");
        let case = Case { world: &world, rounds, prepare: &clear };
        let by_hand = |tag: &str, rest: &str| {
            format!(
                "sh git -c advice.detachedHead=false clone -q -b {tag} upstream work; cd work; git apply ../?.patch; {rest}"
            )
        };
        let repair = "cd sdk; cargo update -q --offline --workspace";
        case.compare(
            &format!("`pin`, {files} files"),
            &format!("pin --sdk-rev v1 --source upstream{patches}"),
            &[("git clone, apply, cargo update", &by_hand("v1", repair))],
        );
        case.compare(
            &format!("`pin --like --check`, {files} files"),
            "pin --sdk-rev v2 --like v1 --check",
            &[("git clone, apply, cargo update", &by_hand("v2", repair))],
        );
        case.compare(
            &format!("`checkout`, {files} files"),
            "checkout --sdk-rev v1 work",
            &[("git clone, apply, cargo update", &by_hand("v1", repair))],
        );
        case.compare(&format!("`diff` of two pins, {files} files"), "diff v1 v1", &[]);
        if files == 6000 {
            outdated(&world);
        }
    }
}

/// Each release changes a hundredth of the files, and some of those that the patches touch.
fn outdated(world: &World) {
    for release in 3..=11 {
        world.sh(&format!(
            "cd upstream; sed -i '1i // {release}' sdk/*/src/part_*{release:02}.rs sdk/*/src/part_{}.rs",
            release % 6
        ));
        world.release(&format!("v{release}"), &[]);
    }
    world.sh("git -C upstream gc -q; git clone -q upstream clone");
    let by_hand = "sh cd clone; git fetch -q --tags; for tag in $(git tag --sort=v:refname | tail -n +2); do
        git -c advice.detachedHead=false checkout -qf $tag; git apply ../?.patch; done";
    Case::new(world, 7).compare(
        "`outdated`, ten releases, 6000 files",
        "outdated",
        &[("git checkout and apply, in a clone", by_hand)],
    );
}

pub fn build() {
    let world = World::online();
    world.ok("pin --sdk-rev 1.59.0 --source crate:just");
    world.ok("checkout --sdk-rev 1.59.0 work");
    world.sh("cd work; cargo fetch -q --locked");
    let clear = || _ = world.sh("rm -rf store/artifacts store/current store/cache/build-dirs work/target; sync");
    let install = || run(&mut world.command("-q --sdk-rev 1.59.0"));
    let bare = || run(&mut command(&world, "sh cd work; cargo build -q --release --locked"));
    let times = medians(3, &clear, &[&bare, &install]);
    row("install of `just`, cold", times[1], "", Some(("`cargo build --release --locked`", times[0])));
}

/// Each release is installed in a store that has built the one before it.
pub fn upgrade() {
    const CRATE: &str = "cargo-expand";
    let world = World::online();
    for (release, change) in
        [("1.0.125", None), ("1.0.126", Some("keeps its lock")), ("1.0.127", Some("renews half of its lock"))]
    {
        world.ok(&format!("pin --sdk-rev {release} --source crate:{CRATE}"));
        world.ok(&format!("checkout --sdk-rev {release} {release}"));
        world.sh(&format!("cd {release}; cargo fetch -q --locked"));
        let install = || run(&mut world.command(&format!("-q --sdk-rev {release}")));
        let Some(change) = change else {
            install();
            continue;
        };
        let theirs = || {
            run(&mut command(
                &world,
                &format!("sh cargo install -q --locked --root root {CRATE}@{release} 2>/dev/null"),
            ))
        };
        let times = medians(1, &|| _ = world.sh("sync"), &[&theirs, &install]);
        row(
            &format!("install of {CRATE} {release}, which {change}"),
            times[1],
            "",
            Some(("`cargo install --locked`", times[0])),
        );
    }
}
