//! Published crates with demanding build scripts and macros: by plain cargo, from nothing, and with reuse.
//!
//! `scripts/check-slow` runs those that take too long for CI.

use crate::harness::*;

/// The flags that the manual names, for plain cargo.
const WRAPPER: &str = r#"
[ -n "$CARGO_CRATE_NAME" ] || exec "$@"
root=${0%/*} name=$CARGO_PKG_NAME-$CARGO_PKG_VERSION
set -- "$@" --remap-path-prefix="$root=/build"
case $CARGO_MANIFEST_DIR in "$root"/src*) ;; *) set -- "$@" --remap-path-prefix="$CARGO_MANIFEST_DIR=/deps/$name" ;; esac
exec "$@" ${OUT_DIR:+--remap-path-prefix="$OUT_DIR=/out/$name"}"#;

const NO_DEBUG_INFO: &str = "\n[profile.dev]\ndebug = false\n";
const MOVES_A_LOCKED_CRATE: &str = "sed -i s/=1.0.14/=1.0.15/ Cargo.toml; cargo update -q itoa";

struct Trial {
    world: World,
    /// No other test builds under this name, so its place is free for plain cargo.
    name: &'static str,
    /// For plain cargo, in the shell's words.
    variables: String,
    patches: usize,
}

impl Trial {
    fn new(name: &'static str) -> Self {
        Self { world: World::online(), name, variables: String::new(), patches: 0 }
    }

    /// `more` goes at the end of the pin.
    fn pin(&self, dependencies: &str, files: &[(&str, &str)], more: &str) {
        let world = &self.world;
        write_upstream(world, &format!("{NO_DEBUG_INFO}[dependencies]\nitoa = \"=1.0.14\"\n{dependencies}"), files);
        world.sh("cd upstream; cargo generate-lockfile -q");
        world.release("v1", &[]);
        let pin = path_of(&world.ok(&format!("pin --sdk-rev v1 --source upstream --name {}", self.name)), "pin");
        world.edit(&pin, "strip = true", "profile = \"dev\"");
        world.write(&pin, world.read(&pin) + more);
        world.ok("pin --sdk-rev v1");
    }

    /// Adds a patch, installs, and gives the crates that were compiled.
    fn patch(&mut self, script: &str) -> Vec<String> {
        self.patches += 1;
        let name = format!("{}.patch", self.patches);
        self.world.patch(&name, script);
        self.world.sh(&format!("cd upstream; git apply --index ../{name}; git commit -qm patch"));
        self.world.ok(&format!("pin --sdk-rev v1 --patch {name}"));
        let output = self.world.json("--sdk-rev v1").output().unwrap();
        println!("{}", String::from_utf8_lossy(&output.stderr));
        assert!(output.status.success());
        let mut report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        serde_json::from_value(report["compiled"].take()).unwrap()
    }

    fn check_against_plain_cargo(&self) {
        let Self { world, name, variables, .. } = self;
        let root = format!("/var/tmp/gateway-build-{name}");
        world.script("wrapper", WRAPPER);
        world.sh(&format!(
            "world=$PWD; trap 'rm -rf {root}' EXIT; mkdir {root}; cp wrapper {root}
             git clone -q upstream {root}/src; cd {root}/src
             export {variables} SOURCE_DATE_EPOCH=315532800 CARGO_INCREMENTAL=0
             RUSTC_WRAPPER={root}/wrapper cargo build -q --locked
             cp target/debug/tiny \"$world/plain\""
        ));
        let [ours, plain] = ["store/current/bin/tiny", "plain"].map(|path| std::fs::read(world.path(path)).unwrap());
        assert!(ours == plain, "{}", world.sh("cmp -l plain store/current/bin/tiny | head -50"));
    }
}

fn has(compiled: &[String], name: &str) -> bool {
    compiled.iter().any(|crate_name| crate_name == name)
}

const DEPENDENCIES: &str = r#"
askama = "0.14"
cxx = "1"
include_dir = "0.7"
libsqlite3-sys = { version = "*", features = ["bundled"] }
mime_guess = "2"
pest = "2"
pest_derive = "2"
proc-macro-crate = "3"
ring = "0.17"
rust-embed = { version = "8", features = ["debug-embed"] }
toml-cfg = "0.2"
tuned = { git = "TUNED" }

[build-dependencies]
cxx-build = "1"
"#;

const MAIN: &str = r#"
#[cxx::bridge] mod ffi { extern "Rust" { fn seven() -> i32; } }
fn seven() -> i32 { 7 }
#[derive(rust_embed::Embed)] #[folder = "assets"] struct Assets;
#[derive(askama::Template)] #[template(path = "page.txt")] struct Page;
#[derive(pest_derive::Parser)] #[grammar = "words.pest"] struct Words;
static FOLDER: include_dir::Dir = include_dir::include_dir!("$CARGO_MANIFEST_DIR/assets");
fn main() {
    let digest = ring::digest::digest(&ring::digest::SHA256, &Assets::get("word").unwrap().data);
    let sqlite = unsafe { libsqlite3_sys::sqlite3_libversion_number() };
    println!("{} {digest:?} {sqlite} {}", tuned::CONFIG.size, itoa::Buffer::new().format(seven()));
    let word = <Words as pest::Parser<_>>::parse(Rule::word, "a").is_ok();
    println!("{Page} {word} {} {:?}", FOLDER.entries().len(), mime_guess::from_ext("txt"));
}
"#;

#[test]
fn ten_of_them_give_plain_cargos_bytes_with_and_without_reuse() {
    let mut trial = Trial::new("demanding");
    let manifest = package("tuned", "1.0.0") + "[dependencies]\ntoml-cfg = \"0.2\"\n";
    let settings = "#[toml_cfg::toml_config] pub struct Config { #[default(1)] size: usize }";
    let tuned = git_package(&trial.world, "tuned", &[("Cargo.toml", &manifest), ("src/lib.rs", settings)]);
    let files = [
        ("src/main.rs", MAIN),
        ("src/words.pest", "word = { \"a\" }\n"),
        ("build.rs", "fn main() { cxx_build::bridge(\"src/main.rs\").compile(\"bridge\"); }"),
        ("assets/word", "old\n"),
        ("templates/page.txt", "page"),
        ("cfg.toml", "[tuned]\nsize = 2\n"),
    ];
    trial.pin(&DEPENDENCIES.replace("TUNED", &tuned), &files, "");
    trial.world.ok("--sdk-rev v1");
    assert!(trial.world.stdout("exec").starts_with("2 "));

    let compiled = trial.patch("sed -i s/2/3/ cfg.toml; echo new >> assets/word; echo new >> templates/page.txt");
    assert_eq!(
        ["tuned", "itoa", "ring", "libsqlite3_sys"].map(|name| has(&compiled, name)),
        [true, false, false, false]
    );
    assert!(trial.world.stdout("exec").starts_with("3 "));
    let compiled = trial.patch(MOVES_A_LOCKED_CRATE);
    assert_eq!(["itoa", "ring", "libsqlite3_sys"].map(|name| has(&compiled, name)), [true, false, false]);
    // What both patches have reused is in this build.
    trial.check_against_plain_cargo();
    trial.world.ok("verify --rebuild");
}

#[test]
#[ignore = "it takes minutes"]
fn v8_links_against_a_stub_archive_after_a_patch_and_after_a_dependency_has_moved() {
    let mut trial = Trial::new("demanding-v8");
    let world = &trial.world;
    world.write("stub.c", "const char *v8__V8__GetVersion(void) { return \"stub\"; }");
    world.sh("cc -c stub.c; ar rcD libstub.a stub.o; gzip -n libstub.a");
    let main = "fn main() { println!(\"{} {}\", v8::V8::get_version(), itoa::Buffer::new().format(1)); }";
    // The crate's own package has bindings for this platform.
    let archive = "[[build.file]]\nsource = \"libstub.a.gz\"\nvariable = \"RUSTY_V8_ARCHIVE\"\n";
    trial.variables = format!("RUSTY_V8_ARCHIVE='{}'", world.path("libstub.a.gz").display());
    trial.pin("v8 = \"=150.4.0\"\nbitflags = \"=2.9.0\"\n", &[("src/main.rs", main)], archive);
    trial.world.ok("--sdk-rev v1");
    assert!(!has(&trial.patch("sed -i 's/format(1)/format(2)/' src/main.rs"), "bindgen"));
    assert!(has(&trial.patch("sed -i s/=2.9.0/=2.9.1/ Cargo.toml; cargo update -q bitflags"), "v8"));
    assert_eq!(trial.world.stdout("exec"), "stub 2\n");
    trial.check_against_plain_cargo();
    trial.world.ok("verify --rebuild");
}

/// Plain cargo does not repeat itself here.
#[test]
#[ignore = "it takes minutes"]
fn age_has_the_same_bytes_in_every_build() {
    let mut trial = Trial::new("demanding-age");
    let main = r#"fn main() {
        println!("{} {}", age::DecryptError::ExcessiveWork { required: 2, target: 1 }, itoa::Buffer::new().format(1)); }"#;
    trial.pin("age = \"0.11\"\n", &[("src/main.rs", main)], "");
    trial.world.ok("--sdk-rev v1");
    trial.patch("sed -i 's/format(1)/format(2)/' src/main.rs");
    trial.patch(MOVES_A_LOCKED_CRATE);
    // Two arguments have the same order in half of all builds by chance.
    (0..3).for_each(|_| _ = trial.world.ok("verify --rebuild"));
}

/// An SDK may name a toolchain from before cargo gave each package a folder of its own.
#[test]
fn an_older_cargos_output_is_reused_too() {
    let mut trial = Trial::new("demanding-older");
    outside::use_cross_toolchain(&trial.world);
    trial.pin("libc = \"0.2\"\n", &[], "");
    trial.world.ok("--sdk-rev v1");
    assert_eq!(trial.patch("sed -i s/hello/patched/ src/main.rs"), ["tiny"]);
    assert_has(&trial.world.read("store/current/manifest.toml"), "rustc 1.94");
    trial.world.ok("verify --rebuild");
}
