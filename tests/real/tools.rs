//! Outside tools agree with what we write, and we read what they write.

use crate::harness::{outside::*, server::*, *};
use serde_json::Value;
use std::process::Stdio;

fn export_sample(world: &World) -> Value {
    world.ok("--sdk-rev sample");
    world.ok("keygen release");
    world.ok("export --sign release.key --out www/sdk.tar.zst")
}

#[test]
fn tar_openssl_and_cosign_accept_a_bundle() {
    let world = World::new();
    let exported = export_sample(&world);
    world.sh("mkdir out; tar -xf www/sdk.tar.zst -C out");
    assert_eq!(world.ok("verify out --key release.pub")["manifest_sha256"], exported["manifest_sha256"]);
    assert!(world.sh("sha256sum out/bin/sample-sdk").starts_with(text(&exported, "sha256")));

    let cosign = |what: &str| format!("\"$COSIGN\" {what} --key release.pub --insecure-ignore-tlog");
    let checks = [
        "base64 -d out/manifest.toml.sig > raw; openssl pkeyutl -verify -rawin -pubin -inkey release.pub -in out/manifest.toml -sigfile raw".to_owned(),
        cosign("verify-blob out/manifest.toml --signature out/manifest.toml.sig"),
        cosign("verify-blob-attestation out/bin/sample-sdk --signature out/provenance.intoto.json --type slsaprovenance1"),
    ];
    let run = |check: &str| loopback_only(&world, check).env("COSIGN", input("conda/bin/cosign")).output().unwrap();
    checks.iter().map(|check| run(check)).for_each(|output| assert!(output.status.success(), "{output:?}"));
    world.sh("echo >> out/manifest.toml; echo >> out/bin/sample-sdk");
    checks.iter().for_each(|check| assert!(!run(check).status.success(), "{check}"));
}

#[test]
fn openssls_keys_and_signatures_work_here_and_ours_there() {
    let world = World::new();
    export_sample(&world);
    assert_eq!(world.sh("openssl pkey -in release.key -pubout"), world.read("release.pub"));
    world.sh(
        "openssl genpkey -algorithm ed25519 -out theirs.key; openssl pkey -in theirs.key -pubout -text -out theirs.pub",
    );
    world.ok("export --sign theirs.key --out theirs.tar.zst");
    world.ok("verify theirs.tar.zst --key theirs.pub");
    world.sh("mkdir out; tar -xf www/sdk.tar.zst -C out; openssl pkeyutl -sign -rawin -inkey theirs.key -in out/manifest.toml | base64 > out/manifest.toml.2.sig");
    world.ok("verify out --key theirs.pub");
    world.sh("openssl genpkey -quiet -algorithm rsa -out rsa.key");
    world.fails("export --sign rsa.key --out x", 2, "key-invalid");
}

#[test]
fn twenty_hosts_without_cargo_install_from_nginx_at_once() {
    let world = World::new();
    export_sample(&world);
    let nginx = Nginx::start(&world);
    let on_host = |host: usize, args: &str| {
        let mut command = world.command(&format!("-q --store host-{host} {args}"));
        command.env("PATH", "").stdout(Stdio::piped());
        command
    };
    let install = format!("--sdk-rev sample --key release.pub --require {COMPACTION} --from {}/sdk.tar.zst", nginx.url);
    let running: Vec<_> = (0..20).map(|host| on_host(host, &install).spawn().unwrap()).collect();
    for (host, child) in running.into_iter().enumerate() {
        assert!(child.wait_with_output().unwrap().status.success());
        assert_eq!(stdout(&mut on_host(host, "exec --key release.pub -- --version")), "sample-sdk 1.0.0\n");
    }
}

#[test]
fn every_format_of_gnu_tar_gives_gits_tree() {
    let world = World::new();
    let long = format!("{}/{}", "d".repeat(90), "é".repeat(40));
    world.script(&format!("upstream/{long}"), "");
    world.sh("cd upstream; ln -s LICENSE link; echo x > one; ln one two; truncate -s 3M sparse; echo end >> sparse");
    world.tiny_sdk();
    let pin = |source: &str| world.read(path_of(&world.ok(&format!("pin --sdk-rev v1 --source {source}")), "pin"));
    let from_git = pin("upstream");
    let digest = from_git.lines().find(|line| line.starts_with("tree = ")).unwrap();
    for options in [
        "--format=gnu --sparse upstream",
        "--format=oldgnu upstream",
        "--format=ustar -C upstream .",
        "--format=pax -b 2000 ./upstream",
    ] {
        world.sh(&format!("tar -czf source.tar.gz {options}"));
        assert_has(&pin("source.tar.gz"), digest);
    }
    world.sh("tar -czf source.tar.gz --format=pax --sparse upstream");
    assert_has(&world.fails("pin --sdk-rev v1 --source source.tar.gz", 3, "archive-invalid"), "--sparse");
}

#[test]
fn sccache_serves_outside_packages_in_the_sandbox_and_changes_no_byte() {
    let world = World::new();
    let _mirror = Server::mirror(&world);
    publish(&world, "words", "1.0.0", &[("src/lib.rs", "pub const WORD: &str = \"cached\";")], None);
    write_upstream(
        &world,
        "[dependencies]\nwords = \"1\"\n",
        &[("src/main.rs", "fn main() { println!(\"{}\", words::WORD); }")],
    );
    let pin = pin_upstream(&world);
    let plain = world.ok("--store plain --sdk-rev v1");
    world.edit(&pin, "[build]", "[build]\nsccache = true");
    // It reports what its server has done so far, from inside the sandbox.
    std::os::unix::fs::symlink(input("conda/bin/sccache"), world.path("tools/real-sccache")).unwrap();
    world.script(
        "tools/sccache",
        "real=$(readlink \"${0%/*}/real-sccache\"); \"$real\" \"$@\" || exit; \"$real\" --show-stats --stats-format json > \"$SCCACHE_DIR/stats\" || true",
    );
    let hits =
        |stats: &str| serde_json::from_str::<Value>(stats).unwrap()["stats"]["cache_hits"]["counts"]["Rust"].clone();
    for (store, expected) in [("first", Value::Null), ("second", 1.into())] {
        let installed =
            succeeds(world.json(&format!("--store {store} --sdk-rev v1")).env("SCCACHE_DIR", world.path("sccache")));
        assert_eq!(installed["manifest_sha256"], plain["manifest_sha256"]);
        assert_eq!(hits(&world.sh("cat sccache/gateway-install/tiny@*/stats")), expected);
    }

    // Unconfined, the caller's own server compiles.
    world.sh("mv tools/real-sccache tools/sccache");
    let said = world.sh(
        "export SCCACHE_DIR=\"$PWD/callers\" SCCACHE_SERVER_UDS=\"$PWD/socket\"; trap 'sccache --stop-server >/dev/null' EXIT
         for store in third fourth; do gateway-install -q --store $store --no-sandbox --sdk-rev v1 >/dev/null; done
         sccache --show-stats --stats-format json",
    );
    assert_eq!(hits(&said), 1);
}

#[test]
fn node_computes_the_published_vectors() {
    let world = World::new();
    let vectors = format!("{CHECKOUT}/docs/generation-vectors.json");
    let computed = stdout(world.program("node").args([&format!("{CHECKOUT}/examples/generation.mjs"), &vectors]));
    let published: Vec<Value> = serde_json::from_str(&world.read(vectors)).unwrap();
    assert_eq!(
        computed.lines().collect::<Vec<_>>(),
        published.iter().map(|vector| text(vector, "generation")).collect::<Vec<_>>()
    );
}
