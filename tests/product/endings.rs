//! How executors end, and what they leave.

use crate::harness::{host::*, *};
use gateway_install::Launch;
use std::{fs, process::Stdio, time::Duration};

#[test]
fn a_stop_reaches_descendants_that_ignore_it_and_have_left_the_group() {
    let world = World::new();
    adopt_listener(&world, "1");
    let host = Host::new(&world, "strays");
    let lease = host.lease("chat");
    let stray = world.read("store/home/stray");
    assert!(is_running(&stray) && host.executors.stop(lease.pid()));
    host.wait_for("stopped");
    assert!(!is_running(&stray) && !lease.socket().parent().unwrap().exists());
}

#[test]
fn the_descendants_of_an_executor_that_died_are_gone_before_its_chats_move() {
    let world = World::new();
    adopt_listener(&world, "1");
    let host = Host::new(&world, "strays");
    let first = host.lease("chat").pid();
    let stray = world.read("store/home/stray");
    world.sh(&format!("kill -KILL {first}"));
    host.wait_for("died");
    assert!(host.lease("chat").pid() != first && !is_running(&stray));
}

#[test]
fn a_relay_that_is_killed_takes_its_executor_and_their_descendants_along() {
    let world = World::new();
    world.script("dist/sdk", "sleep 100 & echo $! $$ > pids~; mv pids~ pids; wait");
    world.ok("adopt dist --bin sdk --sdk-rev 1");
    world.write("models.json", r#"{"models": []}"#);
    let mut relay = world.command("relay --catalog models.json").stdin(Stdio::piped()).spawn().unwrap();
    wait_until("the executor runs", || world.path("pids").exists());
    relay.kill().and_then(|()| relay.wait()).unwrap();
    wait_until("both have ended", || !world.read("pids").split_whitespace().any(is_running));
}

#[test]
fn a_lease_names_a_socket_that_is_there_whatever_a_cleaner_took() {
    let world = World::new();
    adopt_listener(&world, "1");
    let host = Host::with(&world, Launch::new().args(["{socket}"]), |sharing| sharing.watch_interval(PATIENCE));
    let socket = host.lease("chat").socket().to_owned();
    let pid = host.lease("chat").pid();
    fs::remove_file(socket).unwrap();
    assert_eq!(host.ask("chat"), "1");
    fs::remove_dir_all(host.lease("chat").socket().parent().unwrap()).unwrap();
    assert_eq!([host.ask("new"), host.ask("chat")], ["1", "1"]);
    assert_eq!(host.lease("chat").pid() == pid, cfg!(target_os = "linux"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_queue_holds_up_no_lease() {
    let world = World::new();
    adopt_listener(&world, "1");
    let host = Host::new(&world, "full");
    let (reply, answered) = std::sync::mpsc::channel();
    host.executors.lease_then("chat", move |lease| _ = reply.send(lease.is_ok()));
    assert_eq!(answered.recv_timeout(PATIENCE - Duration::from_secs(10)), Ok(true));
}

#[test]
fn a_new_host_removes_the_folders_of_dead_hosts_and_no_other() {
    let world = World::new();
    adopt_listener(&world, "1");
    // A socket's path must be short.
    let parent = world.sh("mktemp -d /tmp/sockets.XXXXXX").trim().to_owned();
    let launch = || Launch::new().args(["{socket}"]).host_variables([("TMPDIR", &parent)]);
    let living = Host::with(&world, launch(), |sharing| sharing);
    assert!(living.lease("chat").socket().starts_with(&parent));
    world.sh(&format!(
        "cd {parent}; mkdir gateway-0123456789abcdef gateway-notes gateway-00000000000000ff
        touch gateway-0123456789abcdef/guardian gateway-notes/guardian"
    ));
    assert_eq!([Host::with(&world, launch(), |sharing| sharing).ask("chat"), living.ask("chat")], ["1", "1"]);
    assert!(!living.lease("chat").socket().is_symlink(), "it had to be restored");
    drop(living);
    assert_eq!(world.sh(&format!("ls {parent}; rm -r {parent}")), "gateway-00000000000000ff\ngateway-notes\n");
}

#[test]
#[cfg(target_os = "linux")]
fn every_close_waits_until_even_an_executor_that_hides_has_ended() {
    let world = World::new();
    adopt_listener(&world, "1");
    let host = Host::new(&world, "hides");
    let pid = host.lease("chat").pid().to_string();
    let close = || {
        host.executors.close();
        assert!(!is_running(&pid));
    };
    std::thread::scope(|scope| _ = [scope.spawn(close), scope.spawn(close)]);
}
