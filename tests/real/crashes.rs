//! Kills at each system call that changes something, and disks that fill at each point.

use crate::harness::*;
use std::{collections::BTreeMap, os::unix::process::ExitStatusExt};

const CHANGING_CALLS: &str =
    "mkdir,rmdir,rename,renameat,unlink,unlinkat,symlink,chmod,write,fsync,flock,clone,clone3,wait4";
const FROM_BUNDLE: &str = "--sdk-rev new --from sdk.tar.zst --key release.pub";

fn export_new(world: &World) {
    world.write("dist/data", vec![7; 150_000]);
    world.adopt("new");
    world.ok("keygen release");
    world.ok("export --sign release.key --out sdk.tar.zst");
    world.sh("rm -rf store dist/data");
}

/// Starts each time from the store as it is now. Gives the number of points at which it was killed.
fn kill_everywhere(world: &World, args: &str) -> usize {
    kill_in(world, "store", args, &|| {
        world.command("exec").output().map(|output| (output.status.code(), output.stdout)).unwrap()
    })
}

/// `state` says what a user of `folder` gets.
fn kill_in(world: &World, folder: &str, args: &str, state: &dyn Fn() -> (Option<i32>, Vec<u8>)) -> usize {
    world.sh(&format!("mkdir -p {folder}; rm -rf start; cp -a {folder} start"));
    let traced = |options: &str| {
        world.sh(&format!("rm -rf {folder}; cp -a start {folder}"));
        let words = format!("-o trace -e trace={CHANGING_CALLS} {options} gateway-install -q {args}");
        world.program("strace").args(words.split_whitespace()).output().unwrap().status
    };
    let old = state();
    assert!(traced("").success());
    let new = state();
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    world
        .read("trace")
        .lines()
        .filter_map(|line| line.split_once('('))
        .filter(|(call, _)| !call.contains(' '))
        .for_each(|(call, _)| *counts.entry(call.into()).or_default() += 1);

    let mut kills = 0;
    for (call, number) in counts.iter().flat_map(|(call, count)| (1..=*count).map(move |number| (call, number))) {
        kills += usize::from(traced(&format!("-e inject={call}:signal=KILL:when={number}")).signal() == Some(9));
        let after = state();
        assert!(after == old || after == new, "after a kill at {call} {number}: {after:?}");
        world.ok(args);
        assert_eq!((state(), world.debris()), (new.clone(), vec![]), "after a kill at {call} {number}");
        for artifact in world.ok("status")["artifacts"].as_array().unwrap() {
            succeeds(world.json("verify").arg(path_of(artifact, "path")));
        }
    }
    println!("{args}: killed at {kills} points");
    kills
}

#[test]
fn a_kill_at_any_step_leaves_the_old_state_or_the_new() {
    let world = World::new();
    export_new(&world);
    let mut kills = kill_everywhere(&world, FROM_BUNDLE);

    world.adopt("old");
    world.ok("gc --keep 0");
    kills += kill_everywhere(&world, FROM_BUNDLE);

    world.adopt("old");
    world.pinned_sdk();
    world.sh("rm -rf store/cache");
    kills += kill_everywhere(&world, "--sdk-rev v1");
    kills += kill_everywhere(&world, "gc --keep 0");
    assert!(kills >= 200, "only {kills} points");
}

