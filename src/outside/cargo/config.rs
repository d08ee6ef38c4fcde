//! The caller's cargo configuration, cut down to where crates come from.

use crate::{Code, Error, Result, base::error::if_found};
use std::path::{Path, PathBuf};
use toml::{Table, Value};

/// These say how to reach a registry, and can't change what is built from a lock.
const REACHING_REGISTRIES: [&str; 6] = ["source", "registries", "registry", "credential-alias", "http", "net"];
const CHANGING_BUILDS: [&str; 7] = ["build", "target", "profile", "env", "patch", "paths", "unstable"];
const MAX_INCLUDE_DEPTH: usize = 8;

pub(super) fn callers_home() -> Option<PathBuf> {
    let named = std::env::var_os("CARGO_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
    std::path::absolute(named.or_else(|| Some(std::env::home_dir()?.join(".cargo")))?).ok()
}

/// The file that cargo reads in a `.cargo` directory.
pub(super) fn file_in(directory: &Path) -> Option<PathBuf> {
    ["config", "config.toml"].iter().map(|name| directory.join(name)).find(|path| path.is_file())
}

pub(super) fn read(path: &Path) -> Result<Table> {
    let text = if_found(fs_err::read_to_string(path))?.unwrap_or_default();
    // The parser's own message quotes the line, which may hold a token.
    text.parse().map_err(|error: toml::de::Error| {
        Error::new(Code::ToolFailed, format!("{} is not TOML: {}", path.display(), error.message()))
    })
}

/// From the cargo home, then above the store, then above the working directory; the last wins.
pub(super) fn for_registries(store: &Path) -> Result<Table> {
    // Cargo runs at the root so that it finds no configuration by itself. This one it would find.
    if let Some(path) = file_in(Path::new("/.cargo"))
        && let Some(key) = read(&path)?.keys().find(|key| CHANGING_BUILDS.contains(&key.as_str()))
    {
        return Err(Error::new(Code::ToolFailed, format!("[{key}] in {} would change every build", path.display()))
            .with_hint("Move it to a cargo home."));
    }
    let working = std::env::current_dir().unwrap_or_default();
    let above = [store, &working].into_iter().flat_map(|start| start.ancestors().collect::<Vec<_>>().into_iter().rev());
    let mut merged = Table::new();
    for path in callers_home()
        .into_iter()
        .chain(above.map(|folder| folder.join(".cargo")))
        .filter_map(|folder| file_in(&folder))
    {
        add_file(&mut merged, &path, 0)?;
    }
    Ok(merged)
}

fn add_file(merged: &mut Table, path: &Path, depth: usize) -> Result<()> {
    let mut table = read(path)?;
    let folder = path.parent().unwrap_or(path);
    for include in
        table.get("include").and_then(Value::as_array).into_iter().flatten().filter(|_| depth < MAX_INCLUDE_DEPTH)
    {
        if let Some(included) = include.get("path").unwrap_or(include).as_str() {
            add_file(merged, &folder.join(included), depth + 1)?;
        }
    }
    table.retain(|key, _| REACHING_REGISTRIES.contains(&key));
    merge(merged, table, folder.parent().unwrap_or(folder));
    Ok(())
}

fn merge(merged: &mut Table, table: Table, base: &Path) {
    for (key, value) in table {
        match (merged.entry(&key).or_insert(Table::new().into()), value) {
            (Value::Table(inner), Value::Table(table)) => merge(inner, table, base),
            (slot, Value::String(path))
                if matches!(&*key, "directory" | "local-registry" | "cainfo" | "proxy-cainfo") =>
            {
                *slot = base.join(path).to_string_lossy().into_owned().into();
            }
            (slot, value) => *slot = value,
        }
    }
}

/// What an offline build still needs: where the downloaded crates are, and no way to log in.
pub(super) fn without_secrets(config: &Table) -> Table {
    let mut config = config.clone();
    config.retain(|key, _| matches!(key, "source" | "registries"));
    for (_, registry) in config.get_mut("registries").and_then(Value::as_table_mut).into_iter().flatten() {
        if let Value::Table(registry) = registry {
            registry.retain(|key, _| matches!(key, "index" | "protocol"));
        }
    }
    config
}
