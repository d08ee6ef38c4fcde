//! Cargo's configuration files: the caller's, cut down to where crates come from, and upstream's.

use crate::{
    Code, Error, Result,
    base::{error::if_found, input},
};
use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};
use toml::{Table, Value};

/// These say how to reach a registry, and can't change what is built from a lock.
const REACHING_REGISTRIES: [&str; 6] = ["source", "registries", "registry", "credential-alias", "http", "net"];
const CHANGING_BUILDS: [&str; 7] = ["build", "target", "profile", "env", "patch", "paths", "unstable"];
const MAX_FILES: usize = 64;
const MAX_FILE_BYTES: u64 = input::MIB;

/// These decide which packages a workspace needs, and none of them can name a program to run.
const CHOOSING_PACKAGES: [&str; 5] = ["source", "patch", "resolver", "net", "unstable"];

pub(crate) fn callers_home() -> Option<PathBuf> {
    let named = std::env::var_os("CARGO_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
    std::path::absolute(named.or_else(|| Some(std::env::home_dir()?.join(".cargo")))?).ok()
}

/// The file that cargo reads in a `.cargo` directory.
fn file_in(directory: &Path) -> Option<PathBuf> {
    ["config", "config.toml"].iter().map(|name| directory.join(name)).find(|path| path.is_file())
}

fn read(path: &Path) -> Result<Table> {
    let bytes = input::read_file(path, MAX_FILE_BYTES)?;
    let text = String::from_utf8_lossy(&bytes);
    // The parser's own message quotes the line, which may hold a token.
    text.parse().map_err(|error: toml::de::Error| {
        Error::new(Code::ToolFailed, format!("{} is not TOML: {}", path.display(), error.message()))
    })
}

/// From the cargo home, then above the store, then above the working directory; the last wins.
pub(super) fn of_caller(store: &Path) -> Result<Table> {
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
        Includes::below("/".as_ref())?.add(&mut merged, &path)?;
    }
    merged.retain(|key, _| REACHING_REGISTRIES.contains(&key));
    Ok(merged)
}

/// The configuration that a source tree brings for its workspace.
#[derive(Default)]
pub(crate) struct Upstream {
    /// Paths in the tree, outermost first, which is the order in which `--config` must get them.
    pub(crate) files: Vec<PathBuf>,
    /// All of them as one, with the paths of sources made absolute.
    pub(crate) merged: Table,
    /// The program around rustc: a name, or a path in the tree if it holds a slash.
    pub(crate) wrapper: Option<String>,
}

impl Upstream {
    pub(crate) fn read(tree: &Path, workspace: &str) -> Result<Self> {
        let mut upstream = Self::default();
        for folder in super::folders_up(workspace).collect::<Vec<_>>().into_iter().rev() {
            let base = tree.join(folder);
            let Some(file) = file_in(&base.join(".cargo")) else { continue };
            let mut own = Table::new();
            Includes::below(tree)?.add(&mut own, &file)?;
            if let Some(program) = own.get("build").and_then(|build| build.get("rustc-wrapper")?.as_str()) {
                let is_in_tree = program.contains('/') && !program.starts_with('/');
                let program = if is_in_tree { format!("./{folder}/{program}") } else { program.to_owned() };
                upstream.wrapper = Some(program).filter(|program| !program.is_empty());
            }
            merge(&mut upstream.merged, own, &base);
            upstream.files.push(file.strip_prefix(tree).expect("it lies in the tree").to_owned());
        }
        Ok(upstream)
    }

    pub(crate) fn target_folder(&self) -> Option<&Path> {
        self.merged.get("build")?.get("target-dir")?.as_str().map(Path::new)
    }

    pub(crate) fn chooses_target(&self) -> bool {
        self.merged.get("build").is_some_and(|build| build.get("target").is_some())
    }
}

/// The caller's registries and logins, with what upstream says about packages.
pub(super) fn for_downloads(callers: &Table, upstream: &Upstream) -> Table {
    let root = Path::new("/");
    // The caller's address for a registry wins, so that upstream can't send its token elsewhere.
    let mut config = Table::from_iter([("registries".into(), registry_addresses(&upstream.merged).into())]);
    merge(&mut config, callers.clone(), root);
    let mut choices = upstream.merged.clone();
    choices.retain(|key, _| CHOOSING_PACKAGES.contains(&key));
    merge(&mut config, choices, root);
    config
}

/// The `[registries]` of a configuration, without any way to log in.
pub(crate) fn registry_addresses(config: &Table) -> Table {
    let mut registries = config.get("registries").and_then(Value::as_table).cloned().unwrap_or_default();
    for registry in registries.iter_mut().filter_map(|(_, registry)| registry.as_table_mut()) {
        registry.retain(|key, _| matches!(key, "index" | "protocol"));
    }
    registries
}

/// Reads one configuration file with all that it includes.
struct Includes {
    /// A file outside this is passed over. Upstream's cargo could not see it in the sandbox either.
    root: PathBuf,
    seen: HashSet<PathBuf>,
}

impl Includes {
    fn below(root: &Path) -> Result<Self> {
        Ok(Self { root: if_found(fs_err::canonicalize(root))?.unwrap_or(root.into()), seen: HashSet::new() })
    }

    fn add(&mut self, merged: &mut Table, path: &Path) -> Result<()> {
        let Ok(real) = path.canonicalize() else { return Ok(()) };
        if !real.starts_with(&self.root) || !real.is_file() || !self.seen.insert(real) {
            return Ok(());
        }
        if self.seen.len() > MAX_FILES {
            return Err(Error::over_limit("a cargo configuration", MAX_FILES as u64, "included files"));
        }
        let table = read(path)?;
        let folder = path.parent().unwrap_or(path);
        for include in table.get("include").and_then(Value::as_array).into_iter().flatten() {
            if let Some(included) = include.get("path").unwrap_or(include).as_str() {
                self.add(merged, &folder.join(included))?;
            }
        }
        merge(merged, table, folder.parent().unwrap_or(folder));
        Ok(())
    }
}

/// Lays `table` over `merged`. Its relative paths start at `base`.
pub(crate) fn merge(merged: &mut Table, table: Table, base: &Path) {
    for (key, value) in table {
        let is_path =
            matches!(&*key, "directory" | "local-registry" | "path" | "cainfo" | "proxy-cainfo" | "target-dir");
        match (merged.entry(&key).or_insert(Table::new().into()), value) {
            (Value::Table(inner), Value::Table(table)) => merge(inner, table, base),
            (slot, Value::String(path)) if is_path => *slot = base.join(path).to_string_lossy().into_owned().into(),
            (slot, value) => *slot = value,
        }
    }
}
