//! The trust table and the refusals.

use crate::harness::*;

#[test]
fn each_kind_of_damage_has_its_code_under_each_kind_of_trust() {
    let world = World::new();
    for (damage, code) in [
        ("printf X | dd of=bin/helper bs=1 seek=12 conv=notrunc 2>/dev/null", "file-changed"),
        ("printf X | dd of=LICENSE conv=notrunc 2>/dev/null", "file-changed"),
        (": > bin/sdk", "file-size"),
        ("echo >> bin/sdk", "file-size"),
        ("rm bin/helper", "file-missing"),
        ("rm manifest.toml", "file-missing"),
        ("touch bin/bwrap", "file-unlisted"),
        ("mkdir empty", "file-unlisted"),
        ("rm bin/sdk; ln -s \"$OLDPWD/dist/bin/sdk\" bin/sdk", "file-not-regular"),
        ("rm -r bin; ln -s \"$OLDPWD/dist/bin\" bin", "file-not-regular"),
        ("rm LICENSE; mkfifo LICENSE", "file-not-regular"),
        ("chmod g+w bin/sdk", "unsafe-permissions"),
        ("chmod o+w bin", "unsafe-permissions"),
        ("chmod g+w manifest.toml", "unsafe-permissions"),
        ("chmod a-x bin/helper", "file-mode"),
        ("chmod u+x LICENSE", "file-mode"),
        ("chmod u+s bin/sdk", "file-mode"),
    ] {
        let good = world.adopt("1");
        world.ok("verify");
        world.sh(&format!("chmod -R u+w store/current/; cd store/current; {damage}"));
        for trust in [
            String::new(),
            format!("--sha256 {}", text(&good, "sha256")),
            format!("--manifest-sha256 {}", text(&good, "manifest_sha256")),
            "store/current".into(),
        ] {
            world.fails(&format!("verify {trust}"), 3, code);
        }
        world.fails("exec", 126, code);
    }
}

#[test]
fn a_manifest_that_nobody_vouched_for_does_not_stand_in_for_the_checksum() {
    let world = World::new();
    let (wanted, other) = (world.adopt("1"), world.adopt("2"));
    let checksum = text(&wanted, "sha256");
    // The forger also gives the directory the name that the rewritten manifest calls for.
    let forged = world.read("store/current/manifest.toml").replace(text(&other, "sha256"), checksum);
    let name = format!("artifacts/{}-{}", &checksum[..16], &sha256(&forged)[..32]);
    world.sh(&format!("cd store; cp -RL current {name}; chmod -R u+w {name}; rm current; ln -s {name} current"));
    world.write("store/current/manifest.toml", forged);

    world.ok("verify");
    assert_has(
        &world.fails(&format!("verify --sha256 {checksum}"), 3, "checksum-mismatch"),
        &format!("expected {checksum}, found {}", text(&other, "sha256")),
    );
    world.fails("verify store/current", 3, "checksum-mismatch");
    world.fails(&format!("use {checksum}"), 3, "checksum-mismatch");
    world.ok("keygen release");
    world.fails("export --sign release.key --out forged.tar.zst", 3, "checksum-mismatch");
    assert!(!world.path("forged.tar.zst").exists());
}

#[test]
fn an_edited_manifest_is_damage() {
    let world = World::new();
    let good = world.adopt("1");
    set_mode(world.path("store/current/manifest.toml"), 0o644);
    world.edit("store/current/manifest.toml", "capabilities = []", "capabilities = [\"claimed\"]");
    world.fails("verify --require claimed", 3, "manifest-mismatch");
    world.fails(&format!("verify --manifest-sha256 {}", text(&good, "manifest_sha256")), 3, "manifest-mismatch");
}

