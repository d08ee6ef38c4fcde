//! A fleet that follows nginx, and other readers of the same repository.

use crate::harness::{fleet::*, outside::*, *};

const HOSTS: usize = 20;
const PYTHON_CLIENT: &str = r#"
import sys, tempfile
from tuf.ngclient import Updater
url, folder = sys.argv[1], tempfile.mkdtemp()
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
    world.ok("repo rotate www --root-key root.key --sign next.key");
    assert_eq!(hosts_on("1"), HOSTS);
    (0..HOSTS).for_each(|host| _ = world.ok(&format!("--store {host} verify --key next.pub")));

    let name = text(&world.ok("repo list www")["releases"][0]["bundles"][0], "file").to_owned();
    let fetched = stdout(world.program("python3").env("PYTHONPATH", input("python")).args([
        "-c",
        PYTHON_CLIENT,
        &nginx.url,
        &name,
    ]));
    assert_eq!(succeeds(world.json("verify --key next.pub").arg(fetched.trim()))["sha256"], first["sha256"]);
    assert_has(&stdout(world.program("tar").args(["--zstd", "-tf", fetched.trim()])), "\nsdk\n");
}
