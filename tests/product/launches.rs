//! A launch is refused only for damage, and never hangs.

use crate::{
    bundles::{INSTALL, exported},
    harness::*,
    library::acquire,
};
use gateway_install::{Code, Expect, Launch, Registry, Store};
use serde_json::Value;
use std::fs;

#[test]
fn installing_what_is_sound_touches_nothing() {
    let world = World::new();
    exported(&world);
    world.ok(&format!("{INSTALL} sdk.tar.zst"));
    let state = || ["host/artifacts", "store/artifacts"].map(|folder| snapshot(&world.path(folder)));
    let before = state();
    world.ok(&format!("{INSTALL} sdk.tar.zst"));
    world.adopt("1");
    assert_eq!(state(), before);
}

#[test]
fn a_lock_that_someone_else_holds_stalls_no_launch() {
    let world = World::new();
    let old = world.adopt("1");
    let new = world.adopt("2");
    let mut locked = Vec::new();
    for (path, ..) in snapshot(&world.path("store")) {
        let file = fs::File::open(path).unwrap();
        _ = file.try_lock();
        locked.push(file);
    }
    assert_eq!(world.stdout("exec"), "2\n");
    assert_eq!(world.stdout(&format!("exec --sha256 {}", text(&old, "sha256"))), "1\n");
    assert_eq!(world.ok("verify")["sha256"], new["sha256"]);
}

#[test]
fn exec_reads_pins_only_of_a_project_that_was_named() {
    let world = World::new();
    world.adopt("3.0");
    world.write("manifests/deploy-3.0.toml", "replicas = 3\n");
    assert_eq!(world.stdout("exec --sdk-rev 3.0"), "3.0\n");
    world.fails("exec --project . --sdk-rev 3.0", 125, "pin-invalid");
}

#[test]
fn a_revision_selects_among_the_installed() {
    let world = World::new();
    let first = world.adopt("v1");
    world.adopt("v2");
    assert_eq!(world.stdout("exec --sdk-rev v1"), "v1\n");
    assert_eq!(world.ok("verify --sdk-rev v1")["sha256"], first["sha256"]);
    assert_eq!(world.stdout("exec"), "v2\n");
    world.fails("exec --sdk-rev v3", 126, "revision-mismatch");
    // Damage to the one that was meant is not passed over.
    world.sh(&format!("chmod -R u+w store; echo >> '{}'", text(&first, "executable")));
    world.fails("exec --sdk-rev v1", 126, "file-size");
}

#[test]
fn a_store_without_an_install_is_absent_unless_something_was_named() {
    let world = World::new();
    world.ok("keygen release");
    for accepted in ["", "--key release.pub", "--require x"] {
        world.fails(&format!("verify {accepted}"), 4, "absent");
        world.fails(&format!("exec {accepted}"), 127, "absent");
    }
    for named in [format!("--sha256 {}", sha256("")), format!("--manifest-sha256 {}", sha256("")), "--sdk-rev 1".into()]
    {
        world.fails(&format!("verify --key release.pub {named}"), 3, "not-installed");
    }
    world.adopt("1");
    world.sh("rm store/current");
    world.fails("verify --key release.pub", 3, "store-damaged");
}

#[test]
fn the_manuals_example_runs_with_and_without_an_install() {
    let world = World::new();
    let run = || stdout(&mut world.program(example("minimal")));
    world.ok("keygen release");
    assert_has(&run(), "Nothing is installed");
    world.ok("--store ci --sdk-rev sample");
    world.ok("--store ci export --sign release.key --out sdk.tar.zst");
    world.ok("--sdk-rev sample --from sdk.tar.zst --key release.pub");
    assert_eq!(run(), world.stdout("exec -- --version"));
}

