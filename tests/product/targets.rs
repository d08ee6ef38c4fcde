//! One pin for several platforms, stripping, and another platform's artifact.

use crate::harness::{server::*, *};

const OTHER: &str = "aarch64-apple-darwin";

fn own_target(world: &World) -> String {
    world.sh("rustc -vV | sed -n 's/^host: //p'").trim().into()
}

fn append(world: &World, pin: &std::path::Path, text: &str) {
    world.write(pin, world.read(pin) + text);
}

#[test]
fn a_targets_settings_reach_its_build_and_no_others_inputs() {
    let world = World::new();
    let own = own_target(&world);
    let main = "fn main() { println!(\"{} {}\", option_env!(\"WORD\").unwrap_or(\"none\"), cfg!(marked)); }";
    write_upstream(&world, "", &[("src/main.rs", main), ("src/bin/extra.rs", MAIN)]);
    world.sh("cd upstream; cargo generate-lockfile -q");
    world.release("v1", &[]);
    let pin = path_of(&world.ok("pin --sdk-rev v1 --source upstream --bin tiny"), "pin");
    let plain = world.ok("--sdk-rev v1");

    append(&world, &pin, "[target.riscv64gc-unknown-linux-gnu]\nenv = { WORD = \"other\" }\nlinker = \"missing\"\n");
    world.ok(&format!("pin --sdk-rev v1 --target {own}"));
    for args in ["--sdk-rev v1".into(), format!("--sdk-rev v1 --target {own}")] {
        let again = world.ok(&args);
        assert_eq!((&again["built"], &again["manifest_sha256"]), (&false.into(), &plain["manifest_sha256"]));
    }

    let settings = format!(
        "[target.{own}]\nenv = {{ WORD = \"own\" }}\nrustflags = [\"--cfg\", \"marked\"]\nlinker = \"cc\"\nafter = [[\"touch\", \"signed\"]]
        executable = [{{ name = \"extra\", package = \"tiny\", path = \"bin/extra\" }}]"
    );
    world.edit(&pin, &format!("[target.{own}]"), &settings);
    world.fails("verify --sdk-rev v1", 3, "inputs-mismatch");
    world.ok("--sdk-rev v1");
    assert_eq!(world.stdout("exec --project . --sdk-rev v1"), "own true\n");
    assert!(world.path("store/current/signed").exists() && world.path("store/current/bin/extra").exists());
    world.ok("verify --rebuild");
    world.edit(&pin, "name = \"extra\"", "name = \"missing\"");
    world.fails("pin --sdk-rev v1 --check", 2, "executable-unclear");
}

#[test]
fn an_extra_file_has_a_digest_for_each_target_and_may_lie_in_an_archive() {
    let world = World::new();
    let own = own_target(&world);
    let pin = world.pinned_sdk();
    for target in [&*own, "riscv64gc-unknown-linux-gnu"] {
        let members = [
            Member::file(&format!("helper-1.2-{target}/bin/real"), target),
            Member::link(&format!("helper-1.2-{target}/helper"), "bin/real"),
        ];
        world.write(format!("dl/{target}.tar.gz"), gzip(&tar_of(&members), 1));
    }
    world.write("dl/data.zst", zstd::encode_all(&b"data"[..], 1).unwrap());
    append(&world, &pin, "[[build.file]]\nsource = \"dl/{target}.tar.gz\"\nmember = \"helper\"\npath = \"helper\"\n");
    append(&world, &pin, "[[build.file]]\nsource = \"dl/data.zst\"\ndecompress = true\npath = \"data\"\n");
    world.ok(&format!("pin --sdk-rev v1 --target {own}"));
    let first = world.ok("--sdk-rev v1");
    assert_eq!((world.read("store/current/helper"), world.read("store/current/data")), (own.clone(), "data".into()));

    assert_has(
        &world.fails("--sdk-rev v1 --target riscv64gc-unknown-linux-gnu", 2, "pin-invalid"),
        "--target riscv64gc",
    );
    world.ok("pin --sdk-rev v1 --target riscv64gc-unknown-linux-gnu");
    assert_has(&world.read(&pin), &sha256(std::fs::read(world.path("dl/riscv64gc-unknown-linux-gnu.tar.gz")).unwrap()));
    assert_eq!(world.ok("verify --sdk-rev v1")["manifest_sha256"], first["manifest_sha256"]);

    world.edit(&pin, "member = \"helper\"", "member = \"missing\"");
    assert_has(&world.fails("pin --sdk-rev v1 --check", 3, "file-missing"), "bin/real");
    world.write(format!("dl/{own}.tar.gz"), "changed");
    world.fails("--store other --sdk-rev v1", 3, "extra-file-mismatch");
}

#[test]
fn a_new_pin_strips_and_keeps_the_symbols() {
    let world = World::new();
    write_upstream(&world, "[profile.release]\ndebug = true\n", &[]);
    let pin = pin_upstream(&world);
    let stripped = world.ok("--sdk-rev v1");
    let size = |path: std::path::PathBuf| path.metadata().unwrap().len();
    let symbols = path_of(&stripped, "symbols").join("bin/tiny.debug");
    assert!(size(symbols.clone()) > size(path_of(&stripped, "executable")));
    assert_eq!(world.stdout("exec"), "hello\n");
    world.ok("verify --rebuild");

    world.ok("keygen release");
    world.ok("gc");
    world.ok("export --sign release.key --out sdk.tar.zst --symbols symbols.tar.zst");
    tar::Archive::new(zstd::Decoder::new(std::fs::File::open(world.path("symbols.tar.zst")).unwrap()).unwrap())
        .unpack(world.path("out"))
        .unwrap();
    assert_eq!(size(world.path("out/bin/tiny.debug")), size(symbols.clone()));

    world.edit(&pin, "strip = true\n", "");
    world.ok("pin --sdk-rev v1");
    let whole = world.ok("--sdk-rev v1");
    assert!(
        size(path_of(&whole, "executable")) > 2 * size(path_of(&stripped, "executable")) && whole["symbols"].is_null()
    );
    world.ok("gc --keep 0");
    assert!(!symbols.exists());
}

/// Only the header of an executable for Apple silicon.
#[test]
#[cfg(target_os = "linux")]
fn another_platforms_artifact_is_kept_and_exported_and_never_runs() {
    let world = World::new();
    world.ok("keygen release");
    let foreign = ["older", "newer"].map(|mark| {
        write_foreign(&world, mark);
        world.ok("adopt foreign --bin sdk --sdk-rev 1")
    });
    assert_eq!((&foreign[1]["target"], &foreign[1]["current"]), (&OTHER.into(), &false.into()));
    world.fails("verify", 4, "absent");
    let native = world.adopt("1");
    world.ok("gc");
    assert_eq!(foreign.each_ref().map(|adopted| path_of(adopted, "path").exists()), [false, true]);

    let checksum = text(&foreign[1], "sha256");
    assert_eq!(world.ok(&format!("verify --sdk-rev 1 --target {OTHER}"))["sha256"], checksum);
    assert_eq!(world.ok("use 1")["sha256"], native["sha256"]);
    world.fails(&format!("use {checksum}"), 3, "wrong-platform");
    world.fails(&format!("exec --sha256 {checksum}"), 126, "wrong-platform");
    world.fails(&format!("exec --target {OTHER}"), 126, "wrong-platform");
    world.fails("verify --target aarch64-unknown-linux-gnu", 3, "not-installed");
    world.fails("rollback", 3, "no-earlier-artifact");
    assert_has(
        &world.fails(&format!("adopt foreign --bin sdk --sdk-rev 1 --capability {ROLES}"), 3, "runner-missing"),
        "--runner",
    );
    assert_has(&world.fails(&format!("--sdk-rev sample --target {OTHER}"), 3, "runner-missing"), "`runner`");

    assert_eq!(world.ok(&format!("export --target {OTHER} --sign release.key --out sdk.tar.zst"))["sha256"], checksum);
    world.ok(&format!("verify sdk.tar.zst --key release.pub --target {OTHER}"));
    world.fails("verify sdk.tar.zst --target x86_64-unknown-linux-gnu", 3, "wrong-platform");
    let install = "--store host --sdk-rev 1 --key release.pub --from sdk.tar.zst";
    world.fails(install, 3, "wrong-platform");
    assert_eq!(world.ok(&format!("{install} --target {OTHER}"))["current"], false);
    world.sh("cp /bin/sh foreign/companion");
    assert_has(&world.fails("adopt foreign --bin sdk --sdk-rev 2", 3, "wrong-platform"), "companion");
}

#[test]
fn no_use_installs_for_later() {
    let world = World::new();
    world.pinned_sdk();
    assert_eq!(world.ok("--sdk-rev v1 --no-use")["current"], false);
    world.fails("exec", 127, "absent");
    assert_eq!(world.stdout("exec --sdk-rev v1"), "patched\n");
    world.adopt("1");
    world.ok("gc");
    assert_eq!((world.ok("--sdk-rev v1 --no-use")["built"].take(), world.stdout("exec")), (false.into(), "1\n".into()));
    world.ok("use v1");
    assert_eq!(world.stdout("exec"), "patched\n");
}

#[test]
fn a_first_target_table_takes_no_digest_from_this_machine() {
    let world = World::new();
    let pin = world.pinned_sdk();
    let other = "riscv64gc-unknown-linux-gnu";
    let own = world.sh("rustc --print host-tuple");
    world.write(format!("helper-{}", own.trim()), "own");
    world.write(format!("helper-{other}"), "other");
    world.write(&pin, world.read(&pin) + "[[build.file]]\nsource = \"helper-{target}\"\npath = \"helper\"\n");
    world.ok("pin --sdk-rev v1");
    world.ok(&format!("pin --sdk-rev v1 --target {other}"));
    for content in ["own", "other"] {
        assert_has(&world.read(&pin), &sha256(content));
    }
}
