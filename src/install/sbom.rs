//! The CycloneDX list of what a build compiled. Like the manifest, it holds no time and no path.

use crate::{
    Sha256,
    compile::Built,
    outside::redact,
    project::pin::Pin,
    source::lockfile::{Lockfile, OutsidePackage},
    verifier::manifest::BUILD_SCRIPT_PROPERTY,
};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet, HashMap};

pub(super) fn cyclonedx(pin: &Pin, built: &Built, lockfile: &Lockfile) -> Vec<u8> {
    let mut locked: HashMap<(&str, &str), Vec<OutsidePackage>> = HashMap::new();
    for package in lockfile.outside_packages() {
        locked.entry((package.name, package.version)).or_default().push(package);
    }
    let root = format!("{}@{}", pin.name, pin.revision);
    let mut components: BTreeMap<String, Value> = BTreeMap::new();
    let mut edges: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    let mut ancestors = vec![root.clone()];
    // Each line has a depth, `name vVERSION (origin)`, `|` and a licence.
    for line in built.dependencies.lines() {
        let (depth, rest) = line.split_at(line.find(|c: char| !c.is_ascii_digit()).unwrap_or(0));
        let (Ok(depth), Some((package, licence))) = (depth.parse::<usize>(), rest.rsplit_once('|')) else { continue };
        let [name, version, ..] = package.split(' ').collect::<Vec<_>>()[..] else { continue };
        let version = version.trim_start_matches('v');
        let outside =
            locked.get(&(name, version)).into_iter().flatten().find(|candidate| is_shown_as(candidate, package));
        let has_script = built.with_build_script.contains(&format!("{name}@{version}"));
        let (purl, component) = component(name, version, outside, licence, has_script);
        components.insert(purl.clone(), component);
        ancestors.truncate(depth + 1);
        edges.entry(ancestors[ancestors.len() - 1].clone()).or_default().insert(purl.clone());
        edges.entry(purl.clone()).or_default();
        ancestors.push(purl);
    }
    let mut document = json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": { "component": { "type": "application", "bom-ref": root, "name": pin.name, "version": pin.version } },
        "components": components.into_values().collect::<Vec<_>>(),
        "dependencies": edges.iter().map(|(from, to)| json!({ "ref": from, "dependsOn": to })).collect::<Vec<_>>(),
    });
    document["serialNumber"] = serial_number(Sha256::of(format!("{}{document}", pin.patched.tree))).into();
    format!("{document:#}\n").into_bytes()
}

/// Cargo shows the tree's own packages with their folder, and one from git with the start of its commit.
fn is_shown_as(package: &OutsidePackage, shown: &str) -> bool {
    let shown_commit = shown.rsplit_once('#').map(|(_, commit)| commit.trim_end_matches(')'));
    match package.source.strip_prefix("git+").and_then(|source| source.rsplit_once('#')) {
        _ if shown.contains(" (/") => false,
        Some((_, commit)) => shown_commit.is_some_and(|start| commit.starts_with(start)),
        None => shown_commit.is_none(),
    }
}

/// A plain `pkg:cargo` name stands for what the default registry published, so nothing else may have one.
fn component(
    name: &str,
    version: &str,
    outside: Option<&OutsidePackage>,
    licence: &str,
    has_script: bool,
) -> (String, Value) {
    let id = format!("{name}@{}", escaped(version));
    let (origin, purl) = match outside.map(|package| package.source.split_once('+').unwrap_or_default()) {
        None => ("source-tree", format!("pkg:generic/{id}")),
        Some(("git", source)) => {
            let repository = redact::without_secrets(source.split(['?', '#']).next().unwrap_or(source));
            let commit = source.rsplit('#').next().unwrap_or_default();
            ("git", format!("pkg:cargo/{id}?vcs_url={}", escaped(&format!("git+{repository}@{commit}"))))
        }
        Some(_) if outside.is_some_and(OutsidePackage::is_from_default_registry) => {
            ("registry", format!("pkg:cargo/{id}"))
        }
        Some((_, index)) => {
            ("registry", format!("pkg:cargo/{id}?repository_url={}", escaped(&redact::without_secrets(index))))
        }
    };
    let mut component = json!({
        "type": "library", "bom-ref": purl, "name": name, "version": version, "purl": purl,
        "properties": [{ "name": "gateway-install:origin", "value": origin }, { "name": BUILD_SCRIPT_PROPERTY, "value": has_script.to_string() }],
    });
    let licence = licence.trim_end_matches("(*)").split('/').map(str::trim).collect::<Vec<_>>().join(" OR ");
    if !licence.is_empty() {
        component["licenses"] = json!([{ "expression": licence }]);
    }
    if let Some(checksum) = outside.and_then(|package| package.checksum) {
        component["hashes"] = json!([{ "alg": "SHA-256", "content": checksum }]);
    }
    (purl, component)
}

fn escaped(text: &str) -> String {
    let escape = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b".-_~:".contains(&byte) {
            char::from(byte).into()
        } else {
            format!("%{byte:02X}")
        }
    };
    text.bytes().map(escape).collect()
}

/// A name-based UUID, so that the same build has the same one.
fn serial_number(digest: Sha256) -> String {
    let hex = digest.to_string();
    format!("urn:uuid:{}-{}-5{}-8{}-{}", &hex[..8], &hex[8..12], &hex[12..15], &hex[15..18], &hex[18..30])
}
