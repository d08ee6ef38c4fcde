//! Shared executors, and the places where hosts run.

use crate::harness::{host::*, *};
use gateway_install::{Code, Executors, Expect, Launch, Lease, Lookup, Registry, Sharing, Store};
use std::{os::unix::fs::MetadataExt, sync::mpsc, thread, time::Duration};

#[test]
fn chats_share_an_executor_and_stay_with_it_until_its_last_lease_has_ended() {
    let world = World::new();
    let host = Host::new(&world, "");
    assert!(matches!(host.executors.lease("early"), Ok(Lookup::Absent)));
    adopt_listener(&world, "1");
    let mut leases: Vec<Lease> = thread::scope(|scope| {
        let threads: Vec<_> = (0..20)
            .map(|chat| {
                scope.spawn({
                    let host = &host;
                    move || host.lease(&chat.to_string())
                })
            })
            .collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let pid = leases[0].pid();
    let socket = leases[0].socket().to_owned();
    assert!(leases.iter().all(|lease| lease.pid() == pid) && socket.as_os_str().len() <= 103);
    assert_eq!(socket.parent().unwrap().metadata().unwrap().mode() & 0o777, 0o700);
    assert_eq!(
        leases[0].generation().id().to_string(),
        succeeds(world.json("verify -- {socket}").arg(""))["generation"]
    );

    leases.truncate(1);
    adopt_listener(&world, "2");
    assert_eq!(host.wait_for("draining")["leases"], 1);
    world.ok("gc --keep 0");
    assert_eq!([answer(&host.lease("new")), answer(&host.lease("7")), answer(&leases[0])], ["2", "1", "1"]);
    drop(leases);
    assert_eq!(answer(&host.lease("7")), "2");
    assert!(
        host.wait_for("stopped")["pid"] == pid && !is_running(&pid.to_string()) && !socket.parent().unwrap().exists()
    );

    // The current executor stays without a lease, and ends with its host's last word.
    let current = host.lease("new").pid();
    thread::sleep(Duration::from_millis(50));
    assert_eq!(host.lease("other").pid(), current);
    host.executors.close();
    assert!(!is_running(&current.to_string()));
    assert_eq!(host.executors.lease("late").unwrap_err().code(), Code::Usage);
}

#[test]
fn an_executor_that_dies_is_reported_and_verified_anew() {
    let world = World::new();
    adopt_listener(&world, "1");
    let host = Host::new(&world, "talk");
    let first = host.lease("chat");
    world.sh(&format!("kill -KILL {}", first.pid()));
    let died = host.wait_for("died");
    assert!(died["status"] == "signal 9" && text(&died, "stderr").contains("told to talk"), "{died}");
    world.sh("chmod -R u+w store/current/; touch store/current/planted");
    assert_eq!(host.executors.lease("chat").unwrap_err().code(), Code::FileUnlisted);
    assert_eq!(host.wait_for("refused")["code"], "file-unlisted");
    adopt_listener(&world, "1");
    assert_ne!(host.lease("chat").pid(), first.pid());
    host.executors.close();
}

#[test]
fn a_start_that_fails_or_hangs_gives_its_stderr() {
    let world = World::new();
    adopt_listener(&world, "1");
    for (mode, timeout, cause) in [("fail", PATIENCE, "status 3"), ("hang", Duration::from_secs(2), "did not listen")] {
        let host = Host::with(&world, Launch::new().args(["{socket}", mode]), |sharing| sharing.start_timeout(timeout));
        let error = host.executors.lease("chat").unwrap_err();
        assert_eq!(error.code(), Code::StartFailed);
        assert!(error.to_string().contains(cause) && error.to_string().contains(&format!("told to {mode}")), "{error}");
    }
    assert_eq!(
        world.ok("status")["artifacts"][0]["users"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|user| !user["generation"].is_null())
            .count(),
        0
    );
}

#[test]
fn a_revoked_executor_keeps_its_chats_gets_no_new_one_and_is_ended_if_it_must_be() {
    let world = World::new();
    fleet::init_repository(&world);
    adopt_listener(&world, "1");
    for command in [
        "export --sign release.key --out 1.tar.zst --fast",
        "repo publish www 1.tar.zst --sign release.key",
        "update --repo www --key root.pub",
    ] {
        world.ok(command);
    }
    let host = Host::new(&world, "stubborn");
    let lease = host.lease("chat");
    world.ok("repo revoke www 1 --sign release.key");
    world.fails("update", 3, "revoked");
    assert_eq!(host.wait_for("revoked")["pid"], lease.pid());
    assert_eq!(
        (host.executors.lease("new").unwrap_err().code(), answer(&host.lease("chat"))),
        (Code::Revoked, "1".into())
    );
    drop(lease);
    host.wait_for("stopped");
}

#[test]
#[cfg(target_os = "linux")]
fn an_executor_has_its_own_name_where_the_kernel_gives_it() {
    let world = World::new();
    world.adopt_c("1", "#include <stdio.h>\n#include <sys/prctl.h>\nint main(void) { char name[16]; prctl(PR_GET_NAME, name); puts(name); }");
    let version: Vec<u32> =
        world.sh("uname -r").split(['.', '-']).take(2).map(|number| number.trim().parse().unwrap()).collect();
    assert_eq!(world.stdout("exec") == "sdk\n", version >= vec![6, 14]);
}

#[test]
fn repair_gives_a_group_writable_volume_back_only_what_hashes_right() {
    let world = World::new();
    crate::bundles::exported(&world);
    world.ok("--store unused repair");
    let unsigned = world.adopt("2");
    world.ok("--sdk-rev 1 --from sdk.tar.zst --key release.pub");
    world.stdout("exec");
    let mount = || world.sh("chmod -R g+rwX,u+w store; find store -type d -exec chmod g+s {} +");
    mount();
    assert_has(&world.fails("exec", 126, "unsafe-permissions"), "repair");
    assert_eq!(world.ok("repair --key release.pub")["refused"].as_array().unwrap().len(), 1);
    assert_eq!(world.stdout("exec --key release.pub"), "1\n");
    world.fails(&format!("exec --sha256 {}", text(&unsigned, "sha256")), 126, "unsafe-permissions");

    mount();
    world.sh("mkdir store/current/extra");
    world.fails("repair --key release.pub", 3, "file-unlisted");
    world.sh("rmdir store/current/extra; printf x | dd of=store/current/data conv=notrunc 2>&1");
    world.fails("repair --key release.pub", 3, "file-changed");
    world.fails("exec", 126, "unsafe-permissions");
    world.ok("--sdk-rev 1 --from sdk.tar.zst --key release.pub");
    assert_eq!(world.stdout("exec"), "1\n");
}

#[test]
fn a_chat_is_never_leased_an_executor_that_has_just_died() {
    let world = World::new();
    adopt_listener(&world, "1");
    let host = Host::new(&world, "forks");
    let dead = host.lease("chat").pid();
    world.sh(&format!("kill -9 {dead}"));
    while is_running(&dead.to_string()) {
        thread::yield_now();
    }
    assert_eq!(answer(&host.lease("chat")), "1");
}

#[test]
fn a_listener_that_blocks_does_not_put_off_the_kill() {
    let world = World::new();
    adopt_listener(&world, "1");
    let (let_go, held) = mpsc::channel::<()>();
    let sharing = Sharing::new(Expect::new(), Launch::new().args(["{socket}", "stubborn"]))
        .stop_timeout(Duration::from_millis(100))
        .on_event(move |_| _ = held.recv());
    let executors = Executors::new(Registry::new(Store::new(world.path("store"))), sharing).unwrap();
    let Lookup::Verified(lease) = executors.lease("chat").unwrap() else { panic!("absent") };
    let pid = lease.pid().to_string();
    drop(lease);
    drop(executors);
    wait_until("the executor was killed", || !is_running(&pid));
    drop(let_go);
}

#[test]
fn a_host_can_stop_one_executor_and_its_chats_move_to_the_current_one() {
    let world = World::new();
    let host = Host::new(&world, "");
    adopt_listener(&world, "1");
    let old = host.lease("old");
    adopt_listener(&world, "2");
    host.wait_for("draining");
    let new = host.lease("new");
    assert!(!host.executors.stop(std::process::id()));
    assert!(host.executors.stop(old.pid()));
    assert_eq!(host.lease("old").pid(), new.pid());
    assert_eq!(host.wait_for("stopped")["pid"], old.pid());
}

#[test]
fn a_host_can_change_what_it_expects_without_ending_a_chat() {
    let world = World::new();
    let host = Host::new(&world, "");
    adopt_listener(&world, "1");
    let running = host.lease("running");
    host.executors.set_expect(Expect::new().require("missing"));
    assert_eq!(host.executors.lease("new").unwrap_err().code(), Code::CapabilityMissing);
    assert_eq!(answer(&host.lease("running")), "1");
    host.executors.set_expect(Expect::new());
    assert_eq!(host.lease("new").pid(), running.pid());
}
