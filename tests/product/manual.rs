//! The manual's commands run, its pin settings parse, and its links lead somewhere.

use crate::harness::{server::*, *};
use std::{fs, path::Path};

fn pages() -> Vec<std::path::PathBuf> {
    let docs = fs::read_dir(Path::new(CHECKOUT).join("docs")).unwrap().map(|entry| entry.unwrap().path());
    docs.filter(|path| path.extension().is_some_and(|ending| ending == "md"))
        .chain([Path::new(CHECKOUT).join("README.md")])
        .collect()
}

fn blocks(page: &Path, language: &str) -> String {
    fs::read_to_string(page)
        .unwrap()
        .split(&format!("```{language}\n"))
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap())
        .collect()
}

/// An SDK whose third release changes the line that `fix.patch` changes.
fn world_with_sdk() -> World {
    let world = World::new();
    world.release(
        "v1.2.0",
        &[("Cargo.toml", &package("sdk", "1.2.0")), ("Cargo.lock", &lock_of("sdk")), ("src/main.rs", MAIN)],
    );
    world.patch_edit("fix.patch", "src/main.rs", "hello", "fixed");
    world.release("v1.3.0", &[("Cargo.toml", &package("sdk", "1.3.0"))]);
    world.release("v1.4.0", &[("src/main.rs", &MAIN.replace("hello", "changed"))]);
    world
}

#[test]
fn every_shell_block_runs() {
    let scripts: Vec<String> =
        pages().iter().map(|page| blocks(page, "sh")).filter(|script| !script.is_empty()).collect();
    assert_eq!(scripts.len(), 6);
    for script in scripts {
        let world = world_with_sdk();
        world.sh("ln -s . www");
        let server = Server::files(&world);
        let script =
            script.replace("cargo run --release --", "gateway-install").replace("cargo test", "").replace(" && ", "; ");
        world.sh(&format!("SDK_REPO=upstream RELEASES_URL={}\n{script}", server.url));
    }
}

#[test]
fn the_example_settings_make_a_valid_pin() {
    let world = world_with_sdk();
    let pin = path_of(&world.ok("pin --sdk-rev v1.2.0 --source upstream"), "pin");
    let settings = ["pins", "capabilities"]
        .map(|page| blocks(&Path::new(CHECKOUT).join(format!("docs/{page}.md")), "toml"))
        .concat();
    world.write(&pin, format!("{}{settings}", world.read(&pin).split("[build]").next().unwrap()));
    assert_has(
        &world.fails("--sdk-rev v1.2.0", 2, "pin-invalid"),
        "the pin has no sha256 for https://example.invalid/",
    );
}

#[test]
fn the_guides_settings_make_a_valid_pin() {
    let world = world_with_sdk();
    let pin = path_of(&world.ok("pin --sdk-rev v1.2.0 --source upstream"), "pin");
    world.write(&pin, world.read(&pin) + &blocks(&Path::new(CHECKOUT).join("docs/platforms.md"), "toml"));
    assert_eq!(world.ok("list")["pins"][0]["targets"].as_array().unwrap().len(), 2);
}

#[test]
fn every_link_leads_to_a_file() {
    for page in pages() {
        for link in fs::read_to_string(&page).unwrap().split("](").skip(1) {
            let target = link.split([')', '#']).next().unwrap();
            assert!(page.with_file_name(target).exists(), "{} links to {target}", page.display());
        }
    }
}
