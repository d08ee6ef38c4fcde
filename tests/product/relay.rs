//! `relay` as a process. Its rules are tested beside the state machine.

use crate::harness::*;
use rustix::process::{Pid, Signal, kill_process};
use std::{os::unix::process::ExitStatusExt, process::Stdio};

const RELAY: &str = "relay --catalog models.json";

fn world_with_executor(script: &str) -> World {
    let world = World::new();
    world.write("models.json", r#"{"models": []}"#);
    world.script("built/sdk", script);
    world.ok("adopt built --bin sdk --sdk-rev 1");
    world
}

#[test]
fn other_lines_and_the_status_pass_as_they_are() {
    let world = world_with_executor("cat; exit 7");
    let lines =
        [&b"{ \"method\" : \"x\", \"n\": 1.50 }\r\nnot JSON \xff\n\n".repeat(50_000)[..], b"no newline"].concat();
    world.write("lines", &lines);
    let output = world.command(RELAY).stdin(std::fs::File::open(world.path("lines")).unwrap()).output().unwrap();
    assert_eq!(output.status.code(), Some(7));
    assert!(output.stdout == lines);
}

#[test]
fn signals_reach_the_executor_and_its_end_is_ours() {
    let world = world_with_executor("trap 'echo 2' USR1; echo 1; while :; do sleep 0.02; done");
    let mut host = Peer::start(&mut world.command(RELAY));
    assert_eq!(host.hear(), 1);
    kill_process(Pid::from_child(&host.child), Signal::USR1).unwrap();
    assert_eq!(host.hear(), 2);
    kill_process(Pid::from_child(&host.child), Signal::TERM).unwrap();
    assert_eq!(host.child.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
}

#[test]
fn an_endless_line_is_refused() {
    let world = world_with_executor("exec cat /dev/zero");
    let output = world.command(RELAY).output().unwrap();
    assert_eq!((output.status.code(), output.stdout.len()), (Some(126), 0));
    assert_has(&String::from_utf8_lossy(&output.stderr), "a line from the executor");
}

#[test]
fn our_own_failures_have_the_statuses_of_exec() {
    let world = World::new();
    world.write("models.json", r#"{"models": []}"#);
    fails(&mut world.json(RELAY), 127, "absent");
    world.write("models.json", r#"{"models": [{"slug": "a", "context_window": "large"}]}"#);
    assert_has(&fails(&mut world.json(RELAY), 125, "catalog-invalid"), "line 1");
}

#[test]
fn a_host_that_has_stopped_reading_can_still_end_it() {
    let world = world_with_executor("yes 1 | head -c 100000; touch filled; exec sleep 60");
    let mut host = world.command(RELAY).stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
    wait_until("the pipe is full", || world.path("filled").exists());
    kill_process(Pid::from_child(&host), Signal::TERM).unwrap();
    wait_until("the relay has ended", || host.try_wait().unwrap().is_some());
    assert_eq!(host.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
}

#[test]
fn an_executor_can_open_its_stdout_by_name() {
    let world = world_with_executor("echo {} >/dev/stdout");
    assert_eq!(world.stdout(RELAY), "{}\n");
}

#[test]
fn a_held_message_is_seen_through_when_the_input_ends_and_answered_when_the_executor_does() {
    let answers = r#"while read -r line; do id=${line#*\"id\":}; sleep 0.1
        echo "{\"id\":${id%%,*},\"result\":{\"thread\":{\"id\":\"T\"},\"model\":\"m\"}}"; done"#;
    let requests = r#"{"id":1,"method":"thread/resume","params":{"threadId":"T"}}
        {"id":2,"method":"turn/start","params":{"threadId":"T"}}"#;
    for (executor, outcome) in
        [(answers, r#"{"id":2,"result""#), ("read -r line; sleep 0.3; printf half", "half\n{\"error\"")]
    {
        let world = world_with_executor(executor);
        world.write("requests", format!("{requests}\n"));
        let said = world.sh(&format!("gateway-install {RELAY} < requests"));
        assert!(said.contains(outcome) && said.matches("\"id\":2").count() == 1, "{said}");
    }
}
