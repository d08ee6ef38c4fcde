//! Outside dependencies: never moved, added only on request, and named when they are gone.

use crate::harness::{server::*, *};
use serde_json::{Value, json};

/// Upstream locks `kept` at 1.0.0, and the registry has since got a 1.1.0.
fn with_registry(world: &World) -> Server {
    let mirror = Server::mirror(world);
    let library = [("src/lib.rs", "pub fn place() -> &'static str { file!() }")];
    publish(world, "kept", "1.0.0", &library, Some("deep"));
    publish(world, "deep", "1.0.0", &library, None);
    publish(world, "added", "1.0.0", &library, None);
    world.write("upstream/Cargo.toml", package("tiny", "0.0.0") + "\n[dependencies]\nkept = \"1\"\n");
    world.write("upstream/src/main.rs", MAIN.replace("\"hello\"", "\"{}\", kept::place()"));
    world.sh("cd upstream; cargo generate-lockfile -q");
    world.edit("upstream/Cargo.toml", "0.0.0", "1.0.0");
    world.release("v1", &[]);
    publish(world, "kept", "1.1.0", &library, Some("deep"));
    mirror
}

#[test]
fn a_new_dependency_is_named_and_then_locked_on_request() {
    let world = World::new();
    let _mirror = with_registry(&world);
    world.patch("add.patch", "echo 'added = \"1\"' >> Cargo.toml");
    let pin = "pin --sdk-rev v1 --source upstream --patch add.patch";
    assert_has(&world.fails(pin, 3, "lock-stale"), "tiny needs added ^1");
    assert_eq!(
        world.ok(&format!("{pin} --resolve"))["patch_files"],
        json!(["patches/add.patch", "patches/cargo-lock.patch"])
    );
    let lock_patch = world.read("patches/cargo-lock.patch");
    assert!(lock_patch.contains("+name = \"added\"") && !lock_patch.contains("1.1.0"), "{lock_patch}");

    world.ok("--sdk-rev v1");
    let sbom: Value = serde_json::from_str(&world.read("store/current/sbom.cdx.json")).unwrap();
    let listed: Vec<_> = sbom["components"]
        .as_array()
        .unwrap()
        .iter()
        .map(|part| (text(part, "purl"), text(&part["licenses"][0], "expression")))
        .collect();
    assert_eq!(
        listed,
        ["pkg:cargo/added@1.0.0", "pkg:cargo/kept@1.0.0", "pkg:generic/tiny@1.0.0"]
            .map(|purl| (purl, "MIT OR Apache-2.0"))
    );

    // The lock patch survives pinning again, a checkout and a new release, with no new resolving.
    let pinned = world.ok("pin --sdk-rev v1");
    world.ok("checkout --sdk-rev v1 work");
    world.sh("cd work; cargo metadata -q --locked --format-version 1 >/dev/null");
    assert_eq!(world.ok("pin --sdk-rev v1 --from-checkout work")["patch_files"], pinned["patch_files"]);
    assert_eq!(world.ok("--sdk-rev v1")["built"], false);
    world.edit("upstream/Cargo.toml", "1.0.0", "2.0.0");
    world.release("v2", &[]);
    assert_eq!(world.ok("pin --sdk-rev v2 --like v1")["patch_files"][1], "patches/tiny-v2/cargo-lock.patch");
    world.ok("--sdk-rev v2");
    assert_eq!(world.ok("pin --sdk-rev v2 --drop add.patch")["patch_files"], json!([]));
}

#[test]
fn a_feature_that_brings_a_dependency_is_seen_and_nothing_locked_may_move() {
    let world = World::new();
    let _mirror = with_registry(&world);
    world.patch_edit(
        "feature.patch",
        "Cargo.toml",
        "kept = \"1\"",
        "kept = { version = \"1\", features = [\"deep\"] }",
    );
    assert_has(&world.fails("pin --sdk-rev v1 --source upstream --patch feature.patch", 3, "lock-stale"), "deep 1.0.0");
    world.patch_edit("newer.patch", "Cargo.toml", "kept = \"1\"", "kept = \"1.1\"");
    assert_has(
        &world.fails("pin --sdk-rev v1 --source upstream --patch newer.patch --resolve", 3, "lock-moved"),
        "kept 1.0.0 to 1.1.0",
    );
}

#[test]
fn the_mirror_and_the_cargo_home_do_not_change_the_result() {
    let mut world = World::new();
    let _first = with_registry(&world);
    world.ok("pin --sdk-rev v1 --source upstream");
    let first = world.ok("--sdk-rev v1");
    assert_eq!(world.stdout("exec"), "/deps/kept-1.0.0/src/lib.rs\n");
    world.cargo_home = world.path("another cargo home");
    let second = Server::mirror(&world);
    world.fails("--offline --store other --sdk-rev v1", 1, "offline");
    assert_eq!(world.ok("--store other --sdk-rev v1")["manifest_sha256"], first["manifest_sha256"]);
    assert!(second.requests().iter().any(|head| head.contains("kept-1.0.0.crate")));
}

