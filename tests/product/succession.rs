//! A new executor starts before the old one stops, and a bad one costs no chat.

use crate::harness::{host::*, *};
use gateway_install::{Code, Expect, Launch, Lookup};
use std::{sync::mpsc, time::Duration};

fn own_modes() -> Launch {
    Launch::new().args(["{socket}"])
}

/// A host on which build 1 serves, and has been reported.
fn serving(world: &World, adjust: impl FnOnce(gateway_install::Sharing) -> gateway_install::Sharing) -> Host {
    adopt_listener(world, "1");
    let host = Host::with(world, own_modes(), adjust);
    assert_eq!(host.ask("first"), "1");
    host.wait_for("started");
    host
}

#[test]
fn chats_go_to_the_old_executor_until_the_new_one_listens_and_it_drains_once_that_has_settled() {
    let world = World::new();
    let host = serving(&world, |sharing| sharing.settle_time(Duration::from_secs(2)));
    adopt_listener_that(&world, "2", "gated");
    assert_eq!([host.ask("meanwhile"), host.ask("first")], ["1", "1"]);
    world.write("store/home/go", "");
    host.wait_for("started");
    wait_until("new chats go to the new one", || host.ask(&format!("{:?}", std::time::Instant::now())) == "2");
    host.wait_for("draining");
    host.wait_for("stopped");
    assert_eq!(host.ask("first"), "2");
}

#[test]
fn a_build_that_fails_or_hangs_is_reported_and_tried_ever_more_rarely_while_the_old_one_serves() {
    for (mode, cause) in [("fail", "told to fail"), ("hang", "did not listen")] {
        let world = World::new();
        let host = serving(&world, |sharing| sharing.start_timeout(Duration::from_secs(2)));
        let old = host.lease("first").pid();
        adopt_listener_that(&world, "2", mode);
        for delay in [1000, 2000] {
            assert_has(text(&host.wait_for("refused"), "message"), cause);
            assert_eq!(host.wait_for("postponed")["delay_ms"], delay);
            assert_eq!([host.lease("first").pid(), host.lease(&format!("new {delay}")).pid()], [old, old]);
        }
        adopt_listener(&world, "3");
        assert_eq!(host.wait_for("stopped")["pid"], old);
        assert_eq!(host.ask("first"), "3");
    }
}

#[test]
fn a_build_that_has_died_young_gets_no_chat_until_it_has_proved_itself() {
    let world = World::new();
    let host = serving(&world, |sharing| sharing.settle_time(PATIENCE));
    adopt_listener_that(&world, "2", "dies");
    host.wait_for("died");
    host.wait_for("started");
    assert_eq!((0..20).map(|chat| host.ask(&chat.to_string())).collect::<String>(), "1".repeat(20));
    host.wait_for("died");
    assert_eq!(host.wait_for("postponed")["delay_ms"], 2000);
}

#[test]
fn a_build_that_keeps_dying_after_the_old_one_has_gone_brings_the_old_one_back() {
    let world = World::new();
    let host = serving(&world, |sharing| sharing);
    adopt_listener(&world, "2");
    host.wait_for("stopped");
    for _ in 0..2 {
        let lease = host.lease("chat");
        assert_eq!(answer(&lease), "2");
        world.sh(&format!("kill -KILL {}", lease.pid()));
        host.wait_for("died");
    }
    assert_eq!(host.ask("chat"), "1");
}

#[test]
fn a_restarted_host_falls_back_only_to_a_build_that_is_sound_and_expected() {
    let world = World::new();
    drop(serving(&world, |sharing| sharing));
    let first = path_of(&world.ok("verify"), "path");
    adopt_listener_that(&world, "2", "fail");
    let restarted = || Host::with(&world, own_modes(), |sharing| sharing);
    assert_eq!(restarted().ask("chat"), "1");

    let pinned = restarted();
    pinned.executors.set_expect(Expect::new().sdk_rev("2"));
    assert_eq!(pinned.refusal("chat"), Code::StartFailed);
    let elsewhere = Host::with(&world, own_modes().home(world.path("another-home")), |sharing| sharing);
    assert_eq!(elsewhere.refusal("chat"), Code::StartFailed);
    world.sh(&format!("chmod u+w '{0}'; touch '{0}/planted'", first.display()));
    assert_eq!(restarted().refusal("chat"), Code::StartFailed);
}

