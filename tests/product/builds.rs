//! What goes into a build, and what must not.

use crate::harness::*;
use std::fs;

#[test]
fn the_sample_builds_the_same_in_two_hostile_environments() {
    let world = World::new();
    let [one, other] = [0, 1].map(|variant| succeeds(&mut hostile(&world, variant, "--sdk-rev sample")));
    assert_eq!(one["manifest_sha256"], other["manifest_sha256"]);
    succeeds(&mut hostile(&world, 0, "verify --rebuild"));
}

#[test]
fn upstreams_config_counts_and_the_callers_does_not() {
    let world = World::new();
    // A workspace in a subfolder, with a package outside it, generated code, C code and debug info.
    let script = r#"fn main() {
        let out = std::env::var("OUT_DIR").unwrap();
        assert_ne!(std::env::var("NUM_JOBS").unwrap(), "7");
        assert!(std::env::var("LEAK").is_err() && std::env::var("CARGO_REGISTRY_TOKEN").is_err());
        assert!(!std::fs::read_to_string(std::env::var("CARGO_HOME").unwrap() + "/config.toml").unwrap().contains("hunter2"));
        std::fs::write(format!("{out}/made.rs"), "fn made() -> &'static str { file!() }").unwrap();
        std::fs::write(format!("{out}/c.c"), "const char *place(void) { return __FILE__; }").unwrap();
        assert!(std::process::Command::new("cc").args(["-g", "-fPIC", "-c", &format!("{out}/c.c"), "-o", &format!("{out}/c.o")]).status().unwrap().success());
        println!("cargo:rustc-link-arg={out}/c.o"); }"#;
    let main = r#"include!(concat!(env!("OUT_DIR"), "/made.rs")); extern "C" { fn place() -> *const std::ffi::c_char; }
        fn main() { println!("{} {} {} {} {} {:?}", cfg!(theirs), cfg!(ours), env!("THEIRS"), made(), beside::place(), unsafe { std::ffi::CStr::from_ptr(place()) }); }"#;
    world.script("upstream/wrap", r#"[ -z "$LEAK" ] && exec "$@""#);
    let lock = lock_of("tiny") + "dependencies = [\"beside\"]\n\n[[package]]\nname = \"beside\"\nversion = \"1.0.0\"\n";
    world.release(
        "v1",
        &[
            (
                ".cargo/config.toml",
                "[env]\nTHEIRS = \"outer\"\n[build]\njobs = 7\nrustc-workspace-wrapper = \"./wrap\"\n",
            ),
            ("sdk/.cargo/config.toml", "[target.'cfg(unix)']\nrustflags = [\"--cfg\", \"theirs\"]\n"),
            (
                "sdk/Cargo.toml",
                &(package("tiny", "1.0.0")
                    + "[dependencies]\nbeside = { path = \"../beside\" }\n[profile.release]\ndebug = true\n"),
            ),
            ("sdk/Cargo.lock", &lock),
            ("sdk/build.rs", script),
            ("sdk/src/main.rs", main),
            ("beside/Cargo.toml", &package("beside", "1.0.0")),
            ("beside/src/lib.rs", "#[inline(never)] pub fn place() -> &'static str { file!() }"),
        ],
    );
    world.write(
        world.cargo_home.join("config.toml"),
        "[registry]\ntoken = \"hunter2\"\n[profile.release]\nopt-level = 1\n",
    );
    let pin = path_of(&world.ok("pin --sdk-rev v1 --source upstream"), "pin");
    world.edit(&pin, "[build]", "[build]\nrustflags = [\"--cfg=ours\"]");
    let [one, other] =
        [0, 1].map(|variant| succeeds(hostile(&world, variant, "--sdk-rev v1").env("CARGO_REGISTRY_TOKEN", "hunter2")));
    assert_eq!(one["manifest_sha256"], other["manifest_sha256"]);
    assert_eq!(
        world.stdout("--store first/store exec"),
        "true true outer /out/tiny-1.0.0/made.rs /build/src/beside/src/lib.rs \"/out/tiny-1.0.0/c.c\"\n"
    );
}

