//! Which packages a build takes from an earlier one, and what downloads leave behind.

use crate::harness::{server::*, *};
use serde_json::{Value, json};

pub const PRINTS_WORD: &str = "fn main() { println!(\"{}\", words::WORD); }";
const WORD_FROM_SCRIPT: &str = "pub const WORD: &str = include_str!(concat!(env!(\"OUT_DIR\"), \"/seen\"));";

/// `tiny` prints what the build script of the outside package `words` got from `shell`.
pub fn with_outside_script(world: &World, shell: &str) -> Server {
    let mirror = Server::mirror(world);
    publish(
        world,
        "words",
        "1.0.0",
        &[("build.rs", &script_that_runs("say.sh")), ("say.sh", shell), ("src/lib.rs", WORD_FROM_SCRIPT)],
        None,
    );
    write_upstream(world, "[dependencies]\nwords = \"1\"\n", &[("src/main.rs", PRINTS_WORD)]);
    mirror
}

/// Builds the pin again, and gives what was compiled and what it prints.
fn again(world: &World) -> (Value, String) {
    let (compiled, printed, _) = crate::fidelity::again(world);
    (compiled, printed)
}

#[test]
fn only_outside_packages_are_reused_and_only_while_all_that_they_can_read_is_the_same() {
    let world = World::new();
    let _mirror = with_outside_script(&world, "say-word");
    world.script("tools/say-word", "echo old");
    install_upstream(&world);
    let everything = json!(["tiny", "words"]);
    let own = if world.machine.has_sandbox() { json!(["tiny"]) } else { everything.clone() };
    assert_eq!(again(&world), (own.clone(), "old".into()));
    assert_eq!(world.ok("--sdk-rev v1 --build")["compiled"], everything);

    world.sh("cp -p tools/say-word before; sed s/old/new/ before > tools/say-word; touch -r before tools/say-word");
    assert_eq!(again(&world), (everything.clone(), "new".into()));
    if world.machine.has_sandbox() {
        assert_has(&world.stdout("gc"), "the next build reuses it");
        assert_eq!(again(&world).0, own);
        for damage in ["[0-9a-f]*", "index.json"] {
            world.sh(&format!("for file in store/cache/build-dirs/*/{damage}; do sed -i.old s/w/W/ \"$file\"; done"));
            assert_eq!(again(&world), (everything.clone(), "new".into()));
        }
        world.ok("gc --keep 0");
        assert_eq!(world.sh("ls store/cache/build-dirs"), "");
    }
}

#[test]
fn an_outside_package_that_a_setting_points_at_the_tree_sees_each_patch() {
    let world = World::new();
    let _mirror = with_outside_script(&world, "cat \"$CHOICES/word\"");
    world.write("upstream/.cargo/config.toml", "[env]\nCHOICES = { value = \"choices\", relative = true }\n");
    world.write("upstream/choices/word", "old");
    install_upstream(&world);
    assert_eq!(world.stdout("exec"), "old\n");
    world.patch("word.patch", "printf new > choices/word");
    world.ok("pin --sdk-rev v1 --patch word.patch");
    assert_eq!(again(&world).1, "new");
}

#[test]
fn a_package_that_writes_into_its_own_source_builds_each_time_and_leaves_the_callers_alone() {
    let world = World::new();
    let _mirror = with_outside_script(&world, "echo made >> state; cat state");
    install_upstream(&world);
    assert_eq!(again(&world), (json!(["tiny", "words"]), "made".into()));
    assert_eq!(world.sh("find user/.cargo -name state"), "");
}

#[test]
fn a_patch_to_a_vendored_crate_reaches_the_executable() {
    let world = World::new();
    let vendored = |word: &str| {
        let library = format!("pub const WORD: &str = {word:?};");
        let sums = json!({ "files": { "src/lib.rs": sha256(&library) }, "package": "7".repeat(64) });
        world.write("upstream/vendor/words/.cargo-checksum.json", sums.to_string());
        world.write("upstream/vendor/words/src/lib.rs", library);
    };
    let config = "[source.crates-io]\nreplace-with = \"v\"\n[source.v]\ndirectory = \"vendor\"\n";
    let files = [
        (".cargo/config.toml", config),
        ("vendor/words/Cargo.toml", &package("words", "1.0.0")),
        ("src/main.rs", PRINTS_WORD),
    ];
    write_upstream(&world, "[dependencies]\nwords = \"1\"\n", &files);
    vendored("old");
    install_upstream(&world);
    vendored("new");
    world.patch("word.patch", ":");
    world.ok("--offline pin --sdk-rev v1 --patch word.patch");
    assert_eq!(again(&world).1, "new");
}

#[test]
fn the_callers_own_folder_of_crates_and_a_named_registry_serve_a_build() {
    let mut world = World::new();
    let mirror = with_outside_script(&world, "printf served");
    install_upstream(&world);
    world.sh("cd upstream; cargo vendor -q --respect-source-config ../vendored >/dev/null");
    world.cargo_home = world.path("other/.cargo");
    world.write(
        "other/.cargo/config.toml",
        "[source.crates-io]\nreplace-with = \"v\"\n[source.v]\ndirectory = \"../vendored\"\n",
    );
    assert_eq!(again(&world).1, "served");

    world.write("other/.cargo/config.toml", format!("[registries.our-own]\nindex = \"sparse+{}/\"\n", mirror.url));
    world.edit("upstream/Cargo.toml", "words = \"1\"", "words = { version = \"1\", registry = \"our-own\" }");
    world.sh("rm -rf manifests upstream/.git");
    assert_eq!(install_upstream(&world)["compiled"], json!(["tiny", "words"]));
}

