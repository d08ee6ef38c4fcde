//! A fleet that follows nginx, and other readers of the same repository.

use crate::harness::{fleet::*, outside::*, *};

const HOSTS: usize = 20;
const PYTHON_CLIENT: &str = r#"
import os, sys
from tuf.ngclient import Updater
url, folder = sys.argv[1], os.path.abspath("python")
os.makedirs(folder, exist_ok=True)
first_root = open("www/metadata/1.root.json", "rb").read()
updater = Updater(folder, url + "/metadata/", folder, url + "/targets/", bootstrap=first_root)
print(updater.download_target(updater.get_targetinfo(sys.argv[2])))
"#;

#[test]
fn twenty_stores_follow_a_canary_a_promotion_a_revocation_and_a_rotation() {
    let world = World::new();
    init_repository(&world);
    let first = publish_revision(&world, "1", "");
    world.ok("repo promote www 1 --channel canary --sign release.key");
    let nginx = Nginx::start(&world);
    let mut executors: Vec<Peer> = (0..HOSTS)
        .map(|host| {
            world.ok(&format!(
                "--store {host} update --repo {} --key root.pub --channel {}",
                nginx.url,
                if host < 3 { "canary" } else { "stable" }
            ));
            Peer::start(
                world.command(&format!("--store {host} exec -- sh -c")).arg("while read line; do echo $$; done"),
            )
        })
        .collect();
    let mut hosts_on = |revision: &str| {
        let mut count = 0;
        for (host, executor) in executors.iter_mut().enumerate() {
            assert_eq!(executor.say(""), executor.child.id());
            world.ok(&format!("--store {host} update"));
            world.ok(&format!("--store {host} gc --keep 0"));
            assert_eq!(executor.say(""), executor.child.id());
            count += usize::from(world.stdout(&format!("--store {host} exec")).trim() == revision);
        }
        count
    };
    publish_revision(&world, "2", "--channel canary");
    assert_eq!(hosts_on("2"), 3);
    world.ok("repo promote www 2 --sign release.key --rollout 50");
    assert!((4..HOSTS).contains(&hosts_on("2")));
    world.ok("repo promote www 2 --sign release.key");
    assert_eq!(hosts_on("2"), HOSTS);
    world.ok("repo revoke www 2 --sign release.key");
    assert_eq!(hosts_on("1"), HOSTS);
    world.ok("keygen next");
    let name = text(&world.ok("repo list www")["releases"][0]["bundles"][0], "file").to_owned();
    let python = || {
        stdout(world.program("python3").env("PYTHONPATH", input("python")).args([
            "-c",
            PYTHON_CLIENT,
            &nginx.url,
            &name,
        ]))
    };
    python();
    ["second", "third", "renew"].iter().for_each(|key| _ = world.ok(&format!("keygen {key}")));
    let new_root = "--new-root-key second.key --new-root-key third.key --root-threshold 2";
    world.ok(&format!("repo rotate www --root-key root.key {new_root} --sign next.key --renew-key renew.pub"));
    world.ok("repo renew www --sign renew.key");
    assert_eq!(hosts_on("1"), HOSTS);
    (0..HOSTS).for_each(|host| _ = world.ok(&format!("--store {host} verify --key root.pub")));

    let fetched = python();
    assert_eq!(succeeds(world.json("verify").arg(fetched.trim()))["sha256"], first["sha256"]);
    assert_has(&stdout(world.program("tar").args(["--zstd", "-tf", fetched.trim()])), "\nsdk\n");
}

#[test]
fn the_real_package_updates_through_the_trial_and_the_health_check() {
    let world = World::new();
    init_repository(&world);
    for version in ["0.177.3", "0.177.4"] {
        let mut adopt = world.json(&format!("--store ci adopt --bin bin/codex --sdk-rev {version}"));
        succeeds(adopt.arg(input(&format!("codex-{version}"))));
        world.ok("--store ci export --sign release.key --out sdk.tar.zst --fast");
        world.ok("repo publish www sdk.tar.zst --sign release.key --deltas 0");
        let health = "CODEX_HOME=home \"$GATEWAY_EXECUTABLE\" --version > seen";
        offline_home(&world);
        let said = stdout(&mut loopback_only(&world, &format!("gateway-install {FOLLOW} --health '{health}' 2>&1")));
        assert!(!said.contains("no trial"), "{said}");
        assert_eq!(world.read("seen"), format!("codex-cli {version}\n"));
        let passed: serde_json::Value = serde_json::from_str(&world.read("store/subscription.json")).unwrap();
        assert_eq!(passed["last_good"]["artifact"], world.ok("status")["artifacts"][0]["id"]);
    }
}

#[test]
fn pods_from_one_image_spread_over_a_rollout() {
    let world = world_following();
    publish_revision(&world, "2", "--rollout 50");
    let releases = || -> Vec<String> {
        let in_pod = |pod| {
            format!("unshare --uts sh -ec 'hostname pod-{pod}; gateway-install --json update --check' | jq .release")
        };
        (0..30).map(|pod| world.sh(&in_pod(pod))).collect()
    };
    let first = releases();
    assert!(first.contains(&"1\n".into()) && first.contains(&"2\n".into()) && releases() == first, "{first:?}");

    // An image whose store has recorded no name.
    world.sh("rm store/host-name");
    let of_copy = |pod| {
        world.sh(&format!("cp -a store {pod}; unshare --uts sh -ec 'hostname pod-{pod}; gateway-install --store {pod} update >/dev/null'; gateway-install --store {pod} exec"))
    };
    assert_eq!((0..30).map(of_copy).collect::<Vec<_>>(), first);
}
