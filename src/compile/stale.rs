//! What cargo would wrongly take as fresh once the tree has changed.
//!
//! Cargo follows the files that rustc reads and those that a build script declares. A macro that
//! reads a folder, a script that declares too little, and what a script left in its `OUT_DIR`
//! escape it. So a package is cleaned whole when more than its Rust source changes.

use crate::{
    Result,
    base::{error::if_found, files::remove_tree},
    outside::cargo::Cargo,
    source::{lockfile::Lockfile, tree::Tree},
};
use std::{
    collections::{BTreeSet, HashMap},
    io::Write,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

/// The packages to clean. They are on disk before the tree changes, so a kill can't lose them.
pub(super) struct Stale {
    record: PathBuf,
    packages: BTreeSet<String>,
}

pub(super) fn sync_tree(tree: &Tree, cargo: &Cargo, target: &Path) -> Result<Stale> {
    let root = cargo.tree();
    let record = cargo.home.join("stale-packages");
    let mut packages: BTreeSet<String> =
        if_found(fs_err::read_to_string(&record))?.unwrap_or_default().lines().map(String::from).collect();
    let difference = tree.compare(&root)?;
    if target.exists() {
        let mut manifests = HashMap::new();
        for (path, is_edit) in difference.paths() {
            for folder in path.ancestors().skip(1) {
                if let Some(package) = manifests.entry(folder).or_insert_with(|| Package::in_folder(tree, folder)) {
                    packages.extend(
                        package
                            .is_upset_by(path.strip_prefix(folder).unwrap_or(path), is_edit)
                            .then(|| package.name.clone()),
                    );
                    break;
                }
            }
        }
        remember(&record, &packages)?;
        drop_unfinished_script_output(target, 0)?;
    }
    difference.apply()?;
    Ok(Stale { record, packages })
}

impl Stale {
    pub(super) fn clean(self, lock: &Lockfile, clean: impl FnOnce(&BTreeSet<String>) -> Result<()>) -> Result<()> {
        // Cargo can't clean a package outside the lock. It may come back, with its old output.
        let (now, later): (BTreeSet<String>, _) =
            self.packages.into_iter().partition(|name| lock.spec_of(name).is_some());
        if !now.is_empty() {
            clean(&now)?;
            remember(&self.record, &later)?;
        }
        Ok(())
    }
}

fn remember(record: &Path, packages: &BTreeSet<String>) -> Result<()> {
    crate::store::write_atomically(record, |draft| {
        Ok(packages.iter().try_for_each(|name| writeln!(draft, "{name}"))?)
    })
}

struct Package {
    name: String,
    script: Option<PathBuf>,
}

impl Package {
    fn in_folder(tree: &Tree, folder: &Path) -> Option<Self> {
        let read = |name: &str| tree.read(folder.join(name).as_os_str().as_bytes()).ok().flatten();
        let manifest: toml::Table = str::from_utf8(&read("Cargo.toml")?).ok()?.parse().ok()?;
        let package = manifest.get("package")?;
        let script = package.get("build").and_then(toml::Value::as_str).unwrap_or("build.rs");
        Some(Self { name: package.get("name")?.as_str()?.to_owned(), script: read(script).map(|_| script.into()) })
    }

    fn is_upset_by(&self, path: &Path, is_edit: bool) -> bool {
        if path.extension().is_some_and(|extension| extension == "rs") {
            return self.script.as_ref().is_some_and(|script| !is_edit || path == script);
        }
        !matches!(path.to_str(), Some("Cargo.toml" | "Cargo.lock"))
    }
}

/// A killed build script leaves half of its output, and many skip what they find already there.
fn drop_unfinished_script_output(folder: &Path, depth: usize) -> Result<()> {
    let modified = |name: &str| std::fs::metadata(folder.join(name)).and_then(|metadata| metadata.modified()).ok();
    if let Some(started) = modified("invoked.timestamp") {
        // Cargo dates `output` at the script's start once the script has succeeded.
        if modified("out").is_some() && modified("output").is_none_or(|finished| finished < started) {
            remove_tree(folder)?;
        }
        return Ok(());
    }
    for entry in fs_err::read_dir(folder)?.filter(|_| depth < 4) {
        let entry = entry?;
        if entry.file_type()?.is_dir() && !matches!(entry.file_name().as_bytes(), b"deps" | b".fingerprint") {
            drop_unfinished_script_output(&entry.path(), depth + 1)?;
        }
    }
    Ok(())
}
