//! Dependencies point one way.

use crate::harness::CHECKOUT;
use std::{fs, path::Path};

/// Each row may use only the rows above it.
const ROWS: [&[&str]; 12] = [
    &["base"],
    &["verifier"],
    &["host"],
    &["outside"],
    &["store"],
    &["source"],
    &["project"],
    &["compile", "probe"],
    &["author"],
    &["release"],
    &["install"],
    &["cli"],
];

/// What a part must not use, although it stands in a row above or in the same folder.
const KEPT_APART: [(&str, &str); 6] = [
    ("source/tree", "store"),
    ("source/patch", "store"),
    ("source/lockfile", "store"),
    ("project", "store"),
    ("outside", "verifier"),
    ("probe", "store"),
];

/// The names at the crate's root that do not come from `base`.
const PUBLIC_NAMES: [(&str, &str); 3] = [
    (
        "verifier",
        "Artifact Config Expect Generation GenerationId Launch Lookup Protection PublicKey Registry Store verify_directory",
    ),
    ("host", "Action Catalog Event Executors Lease Relay RelayEvent Sharing"),
    ("release", "VerifiedBundle verify_bundle"),
];

/// The first name of each path that starts at `crate::`, also inside braces.
fn names_used(code: &str) -> Vec<&str> {
    fn first_word(text: &str) -> &str {
        text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()
    }
    let mut names = Vec::new();
    for rest in code.split("crate::").skip(1) {
        if !rest.starts_with('{') {
            names.push(first_word(rest));
            continue;
        }
        let mut depth = 0;
        for (offset, character) in rest.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            if depth == 0 {
                break;
            }
            if depth == 1 && matches!(character, '{' | ',') {
                names.push(first_word(&rest[offset + 1..]));
            }
        }
    }
    names
}

fn row_of(module: &str) -> Option<usize> {
    ROWS.iter().position(|row| row.contains(&module))
}

#[test]
fn each_folder_uses_only_those_above_it() {
    assert_eq!(names_used("use crate::{A, b::{c, d}, e::f}; crate::g::h()"), ["A", "b", "e", "g"]);
    let source = Path::new(CHECKOUT).join("src");
    for entry in walkdir::WalkDir::new(&source).min_depth(2).into_iter().map(Result::unwrap) {
        if !entry.file_type().is_file() {
            continue;
        }
        let file = entry.path().strip_prefix(&source).unwrap();
        let own = file.iter().next().unwrap().to_str().unwrap();
        let own_row = row_of(own).unwrap_or_else(|| panic!("{own} has no row"));
        let text = fs::read_to_string(entry.path()).unwrap();
        let code: String = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
        assert!(!code.contains("super::super"), "{} must name its imports from the root", file.display());
        for name in names_used(&code) {
            let exporter = PUBLIC_NAMES.iter().find(|(_, names)| names.split(' ').any(|public| public == name));
            let used = exporter.map_or(name, |(module, _)| module);
            let points_up = used == own || row_of(used).is_none_or(|row| row < own_row);
            let is_kept_apart = KEPT_APART.iter().any(|(part, other)| file.starts_with(part) && used == *other);
            assert!(points_up && !is_kept_apart, "{} uses {used}", file.display());
        }
    }
}
