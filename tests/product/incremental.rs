//! Rebuilds compile only what changed, and give what a clean build gives.

use crate::harness::*;
use serde_json::{Value, json};

/// `app` uses `left` and `right`. The build script of `right` lists a folder and declares nothing of it.
fn three_crates(world: &World) {
    let script = "fn main() { println!(\"cargo:rerun-if-changed=build.rs\");
        let mut names: Vec<_> = std::fs::read_dir(\"data\").unwrap().map(|entry| entry.unwrap().file_name()).collect();
        names.sort(); println!(\"cargo:rustc-env=NAMES={names:?}\"); }";
    world.write(
        "upstream/Cargo.toml",
        package("app", "1.0.0")
            + "[workspace]\n[dependencies]\nleft = { path = \"left\" }\nright = { path = \"right\" }\n",
    );
    for (path, text) in [
        ("src/main.rs", "fn main() { println!(\"{} {}\", left::word(), right::NAMES); }\n"),
        ("left/Cargo.toml", &package("left", "1.0.0")),
        ("left/src/lib.rs", "pub fn word() -> &'static str { \"stock\" }\n"),
        ("right/Cargo.toml", &package("right", "1.0.0")),
        ("right/build.rs", script),
        ("right/data/a", "a"),
        ("right/data/b", "b"),
        ("right/src/lib.rs", "pub const NAMES: &str = env!(\"NAMES\");\n"),
    ] {
        world.write(format!("upstream/{path}"), text);
    }
    world.sh("cd upstream; cargo generate-lockfile -q --offline");
    world.release("v1", &[]);
}

#[test]
fn every_step_of_daily_life_equals_a_clean_build() {
    let world = World::new();
    three_crates(&world);
    world.patch_edit("word.patch", "left/src/lib.rs", "stock", "fixed");
    world.patch("delete.patch", "rm right/data/a");
    let step = |pin: &str, revision: &str, compiled: Value, output: &str| {
        world.ok(&format!("pin --sdk-rev {revision} {pin}"));
        let installed = world.ok(&format!("--sdk-rev {revision}"));
        assert_eq!((&installed["compiled"], world.stdout("exec").trim()), (&compiled, output), "{pin}");
        world.ok("verify --rebuild");
        // Otherwise going back to an earlier pin would build nothing.
        world.sh("chmod -R u+w store/artifacts; rm -r store/artifacts/*");
    };
    step("--source upstream", "v1", json!(["app", "left", "right"]), r#"stock ["a", "b"]"#);
    step("--patch word.patch", "v1", json!(["app", "left"]), r#"fixed ["a", "b"]"#);
    step("--patch delete.patch", "v1", json!(["app", "right"]), r#"fixed ["b"]"#);
    step("--drop word.patch", "v1", json!(["app", "left"]), r#"stock ["b"]"#);
    world.edit("upstream/src/main.rs", "{} {}", "{}, {}");
    world.release("v2", &[]);
    step("--like v1", "v2", json!(["app"]), r#"stock, ["b"]"#);
    step("--drop delete.patch", "v1", json!(["app", "right"]), r#"stock ["a", "b"]"#);
    step("", "v1", json!([]), r#"stock ["a", "b"]"#);
}

#[test]
fn a_build_in_another_profile_does_not_hide_a_change() {
    let world = World::new();
    three_crates(&world);
    world.patch("delete.patch", "rm right/data/a");
    world.ok("pin --sdk-rev v1 --source upstream");
    world.ok("--sdk-rev v1");
    let pin = path_of(&world.ok("pin --sdk-rev v1 --patch delete.patch"), "pin");
    for (old, new) in [("[build]", "[build]\nprofile = \"dev\""), ("profile = \"dev\"", "")] {
        world.edit(&pin, old, new);
        world.ok("--sdk-rev v1");
        assert_eq!(world.stdout("exec"), "stock [\"b\"]\n");
    }
}
