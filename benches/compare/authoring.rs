//! Pinning, building and probing.

use crate::{
    harness::{fleet::init_repository, outside::*, *},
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
    init_repository(&world);
    world.ok("export --sign release.key --out sdk.tar.zst");
    world.ok("repo publish www sdk.tar.zst --sign release.key");
    Case { world: &world, rounds: 5, prepare: &clear }.compare(
        "install of the sample from a repository",
        "--store fresh --sdk-rev sample --repo www --key root.pub",
        &[("building it", "gateway-install -q --store fresh --sdk-rev sample")],
    );
    Case::new(&world, 5).compare("`verify --rebuild`, the sample", "verify --rebuild", &[]);
}

const BY_HAND: &str = "git clone, apply, cargo update";

pub fn pin() {
    for (files, rounds) in [(400, 11), (6000, 7), (60_000, 3)] {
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

        let by_hand = |tag: &str, rest: &str| {
            format!(
                "sh git -c advice.detachedHead=false clone -q -b {tag} upstream work; cd work; git apply ../?.patch; {rest}"
            )
        };
        let repair = "cd sdk; cargo update -q --offline --workspace";
        let as_new = || _ = world.sh("rm -rf work store manifests patches; sync");
        Case { world: &world, rounds, prepare: &as_new }.compare(
            &format!("`pin`, {files} files"),
            &format!("pin --sdk-rev v1 --source upstream{patches}"),
            &[(BY_HAND, &by_hand("v1", repair))],
        );
        // The store has seen the pinned release, and never the next one.
        world.sh("mkdir pinned; cp -a store manifests patches pinned");
        let as_pinned = || _ = world.sh("rm -rf work store manifests patches; cp -a pinned/* .; sync");
        let case = Case { world: &world, rounds, prepare: &as_pinned };
        for (name, args, tag) in [
            ("pin --like --check", "pin --sdk-rev v2 --like v1 --check", "v2"),
            ("pin --like --latest --replace", "pin --like v1 --latest --replace", "v2"),
            ("checkout", "checkout --sdk-rev v1 work", "v1"),
        ] {
            case.compare(&format!("`{name}`, {files} files"), args, &[(BY_HAND, &by_hand(tag, repair))]);
        }
        if files <= 6000 {
            review(&world, files);
        }
        if files == 6000 {
            outdated(&world);
        }
    }
}

/// `v1` is pinned and checked out in `work`, and stays the only pin.
fn review(world: &World, files: usize) {
    let case = Case::new(world, 7);
    case.compare(&format!("`pin --from-checkout`, {files} files"), "pin --sdk-rev v1 --from-checkout work", &[]);
    let pin_next = || _ = world.ok("pin --sdk-rev v2 --like v1");
    pin_next();
    case.compare(&format!("`diff` of two pins, {files} files"), "diff v1 v2", &[]);
    case.compare(&format!("`list`, {files} files"), "list", &[]);
    Case { prepare: &pin_next, ..case }.compare(&format!("`unpin`, {files} files"), "unpin v2", &[]);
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
    // Both sides have the downloads, and nothing that is compiled.
    world.sh("cp -a store pinned");
    let clear = || _ = world.sh("rm -rf store work/target; cp -a pinned store; sync");
    Case { world: &world, rounds: 5, prepare: &clear }.compare_slow(
        "install of `just`, cold",
        "--sdk-rev 1.59.0",
        &[("`cargo build --release --locked`", "sh cd work; cargo build -q --release --locked")],
    );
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
        let install = format!("--sdk-rev {release}");
        let Some(change) = change else {
            world.ok(&install);
            continue;
        };
        let theirs = format!("sh cargo install -q --locked --root root {CRATE}@{release} 2>/dev/null");
        let compare = |circumstance: &str, store: &str| {
            Case { world: &world, rounds: 1, prepare: &|| _ = world.sh("rm -rf root; sync") }.compare_slow(
                &format!("install of {CRATE} {release}, which {change}{circumstance}"),
                &format!("--store {store} {install}"),
                &[("`cargo install --locked`", &theirs)],
            );
        };
        world.sh("rm -rf other; cp -a store other");
        compare("", "store");
        if release == "1.0.126" {
            // It brings a library, so the loader's cache changes too.
            world.sh("apt-get install -qq --reinstall --no-install-recommends libonig5 >&2");
            compare(", after a system package was installed", "other");
        }
    }
}
