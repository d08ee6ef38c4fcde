//! A home remembers the newest version that has run on it.

use crate::harness::{host::*, *};
use gateway_install::{Code, Expect, Launch, Lookup, Registry, Store};

#[test]
fn a_build_far_below_the_homes_newest_is_refused_on_every_route_unless_it_is_allowed() {
    let world = World::new();
    world.write("models.json", r#"{"models": []}"#);
    for version in ["0.19.0", "0.20.0", "0.30.2"] {
        adopt_listener(&world, version);
        world.stdout("exec");
    }
    assert_has(&world.stderr("rollback"), "The version goes down, from 0.30.2 to 0.20.0");
    world.stdout("exec");
    world.ok("use 0.30.2");
    assert_has(&world.stderr("use 0.19.0"), "home-too-new");

    assert_has(&world.fails("exec", 126, "home-too-new"), "0.30.2");
    world.fails("relay --catalog models.json", 126, "home-too-new");
    let launch = || Launch::new().args(["{socket}"]);
    assert_eq!(Host::with(&world, launch(), |sharing| sharing).refusal("chat"), Code::HomeTooNew);
    let acquired = Registry::new(Store::new(world.path("store"))).acquire(&Expect::new(), &launch());
    let Ok(Lookup::Verified(generation)) = acquired else { panic!("absent") };
    assert_eq!(generation.spawn(|command| command).unwrap_err().code(), Code::HomeTooNew);
    assert_eq!(generation.home().unwrap(), world.path("store/home").canonicalize().unwrap());

    world.stdout("exec --home another");
    world.stdout("exec --allow-downgrade");
    assert_eq!(Host::with(&world, launch().allow_downgrade(), |sharing| sharing).ask("chat"), "0.19.0");
    world.fails("exec", 126, "home-too-new");
}

#[test]
fn a_pin_sets_the_distance_and_the_newer_builds_counts() {
    let world = World::new();
    let adopt_under = |version: &str, distance: u32| {
        world.sh(&format!("git -C upstream tag {version}"));
        let pin = path_of(&world.ok(&format!("pin --sdk-rev {version} --source upstream")), "pin");
        let is_other = |line: &&str| !line.starts_with("downgrade_distance");
        world.write(&pin, world.read(&pin).lines().filter(is_other).collect::<Vec<_>>().join("\n"));
        world.edit(&pin, "[launch]", &format!("[launch]\ndowngrade_distance = {distance}"));
        adopt_listener(&world, version);
    };
    world.tiny_sdk();
    adopt_under("0.30.0", 1);
    world.stdout("exec");
    adopt_under("0.29.0", 50);
    world.stdout("exec");
    adopt_under("0.31.0", 50);
    world.stdout("exec");
    adopt_under("0.28.0", 50);
    world.fails("exec", 126, "home-too-new");
}

#[test]
fn a_shared_build_that_never_listened_does_not_bar_the_way_back() {
    let world = World::new();
    adopt_listener(&world, "0.10.0");
    assert_eq!(Host::new(&world, "").ask("chat"), "0.10.0");
    adopt_listener_that(&world, "0.90.0", "fail");
    assert_eq!(Host::new(&world, "").ask("chat"), "0.10.0");
}

#[test]
fn a_running_executor_goes_on_when_the_store_goes_too_far_back() {
    let world = World::new();
    adopt_listener(&world, "0.90.0");
    let host = Host::new(&world, "");
    host.lease("chat");
    adopt_listener(&world, "0.10.0");
    assert_eq!(host.wait_for("refused")["code"], "home-too-new");
    assert_eq!(host.ask("new"), "0.90.0");
}

#[test]
fn an_old_executor_that_still_runs_gets_no_chat_once_a_much_newer_one_has_run() {
    let world = World::new();
    adopt_listener(&world, "0.10.0");
    let host = Host::new(&world, "");
    let held = host.lease("old");
    adopt_listener(&world, "0.90.0");
    host.wait_for("draining");
    world.ok("rollback");
    assert_eq!(host.wait_for("refused")["code"], "home-too-new");
    let newer = host.lease("new");
    assert_eq!([answer(&newer), answer(&held)], ["0.90.0", "0.10.0"]);
    host.executors.stop(newer.pid());
    assert_eq!(host.refusal("new"), Code::HomeTooNew);
}
