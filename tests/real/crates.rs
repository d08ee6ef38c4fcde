//! Published crates, with patches that are generated here.

use crate::harness::*;
use serde_json::Value;

#[test]
fn hexyl_shows_its_patch_and_builds_the_same_in_two_hostile_environments() {
    let world = World::online();
    world.ok("pin --sdk-rev 0.17.0 --source crate:hexyl");
    world.ok("checkout --sdk-rev 0.17.0 upstream");
    world.patch_edit("mark.patch", "src/main.rs", "fn main() {\n", "fn main() {\n    println!(\"patched\");\n");
    world.ok("pin --sdk-rev 0.17.0 --source crate:hexyl --patch mark.patch");
    let [one, other] = [0, 1].map(|variant| succeeds(&mut hostile(&world, variant, "--sdk-rev 0.17.0")));
    assert_eq!(one["manifest_sha256"], other["manifest_sha256"]);
    assert_eq!(world.stdout("--store first/store exec -- --version"), "patched\nhexyl 0.17.0\n");

    let sbom: Value = serde_json::from_str(&world.read("first/store/current/sbom.cdx.json")).unwrap();
    let components = sbom["components"].as_array().unwrap();
    let mut listed: Vec<String> =
        components.iter().map(|component| text(component, "name").replace('-', "_")).collect();
    listed.sort();
    listed.dedup();
    assert_eq!(serde_json::json!(listed), one["compiled"]);
    assert!(components.iter().all(|component| component["licenses"][0]["expression"].is_string()));
}

#[test]
fn a_series_is_carried_across_releases_of_just_and_through_a_real_conflict() {
    const RELEASES: [&str; 5] = ["1.55.0", "1.56.0", "1.57.0", "1.58.0", "1.59.0"];
    let world = World::online();
    for release in RELEASES {
        world.ok(&format!("--project stock pin --sdk-rev {release} --source crate:just"));
        world.ok(&format!("--project stock checkout --sdk-rev {release} {release}"));
    }
    // A line that upstream leaves alone until the fourth release, and then changes.
    let read = |release: &str, file: &str| std::fs::read_to_string(world.path(release).join(file)).unwrap_or_default();
    let files = world.sh(&format!("cd {}; git ls-files 'src/*.rs'", RELEASES[0]));
    let doomed = |file: &str| {
        let texts = RELEASES.map(|release| read(release, file));
        let is_doomed = |line: &&str| {
            line.ends_with(';') && texts.iter().map(|text| text.matches(line).count()).eq([1, 1, 1, 0, 0])
        };
        texts[0].lines().find(is_doomed).filter(|_| !texts[4].is_empty()).map(|line| (file.to_owned(), line.to_owned()))
    };
    let (file, line) = files.lines().find_map(doomed).unwrap();

    world.sh(&format!("cp -R {} upstream", RELEASES[0]));
    world.patch_edit("1-main.patch", "src/main.rs", "fn main() {\n", "fn main() {\n  eprintln!(\"patched\");\n");
    world.patch("2-new.patch", "echo '// ours' > src/gateway.rs");
    world.patch("3-deep.patch", "sed -i '300s|$| // deep|' src/parser.rs");
    world.patch_edit("4-doomed.patch", &file, &line, &format!("{line} // doomed"));
    let patches = "--patch 1-main.patch --patch 2-new.patch --patch 3-deep.patch --patch 4-doomed.patch";
    world.ok(&format!("pin --sdk-rev {} --source crate:just {patches}", RELEASES[0]));

    let outdated = world.ok("outdated");
    let newer = outdated["pins"][0]["newer"].as_array().unwrap();
    for release in newer {
        let by_pin = world
            .command(&format!("pin --like {} --sdk-rev {} --check", RELEASES[0], text(release, "tag")))
            .output()
            .unwrap();
        assert_eq!(release["applies"], by_pin.status.success(), "{release}");
    }
    let verdict = |release: &str| newer.iter().find(|newer| newer["tag"] == release).unwrap()["applies"] == true;
    assert_eq!(RELEASES[1..].iter().map(|release| verdict(release)).collect::<Vec<_>>(), [true, true, false, false]);
    world.sh("mkdir bumped; cp -R manifests patches bumped; cd bumped; git init -q; git add -A; git commit -qm pin");
    world.ok(&format!("--project bumped pin --like {} --sdk-rev {} --replace", RELEASES[0], RELEASES[1]));
    assert_eq!(
        world.sh("git -C bumped status --porcelain"),
        " D manifests/just-1.55.0.toml\n?? manifests/just-1.56.0.toml\n"
    );

    for (old, new) in RELEASES.iter().zip(&RELEASES[1..]) {
        let like = format!("--sdk-rev {new} --like {old}");
        if *new == RELEASES[3] {
            assert_eq!(
                failure(&mut world.json(&format!("pin {like}")), 3, "patch-conflict")["patches"][3]["conflicts"][0]["file"],
                file
            );
            world.ok(&format!("checkout {like} work"));
            world.sh(&format!("cd work; git checkout -q --ours {file}; sed -i '1s|$| // doomed|' {file}; git add -A; git rebase --continue"));
            world.ok(&format!("pin --sdk-rev {new} --from-checkout work"));
        } else {
            println!("{new}: {}", world.ok(&format!("pin {like}"))["patches"]);
        }
        world.ok(&format!("checkout --sdk-rev {new} patched-{new}"));
        let added = world.sh(&format!("cd patched-{new}; git diff upstream | grep '^+[^+]'"));
        assert_eq!(added.lines().count(), 4, "{added}");
        ["eprintln!(\"patched\")", "// ours", "// deep", "// doomed"].iter().for_each(|mark| assert_has(&added, mark));
    }
    world.ok(&format!("checkout --sdk-rev {} oldest", RELEASES[0]));
}
