//! Whatever was built before, an install gives what a build from nothing gives.

use crate::harness::{server::*, *};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use std::{collections::BTreeMap, process::Stdio};

/// Each but the last two changes one word that the executable prints.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Edit {
    Source,
    ScriptModule,
    ScriptInput,
    MacroInput,
    Link,
    Vendored,
    PatchedCrate,
    Manifest,
    Variable,
    GitCommit,
    SkewTimes,
    Kill,
}
use Edit::*;

const EDITS: [Edit; 12] = [
    Source,
    ScriptModule,
    ScriptInput,
    MacroInput,
    Link,
    Vendored,
    PatchedCrate,
    Manifest,
    Variable,
    GitCommit,
    SkewTimes,
    Kill,
];

/// It declares nothing that it reads, and writes both into the tree and into another package's output.
const SCRIPT: &str = r#"mod helper; fn main() {
    println!("cargo:rerun-if-changed=build.rs\ncargo:rustc-env=HELPER={}", helper::WORD);
    std::fs::write("src/made.rs", format!("pub const WORD: &str = {:?};", std::fs::read_to_string("input").unwrap())).unwrap();
    let shared = std::path::Path::new(outer::OUT).join("memo");
    if !shared.exists() { std::fs::copy("input", &shared).unwrap(); }
    assert_eq!(std::fs::read(shared).unwrap(), std::fs::read("input").unwrap());
    if std::env::var("PAUSES").is_ok() { PAUSE } }"#;

const PROGRAM: &str = r#"mod made; mod linked; mod own; fn main() {
    let words = [own::WORD, env!("HELPER"), made::WORD, reader::word!(), linked::WORD, vendored::WORD, middle::WORD,
        env!("CARGO_PKG_DESCRIPTION"), outer::WORD, fetched::WORD];
    println!("{}", words.join(" ")); }"#;

const READER: &str = r#"#[proc_macro] pub fn word(_: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let folder = std::env::var("CARGO_MANIFEST_DIR").unwrap();
    format!("{:?}", std::fs::read_to_string(folder + "/data/word.rs").unwrap()).parse().unwrap() }"#;

/// It does not tell cargo that it reads the variable, and skips what it finds done.
const OUTER_SCRIPT: &str = r#"fn main() { println!("cargo:rerun-if-changed=build.rs");
    let word = std::env::var("OUT_DIR").unwrap() + "/word";
    if std::fs::metadata(&word).is_err() { std::fs::write(word, std::env::var("FLAVOUR").unwrap()).unwrap(); } }"#;

const MANIFEST: &str = r#"description = "w0"
[dependencies]
outer = "1"
middle = "1"
reader = { git = "READER" }
fetched = { git = "FETCHED" }
vendored = { path = "vendor/vendored" }
[build-dependencies]
outer = "1"
[patch.crates-io]
inner = { path = "inner" }
[profile.release]
opt-level = 0
"#;

fn constant(word: &str) -> String {
    format!("pub const WORD: &str = {word:?};")
}

fn fetched_package(world: &World, word: &str) -> String {
    let script = OUTER_SCRIPT.replace("std::env::var(\"FLAVOUR\").unwrap()", &format!("{word:?}"));
    let library = "pub const WORD: &str = include_str!(concat!(env!(\"OUT_DIR\"), \"/word\"));";
    git_package(world, "fetched", &[("build.rs", &script), ("src/lib.rs", library)])
}

fn set_up(world: &World) {
    let outer = "pub const OUT: &str = env!(\"OUT_DIR\"); pub const WORD: &str = include_str!(concat!(env!(\"OUT_DIR\"), \"/word\"));";
    publish(world, "outer", "1.0.0", &[("build.rs", OUTER_SCRIPT), ("src/lib.rs", outer)], None);
    publish(world, "inner", "1.0.0", &[("src/lib.rs", &constant("published"))], None);
    publish(world, "middle", "1.0.0", &[("src/lib.rs", "pub const WORD: &str = inner::WORD;")], Some("inner"));
    git_package(world, "reader", &[("src/lib.rs", READER)]);
    let macro_manifest = package("reader", "1.0.0") + "[lib]\nproc-macro = true\n";
    let reader = git_package(world, "reader", &[("Cargo.toml", &macro_manifest)]);
    let manifest = MANIFEST.replace("READER", &reader).replace("FETCHED", &fetched_package(world, "w0"));
    let manifest = manifest.replace("middle = \"1\"", "middle = { version = \"1\", features = [\"inner\"] }");
    let script = SCRIPT.replace("{ PAUSE }", &format!("{{ {PAUSE} }}"));
    write_upstream(
        world,
        &manifest,
        &[("build.rs", &script), ("src/main.rs", PROGRAM), ("src/made.rs", &constant("checked in"))],
    );
    world.write("upstream/vendor/vendored/Cargo.toml", package("vendored", "1.0.0"));
    world.write("upstream/inner/Cargo.toml", package("inner", "1.0.0"));
    for edit in [Source, ScriptModule, ScriptInput, MacroInput, Link, Vendored, PatchedCrate] {
        change_tree(world, edit, "w0");
    }
    world.sh("cd upstream; cargo generate-lockfile -q");
    world.release("v1", &[]);
}

