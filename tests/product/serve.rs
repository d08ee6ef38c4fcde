//! `serve` as a process: its socket, its statuses and its buffers. The real-input tests have it carry chats.

use crate::harness::{serving::*, *};
use serde_json::{Value, json};
use std::{
    fs::File,
    io::Write,
    os::unix::{
        fs::PermissionsExt,
        net::{UnixDatagram, UnixListener, UnixStream},
    },
    process::Command,
};

fn command(world: &World, url: &str) -> Command {
    let mut command = world.command(&format!("serve --listen {url}"));
    command.stderr(File::create(world.path("events")).unwrap());
    command
}

fn events(world: &World) -> Vec<String> {
    world
        .read("events")
        .lines()
        .map(|line| text(&serde_json::from_str::<Value>(line).unwrap(), "event").into())
        .collect()
}

#[test]
fn it_tells_systemd_and_keeps_its_socket_to_itself() {
    let world = World::new();
    let _echo = Echo::install(&world);
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    let systemd = UnixDatagram::bind(folder.path().join("notify")).unwrap();
    systemd.set_read_timeout(Some(std::time::Duration::from_secs(30))).unwrap();
    let mut serve = Listening::start(|url| {
        let mut command = command(&world, url);
        command.env("NOTIFY_SOCKET", folder.path().join("notify"));
        command
    });
    let mut told = [0; 7];
    systemd.recv(&mut told).unwrap();
    assert_eq!(&told, b"READY=1");
    assert_eq!(serve.socket.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_has(&world.fails(&format!("serve --listen unix://{}", serve.socket.display()), 125, "io"), "another server");

    let serving = Client::connect(&serve.socket).call("gateway/generation/read", json!({}));
    assert_eq!((text(&serving, "sdkRev"), text(&serving, "standing")), ("echo", "serving"));
    serve.terminate();
    serve.wait_for_success();
    assert!(!serve.socket.exists() && !is_running(&serving["pid"].to_string()));
    assert_eq!(events(&world), ["started", "listening", "shutting-down", "stopped"]);
}

#[test]
fn it_starts_only_with_a_build_and_a_path_that_it_may_take() {
    let world = World::new();
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    let path = folder.path().join("socket");
    let serve = format!("serve --listen unix://{}", path.display());
    world.fails(&serve, 127, "absent");
    world.fails("serve --listen ws://127.0.0.1:1", 125, "usage");
    world.fails(&format!("serve --listen unix:///{}", "long/".repeat(30)), 125, "usage");
    world.adopt("1");
    world.fails(&format!("{serve} --require {COMPACTION}"), 126, "capability-missing");
    std::fs::write(&path, "mine").unwrap();
    world.fails(&serve, 125, "usage");
    assert_eq!(std::fs::read(&path).unwrap(), b"mine");

    std::fs::remove_file(&path).unwrap();
    drop(UnixListener::bind(&path).unwrap());
    world.fails(&serve, 125, "start-failed");
}

#[test]
fn a_slow_or_broken_client_holds_up_no_other() {
    let world = World::new();
    let _echo = Echo::install(&world);
    let serve = Listening::start(|url| command(&world, url));
    let mut slow = Client::connect(&serve.socket);
    slow.send("flood", json!({ "count": 5000 }));
    let _mute = UnixStream::connect(&serve.socket).unwrap();
    let mut broken = Client::connect(&serve.socket);
    broken.write(&json!(["no", "message"]));
    broken.socket.get_mut().write_all(&[0xff; 64]).unwrap();

    let mut sound = Client::connect(&serve.socket);
    sound.call("flood", json!({ "count": 200 }));
    assert_eq!(sound.heard.len(), 200);
    wait_until("the slow one is dropped", || {
        assert_eq!(sound.call("echo", json!({ "a": 1 })), json!({ "a": 1 }));
        world.read("events").contains("does not read")
    });
    assert_eq!(events(&world)[2..], ["client-dropped"; 2]);
    if cfg!(target_os = "linux") {
        let peak: u64 = world
            .sh(&format!("awk '/VmHWM/ {{ print $2 }}' /proc/{}/status", serve.child.id()))
            .trim()
            .parse()
            .unwrap();
        assert!(peak < 100_000, "it has buffered {peak} kB of the flood's 500 MB");
    }
    sound
        .socket
        .send(r#"{"id": 0, "method": "turn/start", "params": {"threadId": "a", "input": "\ud83d"}}"#.into())
        .unwrap();
    assert_eq!(sound.reply_to(0)["error"]["data"]["code"], "usage");
    let large = json!({ "text": "é".repeat(9_000_000) });
    assert!(sound.call("echo", large.clone()) == large);
}
