//! The library, as a host uses it.

use crate::harness::*;
use gateway_install::{Code, Config, Expect, Generation, Launch, Lookup, Protection, Registry, Store};
use std::{fs, os::unix::process::CommandExt, process::Stdio, sync::Barrier, thread, time::Duration};

pub fn acquire(registry: &Registry, expect: &Expect, launch: &Launch) -> gateway_install::Result<Generation> {
    registry
        .acquire(expect, launch)
        .map(|found| if let Lookup::Verified(generation) = found { generation } else { panic!("absent") })
}

fn registry(world: &World) -> Registry {
    Registry::new(Store::new(world.path("store")))
}

fn output(generation: &Generation) -> gateway_install::Result<String> {
    Ok(String::from_utf8(
        generation.spawn(|command| command.stdout(Stdio::piped()))?.wait_with_output().unwrap().stdout,
    )
    .unwrap())
}

#[test]
fn generations_are_shared_live_side_by_side_and_retire() {
    let world = World::new();
    let (registry, anything, plain) = (registry(&world), Expect::new(), Launch::new());
    assert!(matches!(registry.acquire(&anything, &plain), Ok(Lookup::Absent)));
    let old = world.adopt("1");
    let barrier = Barrier::new(40);
    let request = || {
        barrier.wait();
        acquire(&registry, &anything, &plain).unwrap()
    };
    let mut leases: Vec<Generation> =
        thread::scope(|scope| [(); 40].map(|()| scope.spawn(request)).map(|thread| thread.join().unwrap()).into());
    assert!(leases.iter().all(|lease| *lease == leases[0]));

    world.adopt("2");
    assert_has(&world.stdout("gc --keep 0"), "in use");
    let by_checksum = acquire(&registry, &Expect::new().sha256(text(&old, "sha256").parse().unwrap()), &plain).unwrap();
    assert!(by_checksum == leases[0] && output(&by_checksum).unwrap() == "1\n");
    let configured = |number: usize| {
        acquire(&registry, &anything, &Launch::new().config(Config::from_json(format!("[{number}]")).unwrap())).unwrap()
    };
    leases.extend((0..300).map(configured));
    assert_eq!((registry.live().len(), output(&leases[50]).unwrap()), (301, "2\n".into()));

    drop((leases, by_checksum));
    assert_eq!(registry.live(), []);
    // Another test's child holds our descriptors between its fork and its exec.
    wait_until("gc has removed it", || world.ok("gc --keep 0").is_object() && !path_of(&old, "path").exists());
}

#[test]
fn a_request_that_races_with_retirement_gets_a_live_generation() {
    let world = World::new();
    world.adopt("1");
    let registry = registry(&world);
    let churn = || {
        for _ in 0..300 {
            let generation = acquire(&registry, &Expect::new(), &Launch::new()).unwrap();
            assert_eq!(registry.live(), [generation.id()]);
        }
    };
    thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(churn)));
}

#[test]
#[cfg(target_os = "linux")]
fn overlapping_requests_and_further_spawns_hash_once() {
    const SIZE: u64 = 1 << 20;
    let world = World::new();
    world.write("native/data", vec![1; SIZE as usize]);
    world.adopt_c("1", "int main(void) {}");
    thread::sleep(Duration::from_millis(50));
    // A file of this size is hashed on the thread that asked.
    let bytes_read = || world.read("/proc/thread-self/io").split_whitespace().nth(1).unwrap().parse::<u64>().unwrap();
    let (registry, barrier) = (registry(&world), Barrier::new(40));
    let request = || {
        barrier.wait();
        let generation = acquire(&registry, &Expect::new(), &Launch::new()).unwrap();
        output(&generation).unwrap();
        (bytes_read() / SIZE, generation)
    };
    let results = thread::scope(|scope| [(); 40].map(|()| scope.spawn(request)).map(|thread| thread.join().unwrap()));
    assert_eq!(results.iter().map(|(hashings, _)| hashings).sum::<u64>(), 1);
    assert_eq!(results[0].1.protection().unwrap(), Protection::Lease);
}

