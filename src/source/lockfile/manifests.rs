//! The names and versions of all packages in a tree. Cargo lists only a workspace's members.

use crate::source::tree::{Tree, join};
use std::path::Path;
use toml::{Table, Value};

pub(super) struct Found {
    pub(super) folder: String,
    pub(super) name: String,
    pub(super) version: String,
}

/// Passes over manifests that can't be read, as test data often can't.
pub(super) fn packages_in(tree: &Tree) -> Vec<Found> {
    let manifest = |folder: &str| -> Option<Table> {
        str::from_utf8(&tree.read(join(folder, "Cargo.toml")).ok()??).ok()?.parse().ok()
    };
    let inherited_version = |folder: &str| {
        let root = Path::new(folder).ancestors().find_map(|above| manifest(above.to_str()?)?.remove("workspace"))?;
        Some(root.get("package")?.get("version")?.as_str()?.to_owned())
    };
    let package = |folder: &str| {
        let package = manifest(folder)?.remove("package")?;
        let version = match package.get("version") {
            None => "0.0.0".to_owned(),
            Some(Value::String(version)) => version.clone(),
            Some(_) => inherited_version(folder)?,
        };
        Some(Found { folder: folder.into(), name: package.get("name")?.as_str()?.into(), version })
    };
    tree.manifest_folders().filter_map(package).collect()
}