fn change_tree(world: &World, edit: Edit, word: &str) {
    match edit {
        Source => world.write("upstream/src/own.rs", constant(word)),
        ScriptModule => world.write("upstream/helper.rs", constant(word)),
        ScriptInput => world.write("upstream/input", word),
        MacroInput => world.write("upstream/data/word.rs", word),
        Vendored => world.write("upstream/vendor/vendored/src/lib.rs", constant(word)),
        PatchedCrate => world.write("upstream/inner/src/lib.rs", constant(word)),
        Link => {
            world.write(format!("upstream/src/{word}.rs"), constant(word));
            world.sh(&format!("ln -sf {word}.rs upstream/src/linked.rs"));
        }
        Manifest => world.edit("upstream/Cargo.toml", "\"w0\"", &format!("{word:?}")),
        GitCommit => {
            fetched_package(world, word);
            world.sh("cd upstream; cargo update -q fetched");
        }
        Variable | SkewTimes | Kill => {}
    }
}

fn play(edits: &[Edit]) {
    let world = World::new();
    let _mirror = Server::mirror(&world);
    set_up(&world);
    let mut words: BTreeMap<Edit, String> = EDITS[..10].iter().map(|edit| (*edit, "w0".into())).collect();
    let pin = |words: &BTreeMap<Edit, String>, more: &str| {
        world.sh("rm -rf manifests patches; cd upstream; git add -A; git diff --cached --binary v1 > ../all.patch");
        let patch = if world.read("all.patch").is_empty() { "" } else { "--patch all.patch" };
        let pin = path_of(&world.ok(&format!("pin --sdk-rev v1 --source upstream --name exact {patch}")), "pin");
        world.edit(pin, "[build]", &format!("[build]\nenv = {{ FLAVOUR = {:?}{more} }}", words[&Variable]));
    };
    pin(&words, "");
    world.ok("--sdk-rev v1");

    for (edit, step) in edits.iter().zip(1..) {
        let word = format!("w{step}");
        change_tree(&world, *edit, &word);
        words.entry(*edit).and_modify(|old| *old = word);
        if *edit == SkewTimes {
            world.sh("find store/cache -type f -exec touch -t 209901010000 {} +");
        }
        if *edit == Kill {
            pin(&words, ", PAUSES = \"1\"");
            let mut install = world.command("-q --sdk-rev v1").stdout(Stdio::null()).spawn().unwrap();
            Paused::wait_for(&world, "exact");
            install.kill().and_then(|()| install.wait()).unwrap();
        }
        pin(&words, "");
        world.sh("chmod -R u+w store/artifacts; rm -r store/artifacts/*");
        let installed = world.ok("--sdk-rev v1");
        assert_eq!(
            world.stdout("exec").trim(),
            words.values().cloned().collect::<Vec<_>>().join(" "),
            "after {edit:?}"
        );
        let fresh = world.ok(&format!("--store fresh-{step} --sdk-rev v1"));
        assert_eq!(installed["manifest_sha256"], fresh["manifest_sha256"], "after {edit:?}");
    }
}

proptest! {
    #![proptest_config(Config {
        cases: std::env::var("GATEWAY_TEST_SEQUENCES").map_or(1, |count| count.parse().unwrap()),
        rng_seed: RngSeed::Fixed(1),
        max_shrink_iters: 0,
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn after_any_sequence_of_edits_an_install_equals_a_build_from_nothing(edits in Just(EDITS.to_vec()).prop_shuffle()) {
        play(&edits);
    }
}
