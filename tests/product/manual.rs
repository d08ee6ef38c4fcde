//! The manual's commands run, its examples are tested ones, and its links lead somewhere.

use crate::harness::{fleet::*, manual::*, server::*, *};
use std::{fs, path::Path};

#[test]
fn every_page_runs() {
    let has_commands = |page: &Page| page.blocks_in("sh").next().is_some();
    let mut pages = Page::all();
    pages.retain(|page| has_commands(page) && !NEED_REAL_INPUTS.contains(&&*page.name));
    assert!(pages.len() >= 5);
    for page in pages {
        let world = world_with_sdk();
        // It keeps the patch's side of each conflict.
        world.script("tools/editor", "sed -i.old '/^<<<<<<</,/^=======/d; /^>>>>>>>/d' \"$1\"; rm \"$1.old\"");
        if page.name == "docs/guides/fleet.md" {
            Page::read("docs/guides/patches.md").run(&mut shell(&world));
        }
        world.sh("ln -s releases www");
        let server = Server::files(&world);
        page.run(shell(&world).env("RELEASES_URL", &server.url));
    }
}

#[test]
fn the_commands_in_the_pod_run() {
    let world = World::new();
    init_repository(&world);
    publish_revision(&world, "1", "");
    let page = Page::read("docs/guides/deploy.md");
    let mut count = 0;
    for line in page.blocks_in("yaml").flat_map(|block| block.text.lines()) {
        for rest in line.split("gateway-install ").skip(1) {
            let args = rest.split([';', '&']).next().unwrap();
            world.ok(&args.replace("https://releases.example.invalid", "www").replace("/etc/gateway/", ""));
            count += 1;
        }
    }
    assert_eq!(count, 5);
}

#[test]
fn no_command_or_example_stands_where_no_test_runs_it() {
    let examples = ["minimal", "lease"].map(|name| Page::read(&format!("examples/{name}.rs")).text);
    for page in Page::all() {
        for block in page.blocks() {
            let is_tested = match block.language {
                "sh" | "output" | "toml" => true,
                "rust" => examples.iter().any(|example| example == block.text),
                "js" => block.file().is_some() && NEED_REAL_INPUTS.contains(&&*page.name),
                "bash" => page.name.ends_with("host.md"),
                "ini" | "dockerfile" | "yaml" => {
                    page.name.ends_with("deploy.md") || page.name.ends_with("workflows.md")
                }
                _ => !block.text.contains("gateway-install "),
            };
            assert!(is_tested, "{}:\n{}", page.name, block.text);
        }
    }
    let guide = Page::read("docs/guides/host.md");
    Page::read("node/README.md").blocks().for_each(|block| assert_has(&guide.text, block.text));
}

#[test]
fn the_example_settings_make_a_valid_pin() {
    let world = world_with_sdk();
    let pin = path_of(&world.ok("pin --sdk-rev v1.2.0 --source upstream"), "pin");
    let pages = ["docs/pins.md", "docs/capabilities.md"].map(Page::read);
    let settings: String = pages.iter().flat_map(|page| page.blocks_in("toml")).map(|block| block.text).collect();
    world.write(&pin, format!("{}{settings}", world.read(&pin).split("[build]").next().unwrap()));
    assert_has(
        &world.fails("--sdk-rev v1.2.0", 2, "pin-invalid"),
        "the pin has no sha256 for https://example.invalid/",
    );
}

#[test]
fn every_link_leads_to_a_file_and_its_heading() {
    for page in Page::all() {
        let own_path = Path::new(CHECKOUT).join(&page.name);
        for link in page.text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let path = if file.is_empty() { own_path.clone() } else { own_path.with_file_name(file) };
            let text = fs::read_to_string(path).unwrap_or_else(|_| panic!("{} links to {link}", page.name));
            let has_heading = text.lines().filter_map(anchor_of).any(|heading| heading == anchor);
            assert!(anchor.is_empty() || has_heading, "{} links to {link}", page.name);
        }
    }
}

/// The anchor that GitHub gives a heading.
fn anchor_of(line: &str) -> Option<String> {
    let heading = line.strip_prefix('#')?.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    Some(heading.chars().filter(|letter| letter.is_alphanumeric() || *letter == '-').collect())
}
