//! Keys, export, and what a bundle is refused for.

use crate::harness::{server::*, *};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::Value;
use std::{fs, io::Read, os::unix::fs::MetadataExt};

pub const INSTALL: &str = "--store host --sdk-rev 1 --key release.pub --from";

/// Exports an adopted revision 1 as `sdk.tar.zst`.
pub fn exported(world: &World) -> Vec<u8> {
    world.write("dist/data", (0..20_000).map(|number| sha256(number.to_string())).collect::<String>());
    world.adopt("1");
    world.ok("keygen release");
    world.ok("export --sign release.key --out sdk.tar.zst");
    fs::read(world.path("sdk.tar.zst")).unwrap()
}

fn members(bundle: &[u8]) -> Vec<Member> {
    let mut archive = tar::Archive::new(zstd::Decoder::new(bundle).unwrap());
    let member = |mut entry: tar::Entry<_>| {
        let mut content = Vec::new();
        entry.read_to_end(&mut content).unwrap();
        Member {
            name: entry.path().unwrap().to_str().unwrap().into(),
            kind: entry.header().entry_type(),
            mode: entry.header().mode().unwrap(),
            content,
        }
    };
    archive.entries().unwrap().map(Result::unwrap).map(member).collect()
}

/// The provenance of a bundle with one signature.
pub fn statement(bundle: &[u8]) -> Value {
    let envelope: Value = serde_json::from_slice(&members(bundle)[2].content).unwrap();
    serde_json::from_slice(&BASE64_STANDARD.decode(text(&envelope, "payload")).unwrap()).unwrap()
}

fn packed(members: &[Member]) -> Vec<u8> {
    zstd::encode_all(&tar_of(members)[..], 1).unwrap()
}

fn named<'a>(members: &'a mut [Member], name: &str) -> &'a mut Member {
    members.iter_mut().find(|member| member.name == name).unwrap()
}

#[test]
fn keys_are_private_never_overwritten_and_read_as_people_paste_them() {
    let world = World::new();
    let bundle = exported(&world);
    let (private, public) = (world.read("release.key"), world.read("release.pub"));
    assert_eq!(fs::metadata(world.path("release.key")).unwrap().mode() & 0o777, 0o600);
    world.fails("keygen release", 2, "already-exists");
    world.fails("export --sign release.key --out release.key", 2, "already-exists");
    assert_eq!(world.read("release.key"), private);
    world.sh("mkfifo pipe");
    ["pipe", "store/current/x"]
        .iter()
        .for_each(|out| _ = world.fails(&format!("export --sign release.key --out {out}"), 2, "usage"));

    world.write("pasted.key", private.replace('\n', " "));
    world.write("clé.pub", format!("\u{feff}\r\n  {}", public.replace('\n', "  \r\n  ")));
    world.sh("gateway-install export --sign - --out again.tar.zst < pasted.key");
    assert_eq!(fs::read(world.path("again.tar.zst")).unwrap(), bundle);
    world.ok("verify again.tar.zst --key clé.pub");
    assert_has(&world.fails("verify sdk.tar.zst --key release.key", 2, "key-invalid"), "found PRIVATE KEY");
    for option in [vec!["--sign".to_owned(), private.clone()], vec![format!("--sign={private}")]] {
        let output = world.json("export --out x").args(option).output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.code() == Some(2) && !said.contains(private.lines().nth(1).unwrap()), "{said}");
    }
}

#[test]
fn a_host_needs_no_compiler_and_keys_can_be_rotated() {
    let world = World::new();
    exported(&world);
    world.fails("--store host --sdk-rev 1 --from sdk.tar.zst", 3, "bundle-unvouched");
    let installed = succeeds(world.json(&format!("{INSTALL} sdk.tar.zst")).env("PATH", ""));
    assert_eq!(world.stdout("--store host exec --key release.pub"), "1\n");
    assert_eq!(world.ok("--store host verify")["generation"], world.ok("verify")["generation"]);
    world.fails("verify --key release.pub", 3, "unsigned");

    world.ok("keygen next");
    world.fails("--store host exec --key next.pub", 126, "key-untrusted");
    world.ok("--store host verify --key next.pub --key release.pub");
    world.ok("export --sign next.key --sign release.key --out both.tar.zst");
    ["next", "release"].iter().for_each(|key| _ = world.ok(&format!("verify both.tar.zst --key {key}.pub")));
    world.ok("export --sign next.key --out next.tar.zst");
    assert_eq!(world.ok("--store host --sdk-rev 1 --key next.pub --from next.tar.zst")["path"], installed["path"]);
    ["next", "release"].iter().for_each(|key| _ = world.ok(&format!("--store host verify --key {key}.pub")));

    world.ok(&format!(
        "--store by-digest --sdk-rev 1 --from sdk.tar.zst --manifest-sha256 {}",
        text(&installed, "manifest_sha256")
    ));
    let expect =
        gateway_install::Expect::new().key(gateway_install::PublicKey::from_file(world.path("next.pub")).unwrap());
    assert_eq!(
        gateway_install::verify_bundle(world.path("both.tar.zst"), &expect).unwrap().sha256().to_string(),
        installed["sha256"]
    );
}

