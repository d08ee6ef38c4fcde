//! Starting executors from Rust and through `exec`, with the real SDK.

use crate::{
    harness::{outside::*, *},
    inputs::*,
    table::*,
};
use gateway_install::{Executors, Expect, Generation, Launch, Lookup, PublicKey, Registry, Sharing, Store};
use std::{
    cell::Cell,
    os::unix::net::UnixStream,
    path::Path,
    process::{Command, Stdio},
    sync::Barrier,
    thread,
    time::Duration,
};

pub fn launch() {
    let world = World::new();
    let executable = path_of(&install_package(&world, "0.177.4"), "executable");
    offline_home(&world);
    let expect = Expect::new().key(PublicKey::from_file(world.path("release.pub")).unwrap());
    spawns(&world, &expect, &executable);
    world.write(FILE_LIST, current_files(&world));
    // Shared executors get their host's variables, so that host is this program again, with hardly any.
    let mut host = Command::new(std::env::current_exe().unwrap());
    host.arg(SHARED_HOST).current_dir(&world.root).env_clear().env("HOME", world.path("user"));
    print!("{}", stdout(&mut host));
}

fn spawns(world: &World, expect: &Expect, executable: &Path) {
    let launch = Launch::new().args(["--version"]).home(world.path("home"));
    let registry = Registry::new(Store::new(world.path("store")));
    let acquire = || -> Generation {
        let Lookup::Verified(generation) = registry.acquire(expect, &launch).unwrap() else { panic!("absent") };
        generation
    };
    // Both sides start forty threads, which takes milliseconds by itself.
    let at_once = |requests: usize| {
        let barrier = Barrier::new(40);
        let request = |number: usize| (barrier.wait(), (number < requests).then(acquire));
        thread::scope(|scope| {
            let threads: [_; 40] = std::array::from_fn(|number| scope.spawn(move || request(number)));
            drop(threads.map(|thread| thread.join().unwrap()));
        });
    };
    compare_call("40 `Registry::acquire` at once", 41, &|| at_once(40), &[("one", &|| at_once(1))]);
    compare_call("`Registry::peek`", 501, &|| _ = registry.peek(expect).unwrap(), &[]);

    let generation = acquire();
    compare_call("`Registry::acquire`, live generation", 501, &|| drop(acquire()), &[]);
    let user = world.path("user");
    let spawn = || {
        let started = generation
            .spawn(|command| command.env_clear().env("HOME", &user).stdout(Stdio::null()).stderr(Stdio::null()));
        assert!(started.unwrap().wait().unwrap().success());
    };
    let bare = || run(bare_command(executable, &world.root).arg("--version"));
    compare_call("`Generation::spawn` of `--version`", 301, &spawn, &[("bare spawn", &bare)]);

    let cleared = "env -i HOME=user GATEWAY_STORE=store CODEX_HOME=home";
    let by_hand = format!("sh b3sum {}; exec {cleared} store/current/bin/codex --version 2>&1", current_files(world));
    let exec = || {
        let mut exec = world.command("exec --key release.pub --home home -- --version");
        run(exec.env_clear().env("GATEWAY_STORE", "store").env("HOME", &user).stderr(Stdio::null()));
    };
    let times = medians(51, &|| {}, &[&exec, &|| run(&mut command(world, &by_hand))]);
    // The process becomes the executor, so its peak is the larger of ours and the SDK's.
    let measured = format!(
        "sh {cleared} PATH=\"$PATH\" {WITH_PEAK} gateway-install exec --key release.pub --home home -- --version 2>&1"
    );
    run(&mut command(world, &measured));
    row("`exec -- --version`", times[0], &megabytes(&world.read("peak")), Some(("b3sum, then a bare start", times[1])));
}

fn bare_command(executable: &Path, root: &Path) -> Command {
    let mut command = Command::new(executable);
    command.env_clear().env("HOME", root.join("user")).env("CODEX_HOME", root.join("home")).stderr(Stdio::null());
    command
}

pub const SHARED_HOST: &str = "shared-host";
const FILE_LIST: &str = "files";

/// Runs in the folder that [`launch`] has set up.
pub fn shared_host() {
    const SERVER: [&str; 2] = ["app-server", "--strict-config"];
    let root = std::env::current_dir().unwrap();
    let expect = || Expect::new().key(PublicKey::from_file("release.pub").unwrap());
    let share = || {
        let launch = Launch::new().args(SERVER).home(root.join("home"));
        Executors::new(Registry::new(Store::new("store")), Sharing::new(expect(), launch)).unwrap()
    };
    let lease = |executors: &Executors, chat: &str| {
        assert!(matches!(executors.lease(chat).unwrap(), Lookup::Verified(_)));
    };

    let running = Cell::new(None);
    let bare_child = Cell::new(None::<std::process::Child>);
    let stop_all = || {
        running.take().inspect(Executors::close);
        if let Some(mut child) = bare_child.take() {
            child.kill().and_then(|()| child.wait()).unwrap();
        }
        _ = std::fs::remove_file("bare.sock");
    };
    let first = || {
        let executors = share();
        lease(&executors, "first");
        running.set(Some(executors));
    };
    let bare = || {
        let mut server = bare_command(&root.join("store/current/bin/codex"), &root);
        server.args(SERVER).arg("--listen").arg(format!("unix://{}", root.join("bare.sock").display()));
        bare_child.set(Some(server.stdin(Stdio::null()).stdout(Stdio::null()).spawn().unwrap()));
        while UnixStream::connect("bare.sock").is_err() {
            thread::sleep(Duration::from_micros(500));
        }
    };
    let files = std::fs::read_to_string(FILE_LIST).unwrap();
    let hashed_first = || {
        run(Command::new("/usr/bin/b3sum").args(files.split_whitespace()));
        bare();
    };
    let times = medians(15, &stop_all, &[&first, &hashed_first]);
    stop_all();
    row(
        "`Executors::lease`, which verifies and starts",
        times[0],
        &peak_of("self"),
        Some(("b3sum, then a bare start", times[1])),
    );

    let executors = share();
    lease(&executors, "first");
    compare_call("`Executors::lease`, a known chat", 501, &|| lease(&executors, "first"), &[]);
    let chats = Cell::new(0);
    let new_chat = || lease(&executors, &chats.replace(chats.get() + 1).to_string());
    compare_call("`Executors::lease`, a new chat", 10_001, &new_chat, &[]);
    compare_call("`Executors::set_expect`", 501, &|| executors.set_expect(expect()), &[]);
    let restart = || {
        let Lookup::Verified(old) = executors.lease("first").unwrap() else { panic!("absent") };
        assert!(executors.stop(old.pid()));
        lease(&executors, "first");
    };
    compare_call("`Executors::stop`, until the chat has another executor", 15, &restart, &[]);
    executors.close();
}
