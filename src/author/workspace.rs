//! Finds a tree's Cargo workspace and its executables, by asking cargo.

use crate::{
    Code, Error, Result,
    base::{
        error::fail,
        names::{Name, RelativePath},
        scratch::Scratch,
        wording::list,
    },
    outside::{
        cargo::{Access, Cargo, Toolchain},
        process,
    },
    project::pin::{Build, Executable},
    source::tree::{Entry, Kind, Tree, TreePath, join},
};
use cargo_metadata::{Metadata, Package, Target};
use std::path::Path;

pub(crate) struct Workspace {
    /// Empty for the tree's root.
    pub(crate) folder: String,
    pub(crate) members: Vec<Package>,
    cargo: Cargo,
    _scratch: Scratch,
}

impl Workspace {
    /// In the folder that was named, or that `earlier` settings name, or else the outermost one.
    pub(crate) fn find(
        access: Access,
        tree: &Tree,
        named: Option<&Path>,
        earlier: &Build,
        bins: &[Name],
    ) -> Result<Self> {
        let has = |folder: &str, name: &str| tree.lookup(join(folder, name)).is_some();
        let manifests = tree.paths().filter(|path| path.file_name() == b"Cargo.toml");
        let all: Vec<&str> =
            manifests.filter_map(|path| str::from_utf8(path.parents().next_back().unwrap_or_default()).ok()).collect();
        let mut folders: Vec<&str> =
            all.iter().copied().filter(|folder| folder.is_empty() || has(folder, "Cargo.lock")).collect();
        if folders.is_empty() {
            folders.clone_from(&all);
        }
        if let Some(named) = named {
            let Some(folder) = all.iter().find(|folder| Path::new(".").join(folder) == Path::new(".").join(named))
            else {
                fail!(
                    WorkspaceUnclear,
                    "{} holds no Cargo.toml; these do: {}",
                    named.display(),
                    list(folders.iter().take(20))
                );
            };
            return Self::read(access, tree, folder, earlier);
        }
        if !earlier.executables.is_empty() && has(earlier.workspace(), "Cargo.toml") {
            return Self::read(access, tree, earlier.workspace(), earlier);
        }
        let depth = |folder: &str| Path::new(folder).components().count();
        folders.sort_by_key(|folder| depth(folder));
        match folders[..] {
            [] => fail!(WorkspaceUnclear, "the source holds no Cargo.toml"),
            [first, second, ..] if depth(first) == depth(second) => {
                let level = folders.iter().filter(|folder| depth(folder) == depth(first));
                let has_bin =
                    |found: &Self| bins.first().is_some_and(|name| found.bins().any(|(_, bin)| bin.name == **name));
                let mut fitting = level
                    .clone()
                    .filter(|_| !bins.is_empty())
                    .filter_map(|folder| Self::read(access, tree, folder, earlier).ok())
                    .filter(has_bin);
                match (fitting.next(), fitting.next()) {
                    (Some(only), None) => Ok(only),
                    _ => fail!(WorkspaceUnclear, "the source holds several workspaces: {}", list(level)),
                }
            }
            [first, ..] => Self::read(access, tree, first, earlier),
        }
    }

    fn read(access: Access, tree: &Tree, folder: &str, settings: &Build) -> Result<Self> {
        // Any cargo can read manifests, so pinning does not wait for a toolchain to download.
        let toolchain = crate::source::toolchain::for_tree(tree, folder, settings.toolchain.as_deref(), false)
            .or_else(|error| Toolchain::callers().map_err(|_| error))?;
        let scratch = Scratch::temporary()?;
        let cargo = Cargo::new(access, toolchain, scratch.path().join("cargo"), folder)?;
        let ask = |tree: &Tree| {
            tree.write_to(&cargo.tree())?;
            let mut metadata = cargo.sealed();
            process::stdout_of(
                metadata
                    .args(["metadata", "--no-deps", "--format-version=1", "--manifest-path"])
                    .arg(cargo.manifest_path()),
                b"",
                "reading the workspace",
            )
        };
        let output = ask(&skeleton(tree)).or_else(|_| ask(tree))?;
        let metadata: Metadata = serde_json::from_slice(&output)
            .map_err(|error| Error::new(Code::ToolFailed, format!("cargo metadata: {error}")))?;
        // A member that carries a lock of its own is not the workspace.
        let root = metadata.workspace_root.strip_prefix(cargo.tree()).map(|root| root.as_str());
        match root {
            Ok(root) if root != folder => Self::read(access, tree, root, settings),
            Ok(_) => Ok(Self { folder: folder.to_owned(), members: metadata.packages, cargo, _scratch: scratch }),
            Err(_) => {
                fail!(WorkspaceUnclear, "{} belongs to a workspace outside the source", join(folder, "Cargo.toml"))
            }
        }
    }

