//! Repositories in a bucket.

use crate::harness::{bucket::*, fleet::*, *};
use proptest::{
    prelude::RngExt,
    test_runner::{RngAlgorithm, TestRng},
};
use serde_json::Value;
use std::{
    collections::BTreeSet,
    process::Stdio,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};

const INIT: &str = "--root-key root.key --sign release.key --renew-key renew.pub";

fn init(world: &World) {
    ["root", "release", "renew", "next"].iter().for_each(|key| _ = world.ok(&format!("keygen {key}")));
    world.ok(&format!("repo init {PLACE} {INIT}"));
}

#[test]
fn every_command_works_on_a_private_bucket_and_its_host_follows() {
    let mut world = World::new();
    let s3 = S3::start(&mut world);
    init(&world);
    world.fails(&format!("repo init {PLACE} {INIT}"), 2, "already-exists");
    let repo = |command: &str, args: &str| world.ok(&format!("repo {command} {PLACE} {args}"));
    // This makes each bundle an upload of several parts.
    world.sh("mkdir made; head -c 20000000 /dev/urandom > made/large");
    for revision in ["1", "2", "3"] {
        export_revision(&world, revision, "release");
        repo("publish", &format!("{revision}.tar.zst --sign release.key --fast --deltas 1"));
        assert_eq!(world.ok(&format!("update --repo {PLACE} --key root.pub"))["sdk_rev"], revision);
    }
    let bundles = || s3.rclone(&world, "lsl bucket:releases/sdk/targets --include *.zst");
    let first = s3.rclone(&world, "lsf bucket:releases/sdk/targets --include *release-1-*.zst");
    let headers = s3.headers(&world, &format!("targets/{}", first.trim()));
    assert!(headers.contains("content-type: application/zstd") && headers.contains("immutable"), "{headers}");
    let headers = s3.headers(&world, "metadata/timestamp.json");
    assert!(
        headers.contains("content-type: application/json") && headers.contains("cache-control: no-cache"),
        "{headers}"
    );

    let before = bundles();
    let rotated = repo("rotate", "--root-key root.key --sign next.key");
    assert!(bundles() == before && rotated["downloaded_bytes"].as_u64().unwrap_or(0) < 3_000_000, "{rotated}");
    repo("revoke", "3 --sign next.key");
    repo("renew", "--sign renew.key");
    assert_eq!(repo("prune", "--keep 1 --sign next.key")["pruned"], serde_json::json!([1]));
    assert_eq!(bundles().lines().count(), 1);
    assert_eq!(s3.rclone(&world, "lsf bucket:releases/sdk/metadata --include *.targets.json").lines().count(), 2);
    for store in ["store", "new"] {
        world.ok(&format!("--store {store} update --repo {PLACE} --key root.pub"));
        assert_eq!(world.stdout(&format!("--store {store} exec --key root.pub")), "2\n");
    }

    for args in ["update".into(), format!("repo renew {PLACE} --sign renew.key")] {
        let mut wrong = world.json(&args);
        wrong.env("AWS_SECRET_ACCESS_KEY", "wrong-secret").env("AWS_SESSION_TOKEN", "session-token");
        let said = fails(&mut wrong, 1, "network");
        assert!(said.contains("AWS_") && !said.contains("wrong-secret") && !said.contains("session-token"), "{said}");
        assert_has(&fails(world.json(&args).env_remove("AWS_ALLOW_HTTP"), 2, "usage"), "AWS_ALLOW_HTTP");
    }
    assert_has(&world.fails("repo renew s3://releases/other --sign renew.key", 1, "io"), "is no repository");
    assert_has(&world.fails("repo renew s3://missing/sdk --sign renew.key", 1, "network"), ": NoSuchBucket: The ");
}

#[test]
fn a_server_that_ignores_conditions_is_refused() {
    let mut world = World::new();
    let _s3 = S3::start_careless(&mut world);
    init_repository(&world);
    world.sh("cp -R www s3-data/releases/moved");
    world.fails("repo renew s3://releases/moved --sign release.key", 3, "conditions-ignored");
    world.fails(&format!("repo init {PLACE} --root-key root.key --sign release.key"), 3, "conditions-ignored");
    assert_eq!(world.sh("diff -r www s3-data/releases/moved; find s3-data -path '*sdk*' -type f"), "");
}

const JOBS: usize = 8;
const CHANGES_OF_A_JOB: usize = 25;

/// What a job was told had happened.
#[derive(Debug)]
enum Reported {
    Published { revision: String, release: u64 },
    Promoted { channel: String, release: u64 },
    Revoked(u64),
    Other,
    Killed,
}

/// `None` if it was killed before it had ended.
fn change(world: &World, args: &str, kill_after: Option<Duration>) -> Option<Value> {
    let mut job = world.json(&format!("repo {args}")).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    if let Some(pause) = kill_after {
        thread::sleep(pause);
        job.kill().unwrap();
    }
    let output = job.wait_with_output().unwrap();
    assert_eq!(output.status.code()?, 0, "{args}: {}", String::from_utf8_lossy(&output.stderr));
    Some(serde_json::from_slice(&output.stdout).unwrap())
}

