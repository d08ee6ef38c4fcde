//! `diff`, for pins, installed builds and bundles.

use crate::harness::{server::*, *};
use serde_json::{Value, json};

fn statuses(report: &Value, section: &str, key: &str) -> Vec<String> {
    report[section]
        .as_array()
        .unwrap()
        .iter()
        .map(|change| format!("{} {}", text(change, "status"), text(change, key)))
        .collect()
}

#[test]
fn it_shows_what_a_reviewer_wants_of_pins_builds_and_bundles() {
    let world = World::new();
    let _mirror = Server::mirror(&world);
    let library = [("src/lib.rs", "")];
    for name in ["kept", "gone", "moved"] {
        publish(&world, name, "1.0.0", &library, None);
    }
    write_upstream(&world, "[dependencies]\nkept = \"1\"\ngone = \"1\"\nmoved = \"1\"\n", &[("notes", MAIN)]);
    pin_upstream(&world);
    world.patch_edit("greeting.patch", "src/main.rs", "hello", "patched");
    world.patch_edit("notes.patch", "notes", "hello", "first");
    world.patch("dropped.patch", "echo x > dropped");
    world.ok("pin --sdk-rev v1 --patch greeting.patch notes.patch dropped.patch");

    for (name, version) in [("moved", "1.1.0"), ("added", "1.0.0")] {
        publish(&world, name, version, &[library[0], ("build.rs", "fn main() {}")], None);
    }
    world.edit("upstream/Cargo.toml", "gone", "added");
    world.sh("cd upstream; cargo generate-lockfile -q");
    world.release("v2", &[("src/main.rs", &format!("// New.\n{MAIN}"))]);
    world.patch_edit("greeting.patch", "src/main.rs", "hello", "patched");
    world.patch_edit("notes.patch", "notes", "hello", "``` second");
    world.patch("a\\|b.patch", "echo y > added");
    let pin =
        path_of(&world.ok("pin --sdk-rev v2 --source upstream --patch greeting.patch notes.patch a|b.patch"), "pin");
    world.write("helper", "helper");
    world.write(&pin, world.read(&pin) + "env = { MODE = \"new\" }\n[[build.file]]\nsource = \"helper\"\npath = \"helper\"\n[[check]]\ncapability = \"greets\"\nrun = [\"{executable}\"]\nexpect = \"patched\"\n");
    world.ok("pin --sdk-rev v2");
    world.ok("keygen release");
    let checksums = ["v1", "v2"].map(|revision| {
        world.ok(&format!("--sdk-rev {revision}"));
        text(&world.ok(&format!("export --sign release.key --out {revision}.tar.zst")), "manifest_sha256").to_owned()
    });

    for sides in ["v1 v2", "v1.tar.zst v2.tar.zst", &checksums.join(" "), "v1 v2.tar.zst"] {
        let found = world.ok(&format!("diff {sides}"));
        assert_eq!(found["same"], false);
        assert_eq!(
            statuses(&found, "patches", "patch"),
            ["same greeting.patch", "changed notes.patch", "added a|b.patch", "dropped dropped.patch"]
        );
        assert_has(text(&found["patches"][1], "text"), "-+    println!(\"first\");\n++    println!(\"``` second\");\n");
        assert_eq!(statuses(&found, "capabilities", "name"), ["added greets"]);
        assert!(statuses(&found, "settings", "name").contains(&"added launch.env.MODE".into()), "{found}");
        assert!(statuses(&found, "files", "name").contains(&"added helper".into()), "{found}");
        if sides != "v1 v2.tar.zst" {
            assert_eq!(statuses(&found, "packages", "name"), ["added added", "dropped gone", "moved moved"]);
            assert_eq!(found["build_scripts"], json!(["added", "moved"]));
        }
    }
    for sides in ["v2 v2", "v2 v2.tar.zst", "store/current v2.tar.zst"] {
        assert_eq!(world.ok(&format!("diff {sides}"))["same"], true, "{}", world.stdout(&format!("diff {sides}")));
    }
    let markdown = world.stdout("diff v1 v2 --markdown");
    for part in
        ["| `a\\|b.patch` | added |", "````diff\n", "| `moved` | moved | `1.0.0` | `1.1.0` |", "### New build scripts"]
    {
        assert_has(&markdown, part);
    }
    assert_has(&world.stdout("diff v1 v2"), "moved   moved  1.0.0 -> 1.1.0");
    world.fails("diff v1 v3", 2, "revision-unknown");
}