    /// The lockfile after cargo has added what the workspace needs, keeping what is locked where it can.
    pub(super) fn resolve(&self, tree: &Tree) -> Result<Vec<u8>> {
        let cargo = &self.cargo;
        cargo.share_downloads()?;
        tree.write_to(&cargo.tree())?;
        let output = cargo.with_network(|update| {
            process::output(update.args(["update", "--workspace", "--manifest-path"]).arg(cargo.manifest_path()), b"")
        })?;
        if !output.status.success() {
            return Err(cargo.resolution_failure("resolving the workspace", &output.stderr));
        }
        Ok(fs_err::read(cargo.manifest_path().with_file_name("Cargo.lock"))?)
    }

    fn bins(&self) -> impl Iterator<Item = (&Package, &Target)> {
        self.members.iter().flat_map(|package| {
            package.targets.iter().filter(|target| target.is_bin()).map(move |target| (package, target))
        })
    }

    /// Fills in the workspace and the executables, and gives the main one's version.
    pub(super) fn choose_executables(
        &self,
        build: &mut Build,
        asked: &[Name],
        crate_name: Option<&str>,
    ) -> Result<String> {
        build.workspace = if self.folder.is_empty() { None } else { Some(self.folder.parse()?) };
        let choices = || list(self.bins().map(|(_, bin)| &bin.name).collect::<std::collections::BTreeSet<_>>());
        let mut names: Vec<Name> = if asked.is_empty() {
            build.executables.iter().map(|known| known.name.clone()).collect()
        } else {
            asked.to_vec()
        };
        if names.is_empty() {
            let default =
                if let [only] = &self.members[..] { only.default_run.as_deref().or(crate_name) } else { None };
            let Some((_, bin)) = self.bins().find(|(_, bin)| self.bins().count() == 1 || Some(&*bin.name) == default)
            else {
                fail!(ExecutableUnclear, "can't tell which executable to build; the choices are: {}", choices());
            };
            names.push(bin.name.parse()?);
        }
        let earlier = std::mem::take(&mut build.executables);
        let mut versions = Vec::new();
        for name in names {
            let known = earlier.iter().find(|known| known.name == name);
            let mut fitting: Vec<_> = self.bins().filter(|(_, bin)| bin.name == *name).collect();
            if let Some(known) = known.filter(|_| fitting.len() > 1) {
                fitting.retain(|(package, _)| *package.name == *known.package);
            }
            let [(package, bin)] = fitting[..] else {
                fail!(
                    ExecutableUnclear,
                    "expected one executable named {name}, found {}; the choices are: {}",
                    fitting.len(),
                    choices()
                );
            };
            for feature in &bin.required_features {
                let feature =
                    if feature.contains('/') { feature.clone() } else { format!("{}/{feature}", package.name) };
                if !build.features.contains(&feature) {
                    build.features.push(feature);
                }
            }
            let path =
                known.map_or_else(|| format!("bin/{name}").parse::<RelativePath>(), |known| Ok(known.path.clone()))?;
            build.executables.push(Executable { package: package.name.parse()?, name, path });
            versions.push(package.version.to_string());
        }
        Ok(versions.swap_remove(0))
    }
}

/// The manifests and configuration, and empty files where cargo finds targets by their names.
fn skeleton(tree: &Tree) -> Tree {
    let empty = Entry::new(Kind::File, []);
    let pick = |(path, entry): (&TreePath, &Entry)| {
        let name = path.file_name();
        let mut above = path.bytes().rsplit(|&byte| byte == b'/').skip(1);
        let folder = above.next().unwrap_or_default();
        if entry.kind == Kind::Link || folder == b".cargo" || matches!(name, b"Cargo.toml" | b"Cargo.lock") {
            return Some((path.clone(), entry.clone()));
        }
        let is_target = matches!(name, b"lib.rs" | b"main.rs" | b"build.rs")
            || (name.ends_with(b".rs") && matches!(folder, b"bin" | b"tests" | b"examples" | b"benches"));
        is_target.then(|| (path.clone(), empty.clone()))
    };
    tree.iter().filter_map(pick).collect()
}
