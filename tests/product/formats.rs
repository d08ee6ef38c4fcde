//! What users stored in format 1. These fixtures and these values never change.

use crate::harness::*;

const GENERATION: &str = "8b24852bf9a487be7ce9c603e184b4d8cebd408e765a8bf832693b84825a5e5d";
const MANIFEST: &str = "caa787ac0e528f6f2670a99072f3777430a7954d9873334e4dc077554d501bde";

fn world_of(fixture: &str) -> World {
    let world = World::new();
    stdout(world.program("cp").arg("-RP").arg(format!("{CHECKOUT}/tests/fixtures/{fixture}/.")).arg("."));
    // git keeps only the executable bit.
    world.sh("chmod -R go-w .; [ ! -d store/home ] || chmod 700 store/home");
    world
}

#[test]
fn its_pin_bundle_and_manifest_open() {
    let world = world_of("format-1");
    let verified = world.ok("verify sdk.tar.zst --key release.pub --sdk-rev 2.0 --require greets --config host.json");
    assert_eq!((text(&verified, "manifest_sha256"), text(&verified, "generation")), (MANIFEST, GENERATION));
    assert_eq!(world.ok("verify store/current --key release.pub --sdk-rev 2.0")["manifest_sha256"], MANIFEST);
    world.ok("--store empty checkout --sdk-rev 2.0 work");
    assert_has(&world.read("work/src/main.rs"), "patched");
    assert_has(&world.read("work/Cargo.lock"), "2.0.0");
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn its_store_opens_whole() {
    let world = world_of("format-1");
    assert_eq!(world.stdout("exec --key release.pub"), "patched\nan earlier chat\n");
    assert_eq!(world.ok("verify --sdk-rev 2.0")["manifest_sha256"], MANIFEST);
    assert_eq!(
        world.ok("--store empty --sdk-rev 2.0 --from sdk.tar.zst --key release.pub")["manifest_sha256"],
        MANIFEST
    );
    assert_eq!(world.ok("status")["artifacts"].as_array().unwrap().len(), 3);
    // Revision 1.5 was rolled back from, so it is passed over.
    assert_eq!(world.ok("rollback")["sdk_rev"], "1.0");
    world.ok("gc --keep 0");
    assert_eq!((world.stdout("exec"), world.read("store/home/chat")), ("1.0\n".into(), "an earlier chat\n".into()));
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn its_pin_is_built_anew_and_its_build_still_runs() {
    let world = world_of("format-1");
    assert_eq!(world.ok("--sdk-rev 2.0")["built"], true);
    assert_eq!(world.ok("--sdk-rev 2.0")["built"], false);
    assert_eq!(world.stdout(&format!("exec --manifest-sha256 {MANIFEST}")), "patched\nan earlier chat\n");
}

#[test]
fn a_pin_with_targets_opens() {
    let world = world_of("fleet-1");
    assert_has(&world.ok("list")["pins"][0]["targets"].to_string(), "aarch64-unknown-linux-gnu");
    world.ok("--store empty checkout --sdk-rev 2.0 work");
    assert_has(&world.read("work/Cargo.lock"), "2.0.0");
}

/// The repository expires in November 2036, which is as late as the tool allows.
#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn a_repository_its_delta_and_a_hosts_journal_open() {
    let world = world_of("fleet-1");
    assert_eq!(world.stdout("exec"), "1\n");
    // Only the delta is left to give release 2.
    world.sh("rm www/targets/*.tar.zst");
    world.ok("update --repo www --key root.pub");
    assert_eq!(world.stdout("exec"), "2\n");
    assert_has(&world.ok("log").to_string(), "2027-01-02T17:47:01Z");
}

/// Its delta is of format 2, between programs for x86-64 and for arm64. The repository has several root keys, a renew key, a
/// replaced release key and a pruned release, and the store has its roots and a mirror.
#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn a_delta_that_predicts_addresses_and_a_repository_with_roles_open() {
    let world = world_of("fleet-2");
    assert_eq!(world.stdout("exec --key root.pub"), "1\n");
    assert_eq!(world.ok("status")["mirrors"].as_array().unwrap().len(), 1);
    assert_has(&world.stderr("update --repo www --key root.pub"), "as a delta");
    assert_eq!(world.stdout("exec --key root.pub"), "2\n");
    assert_has(&world.stdout("repo list www --key root.pub"), "pruned");
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn a_choice_and_a_revocation_of_a_store_that_recorded_no_more_stand() {
    let world = world_of("fleet-1");
    world.sh("cp store/subscription.json written");
    world.ok("update --repo www --key root.pub");
    // So it stood after an update to release 2 and a rollback.
    let second = text(&world.ok("verify"), "manifest_sha256").to_owned();
    let first = text(&world.ok("rollback"), "manifest_sha256").to_owned();
    world.write("store/subscription.json", world.read("written").replace(&first, &second));
    assert_eq!(world.ok("update --repo www")["sdk_rev"], "1");
    assert_eq!(world.ok("status")["held"], true);

    world.ok("update --release 2");
    world.write(format!("store/revoked/{second}"), "release 2, leaks");
    assert_eq!(world.ok("update")["release"], 1);
}
