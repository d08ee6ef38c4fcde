//! The CycloneDX list of what a build compiled. Like the manifest, it holds no time and no path.

use crate::{project::pin::Pin, source::lockfile::Lockfile};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

pub(super) const SBOM: &str = "sbom.cdx.json";

/// `dependencies` has a line for each package: its depth, `name vVERSION (origin)`, `|`, its licence.
pub(super) fn cyclonedx(pin: &Pin, dependencies: &str, lock: &Lockfile) -> Vec<u8> {
    let root = format!("{}@{}", pin.name, pin.revision);
    let mut components: BTreeMap<String, Value> = BTreeMap::new();
    let mut edges: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    let mut ancestors = vec![root.clone()];
    for line in dependencies.lines() {
        let (depth, rest) = line.split_at(line.find(|c: char| !c.is_ascii_digit()).unwrap_or(0));
        let (Ok(depth), Some((package, licence))) = (depth.parse::<usize>(), rest.rsplit_once('|')) else { continue };
        let [name, version, ..] = package.split(' ').collect::<Vec<_>>()[..] else { continue };
        let version = version.trim_start_matches('v');
        let purl = format!("pkg:cargo/{name}@{}", version.replace('+', "%2B"));
        let mut component =
            json!({ "type": "library", "bom-ref": purl, "name": name, "version": version, "purl": purl });
        let licence = licence.trim_end_matches("(*)").split('/').map(str::trim).collect::<Vec<_>>().join(" OR ");
        if !licence.is_empty() {
            component["licenses"] = json!([{ "expression": licence }]);
        }
        if let Some(checksum) = lock.checksum_of(name, version) {
            component["hashes"] = json!([{ "alg": "SHA-256", "content": checksum }]);
        }
        components.insert(purl.clone(), component);
        ancestors.truncate(depth + 1);
        edges.entry(ancestors[ancestors.len() - 1].clone()).or_default().insert(purl.clone());
        edges.entry(purl.clone()).or_default();
        ancestors.push(purl);
    }
    let document = json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": { "component": { "type": "application", "bom-ref": root, "name": pin.name, "version": pin.version } },
        "components": components.into_values().collect::<Vec<_>>(),
        "dependencies": edges.iter().map(|(from, to)| json!({ "ref": from, "dependsOn": to })).collect::<Vec<_>>(),
    });
    format!("{document:#}\n").into_bytes()
}
