//! Finds a tree's Cargo workspace, by asking cargo.

mod executables;
mod settings;

use crate::{
    Code, Error, Result,
    base::{error::fail, files, names::Name, wording::list},
    outside::{
        cargo::{Access, Cargo, Toolchain, config},
        process,
    },
    project::pin::Build,
    source::{
        toolchain::Wanted,
        tree::{Tree, join},
    },
};
use cargo_metadata::{Metadata, Package, Target};
use std::{collections::BTreeSet, path::Path};

pub(crate) struct Workspace {
    /// Empty for the tree's root.
    pub(crate) folder: String,
    pub(crate) members: Vec<Package>,
    cargo: Cargo,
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
        let all: Vec<&str> = tree.manifest_folders().collect();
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
                let level: Vec<&str> = level.copied().collect();
                if let Some(name) = bins.first() {
                    let readable = level.iter().filter_map(|folder| Self::read(access, tree, folder, earlier).ok());
                    let fitting: Vec<Self> = readable.filter(|found| found.bins_named(name).next().is_some()).collect();
                    if let Ok([only]) = <[Self; 1]>::try_from(fitting) {
                        return Ok(only);
                    }
                }
                fail!(WorkspaceUnclear, "the source holds several workspaces: {}", list(level))
            }
            [first, ..] => Self::read(access, tree, first, earlier),
        }
    }

    fn read(access: Access, tree: &Tree, folder: &str, settings: &Build) -> Result<Self> {
        // Any cargo can read manifests, so pinning does not wait for a toolchain to download.
        let wanted = Wanted::of(tree, folder, settings.toolchain.as_ref()).unwrap_or_default();
        let toolchain = Toolchain::find(wanted.channel.as_deref(), false)
            .or_else(|error| Toolchain::callers().map_err(|_| error))?;
        let cargo = Cargo::new(access, toolchain)?;
        let ask = |tree: &Tree| {
            put_tree(&cargo, tree, folder)?;
            let mut metadata = cargo.in_workspace("metadata", folder);
            process::stdout_of(metadata.args(["--no-deps", "--format-version=1"]), b"", "reading the workspace")
        };
        let output = ask(&tree.outline()).or_else(|_| ask(tree))?;
        let metadata = parse(&output)?;
        // A member that carries a lock of its own is not the workspace.
        let root = metadata.workspace_root.strip_prefix(cargo.tree()).map(|root| root.as_str());
        match root {
            Ok(root) if root != folder => Self::read(access, tree, root, settings),
            Ok(_) => Ok(Self { folder: folder.to_owned(), members: metadata.packages, cargo }),
            Err(_) => {
                fail!(WorkspaceUnclear, "{} belongs to a workspace outside the source", join(folder, "Cargo.toml"))
            }
        }
    }

    /// The lockfile after cargo has added what the workspace needs, keeping what is locked where it can.
    pub(crate) fn resolve(&self, tree: &Tree) -> Result<Vec<u8>> {
        let cargo = &self.cargo;
        cargo.share_downloads()?;
        put_tree(cargo, tree, &self.folder)?;
        cargo.run(cargo.in_workspace("update", &self.folder).arg("--workspace"), "resolving the workspace")?;
        Ok(fs_err::read(cargo.tree().join(&self.folder).join("Cargo.lock"))?)
    }

    /// The names of the packages that have a build script. `with_outside` downloads all that the lock holds.
    pub(crate) fn with_build_script(&self, tree: &Tree, with_outside: bool) -> Result<BTreeSet<String>> {
        let mut packages = self.members.clone();
        if with_outside {
            let cargo = &self.cargo;
            cargo.share_downloads()?;
            put_tree(cargo, tree, &self.folder)?;
            let mut metadata = cargo.in_workspace("metadata", &self.folder);
            packages = parse(
                &cargo
                    .run(metadata.args(["--locked", "--all-features", "--format-version=1"]), "reading the packages")?,
            )?
            .packages;
        }
        let has_script = |package: &Package| package.targets.iter().any(Target::is_custom_build);
        Ok(packages.into_iter().filter(has_script).map(|package| package.name.to_string()).collect())
    }

    fn bins(&self) -> impl Iterator<Item = (&Package, &Target)> {
        self.members.iter().flat_map(|package| {
            package.targets.iter().filter(|target| target.is_bin()).map(move |target| (package, target))
        })
    }

    fn bins_named(&self, name: &str) -> impl Iterator<Item = (&Package, &Target)> {
        self.bins().filter(move |(_, bin)| bin.name == name)
    }
}

fn parse(metadata: &[u8]) -> Result<Metadata> {
    serde_json::from_slice(metadata).map_err(|error| Error::new(Code::ToolFailed, format!("cargo metadata: {error}")))
}

fn put_tree(cargo: &Cargo, tree: &Tree, workspace: &str) -> Result<()> {
    files::remove_tree(&cargo.tree())?;
    let (inside, _) = tree.split_off_outside_links();
    inside.write_to(&cargo.tree())?;
    cargo.follow(&config::Upstream::read(&cargo.tree(), workspace)?)
}