#[test]
fn absent_never_covers_for_damage_or_for_an_expectation() {
    let world = World::new();
    world.fails("verify", 4, "absent");
    world.fails("exec", 127, "absent");
    for expectation in [&format!("--sha256 {}", "0".repeat(64)), "--sdk-rev 1"] {
        world.fails(&format!("verify {expectation}"), 3, "not-installed");
    }
    world.fails("verify no-such-bundle.tar.zst", 3, "bundle-missing");
    assert!(!world.path("store").exists());

    for damage in [
        "rm current",
        "rm current; ln -s /tmp current",
        "rm current; touch current",
        "chmod -R u+w artifacts; rm -r artifacts/*",
    ] {
        world.adopt("1");
        world.sh(&format!("cd store; {damage}"));
        world.fails("verify", 3, "store-damaged");
    }
    world.sh("rm store/current; ln -s unmounted link");
    ["verify", "--store link verify"].iter().for_each(|args| _ = world.fails(args, 3, "store-damaged"));
    world.write("store/gateway-store", "2\n");
    world.fails("verify", 3, "format-unknown");
}

#[test]
fn a_checksum_selects_and_the_other_expectations_check() {
    let world = World::new();
    let (old, new) = (world.adopt("1.0"), world.adopt("2.0"));
    assert_eq!(world.ok(&format!("verify --sha256 {}", text(&old, "sha256").to_uppercase()))["sdk_rev"], "1.0");
    assert_eq!(world.ok(&format!("verify --manifest-sha256 {}", text(&old, "manifest_sha256")))["sdk_rev"], "1.0");
    assert_eq!(world.ok("verify --sdk-rev 2.0")["path"], new["path"]);
    assert_has(&world.fails("verify --sdk-rev 2", 3, "revision-mismatch"), "expected 2, found 2.0");
    world.fails(
        &format!("verify --sha256 {} --manifest-sha256 {}", text(&old, "sha256"), text(&new, "manifest_sha256")),
        3,
        "manifest-mismatch",
    );
    let lacking = world.fails(&format!("verify --sha256 {}", "0".repeat(64)), 3, "not-installed");
    [old, new].iter().for_each(|installed| assert_has(&lacking, text(installed, "sha256")));
    let twin = world.ok("adopt dist --bin bin/sdk --sdk-rev 2.1");
    assert_eq!(world.ok(&format!("verify --sha256 {} --sdk-rev 2.0", text(&twin, "sha256")))["sdk_rev"], "2.0");
    assert_eq!(world.ok("use 1.0")["sdk_rev"], "1.0");
    world.fails("verify --sha256 abc", 2, "usage");
    world.fails("exec --sha256 abc", 125, "usage");
}

#[test]
fn an_old_host_accepts_a_newer_manifest_of_the_same_format() {
    let world = World::new();
    world.adopt("1");
    world.sh("cp -RL store/current copy; chmod -R u+w copy");
    world.edit("copy/manifest.toml", "capabilities = []", "capabilities = [\"from-the-future\"]\nnew_field = 1");
    world.edit("copy/manifest.toml", "role = \"runtime\"", "role = \"plugin\"\nnew_field = 1");
    assert_eq!(world.ok("verify copy --require from-the-future")["generation"], world.ok("verify")["generation"]);
    world.edit("copy/manifest.toml", "path = \"LICENSE\"", "path = \"../LICENSE\"");
    world.fails("verify copy", 3, "manifest-invalid");
    world.edit("copy/manifest.toml", "format = 1", "format = 2");
    world.fails("verify copy", 3, "format-unknown");
}

#[test]
fn adopt_refuses_what_an_artifact_cannot_hold() {
    let world = World::new();
    let good = world.adopt("1");
    assert_has(&world.fails("adopt dist --bin LICENSE --sdk-rev 2", 2, "executable-unclear"), "bin/helper");
    world.fails("adopt dist --bin bin/sdk --sdk-rev 2 --capability made-up", 2, "capability-unprovable");
    world.write("dist/bin/sdk", [&b"MZ"[..], &[0; 58], &64u32.to_le_bytes(), b"PE\0\0"].concat());
    world.fails("adopt dist --bin bin/sdk --sdk-rev 2", 3, "wrong-platform");
    world.sh("ln -s nowhere dist/bin/alias");
    assert_has(&world.fails("adopt dist --bin bin/sdk --sdk-rev 2", 3, "file-not-regular"), "bin/alias");
    assert_eq!(world.ok("verify")["path"], good["path"]);
    assert_has(&world.read("store/current/manifest.toml"), "origin = \"adopted\"");
}
