//! What goes into a build, and what must not.

use crate::harness::{server::*, *};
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
        assert!(!std::fs::read_to_string(std::env::var("CARGO_HOME").unwrap() + "/config.toml").unwrap_or_default().contains("hunter2"));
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
    assert_has(
        &world.stdout("--store first/store exec"),
        "true true outer /out/tiny-1.0.0/made.rs /build/src/beside/src/lib.rs \"/",
    );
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
    let first = world.ok("--sdk-rev v1");
    let differs = world.fails("verify --rebuild", 3, "rebuild-differs");
    assert_has(&differs, "\nbin/clock: expected ");
    assert_has(&differs, "`gateway-install --sdk-rev v1 --build`");
    let forced = world.ok("--sdk-rev v1 --build");
    assert_ne!(forced["manifest_sha256"], first["manifest_sha256"]);
    assert_eq!(world.ok("--sdk-rev v1")["manifest_sha256"], forced["manifest_sha256"]);
    world.adopt("prebuilt");
    world.fails("verify --rebuild", 3, "inputs-mismatch");
}

#[test]
fn every_way_to_embed_a_path_gives_the_same_bytes_in_every_store_and_behind_every_mirror() {
    let mut world = World::new();
    let _first = Server::mirror(&world);
    let script = r#"fn main() {
        let out = std::env::var("OUT_DIR").unwrap();
        std::fs::write(format!("{out}/c.c"), "const char *place(void) { return __FILE__; }").unwrap();
        assert!(std::process::Command::new("other-cc").args(["-g", "-c", "c.c"]).current_dir(&out).status().unwrap().success());
        println!("cargo:rustc-env=SEEN={:?} {:?}", std::env::current_dir().unwrap(), std::fs::canonicalize(&out).unwrap()); }"#;
    let constants = r#"pub const AT: &str = concat!(env!("CARGO_MANIFEST_DIR"), env!("SEEN"));
        pub const OBJECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/c.o"));"#;
    world.script("tools/other-cc", "exec cc \"$@\"");
    publish(&world, "words", "1.0.0", &[("build.rs", script), ("src/lib.rs", constants)], None);
    let url = git_package(&world, "fetched", &[("build.rs", script), ("src/lib.rs", constants)]);
    let main = format!(
        "{constants} fn main() {{ println!(\"{{:?}}\", [(AT, OBJECT), (words::AT, words::OBJECT), (fetched::AT, fetched::OBJECT)]); }}"
    );
    let dependencies = format!("[dependencies]\nwords = \"1\"\nfetched = {{ git = \"{url}\" }}\n");
    write_upstream(&world, &dependencies, &[("build.rs", script), ("src/main.rs", &main)]);
    let first = install_upstream(&world);

    world.cargo_home = world.path("another cargo home");
    let _second = Server::mirror(&world);
    assert_eq!(world.ok("--store a:b --sdk-rev v1")["manifest_sha256"], first["manifest_sha256"]);
    if cfg!(target_os = "linux") {
        for (machine, store) in [(Machine::WithoutNamespaces, "confined"), (Machine::WithoutSandbox, "unconfined")] {
            world.machine = machine;
            assert_eq!(world.ok(&format!("--store {store} --sdk-rev v1"))["sha256"], first["sha256"], "{machine:?}");
        }
    }
}

#[test]
fn a_build_script_gets_from_git_what_it_would_in_a_clone() {
    let world = World::new();
    world.write(
        "upstream/ask.sh",
        "git rev-parse HEAD; git log -1 --format='%an %ct %s'; git describe --dirty; git diff --stat | tail -n 1",
    );
    write_upstream(
        &world,
        "",
        &[("build.rs", &script_that_runs("ask.sh")), ("src/main.rs", PRINTS_WHAT_WAS_SEEN), ("NEWS", "old\n")],
    );
    pin_upstream(&world);
    world.patch("news.patch", "echo new > NEWS");
    world.ok("pin --sdk-rev v1 --patch news.patch");
    let in_clone = world.sh("cd upstream; git tag -f -a -m v1 v1 >/dev/null; git apply ../news.patch; sh ask.sh");
    // What was fetched once is enough.
    world.sh("mv upstream gone");
    let first = world.ok("--offline --sdk-rev v1");
    assert_eq!(world.stdout("exec"), in_clone);
    world.sh("mv gone upstream; for pack in store/cache/source-commits/*; do echo damage >> \"$pack\"; done");
    assert_eq!(world.ok("--sdk-rev v1 --build")["sha256"], first["sha256"]);
}

