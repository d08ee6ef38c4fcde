//! Lays the downloaded packages out in the build's directory.
//!
//! Each registry becomes a local one that holds only the locked crates. So the sandbox sees nothing
//! else of the caller's cargo home, no mirror's name gets into a path, and cargo unpacks each crate
//! anew after comparing it with its checksum.

use super::{Part, place::Place};
use crate::{
    Result, Sha256,
    base::{digest, error::fail, files},
    outside::{
        cargo::{Cargo, config, index},
        redact,
    },
    source::lockfile::{Lockfile, OutsidePackage},
};
use std::{
    collections::BTreeMap,
    io::Write,
    path::{Path, PathBuf},
};
use toml::{Table, Value};

const DEFAULT_REGISTRY: &str = "crates-io";
const MAX_REPLACEMENTS: usize = 16;

/// Gives the caller's own folders that stand in for a registry, which the sandbox must show.
pub(super) fn lay_out(
    cargo: &Cargo,
    upstream: &config::Upstream,
    lockfile: &Lockfile,
    place: &Place,
) -> Result<Vec<PathBuf>> {
    for part in [Part::Crates, Part::Registry, Part::Git] {
        files::reset_directory(&place.real(part))?;
    }
    copy_git_checkouts(&cargo.home().join("git"), &place.real(Part::Git))?;

    let by_registry = by_registry(lockfile);
    let is_locked = |address: &str| by_registry.keys().any(|locked| is_same(locked, address));
    let mut sources = without_remote_registries(table(&cargo.callers, "source"), is_locked);
    let vendored = sources.values().filter_map(|source| local_folder(source).map(PathBuf::from)).collect();
    let mut effective = table(&cargo.callers, "source");
    config::merge(&mut effective, table(&upstream.merged, "source"), "/".as_ref());

    for (address, packages) in &by_registry {
        let label = format!("{:.12}", Sha256::of(address));
        let known = if packages[0].is_from_default_registry() {
            Some(DEFAULT_REGISTRY.into())
        } else {
            source_name(&effective, address)
        };
        let name = known.unwrap_or_else(|| format!("locked-{label}"));
        if ends_in_local_folder(&effective, &name) {
            continue;
        }
        write_registry(&cargo.home().join("registry"), packages, &place.real(Part::Crates).join(&label))?;
        let local = format!("local-{label}");
        let folder = place.seen(Part::Crates).join(label).to_string_lossy().into_owned();
        let mut replaced = toml::toml! { replace-with = (local.as_str()) };
        if name != DEFAULT_REGISTRY {
            replaced.insert("registry".into(), (*address).into());
        }
        sources.insert(name, replaced.into());
        sources.insert(local, toml::toml! { local-registry = folder }.into());
    }
    let registries = locked_registries(&cargo.callers, is_locked);
    let config = Table::from_iter([("source".into(), sources.into()), ("registries".into(), registries.into())]);
    fs_err::write(place.real(Part::Config), config.to_string())?;
    Ok(vendored)
}

fn by_registry(lockfile: &Lockfile) -> BTreeMap<&str, Vec<OutsidePackage<'_>>> {
    let mut by_registry: BTreeMap<&str, Vec<OutsidePackage>> = BTreeMap::new();
    for package in lockfile.outside_packages().filter(|package| !package.source.starts_with("git+")) {
        by_registry.entry(package.source.trim_start_matches("registry+")).or_default().push(package);
    }
    by_registry
}

fn table(config: &Table, key: &str) -> Table {
    config.get(key).and_then(Value::as_table).cloned().unwrap_or_default()
}

fn is_same(one: &str, other: &str) -> bool {
    one.trim_end_matches('/') == other.trim_end_matches('/')
}

/// A mirror's address can hold a login anywhere. An address that the lockfile names is no secret.
fn without_remote_registries(mut sources: Table, is_locked: impl Fn(&str) -> bool) -> Table {
    sources.retain(|_, source| source.get("registry").and_then(Value::as_str).is_none_or(&is_locked));
    for (_, source) in sources.iter_mut() {
        if let Some(Value::String(address)) = source.get_mut("git") {
            *address = redact::without_secrets(address);
        }
    }
    sources
}

