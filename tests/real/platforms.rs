//! Builds and packages for other platforms.

use crate::harness::{outside::*, *};

const ARM: &str = "aarch64-unknown-linux-gnu";

#[test]
fn one_pin_of_the_sample_passes_both_probes_on_two_processors() {
    let world = World::new();
    use_cross_toolchain(&world);
    let pin = path_of(&world.ok(&format!("pin --sdk-rev sample --target {ARM}")), "pin");
    let cross = format!("--sdk-rev sample --target {ARM}");
    world.fails(&cross, 3, "runner-missing");
    world.edit(&pin, "[build]\n", "[build]\nstrip = true\n");
    world.edit(
        &pin,
        &format!("[target.{ARM}]"),
        &format!("[target.{ARM}]\nrunner = [\"qemu-aarch64-static\", \"-L\", \"/usr/aarch64-linux-gnu\"]"),
    );
    world.write(&pin, world.read(&pin) + "[[check]]\nrun = [\"{executable}\", \"--version\"]\nexpect = \"1.0.0\"\n");

    let [native, foreign] = [world.ok("--sdk-rev sample"), world.ok(&cross)];
    for (built, processor) in [(&native, 62), (&foreign, 183)] {
        assert_eq!(built["capabilities"], serde_json::json!([ROLES, COMPACTION]));
        assert_eq!(std::fs::read(path_of(built, "executable")).unwrap()[18], processor);
        assert!(path_of(built, "symbols").join("bin/sample-sdk.debug").exists());
    }
    assert_eq!(world.ok("verify")["sha256"], native["sha256"]);
    assert_eq!(world.ok(&cross)["built"], false);
    world.ok(&format!("verify --rebuild {cross}"));
    world.ok("keygen release");
    world.ok(&format!("export {cross} --sign release.key --out arm.tar.zst"));
    assert_eq!(world.ok("verify arm.tar.zst --key release.pub --sdk-rev sample")["target"], ARM);
}

#[test]
fn the_real_packages_of_three_platforms_share_a_store() {
    let world = World::new();
    world.ok("keygen release");
    let packages = [
        ("linux-x64", "x86_64-unknown-linux-musl"),
        ("linux-arm64", "aarch64-unknown-linux-musl"),
        ("darwin-arm64", "aarch64-apple-darwin"),
    ];
    let adopted = packages.map(|(platform, target)| {
        let mut adopt = world.json(&format!("adopt --bin vendor/{target}/bin/codex --sdk-rev 0.177.4"));
        succeeds(adopt.arg(input(&format!("openai-codex-0.177.4-{platform}.tgz"))))
    });
    assert_eq!(adopted.each_ref().map(|report| report["current"] == true), [true, false, false]);
    assert_eq!(world.ok("status")["current"], adopted[0]["sha256"]);
    for ((_, target), report) in packages.iter().zip(&adopted) {
        world.ok(&format!("export --target {target} --sign release.key --out bundle --fast"));
        assert_eq!(world.ok(&format!("verify bundle --key release.pub --target {target}"))["sha256"], report["sha256"]);
    }
}
