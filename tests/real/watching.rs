//! The gauges and the alert rules, as Prometheus's own tool reads them.

use crate::harness::{fleet::*, outside::*, serving::*, *};
use serde_json::json;

fn check_format(world: &World, file: &str) {
    world.sh(&format!("'{}' check metrics < {file}", input("prometheus/usr/bin/promtool").display()));
}

#[test]
fn each_alert_fires_for_its_trouble_and_for_no_other_host() {
    let tests = format!("{CHECKOUT}/tests/real/alerts-test.yml");
    stdout(World::new().program(input("prometheus/usr/bin/promtool")).args(["test", "rules", &tests]));
}

#[test]
fn the_gauges_follow_an_update_and_a_revocation() {
    let world = world_following();
    let gauges = || {
        world.sh("gateway-install status --prometheus > gauges");
        check_format(&world, "gauges");
        world.read("gauges")
    };
    let well = gauges();
    assert_has(&well, "\ngateway_install_current_info{sdk_rev=\"1\",release=\"1\",channel=\"stable\"} 1\n");
    assert_has(&well, "\ngateway_install_last_update_success 1\n");

    let mut executor = Peer::start(&mut world.command("exec -- cat"));
    executor.say("{}");
    revoke(&world, 1);
    world.fails("update", 3, "revoked");
    let unwell = gauges();
    for gauge in ["current_revoked 1", "revoked_in_use 1", "last_update_success 0"] {
        assert_has(&unwell, &format!("\ngateway_install_{gauge}\n"));
    }
}

#[test]
fn serve_adds_its_executors_and_chats() {
    let world = World::new();
    let _echo = Echo::install(&world);
    let mut serve = Listening::start(|url| world.command(&format!("serve --listen {url} --metrics gauges")));
    let mut client = Client::connect(&serve.socket);
    client.call("thread/start", json!({ "name": "chat" }));
    let counts_the_chat = |line: &str| {
        line.starts_with("gateway_install_serve_chats_subscribed{sdk_rev=\"echo\"") && line.ends_with("} 1")
    };
    wait_until("it counts the chat", || world.read("gauges").lines().any(counts_the_chat));
    let gauges = world.read("gauges");
    assert_has(&gauges, "\ngateway_install_serve_clients 1\n");
    check_format(&world, "gauges");
    let rules = world.read(format!("{CHECKOUT}/docs/guides/alerts.yml"));
    for name in rules.split([' ', '(', ')', '[', '{', '\n']).filter(|word| word.starts_with("gateway_install_")) {
        assert_has(&gauges, &format!("# TYPE {name} "));
    }
    serve.terminate();
    serve.wait_for_success();
    assert_has(&world.read("gauges"), "\ngateway_install_serve_up 0\n");
}
