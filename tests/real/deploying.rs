//! The deployment guide, under a real systemd and a real image builder, on a Debian root.

use crate::harness::{fleet::*, manual::Page, outside::*, *};

const ADDRESS: &str = "https://releases.example.invalid";

/// It runs in the booted machine, which has only loopback.
const CHECKS: &str = r#"
trap 'journalctl --no-pager > /srv/journal; systemctl exit' EXIT
soon() { for _ in $(seq 600); do "$@" && return; sleep 0.1; done; false; }
said() { [ "$(journalctl -u "$1" | grep -c "$2")" -ge "${3:-1}" ]; }
soon said gateway-host 'A reply'
[ "$(systemctl show --value -p NRestarts gateway-sdk)" = 0 ]
systemctl is-active gateway-update.timer
systemd-analyze verify /etc/systemd/system/gateway-* 2>&1 | tee /srv/complaints

cp -R /srv/later/. /srv/www
systemctl start gateway-update
soon said gateway-sdk '"stopped"'
soon grep -q 'current_info{sdk_rev="0.177.4"' /run/gateway-sdk/gateway.prom
systemctl restart gateway-host
soon said gateway-host 'A reply' 2

mv /srv/www /srv/down
if systemctl restart gateway-update; then false; fi
systemctl restart gateway-sdk
systemctl show -p ExecStopPost gateway-update | grep 'status=0'
systemctl stop gateway-sdk
[ "$(systemctl show --value -p Result gateway-sdk)" = success ]
touch /srv/passed
"#;

fn publish_stock(world: &World, version: &str) {
    succeeds(
        world
            .json(&format!("--store ci adopt --bin bin/codex --sdk-rev {version}"))
            .arg(input(&format!("codex-{version}"))),
    );
    world.ok("--store ci export --sign release.key --out sdk.tar.zst --fast");
    world.ok("repo publish www sdk.tar.zst --sign release.key --deltas 0");
}

#[test]
fn the_units_boot_upgrade_and_stop_under_systemd() {
    let world = World::new();
    init_repository(&world);
    offline_home(&world);
    world.sh(&format!(
        "cp -a '{}' root; mkdir -p root/etc/gateway root/opt/gateway/node_modules",
        input("debian").display()
    ));
    publish_stock(&world, "0.177.3");
    world.sh("cp -R www root/srv/www");
    publish_stock(&world, "0.177.4");
    for block in Page::read("docs/guides/deploy.md").blocks_in("ini") {
        world.write(format!("root{}", block.file().unwrap()), block.text.replace(ADDRESS, "/srv/www"));
    }
    world.write("root/opt/gateway/host.mjs", Page::read("docs/guides/host.md").blocks_in("js").next().unwrap().text);
    world.write("root/srv/checks", CHECKS);
    let unit = |command: &str| format!("[Service]\nExecStart={command}\n[Install]\nWantedBy=multi-user.target\n");
    world.write("root/etc/systemd/system/checks.service", unit("/bin/sh -ex /srv/checks"));
    world.write("root/etc/systemd/system/provider.service", unit("/usr/bin/node /srv/provider.mjs /srv"));
    world.sh(&format!(
        "mv www root/srv/later; cp root.pub root/etc/gateway; cp -R home root/etc/gateway; chmod 755 root root/etc/gateway/home
         cp '{BINARY}' root/usr/local/bin; cp \"$(command -v node)\" root/usr/bin; cp '{CHECKOUT}/tests/harness/provider.mjs' root/srv
         cp -R '{CHECKOUT}/node/node_modules/ws' root/opt/gateway/node_modules
         systemctl --root root enable gateway-update.timer gateway-host checks provider 2>&1"
    ));
    let boot = "systemd-nspawn --directory root --machine gateway-test --boot --register no --keep-unit --private-network --console pipe";
    let console = world.sh(&format!("timeout 300 {boot} 2>&1 </dev/null || true"));
    let journal = std::fs::read_to_string(world.path("root/srv/journal")).unwrap_or(console);
    assert!(world.path("root/srv/passed").exists(), "{journal}");
    assert_eq!(world.read("root/srv/complaints"), "");
}

#[test]
fn a_rebuilt_image_has_no_revoked_build() {
    let world = World::new();
    init_repository(&world);
    ["1", "2"].into_iter().for_each(|revision| _ = publish_revision(&world, revision, ""));
    let nginx = Nginx::start(&world);
    let page = Page::read("docs/guides/deploy.md");
    world.write("context/Dockerfile", page.blocks_in("dockerfile").next().unwrap().text.replace(ADDRESS, &nginx.url));
    world.write("context/app/host.mjs", "");
    // Buildah's own paths must be plain ones.
    let storage = tempfile::tempdir_in("/tmp").unwrap();
    let buildah = format!(
        "TMPDIR=/tmp buildah --root {0}/root --runroot {0}/run --storage-driver overlay",
        storage.path().display()
    );
    world.sh(&format!(
        "cp '{BINARY}' root.pub context; base=$({buildah} from scratch); {buildah} copy $base '{}' /
         {buildah} commit --rm $base docker.io/library/node:26-trixie-slim 2>&1",
        input("debian").display()
    ));
    let build_and_run = || {
        world.sh(&format!(
            "{buildah} bud --layers --pull-never --isolation chroot --tag host context >&2
             {buildah} run --isolation chroot $({buildah} from --pull-never host) gateway-install exec --key /etc/gateway/root.pub"
        ))
    };
    assert_eq!(build_and_run(), "2\n");
    revoke(&world, 2);
    assert_eq!(build_and_run(), "1\n");
}
