//! The operator's own checks.

use crate::harness::*;
use serde_json::json;

#[test]
fn a_capability_is_recorded_only_when_its_check_passes() {
    let world = World::new();
    world.write(
        "upstream/tests/suite.rs",
        "#[test] fn good_one() {}\n#[test] fn good_two() {}\n#[test] fn bad() { panic!(\"broken\") }\n",
    );
    let pin = world.pinned_sdk();
    let pinned = world.read(&pin);
    let with_check =
        |check: &str| world.write(&pin, format!("{pinned}\n[[check]]\ncapability = \"greets\"\n{check}\n"));
    for (check, code, finding) in [
        ("run = [\"{executable}\"]\nexpect = \"hello\"", "check-failed", "expected \"hello\", found \"patched\""),
        ("run = [\"sh\", \"-c\", \"echo ok; echo why >&2; exit 9\"]\nexpect = \"ok\"", "check-failed", "why"),
        ("run = [\"sleep\", \"100\"]\nexpect = \"ok\"", "check-failed", "did not end"),
        ("cargo_test = [\"matches_nothing\"]\npasses = 2", "check-failed", "expected 2 to pass, found 0"),
        ("cargo_test = [\"bad\"]\npasses = 1", "check-failed", "broken"),
    ] {
        with_check(check);
        assert_has(&world.fails("--sdk-rev v1 --probe-timeout 2", 3, code), finding);
        world.fails("verify", 4, "absent");
    }
    with_check("run = [\"sh\", \"-c\", \"touch extra && echo ok\"]\nexpect = \"ok\"");
    assert_has(&world.fails("--sdk-rev v1 --no-sandbox", 3, "file-unlisted"), "changed the artifact");
    if world.machine.has_sandbox() {
        assert_has(&world.fails("--sdk-rev v1", 3, "check-failed"), "[build.sandbox]");
    }
    with_check("cargo_test = []\npasses = 0");
    world.fails("--sdk-rev v1", 2, "pin-invalid");
    world.write(&pin, pinned.replace("capabilities = []", "capabilities = [\"greets\"]"));
    world.fails("--sdk-rev v1", 2, "capability-unprovable");

    with_check("run = [\"bin/tiny\"]\nexpect = \"patched\"\n[[check]]\ncargo_test = [\"good\"]\npasses = 2");
    assert_eq!(world.ok("--sdk-rev v1")["capabilities"], json!(["greets"]));
    world.script("dist/bin/tiny", "echo hello");
    world.fails("adopt dist --bin bin/tiny --sdk-rev v1 --capability greets", 3, "check-failed");
}