/// It revokes and promotes only its own releases, so none of its changes has a reason to fail.
fn job(world: &World, number: usize) -> Vec<Reported> {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[number as u8; 32]);
    let mut sound: Vec<u64> = Vec::new();
    let step = |step: usize| {
        let kill_after = random.random_ratio(1, 4).then(|| Duration::from_millis(random.random_range(0..900)));
        let run = |args: String| change(world, &args, kill_after);
        let reported = match (random.random_range(0..6), sound.last().copied()) {
            (0, Some(release)) => {
                sound.pop();
                run(format!("revoke {PLACE} {release} --sign release.key")).map(|_| Reported::Revoked(release))
            }
            (1, Some(release)) => {
                let channel = format!("{number}-{step}");
                let report = run(format!("promote {PLACE} {release} --channel {channel} --sign release.key"));
                report.map(|_| Reported::Promoted { channel, release })
            }
            (2, _) => run(format!("renew {PLACE} --sign renew.key")).map(|_| Reported::Other),
            (3, _) => run(format!("renew {PLACE} --sign release.key")).map(|_| Reported::Other),
            _ => {
                let revision = format!("{number}-{step}");
                world.script(&format!("{revision}/sdk"), &format!("echo {revision}"));
                world.ok(&format!("--store ci-{number} adopt {revision} --bin sdk --sdk-rev {revision}"));
                world.ok(&format!("--store ci-{number} export --sign release.key --out {revision}.tar.zst --fast"));
                let report = run(format!("publish {PLACE} {revision}.tar.zst --sign release.key --fast --deltas 0"));
                let release = report.and_then(|report| report["release"].as_u64());
                sound.extend(release);
                release.map(|release| Reported::Published { revision, release })
            }
        };
        reported.unwrap_or(Reported::Killed)
    };
    (0..CHANGES_OF_A_JOB).map(step).collect()
}

fn revoked_in(listed: &Value) -> BTreeSet<u64> {
    let releases = listed["releases"].as_array().unwrap().iter();
    releases
        .filter(|release| release["revoked"].is_string())
        .filter_map(|release| release["release"].as_u64())
        .collect()
}

/// Gives the number of states that it saw. It has no memory of the repository that could hide a step back.
fn watch_revocations(world: &World, has_ended: &AtomicBool) -> usize {
    let mut revoked = BTreeSet::new();
    let mut looks = 0;
    while !has_ended.load(Relaxed) {
        let now = revoked_in(&world.ok(&format!("repo list {PLACE} --key root.pub")));
        assert!(now.is_superset(&revoked), "{revoked:?} became {now:?}");
        revoked = now;
        let output = world.json(&format!("update --repo {PLACE} --key root.pub")).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        looks += 1;
    }
    looks
}

#[test]
fn eight_jobs_at_once_with_kills_lose_no_change_and_undo_no_revocation() {
    let mut world = World::new();
    let _s3 = S3::start(&mut world);
    init(&world);
    export_revision(&world, "first", "release");
    world.ok(&format!("repo publish {PLACE} first.tar.zst --sign release.key"));
    let (world, has_ended) = (&world, &AtomicBool::new(false));
    let (reported, looks) = thread::scope(|scope| {
        let watcher = scope.spawn(|| watch_revocations(world, has_ended));
        let jobs: Vec<_> = (0..JOBS).map(|number| scope.spawn(move || job(world, number))).collect();
        let ended: Vec<_> = jobs.into_iter().map(|job| job.join()).collect();
        has_ended.store(true, Relaxed);
        (ended.into_iter().flat_map(Result::unwrap).collect::<Vec<_>>(), watcher.join().unwrap())
    });

    let listed = world.ok(&format!("repo list {PLACE} --key root.pub"));
    let revoked = revoked_in(&listed);
    for change in &reported {
        let is_in_the_result = match change {
            Reported::Published { revision, release } => {
                let has_files =
                    || world.ok(&format!("--store check update --repo {PLACE} --key root.pub --release {release}"));
                listed["releases"][*release as usize - 1]["bundles"][0]["sdk_rev"] == **revision
                    && (revoked.contains(release) || has_files()["sdk_rev"] == **revision)
            }
            Reported::Promoted { channel, release } => {
                let mut channels = listed["channels"].as_array().unwrap().iter();
                channels.any(|known| {
                    known["channel"] == **channel && (known["release"] == *release || revoked.contains(release))
                })
            }
            Reported::Revoked(release) => revoked.contains(release),
            Reported::Other | Reported::Killed => true,
        };
        assert!(is_in_the_result, "{change:?}");
    }
    let kills = reported.iter().filter(|change| matches!(change, Reported::Killed)).count();
    println!("{} changes, {kills} killed, {} revoked, {looks} looks", reported.len(), revoked.len());
    assert!(kills >= 5 && revoked.len() >= 5 && looks >= 5);
}

#[test]
fn rotations_at_once_leave_one_key_and_a_repository_that_hosts_accept() {
    let mut world = World::new();
    let _s3 = S3::start(&mut world);
    init(&world);
    export_revision(&world, "1", "release");
    world.ok(&format!("repo publish {PLACE} 1.tar.zst --sign release.key"));
    for round in 0..5 {
        let keys = ["a", "b"].map(|side| format!("{side}{round}"));
        keys.iter().for_each(|key| _ = world.ok(&format!("keygen {key}")));
        let rotations = keys.map(|key| format!("rotate {PLACE} --root-key root.key --sign {key}.key"));
        let changes = rotations.into_iter().chain([format!("renew {PLACE} --sign renew.key")]);
        let start =
            |args| world.json(&format!("repo {args}")).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        for job in changes.map(start).collect::<Vec<_>>() {
            let report: Value = serde_json::from_slice(&job.wait_with_output().unwrap().stdout).unwrap();
            assert!(report["error"].is_null() || report["error"]["code"] == "key-retired", "{report}");
        }
        assert_eq!(world.ok(&format!("repo list {PLACE}"))["release_keys"].as_array().unwrap().len(), 1);
        world.ok(&format!("update --repo {PLACE} --key root.pub"));
        assert_eq!(world.stdout("exec --key root.pub"), "1\n");
    }
}
