//! Launches against someone who keeps swapping the executable for one that exits with 7.

#![cfg(target_os = "linux")]

use crate::{harness::*, library::acquire};
use gateway_install::{Code, ErrorKind, Expect, Launch, Registry, Store};
use std::{
    fs,
    os::unix::fs::{FileExt, symlink},
    path::Path,
    process::Command,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};

const LAUNCHES: usize = 2000;
const SOURCE: &str = "volatile char mark[] = \"MARK-GOOD\"; int main(void) { return mark[5] == 'G' ? 0 : 7; }";

/// `swap` puts the file at its second argument in place of the first.
fn race(swap: fn(&Path, &Path)) {
    let world = World::new();
    let executable = path_of(&world.adopt_c("1", SOURCE), "executable");
    world.sh("chmod -R u+w store/current/");
    let good = fs::read(&executable).unwrap();
    let mut evil = good.clone();
    evil[good.windows(9).position(|bytes| bytes == b"MARK-GOOD").unwrap() + 5] = b'E';
    let versions = [("evil", &evil), ("good", &good)].map(|(name, bytes)| {
        world.write(name, bytes);
        set_mode(world.path(name), 0o755);
        world.path(name)
    });

    let stop = AtomicBool::new(false);
    let (careless_wrong, statuses) = thread::scope(|scope| {
        scope.spawn(|| {
            for (version, pause) in
                versions.iter().cycle().zip((0..).map(|step| step * 97 % 1500)).take_while(|_| !stop.load(Relaxed))
            {
                swap(&executable, version);
                thread::sleep(Duration::from_micros(pause));
            }
        });
        let hash_then_run = || {
            fs::read(&executable).is_ok_and(|bytes| bytes == good)
                && Command::new(&executable).status().is_ok_and(|status| status.code() == Some(7))
        };
        let careless_wrong = (0..50 * LAUNCHES).any(|_| hash_then_run());

        let (registry, mut held) = (Registry::new(Store::new(world.path("store"))), None);
        let launch = |number: usize| {
            let generation = acquire(&registry, &Expect::new(), &Launch::new())?;
            // Half of the launches find a live generation, and half start from nothing.
            held = number.is_multiple_of(2).then(|| generation.clone());
            Ok(generation.spawn(|command| command)?.wait().unwrap().code())
        };
        // A refusal is quick, so without a pause most launches would fall in one bad spell.
        let statuses: Vec<gateway_install::Result<_>> =
            (0..LAUNCHES).map(launch).inspect(|_| thread::sleep(Duration::from_micros(200))).collect();
        drop(held);
        stop.store(true, Relaxed);
        (careless_wrong, statuses)
    });
    assert!(careless_wrong, "the race never caught plain hash-then-run, so it proves nothing");
    let ran = statuses.iter().flatten().count();
    assert_eq!(statuses.iter().flatten().filter(|status| **status != Some(0)).count(), 0, "wrong bytes ran");
    assert!(statuses.iter().filter_map(|status| status.as_ref().err()).all(|error| error.kind() == ErrorKind::Refused));
    assert!((20..LAUNCHES).contains(&ran), "{ran} of {LAUNCHES} ran");
    println!("{ran} of {LAUNCHES} ran, all of them the right bytes");
}

fn rename_over(target: &Path, version: &Path) {
    let draft = version.with_extension("draft");
    fs::hard_link(version, &draft).unwrap();
    fs::rename(&draft, target).unwrap();
}

#[test]
fn an_in_place_writer_never_gets_its_bytes_run() {
    race(|target, version| {
        _ = fs::OpenOptions::new()
            .write(true)
            .open(target)
            .map(|file| file.write_all_at(&fs::read(version).unwrap(), 0))
    });
}

#[test]
fn a_rename_never_gets_its_bytes_run() {
    race(rename_over);
}

#[test]
fn a_symlink_never_gets_its_bytes_run() {
    race(|target, version| match version.ends_with("good") {
        true => rename_over(target, version),
        false => symlink(version, version.with_extension("link"))
            .and_then(|()| fs::rename(version.with_extension("link"), target))
            .unwrap(),
    });
}

#[test]
fn a_writer_that_comes_between_the_last_check_and_the_exec_is_held_back() {
    let world = World::new();
    let executable = path_of(&world.adopt_c("1", SOURCE), "executable");
    set_mode(&executable, 0o755);
    let signals = || {
        world
            .read("/proc/self/status")
            .lines()
            .filter(|line| line.starts_with("SigIgn") || line.starts_with("SigCgt"))
            .map(|line| u64::from_str_radix(&line[8..], 16).unwrap() & (1 << 22 | 1 << 28))
            .sum::<u64>()
    };
    let before = signals();
    let generation = acquire(&Registry::new(Store::new(world.path("store"))), &Expect::new(), &Launch::new()).unwrap();
    let mut writer = None;
    let spawned = generation.spawn_with(
        |command| command,
        |mut command| {
            let writer = writer.insert(thread::spawn(move || fs::write(executable, "evil")));
            thread::sleep(Duration::from_millis(500));
            assert!(!writer.is_finished(), "the writer was not held back");
            command.spawn()
        },
    );
    assert_eq!(spawned.unwrap_err().code(), Code::FileBusy);
    assert!(generation.spawn(|command| command).is_err());
    writer.unwrap().join().unwrap().unwrap();
    assert_eq!(signals(), before, "SIGURG or SIGIO is handled differently now");
}

#[test]
fn a_write_that_is_just_ending_does_not_reach_the_caller_as_a_busy_file() {
    let world = World::new();
    let executable = path_of(&world.adopt_c("1", SOURCE), "executable");
    set_mode(&executable, 0o755);
    let launch = || {
        acquire(&Registry::new(Store::new(world.path("store"))), &Expect::new(), &Launch::new())?
            .spawn(|command| command)
    };
    let lingering = fs::OpenOptions::new().write(true).open(&executable).unwrap();
    assert_eq!(launch().unwrap_err().code(), Code::FileBusy);
    thread::spawn(move || {
        thread::sleep(Duration::from_millis(30));
        drop(lingering);
    });
    assert!(launch().unwrap().wait().unwrap().success());
}