#[test]
fn each_defect_has_its_own_code_and_nothing_is_installed() {
    let world = World::new();
    let bundle = exported(&world);
    let changed = |change: fn(&mut Vec<Member>)| {
        let mut members = members(&bundle);
        change(&mut members);
        packed(&members)
    };
    world.ok("keygen other");
    world.ok("export --sign other.key --out other.tar.zst");
    let mut garbled = bundle.clone();
    *garbled.last_mut().unwrap() ^= 1;
    for (bytes, code) in [
        (changed(|members| members.retain(|member| !member.name.ends_with(".sig"))), "unsigned"),
        (fs::read(world.path("other.tar.zst")).unwrap(), "key-untrusted"),
        (changed(|members| members[0].content.push(b'\n')), "signature-invalid"),
        (changed(|members| named(members, "bin/helper").content[12] ^= 1), "file-changed"),
        (changed(|members| named(members, "bin/sdk").content.push(0)), "file-size"),
        (changed(|members| named(members, "LICENSE").mode = 0o755), "file-mode"),
        (changed(|members| members.retain(|member| member.name != "bin/helper")), "file-missing"),
        (changed(|members| members.push(members.last().unwrap().clone())), "file-repeated"),
        (changed(|members| members.push(members[0].clone())), "file-repeated"),
        (changed(|members| members.push(Member::file("bin/bwrap", ""))), "file-unlisted"),
        (changed(|members| *named(members, "bin/helper") = Member::link("bin/helper", "/bin/sh")), "file-not-regular"),
        (changed(|members| members.push(Member::file("../escaped", ""))), "path-unsafe"),
        (changed(|members| named(members, "provenance.intoto.json").content[400] ^= 1), "provenance-invalid"),
        (changed(|members| members[0].content = vec![b'#'; 17 << 20]), "limit-exceeded"),
        (bundle[..bundle.len() / 2].to_vec(), "bundle-truncated"),
        (bundle[..bundle.len() - 1].to_vec(), "bundle-truncated"),
        (Vec::new(), "bundle-truncated"),
        (garbled, "bundle-corrupt"),
        (b"<!DOCTYPE html><title>Sign in</title>".to_vec(), "not-a-bundle"),
    ] {
        world.write("bad.tar.zst", bytes);
        world.fails("verify bad.tar.zst --key release.pub", 3, code);
        world.fails(&format!("{INSTALL} bad.tar.zst"), 3, code);
        world.fails("--store host verify", 4, "absent");
        assert_eq!(world.sh("find host/artifacts host/staging -mindepth 1"), "");
    }
    world.fails("--store host --sdk-rev 2 --key release.pub --from sdk.tar.zst", 3, "revision-mismatch");
    world.fails(&format!("{INSTALL} sdk.tar.zst --require x"), 3, "capability-missing");
    world.write("repacked.tar.zst", changed(|_| {}));
    world.ok(&format!("{INSTALL} repacked.tar.zst"));
}

#[test]
fn another_platforms_bundle_verifies_and_does_not_install() {
    let world = World::new();
    let mut members = members(&exported(&world));
    members[0].content =
        String::from_utf8_lossy(&members[0].content).replace(std::env::consts::ARCH, "sparc64").into_bytes();
    world.write("foreign.tar.zst", packed(&members));
    let trust = format!("--manifest-sha256 {}", sha256(&members[0].content));
    world.ok(&format!("--store none verify foreign.tar.zst {trust}"));
    assert!(!world.path("none").exists());
    world.fails(&format!("--store host --sdk-rev 1 --from foreign.tar.zst {trust}"), 3, "wrong-platform");
}

#[test]
fn a_signed_build_of_an_older_patch_set_is_refused() {
    let world = World::new();
    world.pinned_sdk();
    let built = world.ok("--sdk-rev v1");
    world.ok("keygen release");
    world.ok("export --sign release.key --out sdk.tar.zst");
    let verify = "verify sdk.tar.zst --key release.pub --sdk-rev v1";
    succeeds(world.json(verify).env("PATH", ""));
    world.ok(&format!("{verify} --rebuild"));

    let statement = statement(&fs::read(world.path("sdk.tar.zst")).unwrap());
    let inputs = &statement["predicate"]["buildDefinition"]["resolvedDependencies"];
    assert_eq!(
        (&statement["subject"][0]["digest"]["sha256"], &inputs[0]["digest"]["gitCommit"]),
        (&built["sha256"], &built["sdk_rev"])
    );
    assert_eq!(inputs[2]["digest"]["sha256"], sha256(world.read("greeting.patch")));

    world.edit("patches/greeting.patch", "patched", "patched again");
    world.fails(verify, 3, "patch-changed");
    world.ok("pin --sdk-rev v1");
    assert_has(&world.fails(verify, 3, "inputs-mismatch"), "the patches");
    world.fails("--store host --sdk-rev v1 --key release.pub --from sdk.tar.zst", 3, "inputs-mismatch");
}

#[test]
fn a_bundle_never_overwrites_the_symbols() {
    let world = World::new();
    exported(&world);
    assert_has(&world.fails("export --sign release.key --out both --symbols ./both", 2, "usage"), "same file");
}

#[test]
fn a_short_revision_is_not_taken_for_the_start_of_a_pins_commit() {
    let world = World::new();
    let commit = world.tiny_sdk();
    assert_eq!(commit, World::new().tiny_sdk());
    world.ok("pin --sdk-rev v1 --source upstream");
    world.ok("keygen release");
    for digits in 1..4 {
        let revision = &commit[..digits];
        world.adopt(revision);
        world.ok("export --sign release.key --out sdk.tar.zst --fast");
        world.ok(&format!("--store host --sdk-rev {revision} --from sdk.tar.zst --key release.pub"));
    }
    world.fails(&format!("verify sdk.tar.zst --sdk-rev {}", &commit[..4]), 3, "revision-mismatch");
}