#[test]
#[cfg(target_os = "linux")]
fn paths_that_a_source_keeps_as_text_are_the_same_in_every_store() {
    let world = World::new();
    let main = r#"fn main() { println!("{} {} {}", env!("CARGO_MANIFEST_DIR"), env!("OUT_DIR"), include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/LICENSE"))); }"#;
    world.tiny_sdk();
    world.release("v2", &[("src/main.rs", main), ("build.rs", "fn main() {}")]);
    world.ok("pin --sdk-rev v2 --source upstream");
    assert_eq!(world.ok("--sdk-rev v2")["sha256"], world.ok("--store other --sdk-rev v2")["sha256"]);
    assert_has(&world.stdout("exec"), "Theirs.");
    world.sh("chmod -R u+w store/artifacts; rm -r store/artifacts/*");
    assert_eq!(world.ok("--sdk-rev v2")["compiled"], serde_json::json!([]));
}

#[test]
fn the_sources_toolchain_file_is_obeyed() {
    let world = World::new();
    world.write("upstream/rust-toolchain.toml", "[toolchain]\nchannel = \"1.2.3\"\n");
    world.tiny_sdk();
    world.ok("pin --sdk-rev v1 --source upstream");
    assert_has(&world.fails("--sdk-rev v1", 1, "toolchain-missing"), "needs Rust 1.2.3");
}

#[test]
fn executables_extra_files_and_commands_make_up_the_artifact() {
    let world = World::new();
    world.write("upstream/src/bin/helper.rs", "fn main() { print!(\"{}\", include_str!(env!(\"PREBUILT\"))); }");
    world.tiny_sdk();
    world.write("prebuilt-v1.txt", "for the build");
    world.script("tool", "echo tool");
    let pin = path_of(&world.ok("pin --sdk-rev v1 --source upstream --bin tiny --bin helper"), "pin");
    world.edit(&pin, "bin/helper", "libexec/helper");
    world.edit(
        &pin,
        "[build]",
        "[build]\nafter = [[\"sh\", \"-c\", \"echo signed >> $0; echo note > $1\", \"{executable}\", \"a;b\"]]",
    );
    let files = "[[build.file]]\nsource = \"prebuilt-{rev}.txt\"\nvariable = \"PREBUILT\"\n[[build.file]]\nsource = \"tool\"\npath = \"resources/tool\"\nexecutable = true\n";
    world.edit(&pin, "# How hosts", &format!("{files}# How hosts"));
    assert_has(&world.fails("--sdk-rev v1", 2, "pin-invalid"), "pin --sdk-rev v1");
    world.ok("pin --sdk-rev v1");

    let installed = world.ok("--sdk-rev v1");
    let executable = fs::read(path_of(&installed, "executable")).unwrap();
    assert!(executable.ends_with(b"signed\n") && installed["sha256"] == sha256(&executable));
    assert_eq!(world.sh("cd store/current; libexec/helper; resources/tool; cat 'a;b'"), "for the buildtool\nnote\n");
    world.write("prebuilt-v1.txt", "tampered");
    world.fails("--store other --sdk-rev v1", 3, "extra-file-mismatch");
}

#[test]
fn a_rebuild_names_the_files_that_differ() {
    let world = World::new();
    world.write(
        "upstream/build.rs",
        "fn main() { println!(\"cargo:rustc-env=NOW={:?} in {}\", std::time::SystemTime::now(), env!(\"CARGO_MANIFEST_DIR\")); }",
    );
    world.write("upstream/src/bin/clock.rs", "fn main() { println!(\"{}\", env!(\"NOW\")); }");
    world.tiny_sdk();
    world.ok("pin --sdk-rev v1 --source upstream --bin tiny --bin clock");
    let said = world.command("--sdk-rev v1").output().unwrap().stderr;
    assert_has(&String::from_utf8(said).unwrap(), "bin/clock holds the build directory's path");
    assert_has(&world.fails("verify --rebuild", 3, "rebuild-differs"), "\nbin/clock: expected ");
    world.adopt("prebuilt");
    world.fails("verify --rebuild", 3, "inputs-mismatch");
}