#[test]
fn a_request_that_is_held_up_does_not_delay_another() {
    let world = World::new();
    let (slow, registry) = (world.adopt("1"), registry(&world));
    world.adopt("2");
    let blocker = fs::File::open(path_of(&slow, "path")).unwrap();
    blocker.lock().unwrap();
    thread::scope(|scope| {
        let waiting = scope.spawn(|| {
            acquire(&registry, &Expect::new().sha256(text(&slow, "sha256").parse().unwrap()), &Launch::new())
        });
        thread::sleep(Duration::from_millis(50));
        assert_eq!(output(&acquire(&registry, &Expect::new(), &Launch::new()).unwrap()).unwrap(), "2\n");
        assert!(!waiting.is_finished());
        blocker.unlock().unwrap();
        assert_eq!(waiting.join().unwrap().unwrap().artifact().sdk_rev(), "1");
    });
}

#[test]
fn a_live_generation_refuses_a_change_and_recovers_after_a_restore() {
    let world = World::new();
    world.adopt("1");
    let generation = acquire(&registry(&world), &Expect::new(), &Launch::new()).unwrap();
    // A script takes the path that every executable takes on macOS.
    assert_eq!(generation.protection().unwrap(), Protection::Path);
    for (damage, code) in [
        (
            "printf '#!/bin/ls' | dd of=bin/sdk conv=notrunc 2>/dev/null; touch -r \"$OLDPWD/dist/bin/sdk\" bin/sdk",
            Code::FileChanged,
        ),
        ("printf '#!/bin/ls' | dd of=bin/helper conv=notrunc 2>/dev/null", Code::FileChanged),
        ("touch bin/planted", Code::FileUnlisted),
    ] {
        world.sh("chmod -R u+w store/current/");
        thread::sleep(Duration::from_millis(50));
        assert_eq!(output(&generation).unwrap(), "1\n");
        world.sh(&format!("cd store/current; {damage}"));
        assert_eq!(output(&generation).unwrap_err().code(), code);
        world.adopt("1");
    }
    assert_eq!(output(&generation).unwrap(), "1\n");
}

#[test]
fn a_host_brings_its_own_variables_pipes_group_and_runtime() {
    let world = World::new();
    world.adopt("1");
    let launch =
        Launch::new().args(["/bin/sh", "-c", "echo $KEPT $ADDED $GATEWAY_GENERATION $HOME"]).env("KEPT", "hunter2");
    let generation = acquire(&registry(&world), &Expect::new(), &launch).unwrap();
    assert!(!format!("{generation:?}{launch:?}").contains("hunter2"));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
    let said = runtime.block_on(async {
        let child = generation.spawn_with(
            |command| {
                command
                    .env_clear()
                    .env("ADDED", "added")
                    .env("GATEWAY_GENERATION", "forged")
                    .process_group(0)
                    .stdout(Stdio::piped())
            },
            |command| tokio::process::Command::from(command).spawn(),
        );
        child.unwrap().wait_with_output().await.unwrap().stdout
    });
    assert_eq!(String::from_utf8(said).unwrap(), format!("hunter2 added {}\n", generation.id()));
}

#[test]
fn a_command_that_is_kept_past_its_guard_does_not_start() {
    let world = World::new();
    world.adopt_c("1", "int main(void) {}");
    let generation = acquire(&registry(&world), &Expect::new(), &Launch::new()).unwrap();
    let mut kept = generation.spawn_with(|command| command, Ok).unwrap();
    assert!(kept.spawn().is_err());
    assert!(generation.spawn_with(|command| command, |mut command| command.status()).unwrap().success());
}

#[test]
fn a_host_can_ask_for_no_arguments() {
    let world = World::new();
    world.adopt("1");
    world.ok("adopt dist --bin bin/sdk --sdk-rev 1 -- echo recorded");
    let said = |launch: Launch| output(&acquire(&registry(&world), &Expect::new(), &launch).unwrap()).unwrap();
    assert_eq!(said(Launch::new().args([""; 0])), "recorded\n");
    assert_eq!(said(Launch::new().no_args()), "1\n");
    assert_eq!(world.stdout("exec --no-args"), "1\n");
}

#[test]
fn errors_keep_their_cause_and_values_convert() {
    use std::error::Error;
    let world = World::new();
    let unreadable = Config::from_file(world.path("missing")).unwrap_err();
    assert_eq!(
        unreadable.source().unwrap().downcast_ref::<std::io::Error>().unwrap().kind(),
        std::io::ErrorKind::NotFound
    );
    assert!(Config::from_json("{").unwrap_err().source().unwrap().is::<serde_json::Error>());

    let digest = gateway_install::Sha256::from([0xab; 32]);
    assert_eq!(digest.to_string(), "ab".repeat(32));
    assert_eq!(<[u8; 32]>::from(digest), [0xab; 32]);
    assert_has(&format!("{:?}", registry(&world)), "store");
}