#[test]
fn edits_in_the_callers_cargo_home_never_reach_a_build() {
    let world = World::new();
    let _mirror = Server::mirror(&world);
    publish(&world, "words", "1.0.0", &[("src/lib.rs", "pub const WORD: &str = \"true\";")], None);
    let url = git_package(&world, "fetched", &[("src/lib.rs", "pub const WORD: &str = \"true\";")]);
    let main = "fn main() { println!(\"{} {}\", words::WORD, fetched::WORD); }";
    write_upstream(
        &world,
        &format!("[dependencies]\nwords = \"1\"\nfetched = {{ git = \"{url}\" }}\n"),
        &[("src/main.rs", main)],
    );
    pin_upstream(&world);
    world.sh("cd upstream; cargo fetch -q; cd ../user/.cargo; sed -i.old s/true/edit/ registry/src/*/*/src/lib.rs git/checkouts/*/*/src/lib.rs");
    world.ok("--offline --sdk-rev v1");
    assert_eq!(world.stdout("exec"), "true true\n");

    publish(&world, "words", "1.0.0", &[("src/lib.rs", "pub const WORD: &str = \"forged\";")], None);
    world.sh("cp www/words-1.0.0.crate user/.cargo/registry/cache/*/");
    assert_has(&world.fails("--sdk-rev v1 --build", 1, "tool-failed"), "checksum");
}

#[test]
fn downloads_run_nothing_of_upstreams() {
    let world = World::new();
    let server = Server::start(|_, _| response("401 Unauthorized", "", b""));
    let index = format!("sparse+{}/", server.url);
    world.script("tools/theirs", "touch \"${0%/*}/../ran\"; echo token");
    let config = format!(
        "[registries.r]\nindex = {index:?}\ncredential-provider = [\"cargo:token-from-stdout\", \"theirs\"]\n\
         [registry]\nglobal-credential-providers = [\"cargo:token-from-stdout theirs\"]\n\
         [build]\nrustc = \"theirs\"\nrustc-wrapper = \"theirs\"\nrustc-workspace-wrapper = \"theirs\"\n"
    );
    let lock = format!(
        "{}dependencies = [\"dep\"]\n[[package]]\nname = \"dep\"\nversion = \"1.0.0\"\nsource = {index:?}\nchecksum = \"{}\"\n",
        lock_of("tiny"),
        "0".repeat(64)
    );
    write_upstream(
        &world,
        "[dependencies]\ndep = { version = \"1\", registry = \"r\" }\n",
        &[(".cargo/config.toml", &config), ("Cargo.lock", &lock)],
    );
    world.release("v1", &[]);
    world.patch("manifest.patch", "echo '# edit' >> Cargo.toml");
    assert!(
        !world.command("pin --sdk-rev v1 --source upstream --patch manifest.patch").output().unwrap().status.success()
    );
    world.ok("pin --sdk-rev v1 --source upstream");
    assert!(!world.command("--sdk-rev v1").output().unwrap().status.success());
    assert!(server.requests().len() >= 2 && !world.path("ran").exists());
}

#[test]
fn no_login_reaches_the_store_or_outlasts_a_kill() {
    let world = World::new();
    let mirror = with_outside_script(&world, "cat \"$CARGO_HOME/config.toml\"");
    pin_upstream(&world);
    let configure = |url: &str| {
        let address = url.replace("//", "//user:hunter2@");
        let config = format!(
            "[registry]\ntoken = \"hunter2\"\n[source.crates-io]\nreplace-with = \"m\"\n[source.m]\nregistry = \"sparse+{address}/\"\n"
        );
        world.write("user/.cargo/config.toml", config);
    };
    let copies = |folder: &str| world.sh(&format!("grep -rls hunter2 {folder} | grep -v '^user/.cargo/' || true"));
    let stalling = Server::start(|_, _| {
        loop {
            std::thread::park()
        }
    });
    configure(&stalling.url);
    let mut install = world.command("-q --sdk-rev v1").spawn().unwrap();
    wait_until("cargo asks the mirror", || !stalling.requests().is_empty());
    install.kill().and_then(|()| install.wait()).unwrap();
    assert_eq!(copies("store"), "");
    wait_until("the temporary copy is gone", || copies("user").is_empty());

    configure(&mirror.url);
    world.ok("--sdk-rev v1");
    assert_eq!(copies("store"), "");
}

#[test]
fn our_cargo_never_cleans_the_callers_cache() {
    let world = World::new();
    let _mirror = with_outside_script(&world, ":");
    let pin = pin_upstream(&world);
    world.write(&pin, world.read(&pin) + "[[check]]\ncargo_test = []\npasses = 1\n");
    world.sh("cd upstream; cargo fetch -q; cd ../user/.cargo; rm .global-cache; cd registry/cache/*; touch -t 200101010000 unused-1.0.0.crate");
    // The check's tests don't exist. By then everything has been fetched.
    world.fails("--sdk-rev v1", 3, "check-failed");
    assert_has(&world.sh("ls user/.cargo/registry/cache/*"), "unused-1.0.0.crate");
    assert!(world.path("user/.cargo/.global-cache").exists(), "the use was not recorded");
}
