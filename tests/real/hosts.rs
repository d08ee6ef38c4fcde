//! The example hosts with the real SDK, and the Node package's own tests. `npm run build` in node/ comes first.

use crate::harness::{fleet::init_repository, outside::*, *};
use serde_json::Value;

const CHATS: usize = 20;

/// `host` starts in `work`, as an ordinary user on root's store.
fn follow_an_upgrade(world: &World, host: &str) {
    init_repository(world);
    let release = |version: &str| {
        succeeds(
            world
                .json(&format!("--store ci adopt --bin bin/codex --sdk-rev {version}"))
                .arg(input(&format!("codex-{version}"))),
        );
        world.ok("--store ci export --sign release.key --out sdk.tar.zst --fast");
        world.ok("repo publish www sdk.tar.zst --sign release.key --deltas 0");
        world.ok("update --repo www --key root.pub");
    };
    offline_home(world);
    world.sh("chown -R 65534 home user");
    let as_nobody =
        format!("setpriv --reuid 65534 --regid 65534 --clear-groups {host} ../release.pub ../home 2>../events");
    let mut host = Peer::start(&mut beside_provider(world, &as_nobody));
    assert_eq!(host.say("say 0")["absent"], true);
    let all_say = |host: &mut Peer| -> Vec<Value> {
        let answers: Vec<Value> = (0..CHATS).map(|chat| host.say(&format!("say {chat}"))).collect();
        assert!(
            answers.iter().all(|answer| answer["status"] == "completed" && answer["pid"] == answers[0]["pid"]),
            "{answers:?}"
        );
        answers
    };

    release("0.162.0");
    let before = all_say(&mut host);
    let old_pid = before[0]["pid"].to_string();
    assert_eq!(
        world.read(format!("/proc/{old_pid}/status")).lines().find(|line| line.starts_with("Uid")),
        Some("Uid:\t65534\t65534\t65534\t65534")
    );
    release("0.177.4");
    let newcomer = host.say("say new");
    assert_eq!((&newcomer["status"], &newcomer["sdk_rev"]), (&"completed".into(), &"0.177.4".into()));
    assert_eq!(all_say(&mut host), before);

    for chat in 0..CHATS {
        assert!(is_running(&old_pid));
        host.say(&format!("leave {chat}"));
    }
    let after = all_say(&mut host);
    assert!(!is_running(&old_pid) && after[0]["pid"] == newcomer["pid"]);
    assert!(before.iter().zip(&after).all(|(old, new)| old["thread"] == new["thread"]));

    // Executors do not outlive a host that is killed, or they would keep its chats locked.
    host.child.kill().unwrap();
    wait_until("the executor has ended", || !is_running(&newcomer["pid"].to_string()));
    ["started", "draining", "stopped"].iter().for_each(|event| assert_has(&world.read("events"), event));
}

#[test]
fn a_rust_host_follows_an_upgrade() {
    let world = World::new();
    std::fs::copy(example("shared"), world.path("shared")).unwrap();
    follow_an_upgrade(&world, "../shared");
}

#[test]
fn a_node_host_on_the_packed_package_follows_an_upgrade() {
    let world = World::new();
    world.sh(&format!(
        "mkdir app; cp \"$(command -v node)\" app; cd app; echo '{{}}' > package.json; export npm_config_cache=\"$PWD/cache\"
        npm pack --silent '{CHECKOUT}/node' '{CHECKOUT}/node/node_modules/ws'; npm install --silent --offline --omit=peer ./*.tgz
        cp node_modules/gateway-install/examples/host.mjs ."
    ));
    follow_an_upgrade(&world, "../app/node ../app/host.mjs");
}

#[test]
fn the_node_packages_own_tests_pass() {
    let world = World::new();
    let tests = ["registry", "races", "relay"].map(|name| format!("{CHECKOUT}/node/test/{name}.test.mjs"));
    let said = stdout(world.program("node").args(["--test", "--test-reporter=tap"]).args(tests));
    println!("{said}");
    assert_has(&said, "# skipped 0");
}
