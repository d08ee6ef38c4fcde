//! A repository over the years: pruning, backups, jobs that run again, and mirrors.

use crate::harness::{fleet::*, server::*, *};
use serde_json::json;

#[test]
fn an_address_of_an_unknown_kind_is_never_a_folder() {
    let world = World::new();
    init_repository(&world);
    let before = world.sh("ls");
    for place in ["gs://bucket/releases", "s3:/bucket", "S3:bucket", "s3://", "s3://a@b/c", "https://example.invalid"] {
        world.fails(&format!("repo init {place} --root-key root.key --sign release.key"), 2, "usage");
    }
    assert_eq!(world.sh("ls"), before);
    world.fails("update --repo gs://bucket --key root.pub", 2, "usage");
    world.fails("repo list gs://bucket", 2, "usage");
}

#[test]
fn old_lists_go_and_no_name_gets_other_content() {
    let world = world_following();
    world.sh("cp -R www start");
    publish_revision(&world, "2", "");
    // A cache keeps what a job wrote before it was killed.
    world.sh("cp start/metadata/timestamp.json www/metadata; cp -R www cache");
    for revision in ["3", "4", "5"] {
        publish_revision(&world, revision, "");
    }
    assert_eq!(world.sh("ls www/metadata/*.targets.json www/targets/*.index.json").lines().count(), 4);
    assert_eq!(world.sh("diff -rq cache www | grep -c differ"), "1\n");
}

#[test]
fn the_next_change_to_a_restored_backup_brings_hosts_back_and_says_what_to_check() {
    for change in ["renew www", "promote www 1"] {
        let world = world_following();
        // File times can be as coarse as this.
        world.sh("sleep 0.05; cp -pR www backup");
        publish_revision(&world, "2", "");
        assert_eq!(world.stderr("repo revoke www 2 --sign release.key"), "The channel stable goes back to release 1\n");
        world.ok("update");
        world.sh("rm -r www; mv backup www");
        world.fails("update", 3, "metadata-replayed");
        assert_has(&world.stderr(&format!("repo {change} --sign release.key")), "repeat every `revoke`");
        assert_eq!(world.ok("update")["release"], 1);
        assert_eq!(world.stderr("repo renew www --sign release.key"), "");
    }
}

#[test]
fn the_renew_timer_hides_no_restore() {
    let world = world_following();
    world.ok("keygen renew");
    world.ok("repo rotate www --root-key root.key --sign release.key --renew-key renew.pub");
    world.sh("sleep 0.05; cp -pR www backup; rm -r www; mv backup www");
    for _ in 0..2 {
        assert_has(&world.stderr("repo renew www --sign renew.key"), "restored from a backup");
    }
    world.ok("update");
    assert_has(&world.stderr("repo promote www 1 --sign release.key"), "repeat every `revoke`");
    assert_eq!(world.stderr("repo renew www --sign renew.key"), "");
}

#[test]
fn a_job_that_runs_again_publishes_nothing_and_moves_no_channel_back() {
    let world = world_following();
    publish_revision(&world, "2", "--rollout 10");
    world.ok("repo promote www 2 --sign release.key");
    for (args, release) in [("2.tar.zst --rollout 10", 2), ("1.tar.zst", 1), ("1.tar.zst --channel old", 1)] {
        let again = world.ok(&format!("repo publish www {args} --sign release.key"));
        assert_eq!((&again["release"], &again["new"]), (&release.into(), &false.into()));
    }
    let listed = world.ok("repo list www");
    let pointing = |place: usize| json!([listed["channels"][place]["release"], listed["channels"][place]["rollout"]]);
    assert_eq!(
        [pointing(0), pointing(1), listed["releases"][2].clone()],
        [json!([1, 100]), json!([2, 100]), json!(null)]
    );
}