#[test]
fn a_restarted_host_does_not_wait_out_a_build_that_is_known_to_hang() {
    let world = World::new();
    let host = serving(&world, |sharing| sharing.start_timeout(Duration::from_secs(2)));
    adopt_listener_that(&world, "2", "hang");
    host.wait_for("postponed");
    drop(host);
    let host = Host::with(&world, own_modes(), |sharing| sharing.start_timeout(PATIENCE * 100));
    let (reply, answered) = mpsc::channel();
    host.executors.lease_then("chat", move |lease| _ = reply.send(lease));
    let Ok(Ok(Lookup::Verified(lease))) = answered.recv_timeout(PATIENCE) else { panic!("no lease") };
    assert_eq!(answer(&lease), "1");
}

#[test]
fn a_failed_verification_is_no_reason_to_fall_back() {
    let world = World::new();
    let host = serving(&world, |sharing| sharing);
    host.executors.set_expect(Expect::new().sdk_rev("1"));
    adopt_listener(&world, "2");
    world.sh("chmod u+w store/current/; touch store/current/planted");
    host.executors.set_expect(Expect::new());
    assert_eq!(host.wait_for("refused")["code"], "file-unlisted");
    assert_eq!((host.refusal("new"), host.ask("first")), (Code::FileUnlisted, "1".into()));
    assert_eq!(Host::with(&world, own_modes(), |sharing| sharing).refusal("new"), Code::FileUnlisted);
    world.sh("rm store/current/planted; chmod u-w store/current/");
    wait_until("the mended build serves", || host.ask(&format!("{:?}", std::time::Instant::now())) == "2");
}

#[test]
fn a_revoked_build_neither_stands_in_nor_is_fallen_back_to() {
    let world = World::new();
    fleet::init_repository(&world);
    let host = serving(&world, |sharing| sharing);
    let held = host.lease("first");
    world.ok("export --sign release.key --out 1.tar.zst --fast");
    world.ok("repo publish www 1.tar.zst --sign release.key");
    world.ok("update --repo www --key root.pub");
    adopt_listener_that(&world, "2", "fail");
    host.wait_for("postponed");
    world.ok("repo revoke www 1 --sign release.key");
    _ = world.command("update --no-use").output();
    host.wait_for("revoked");
    assert_eq!((host.refusal("new"), answer(&held)), (Code::StartFailed, "1".into()));
}

#[test]
fn requests_that_wait_are_all_answered_also_by_a_close() {
    let world = World::new();
    adopt_listener_that(&world, "1", "gated");
    world.sh("mkdir -p -m 700 store/home");
    let ask_many = |host: &Host| {
        let (reply, answers) = mpsc::channel();
        for chat in 0..2000 {
            let reply = reply.clone();
            host.executors.lease_then(&chat.to_string(), move |lease| _ = reply.send(lease));
        }
        answers
    };
    let closing = Host::with(&world, own_modes(), |sharing| sharing);
    let answers = ask_many(&closing);
    closing.executors.close();
    assert_eq!(
        answers.iter().filter(|lease| lease.as_ref().is_err_and(|error| error.code() == Code::Usage)).count(),
        2000
    );

    let host = Host::with(&world, own_modes(), |sharing| sharing);
    let answers = ask_many(&host);
    world.write("store/home/go", "");
    assert_eq!(answers.iter().filter(|lease| matches!(lease, Ok(Lookup::Verified(_)))).count(), 2000);
}

#[test]
fn a_build_that_closes_its_socket_before_it_exits_has_died_too() {
    let world = World::new();
    let host = serving(&world, |sharing| sharing.settle_time(PATIENCE));
    adopt_listener_that(&world, "2", "quits");
    assert_has(text(&host.wait_for("died"), "stderr"), "told to quits");
    assert_eq!([0, 1].map(|_| host.wait_for("postponed")["delay_ms"].take()), [1000, 2000]);
}

#[test]
fn a_start_that_the_machine_hinders_backs_off_while_the_old_build_serves() {
    let world = World::new();
    let host = serving(&world, |sharing| sharing);
    set_mode(world.path("store/home"), 0o755);
    adopt_listener(&world, "2");
    assert_eq!(host.wait_for("refused")["code"], "home-unsafe");
    assert_eq!((host.wait_for("postponed")["delay_ms"].take(), host.ask("new")), (1000.into(), "1".into()));
}

#[test]
fn a_revoked_executor_is_replaced_by_a_release_with_the_same_identity() {
    let world = World::new();
    let host = serving(&world, |sharing| sharing);
    let held = host.lease("first");
    world.ok("adopt native --bin sdk --sdk-rev again");
    world.write(format!("store/revoked/{}", held.generation().artifact().manifest_sha256()), "");
    let new = host.lease("new");
    assert_eq!((new.generation().id(), new.generation().artifact().sdk_rev()), (held.generation().id(), "again"));
}