#[test]
fn each_request_of_one_registry_gets_the_checks_that_it_asked_for() {
    let world = World::new();
    let adopted = world.adopt("1");
    let by_checksum = Expect::new().sha256(text(&adopted, "sha256").parse().unwrap());
    // Someone who can write the store swaps the executable, and forges all that no caller has vouched for.
    let genuine = fs::read(path_of(&adopted, "executable")).unwrap();
    let forged = String::from_utf8(genuine.clone()).unwrap().replace("echo 1", "echo 6");
    world.sh("chmod -R u+w store");
    world.edit(
        "store/current/manifest.toml",
        &blake3::hash(&genuine).to_string(),
        &blake3::hash(forged.as_bytes()).to_string(),
    );
    world.write("store/current/bin/sdk", &forged);
    let name = path_of(&adopted, "path").file_name().unwrap().to_str().unwrap().to_owned();
    let (start, digits) = name.rsplit_once('-').unwrap();
    let renamed = format!("{start}-{}", &sha256(world.read("store/current/manifest.toml"))[..digits.len()]);
    world.sh(&format!("cd store; mv artifacts/{name} artifacts/{renamed}; ln -sfn artifacts/{renamed} current"));

    let registry = Registry::new(Store::new(world.path("store")));
    let trusting = acquire(&registry, &Expect::new(), &Launch::new()).unwrap();
    assert_eq!(acquire(&registry, &by_checksum, &Launch::new()).unwrap_err().code(), Code::ChecksumMismatch);

    // The genuine bytes pass a request by checksum. Its generation must not then accept the forgery.
    world.write("store/current/bin/sdk", &genuine);
    let strict = acquire(&registry, &by_checksum, &Launch::new()).unwrap();
    world.write("store/current/bin/sdk", &forged);
    assert_eq!(strict.spawn(|command| command).unwrap_err().code(), Code::ChecksumMismatch);
    assert!(trusting.spawn(|command| command.stdout(std::process::Stdio::null())).unwrap().wait().unwrap().success());
}

#[test]
fn the_report_says_so_when_the_kernel_refuses_the_exec() {
    let world = World::new();
    world.script("dist/shell", "true");
    world.sh("printf '#!./shell\\n' > dist/sdk; chmod +x dist/sdk; cp dist/shell shell");
    world.ok("adopt dist --bin sdk --sdk-rev 1");
    world.sh("rm shell");
    for redirection in ["3>report", "3>&1 >/dev/null | cat >report"] {
        world.sh(&format!("gateway-install exec --report-fd 3 2>/dev/null {redirection} || [ $? = 125 ]"));
        let report: Value = serde_json::from_str(&world.read("report")).unwrap();
        assert_eq!(report["error"]["code"], "spawn-failed", "{redirection}");
    }
    world.adopt("2");
    world.sh("gateway-install exec --report-fd 3 3>&1 >/dev/null | cat >report");
    assert_eq!(serde_json::from_str::<Value>(&world.read("report")).unwrap()["sdk_rev"], "2");
}

#[test]
fn few_descriptors_give_a_result_or_the_cause() {
    let world = World::new();
    exported(&world);
    // A shell needs descriptors of its own.
    world.adopt_c("1", "int main(void) {}");
    world.pinned_sdk();
    let commands = [
        "exec",
        "verify",
        "status",
        "gc --keep 0",
        "adopt dist --bin bin/sdk --sdk-rev 2",
        "pin --sdk-rev v1",
        &format!("{INSTALL} sdk.tar.zst"),
    ];
    for limit in 4..24 {
        for command in commands {
            let output = world
                .program("sh")
                .args(["-c", &format!("ulimit -n {limit}; exec gateway-install {command}")])
                .output()
                .unwrap();
            let said = String::from_utf8_lossy(&output.stderr);
            let is_explained = said.contains("Too many open files") || said.contains("Error 24");
            assert!(
                output.status.success() || (is_explained && !said.contains("panicked")),
                "{command} with {limit}: {said}"
            );
        }
    }
    world.ok("verify");
}

#[test]
fn a_colon_in_the_stores_path_is_no_obstacle() {
    let world = World::new();
    world.pinned_sdk();
    world.ok("--store a:b --sdk-rev v1");
    assert_eq!(world.stdout("--store a:b exec"), "patched\n");
}
