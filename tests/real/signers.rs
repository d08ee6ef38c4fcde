//! Keys in ssh-agent and in a PKCS#11 token.

use crate::harness::{fleet::*, manual::*, outside::input, *};

/// Makes the repository, publishes and rotates with the signers `$ROOT` and `$RELEASE`.
const RELEASE: &str = "gateway-install repo init www --root-key $ROOT --sign $RELEASE
    gateway-install --store ci export --sign $RELEASE --out signed.tar.zst --fast
    gateway-install repo publish www signed.tar.zst --sign $RELEASE
    gateway-install repo rotate www --root-key $ROOT --sign next.key
    gateway-install update --repo www --key root.pub";

fn world_with_build() -> World {
    let world = World::new();
    world.ok("keygen next");
    export_revision(&world, "1", "next");
    world
}

#[test]
fn ssh_agent_signs_for_each_role() {
    let world = world_with_build();
    world.sh("for key in root release absent; do ssh-keygen -q -t ed25519 -N '' -C 'a comment' -f $key; done");
    // It ends when the command does.
    let with_agent = |script: &str| {
        let mut agent = world.program("ssh-agent");
        agent.args(["-a", "agent", "sh", "-ec", &format!("ssh-add -q root release; {script}")]);
        agent
    };
    stdout(with_agent(RELEASE).env("ROOT", "agent:root.pub").env("RELEASE", "agent:release.pub"));
    assert_eq!(world.stdout("exec --key root.pub"), "1\n");
    world.sh("rm -f agent");
    let unknown = "gateway-install --json export --sign agent:absent.pub --out other.tar.zst";
    assert_has(&fails(&mut with_agent(unknown), 1, "signer-failed"), "ssh-add");
    assert!(!world.path("other.tar.zst").exists());
}

#[test]
fn the_manuals_program_signs_with_a_token() {
    let mut world = world_with_build();
    let page = Page::read("docs/keys.md");
    world.write("token-signer", page.blocks_in("python").next().unwrap().text);
    set_mode(world.path("token-signer"), 0o755);
    world.write("softhsm.conf", "directories.tokendir = tokens\n");
    let libraries = input("python");
    let variables = [
        ("SOFTHSM2_CONF", "./softhsm.conf"),
        ("PKCS11_MODULE", "/usr/lib/softhsm/libsofthsm2.so"),
        ("PKCS11_TOKEN", "test"),
        ("PKCS11_PIN", "1234"),
        ("PYTHONPATH", libraries.to_str().unwrap()),
    ];
    world.variables.extend(variables.map(|(name, value)| (name.into(), value.into())));
    world.sh("mkdir tokens; softhsm2-util --init-token --free --label test --pin 1234 --so-pin 5678
         pkcs11-tool --module $PKCS11_MODULE --login --pin 1234 --keypairgen --key-type EC:edwards25519 --id 01");
    world.ok("keygen root");
    world.sh(&format!("ROOT=root.key RELEASE=exec:token-signer; {RELEASE}"));
    assert_eq!(world.stdout("exec --key root.pub"), "1\n");
}