#[test]
#[cfg(target_os = "linux")]
fn with_a_target_the_pins_flags_stay_away_from_macros_and_build_scripts() {
    let world = World::new();
    let files = [
        ("mac/Cargo.toml", &*(package("mac", "1.0.0") + "[lib]\nproc-macro = true\n")),
        (
            "mac/src/lib.rs",
            "#[proc_macro] pub fn flagged(_: proc_macro::TokenStream) -> proc_macro::TokenStream { cfg!(ours).to_string().parse().unwrap() }",
        ),
        ("build.rs", "fn main() { println!(\"cargo:rustc-env=SCRIPT={}\", cfg!(ours)); }"),
        ("src/main.rs", "fn main() { println!(\"{} {} {}\", cfg!(ours), mac::flagged!(), env!(\"SCRIPT\")); }"),
    ];
    write_upstream(&world, "[dependencies]\nmac = { path = \"mac\" }\n", &files);
    let pin = pin_upstream(&world);
    let host = world.sh("rustc -vV | sed -n 's/^host: //p'");
    for (setting, expected) in [
        ("rustflags = [\"--cfg=ours\"]".into(), "true true true\n"),
        (format!("target = {:?}", host.trim()), "true false false\n"),
    ] {
        world.edit(&pin, "[build]", &format!("[build]\n{setting}"));
        world.ok("--sdk-rev v1");
        assert_eq!(world.stdout("exec"), expected);
    }
}

#[test]
fn a_dependency_that_only_upstreams_flags_bring_in_is_downloaded() {
    let world = World::new();
    let _mirror = Server::mirror(&world);
    publish(&world, "words", "1.0.0", &[("src/lib.rs", "pub const WORD: &str = \"flagged\";")], None);
    let files = [
        (".cargo/config.toml", "[build]\nrustflags = [\"--cfg\", \"theirs\"]\n"),
        ("src/main.rs", "fn main() { println!(\"{}\", words::WORD); }"),
    ];
    write_upstream(&world, "[target.'cfg(theirs)'.dependencies]\nwords = \"1\"\n", &files);
    install_upstream(&world);
    assert_eq!(world.stdout("exec"), "flagged\n");
}

#[test]
fn the_toolchain_files_targets_and_components_are_added_or_named() {
    let world = World::new();
    let toolchain = "[toolchain]\ntargets = [\"thumbv6m-none-eabi\"]\ncomponents = [\"made-up\", \"cargo\"]\n";
    let script = "fn main() { panic!(\"no core for thumbv6m-none-eabi\"); }";
    world.tiny_sdk();
    world.release("v2", &[("rust-toolchain.toml", toolchain), ("build.rs", script)]);
    world.ok("pin --sdk-rev v2 --source upstream");
    assert_has(
        &world.fails("--sdk-rev v2", 1, "toolchain-missing"),
        "rustup component add rust-std-thumbv6m-none-eabi made-up",
    );
    if world.sh("rustc --print sysroot").contains("/toolchains/") {
        world.script("tools/rustup", "echo \"asked for $*\" >&2; exit 1");
        let refused = fails(world.json("--sdk-rev v2").env("RUSTUP_AUTO_INSTALL", "1"), 1, "toolchain-missing");
        assert_has(&refused, "asked for component add --toolchain ");
    }
}

#[test]
fn a_failed_build_shows_its_cause_and_blames_only_a_patch_that_exists() {
    let world = World::new();
    let script = r#"fn main() {
        for line in 0..200 { println!("cargo:rerun-if-env-changed=OPTION_{line}\nchecking {line}"); eprintln!("trying {line}"); }
        panic!("no {}", "engine"); }"#;
    write_upstream(&world, "", &[("build.rs", script)]);
    pin_upstream(&world);
    let stock = world.fails("--sdk-rev v1", 1, "build-failed");
    assert!(stock.contains("no engine") && !stock.contains("patch") && stock.lines().count() < 80, "{stock}");
    assert_eq!(stock.contains("[[build.file]]"), world.machine.has_sandbox());
    world.patch("news.patch", "echo new > NEWS");
    world.ok("pin --sdk-rev v1 --patch news.patch");
    assert_has(&world.fails("--sdk-rev v1", 1, "build-failed"), "If a patch is the cause");
}

#[test]
fn a_patch_that_a_build_script_overwrites_is_named() {
    let world = World::new();
    write_upstream(
        &world,
        "",
        &[("build.rs", "fn main() { std::fs::write(\"made\", \"anew\").unwrap(); }"), ("made", "old")],
    );
    pin_upstream(&world);
    world.patch("made.patch", "echo patched > made");
    world.ok("pin --sdk-rev v1 --patch made.patch");
    assert_has(&world.sh("gateway-install --sdk-rev v1 2>&1"), "overwrote what a patch wrote in made");
}