#[test]
fn a_member_may_share_its_name_with_an_outside_package() {
    let world = World::new();
    let _mirror = Server::mirror(&world);
    publish(&world, "tiny", "0.5.0", &[("src/lib.rs", "")], None);
    world.write(
        "upstream/Cargo.toml",
        package("tiny", "0.0.0") + "[dependencies]\nolder = { package = \"tiny\", version = \"0.5\" }\n",
    );
    world.write("upstream/src/main.rs", MAIN);
    world.sh("cd upstream; cargo generate-lockfile -q");
    world.edit("upstream/Cargo.toml", "0.0.0", "1.0.0");
    for tag in ["v1", "v2"] {
        world.release(tag, &[("NEWS", tag)]);
        world.ok(&format!("pin --sdk-rev {tag} --source upstream"));
        world.ok(&format!("--sdk-rev {tag}"));
    }
    assert_eq!(world.stdout("exec"), "hello\n");
}

#[test]
fn a_lock_that_needs_no_repair_stays_byte_for_byte() {
    let world = World::new();
    let lock = format!(
        "# odd\r\n{}\r\n\r\n",
        lock_of("tiny").replace("0.0.0", "1.0.0").replace("version = 4", "version  =  3")
    );
    world.tiny_sdk();
    world.release("v2", &[("Cargo.lock", &lock), (".gitattributes", "")]);
    world.ok("pin --sdk-rev v2 --source upstream");
    world.ok("checkout --sdk-rev v2 work");
    assert_eq!(world.read("work/Cargo.lock"), lock);
}

#[test]
fn a_git_dependency_builds_and_a_vanished_commit_is_named() {
    let mut world = World::new();
    world.write("library/Cargo.toml", package("library", "0.0.0"));
    world.write("library/src/lib.rs", "pub const PLACE: &str = file!();");
    let commit = world.sh("cd library; git init -q; git add -A; git commit -qm one; git rev-parse HEAD");
    let url = reqwest::Url::from_file_path(world.path("library")).unwrap();
    world.write(
        "upstream/Cargo.toml",
        package("tiny", "0.0.0") + &format!("[dependencies]\nlibrary = {{ git = \"{url}\" }}\n"),
    );
    world.write("upstream/src/main.rs", MAIN.replace("\"hello\"", "\"{}\", library::PLACE"));
    world.sh("cd upstream; cargo generate-lockfile -q");
    world.edit("upstream/Cargo.toml", "0.0.0", "1.0.0");
    world.release("v1", &[]);
    world.ok("pin --sdk-rev v1 --source upstream");
    world.ok("--sdk-rev v1");
    assert_eq!(world.stdout("exec"), "/deps/library-0.0.0/src/lib.rs\n");

    world.sh("cd library; rm -rf .git; git init -q; git add -A; git commit -qm rewritten");
    world.cargo_home = world.path("empty cargo home");
    assert_has(&world.fails("--store other --sdk-rev v1", 1, "git-commit-gone"), &commit[..8]);
}

#[test]
fn a_raised_package_that_is_no_member_is_repaired_too() {
    let world = World::new();
    world.write("upstream/router/Cargo.toml", package("router", "1.4.0"));
    world.write("upstream/router/src/lib.rs", "pub const VERSION: &str = env!(\"CARGO_PKG_VERSION\");");
    world.write(
        "upstream/app/Cargo.toml",
        package("tiny", "1.0.0") + "[dependencies]\nrouter = { path = \"../router\" }\n[workspace]\n",
    );
    world.write("upstream/app/src/main.rs", "fn main() { println!(\"{}\", router::VERSION); }");
    world.sh("cd upstream/app; cargo generate-lockfile -q");
    world.release("v1", &[("router/Cargo.toml", &package("router", "1.4.1"))]);
    world.ok("pin --sdk-rev v1 --source upstream");
    world.ok("--sdk-rev v1");
    assert_eq!(world.stdout("exec"), "1.4.1\n");
}

#[test]
fn the_sbom_tells_origins_apart_and_the_provenance_names_the_source() {
    let world = World::new();
    let _mirror = with_registry(&world);
    world.sh("git -C upstream tag -d v1");
    let fork = git_package(&world, "fork", &[("src/lib.rs", "")]);
    write_upstream(&world, &format!("[dependencies]\nkept = \"1\"\nfork = {{ git = \"{fork}\" }}\n"), &[]);
    let installed = install_upstream(&world);
    let sbom: Value = serde_json::from_str(&world.read("store/current/sbom.cdx.json")).unwrap();
    let part = |name: &str| sbom["components"].as_array().unwrap().iter().find(|part| part["name"] == name).unwrap();
    assert_eq!(
        ["kept", "fork", "tiny"].map(|name| text(&part(name)["properties"][0], "value")),
        ["registry", "git", "source-tree"]
    );
    assert_has(text(part("fork"), "purl"), "pkg:cargo/fork@1.0.0?vcs_url=git%2Bfile:");
    assert_has(text(part("fork"), "purl"), world.sh("git -C fork rev-parse HEAD").trim());
    assert!(text(&sbom, "serialNumber").starts_with("urn:uuid:") && text(&sbom, "serialNumber").len() == 45);
    assert_eq!(world.ok("--store other --sdk-rev v1")["manifest_sha256"], installed["manifest_sha256"]);

    world.ok("keygen release");
    world.ok("export --sign release.key --out sdk.tar.zst");
    let statement = crate::bundles::statement(&std::fs::read(world.path("sdk.tar.zst")).unwrap());
    let source = &statement["predicate"]["buildDefinition"]["resolvedDependencies"][0];
    assert_eq!(text(source, "uri"), format!("git+./upstream@{}", text(&installed, "sdk_rev")));
}
