//! What people read.

use crate::harness::*;
use snapbox::{IntoData, assert_data_eq, str};

fn streams(world: &World, args: &str) -> String {
    let output = world.command(args).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr]
        .map(|bytes| String::from_utf8(bytes).unwrap().replace(world.root.to_str().unwrap(), "ROOT"));
    format!("status {}\n-- stdout\n{stdout}-- stderr\n{stderr}", output.status.code().unwrap())
}

#[test]
fn data_goes_to_stdout_and_the_rest_to_stderr() {
    let world = World::new();
    assert_data_eq!(
        streams(&world, "verify"),
        str![[r"
status 4
-- stdout
-- stderr
error[absent]: nothing is installed in ROOT/store
hint: Follow a repository with `gateway-install update`, or build with `gateway-install --sdk-rev X`.

"]]
    );
    assert_data_eq!(
        streams(&world, "--sdk-rev sample"),
        str![[r"
status 0
-- stdout
sdk_rev         sample
version         1.0.0
target          [..]
sha256          [..]
manifest_sha256 [..]
path            ROOT/store/artifacts/[..]
executable      ROOT/store/artifacts/[..]/bin/sample-sdk
capabilities    role-context-limits, selected-model-compaction
-- stderr
Fetching sample from builtin:sample
Building sample-sdk 1.0.0 with Rust [..]
Probing role-context-limits
Probing selected-model-compaction

"]]
    );
    assert!(streams(&world, "--quiet --store other --sdk-rev sample").ends_with("-- stderr\n"));
}

#[test]
fn a_conflict_reads_like_this() {
    let world = World::new();
    world.pinned_sdk();
    world.release("v2", &[("src/main.rs", &MAIN.replace("hello", "\x1b[31mred"))]);
    assert_data_eq!(
        streams(&world, "-q pin --sdk-rev v2 --like v1 --check"),
        str![[r#"
status 3
-- stdout
conflict        greeting.patch
  src/main.rs:6: upstream and the patch change the same lines
    <<<<<<< new upstream
        println!("\u{1b}[31mred");
    ||||||| old upstream
        println!("hello");
    =======
        println!("patched");
    >>>>>>> patch
-- stderr
error[patch-conflict]: in conflict with v2: greeting.patch
hint: Resolve it with git in `gateway-install checkout --sdk-rev v2 --like v1 DIR`.

"#]]
        .raw()
    );
}

#[test]
fn a_closed_pipe_is_quiet() {
    let world = World::new();
    for args in ["status", "--help", "completions bash", "man"] {
        let (_, writer) = std::io::pipe().unwrap();
        let output = world.command(args).stdout(writer).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{args}: {output:?}");
    }
}

#[test]
fn help_completions_and_man_pages_know_the_commands() {
    let world = World::new();
    for args in ["--help", "completions zsh", "completions fish", "man"] {
        assert_has(&world.stdout(args), "rollback");
    }
    world.ok("man pages");
    assert_has(&world.read("pages/gateway-install-exec.1"), r"\-\-report\-fd");
    world.fails("--sdk-rev 1 verify", 2, "usage");
    world.fails("no-such-command", 2, "usage");
}
