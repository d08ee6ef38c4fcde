//! The example hosts with the real SDK, and the Node package's own tests. `npm run build` in node/ comes first.

use crate::harness::{fleet::init_repository, outside::*, *};
use serde_json::Value;
use std::{io::Write, path::Path};

const CHATS: usize = 20;

/// An example host, which runs in `work` as an ordinary user on root's store.
struct Example {
    world: World,
    command: &'static str,
}

impl Example {
    fn rust() -> Self {
        let world = World::new();
        std::fs::copy(example("shared"), world.path("shared")).unwrap();
        Self::new(world, "../shared")
    }

    fn node() -> Self {
        let world = World::new();
        world.sh(&format!(
            "mkdir app; cp \"$(command -v node)\" app; cd app; echo '{{}}' > package.json; export npm_config_cache=\"$PWD/cache\"
            npm pack --silent '{CHECKOUT}/node' '{CHECKOUT}/node/node_modules/ws'; npm install --silent --offline --omit=peer ./*.tgz
            cp node_modules/gateway-install/examples/host.mjs ."
        ));
        Self::new(world, "../app/node ../app/host.mjs")
    }

    fn new(world: World, command: &'static str) -> Self {
        init_repository(&world);
        offline_home(&world);
        world.edit("home/config.toml", "approval_policy = \"never\"", "approval_policy = \"on-request\"");
        world.sh("mkdir work; chown -R 65534 home user work");
        Self { world, command }
    }

    fn start(&self) -> Peer {
        let as_nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups";
        let script = format!("{as_nobody} {} ../release.pub ../home 2>>../events", self.command);
        Peer::start(&mut beside_provider(&self.world, &script))
    }

    /// Installs it with no trial, as if the trial had missed its fault.
    fn release(&self, revision: &str, folder: &Path) {
        succeeds(self.world.json(&format!("--store ci adopt --bin bin/codex --sdk-rev {revision}")).arg(folder));
        self.world.ok("--store ci export --sign release.key --out sdk.tar.zst --fast");
        self.world.ok(&format!("--sdk-rev {revision} --from sdk.tar.zst --key release.pub"));
    }

    fn release_stock(&self, version: &str) {
        self.release(version, &input(&format!("codex-{version}")));
    }

    fn wait_for_event(&self, part: &str) {
        wait_until(part, || self.world.read("events").contains(part));
    }
}

fn all_say(host: &mut Peer) -> Vec<Value> {
    let answers: Vec<Value> = (0..CHATS).map(|chat| host.say(&format!("say {chat}"))).collect();
    let is_right = |answer: &Value| answer["status"] == "completed" && answer["pid"] == answers[0]["pid"];
    assert!(answers.iter().all(is_right), "{answers:?}");
    answers
}

fn all_leave(host: &mut Peer) {
    (0..CHATS).for_each(|chat| _ = host.say(&format!("leave {chat}")));
}

fn follow_an_upgrade(example: &Example) {
    let mut host = example.start();
    assert_eq!(host.say("say 0")["absent"], true);
    example.release_stock("0.162.0");
    let before = all_say(&mut host);
    let old_pid = before[0]["pid"].to_string();
    assert_has(&example.world.read(format!("/proc/{old_pid}/status")), "Uid:\t65534\t65534\t65534\t65534");

    example.release_stock("0.177.4");
    example.wait_for_event("draining");
    let newcomer = host.say("say new");
    assert_eq!((&newcomer["status"], &newcomer["sdk_rev"]), (&"completed".into(), &"0.177.4".into()));
    assert_eq!(all_say(&mut host), before);
    assert!(is_running(&old_pid));
    all_leave(&mut host);
    let after = all_say(&mut host);
    assert!(!is_running(&old_pid) && after[0]["pid"] == newcomer["pid"]);
    assert!(before.iter().zip(&after).all(|(old, new)| old["thread"] == new["thread"]));
    example.wait_for_event("stopped");
}

fn outlast_bad_releases(example: &Example) {
    let world = &example.world;
    example.release_stock("0.177.4");
    let mut host = example.start();
    let before = all_say(&mut host);
    for (name, body) in [("crashes", "abort()"), ("hangs", "pause()")] {
        world.write(
            "bad.c",
            format!("#include <stdlib.h>\n#include <unistd.h>\nint main(int n, char **_) {{ if (n > 2) {body}; }}"),
        );
        world.sh(&format!("mkdir -p {name}/bin; cc -o {name}/bin/codex bad.c"));
    }
    // The real 0.147.0 rejects this catalog. Under its own version the home would refuse it first.
    let releases = [
        ("crashes", world.path("crashes"), "signal 6"),
        ("hangs", world.path("hangs"), "did not listen"),
        ("0.147.0", input("codex-0.147.0"), "home-too-new"),
        ("rejects", input("codex-0.147.0"), "supports_parallel_tool_calls"),
    ];
    for (revision, folder, event) in releases {
        all_leave(&mut host);
        example.release(revision, &folder);
        assert_eq!(all_say(&mut host), before);
        example.wait_for_event(event);
        all_leave(&mut host);
        assert_eq!(all_say(&mut host), before);
        assert_eq!(host.say(&format!("say {revision}"))["status"], "completed");
    }
    drop(host);
    let restarted = all_say(&mut example.start());
    assert!(
        before.iter().zip(&restarted).all(|(old, new)| old["thread"] == new["thread"] && new["sdk_rev"] == "0.177.4")
    );
}

fn resume_after_an_approval(example: &Example) {
    example.release_stock("0.177.4");
    let mut host = example.start();
    for is_killed in [false, true] {
        example.world.write("provider/call", "");
        let asked = host.say("say chat");
        assert_eq!(asked["status"], "awaits approval");
        example.world.sh("rm provider/call");
        if is_killed { host.child.kill() } else { writeln!(host.child.stdin.as_mut().unwrap(), "exit") }.unwrap();
        host.child.wait().unwrap();

        host = example.start();
        let resumed = host.say("say chat");
        assert_eq!((&resumed["status"], &resumed["thread"]), (&"completed".into(), &asked["thread"]));
        assert!(!is_running(&asked["pid"].to_string()));
    }
}

#[test]
fn a_rust_host_follows_an_upgrade() {
    follow_an_upgrade(&Example::rust());
}

#[test]
fn a_node_host_on_the_packed_package_follows_an_upgrade() {
    follow_an_upgrade(&Example::node());
}

#[test]
fn a_rust_host_outlasts_bad_releases() {
    outlast_bad_releases(&Example::rust());
}

#[test]
fn a_node_host_outlasts_bad_releases() {
    outlast_bad_releases(&Example::node());
}

#[test]
fn a_rust_host_that_ended_during_an_approval_resumes_the_chat() {
    resume_after_an_approval(&Example::rust());
}

#[test]
fn a_node_host_that_ended_during_an_approval_resumes_the_chat() {
    resume_after_an_approval(&Example::node());
}

#[test]
fn npx_runs_the_command_from_one_package_and_from_a_platforms() {
    let world = World::new();
    init_repository(&world);
    fleet::publish_revision(&world, "1", "");
    world.sh(&format!(
        "mkdir whole split; cd '{CHECKOUT}/node'; cp -R package.json index.* lib npm scripts \"$OLDPWD/split\"; cd \"$OLDPWD\"
         export npm_config_cache=\"$PWD/cache\"; (cd whole; npm pack --silent '{CHECKOUT}/node')
         cd split; npm run --silent split; npm pack --silent . ./npm/linux-x64-gnu"
    ));
    for route in ["whole", "split"] {
        let said = world.sh(&format!(
            "mkdir host-{route}; cd host-{route}; echo '{{}}' > package.json; export npm_config_cache=\"$PWD/../cache\" GATEWAY_STORE=store
             npm install --silent --offline ../{route}/*.tgz
             npx --offline gateway-install update --repo ../www --key ../root.pub >&2
             npx --offline gateway-install exec; npx --offline gateway-install exec --sdk-rev 2 || echo $?
             node -p 'typeof require(\"gateway-install\").Registry'"
        ));
        assert_eq!(said, "1\n126\nfunction\n");
    }
}

fn pass_in_node(tests: &[&str]) {
    let tests = tests.iter().map(|name| format!("{CHECKOUT}/node/test/{name}.test.mjs"));
    let said = stdout(World::new().program("node").args(["--test", "--test-reporter=tap"]).args(tests));
    println!("{said}");
    assert_has(&said, "# skipped 0");
}

#[test]
fn the_node_packages_own_tests_pass() {
    pass_in_node(&["registry", "relay", "runtimes"]);
}

#[test]
fn no_race_gets_wrong_bytes_run_under_node() {
    pass_in_node(&["races"]);
}