#[test]
fn a_disk_that_fills_at_any_step_leaves_the_old_state_or_the_new() {
    let world = World::new();
    export_new(&world);
    world.pinned_sdk();
    // Each round leaves a little more room, until the command fits.
    let script = r#"
        mkdir disk; mount -t tmpfs -o size=8m none disk; export GATEWAY_STORE="$PWD/disk/store"
        sweep() {
            expected=$1 step=$2; shift 2; room=0 status=1
            while [ $status != 0 ]; do
                rm -rf disk/*
                gateway-install -q adopt dist --bin bin/sdk --sdk-rev older >/dev/null
                gateway-install -q adopt dist --bin bin/sdk --sdk-rev old >/dev/null
                cat /dev/zero > disk/filler 2>/dev/null || truncate -s -${room}K disk/filler
                status=0; gateway-install -q "$@" >/dev/null 2>said || status=$?
                [ $status -le 1 ] || { cat said; exit 1; }
                cut -d: -f1 said | head -n 1
                state=$(gateway-install verify --json)
                case $status$state in 0*|1*'"sdk_rev":"old"'*) ;; *) echo "$state"; exit 1;; esac
                rm disk/filler
                gateway-install -q "$@" >/dev/null
                [ "$(gateway-install exec)" = "$expected" ] && [ -z "$(ls -A disk/store/staging)" ] || exit 1
                room=$((room + step))
            done
        }"#;
    world.script("dist/bin/sdk", "echo old");
    let sweeps = format!("{script}\nsweep new 4 {FROM_BUNDLE}; sweep patched 20 --sdk-rev v1; sweep old 4 gc --keep 0");
    let failures = stdout(world.program("unshare").args(["--mount", "sh", "-ec", &sweeps]));
    println!("the disk filled at {} points", failures.lines().count());
    assert!(failures.lines().count() >= 60 && failures.lines().all(|line| line == "error[disk-full]"), "{failures}");
}

#[test]
fn a_kill_in_publish_rotate_or_update_leaves_the_old_state_or_the_new() {
    let world = World::new();
    fleet::init_repository(&world);
    fleet::publish_revision(&world, "1", "");
    world.ok("update --repo www --key root.pub");
    fleet::export_revision(&world, "2", "release");
    world.ok("keygen next");
    let for_a_new_host = || {
        let script = "rm -rf host; export GATEWAY_STORE=host; gateway-install -q update --repo www --key root.pub >/dev/null; gateway-install exec";
        world.program("sh").args(["-ec", script]).output().map(|output| (output.status.code(), output.stdout)).unwrap()
    };
    let mut kills = kill_in(&world, "www", "repo publish www 2.tar.zst --sign release.key --fast", &for_a_new_host);
    kills += kill_in(&world, "www", "repo rotate www --root-key root.key --sign next.key", &for_a_new_host);
    kills += kill_everywhere(&world, "update");
    assert!(kills >= 100, "only {kills} points");
}

#[test]
fn a_disk_that_fills_in_publish_or_update_leaves_the_old_state_or_the_new() {
    let world = World::new();
    fleet::init_repository(&world);
    fleet::publish_revision(&world, "1", "");
    world.ok("update --repo www --key root.pub");
    fleet::export_revision(&world, "2", "release");
    let script = r#"
        mkdir disk; mount -t tmpfs -o size=4m none disk
        sweep() {
            folder=$1 step=$2 state=$3; shift 3; room=0 status=1
            while [ $status != 0 ]; do
                rm -rf disk/*; cp -a $folder disk
                cat /dev/zero > disk/filler 2>/dev/null || truncate -s -${room}K disk/filler
                status=0; gateway-install -q "$@" >/dev/null 2>said || status=$?
                cut -d: -f1 said | head -n 1
                rm disk/filler
                case $status$(eval "$state") in 02|11|12) ;; *) cat said; exit 1;; esac
                room=$((room + step))
            done
        }
        sweep www 16 'rm -rf host; gateway-install -q --store host update --repo disk/www --key root.pub >/dev/null; gateway-install --store host exec' \
            repo publish disk/www 2.tar.zst --sign release.key --fast
        cp -a disk/www/. www
        sweep store 4 'gateway-install --store disk/store exec' --store disk/store update"#;
    let failures = stdout(world.program("unshare").args(["--mount", "sh", "-ec", script]));
    println!("the disk filled at {} points", failures.lines().count());
    assert!(failures.lines().count() >= 60 && failures.lines().all(|line| line == "error[disk-full]"), "{failures}");
}

#[test]
fn a_disk_with_room_for_one_artifact_takes_the_bundle_in_place_of_a_chain() {
    let world = fleet::world_following();
    ["2", "3"].into_iter().for_each(|revision| _ = fleet::publish_revision(&world, revision, "--deltas 1"));
    // An artifact has about 270 kB.
    let script = "mkdir disk; mount -t tmpfs -o size=2m none disk; cp -a store disk; export GATEWAY_STORE=disk/store
        cat /dev/zero > disk/filler 2>/dev/null || truncate -s -400K disk/filler
        gateway-install update 2>&1 >/dev/null; gateway-install exec";
    let said = stdout(world.program("unshare").args(["--mount", "sh", "-ec", script]));
    assert_has(&said, "Taking the whole bundle");
    assert!(said.ends_with("\n3\n"), "{said}");
}

#[test]
fn a_revocation_holds_on_a_disk_without_blocks_or_inodes() {
    let world = fleet::world_following();
    fleet::publish_revision(&world, "2", "");
    world.ok("update");
    // The first launch makes the home.
    world.stdout("exec");
    fleet::revoke(&world, 2);
    let run_on = |mount: &str, fill: &str| {
        let script = format!(
            "mkdir -p disk; {mount} disk; cp -a store disk; export GATEWAY_STORE=disk/store TMPDIR=\"$PWD/disk\"
            {fill} 2>/dev/null || true
            gateway-install -q update 2>&1 >/dev/null | cut -d: -f1 | head -n 1
            gateway-install exec 2>/dev/null || echo nothing; gateway-install exec --sdk-rev 2 2>/dev/null || echo refused"
        );
        stdout(world.program("unshare").args(["--mount", "sh", "-ec", &script]))
    };
    let fill_blocks = "cat /dev/zero > disk/filler";
    assert_eq!(run_on("mount -t tmpfs -o size=2m none", fill_blocks), "error[disk-full]\n1\nrefused\n");
    let fill_inodes = "(for name in $(seq 99); do true > disk/$name; done)";
    assert_eq!(run_on("mount -t tmpfs -o nr_inodes=99 none", fill_inodes), "error[disk-full]\n1\nrefused\n");
}

#[test]
fn a_kill_while_a_host_leaves_a_revoked_release_takes_no_host_down() {
    let world = fleet::world_following();
    fleet::publish_revision(&world, "2", "");
    world.ok("update");
    fleet::revoke(&world, 2);
    let launched = || world.command("exec").output().map(|output| (output.status.code(), output.stdout)).unwrap();
    assert!(kill_in(&world, "store", "update", &launched) >= 30);
}