#[test]
fn prune_frees_files_spares_what_channels_need_and_revokes_nothing() {
    let world = world_following();
    publish_revision(&world, "2", "--channel old");
    ["3", "4"].into_iter().for_each(|revision| _ = publish_revision(&world, revision, ""));
    publish_revision(&world, "5", "--rollout 0");
    let prune = || world.ok("repo prune www --keep 1 --sign release.key")["pruned"].take();
    assert_eq!(prune(), json!([1, 3]));
    assert_eq!(world.sh("ls www/targets | grep -c zst"), "3\n");
    assert_eq!(world.ok("repo publish www 1.tar.zst --sign release.key")["new"], false);
    world.fails("repo promote www 1 --sign release.key", 2, "release-unknown");
    world.fails("repo remove-channel www olde --sign release.key", 2, "release-unknown");
    world.ok("repo remove-channel www old --sign release.key");
    assert_eq!(prune(), json!([2]));

    // A host that stays on a pruned release goes on through a rotation, and still hears of a revocation.
    world.ok("update");
    world.ok("rollback");
    world.ok("keygen next");
    world.ok("repo rotate www --root-key root.key --sign next.key");
    world.ok("update");
    assert_eq!(world.stdout("exec --key root.pub"), "1\n");
    world.ok("repo revoke www 1 --sign next.key");
    assert_eq!(world.ok("update")["release"], 4);
}

#[test]
fn promoting_reads_no_bundle_since_publishing_has_made_its_delta() {
    let world = world_following();
    ["2", "3", "4"].into_iter().for_each(|revision| _ = publish_revision(&world, revision, "--channel canary"));
    world.sh("rm www/targets/*.tar.zst");
    world.ok("repo promote www 4 --sign release.key");
    assert_eq!(world.ok("update")["release"], 4);
}

#[test]
fn a_mirror_that_is_down_behind_or_incomplete_is_passed_over() {
    let world = world_following();
    publish_revision(&world, "2", "--deltas 0");
    world.sh("cp -R www behind; cp -R www incomplete; rm incomplete/targets/*.zst");
    let server = Server::files(&world);
    let mirrors = format!("--repo missing --repo incomplete --repo behind --repo {}", server.url);
    assert_has(&world.stderr(&format!("update {mirrors}")), "Passing over a mirror");
    assert_eq!(world.stdout("exec"), "2\n");
    revoke(&world, 2);
    assert_eq!(succeeds(world.json("update").env("GATEWAY_TOKEN", "for-the-first"))["release"], 1);
    assert!(!server.requests().concat().contains("for-the-first"));

    world.sh("mv www away");
    world.fails("update", 3, "metadata-replayed");
    world.ok("repo init missing --root-key root.key --sign release.key");
    world.sh("mv away www");
    assert_has(&world.stderr("update"), "serves another repository");
    assert_eq!(world.ok("status")["mirrors"].as_array().unwrap().len(), 3);
}

#[test]
#[cfg(target_os = "linux")]
fn a_killed_job_holds_up_no_other_after_a_clock_ran_fast() {
    const AN_HOUR_AHEAD: &str = "#include <sys/syscall.h>\n#include <time.h>\n#include <unistd.h>
        int clock_gettime(clockid_t clock, struct timespec *time) {
            int failed = syscall(SYS_clock_gettime, clock, time);
            if (clock == CLOCK_REALTIME) time->tv_sec += 3600;
            return failed;
        }";
    let world = world_following();
    world.write("fast.c", AN_HOUR_AHEAD);
    world.sh("cc -shared -fPIC -o fast.so fast.c");
    succeeds(world.json("repo promote www 1 --channel fast --sign release.key").env("LD_PRELOAD", "./fast.so"));
    // Every job now counts on from that version. This one has written its lists, and no timestamp.
    world.sh("cp -R www before");
    world.ok("repo promote www 1 --channel killed --sign release.key");
    world.sh("cp -R before/. www");
    publish_revision(&world, "2", "");
    assert_eq!(world.ok("update")["release"], 2);
}

#[test]
#[cfg(target_os = "linux")]
fn a_bundle_that_a_pruned_release_has_too_stays_in_use_after_a_revocation() {
    let world = world_following();
    publish_revision(&world, "2", "");
    assert_eq!(world.ok("repo prune www --keep 1 --sign release.key")["pruned"], json!([1]));
    export_foreign(&world);
    world.ok("repo publish www 1.tar.zst foreign.tar.zst --channel other --sign release.key");
    assert_has(&world.stderr("repo revoke www 3 --sign release.key"), "release 1 shares a bundle");
    world.ok("update");
    assert_eq!(world.stdout("exec --sdk-rev 1"), "1\n");
}