/// The caller's names for locked registries, by which manifests refer to them.
fn locked_registries(callers: &Table, is_locked: impl Fn(&str) -> bool) -> Table {
    let mut registries = config::registry_addresses(callers);
    for (variable, address) in
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
    {
        if let Some(name) = variable.strip_prefix("CARGO_REGISTRIES_").and_then(|rest| rest.strip_suffix("_INDEX")) {
            // A variable's name does not tell a dash from an underscore.
            for name in [name.to_lowercase(), name.to_lowercase().replace('_', "-")] {
                registries.insert(name, toml::toml! { index = (address.as_str()) }.into());
            }
        }
    }
    registries.retain(|_, registry| registry.get("index").and_then(Value::as_str).is_some_and(&is_locked));
    registries
}

fn source_name(sources: &Table, address: &str) -> Option<String> {
    let has_address =
        |source: &Value| source.get("registry").and_then(Value::as_str).is_some_and(|own| is_same(own, address));
    sources.iter().find(|(_, source)| has_address(source)).map(|(name, _)| name.clone())
}

fn local_folder(source: &Value) -> Option<&str> {
    source.get("directory").or_else(|| source.get("local-registry"))?.as_str()
}

fn ends_in_local_folder(sources: &Table, name: &str) -> bool {
    let replacements =
        std::iter::successors(sources.get(name), |source| sources.get(source.get("replace-with")?.as_str()?));
    replacements.take(MAX_REPLACEMENTS).last().and_then(local_folder).is_some()
}

/// Cargo looks a commit up in its database before it uses the checkout.
fn copy_git_checkouts(from: &Path, to: &Path) -> Result<()> {
    for checkouts in files::entries(&from.join("checkouts"))? {
        let name = checkouts.file_name().unwrap_or_default();
        files::copy_tree(&from.join("db").join(name), &to.join("db").join(name))?;
        files::copy_tree(&checkouts, &to.join("checkouts").join(name))?;
    }
    Ok(())
}

/// Index rows and archives are found by their checksum, whichever mirror they came from.
fn write_registry(downloads: &Path, packages: &[OutsidePackage], registry: &Path) -> Result<()> {
    let indexes = files::entries(&downloads.join("index"))?;
    let caches = files::entries(&downloads.join("cache"))?;
    for package in packages {
        let OutsidePackage { name, version, .. } = package;
        let checksum = package.checksum.unwrap_or_default();
        let has_checksum = |row: &Vec<u8>| memchr::memmem::find(row, checksum.as_bytes()).is_some();
        let Some(row) = indexes.iter().filter_map(|index| index::cached_row(index, name, version)).find(has_checksum)
        else {
            fail!(LockInvalid, "the registry has no {name} {version} with the locked checksum");
        };
        let index = registry.join("index").join(index::path_of(name));
        fs_err::create_dir_all(index.parent().unwrap_or(&index))?;
        fs_err::OpenOptions::new().append(true).create(true).open(index)?.write_all(&[&row[..], b"\n"].concat())?;

        // A crate that only another platform needs has not been downloaded.
        let file_name = format!("{name}-{version}.crate");
        let archives: Vec<PathBuf> =
            caches.iter().map(|cache| cache.join(&file_name)).filter(|path| path.exists()).collect();
        let is_right = |path: &&PathBuf| {
            let found = std::fs::File::open(path).and_then(|file| digest::sha256_of_file(&file));
            found.is_ok_and(|found| found.to_string() == checksum)
        };
        // Cargo refuses a wrong one by name, if the build needs it.
        if let Some(archive) = archives.iter().find(is_right).or(archives.first()) {
            fs_err::copy(archive, registry.join(file_name))?;
        }
    }
    Ok(())
}
