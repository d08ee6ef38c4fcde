//! Finds a tree's Cargo workspace and its executables, by asking cargo.

use crate::{
    Code, Error, Result,
    base::{
        error::fail,
        files,
        names::{Name, RelativePath},
        wording::list,
    },
    outside::{
        cargo::{Access, Cargo, Toolchain, config},
        process,
    },
    project::pin::{Build, Executable},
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
    pub(super) fn resolve(&self, tree: &Tree) -> Result<Vec<u8>> {
        let cargo = &self.cargo;
        cargo.share_downloads()?;
        put_tree(cargo, tree, &self.folder)?;
        cargo.run(cargo.in_workspace("update", &self.folder).arg("--workspace"), "resolving the workspace")?;
        Ok(fs_err::read(cargo.tree().join(&self.folder).join("Cargo.lock"))?)
    }

    /// The names of the packages that have a build script. `with_outside` downloads all that the lock holds.
    pub(super) fn with_build_script(&self, tree: &Tree, with_outside: bool) -> Result<BTreeSet<String>> {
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

    /// Refuses an executable, a profile or a feature that cargo would not know.
    pub(super) fn check_settings(&self, build: &Build, tree: &Tree) -> Result<()> {
        let manifest = tree.read(join(&self.folder, "Cargo.toml"))?.unwrap_or_default();
        let manifest = String::from_utf8_lossy(&manifest).parse::<toml::Table>().unwrap_or_default();
        let configured = config::Upstream::read(&self.cargo.tree(), &self.folder)?.merged;
        let profile = build.profile();
        let is_defined = [manifest, configured]
            .iter()
            .any(|table| table.get("profile").is_some_and(|all| all.get(profile).is_some()));
        let is_by_variable = build.env.keys().any(|name| name.starts_with("CARGO_PROFILE_"));
        if !is_defined && !is_by_variable && !["dev", "release", "test", "bench"].contains(&profile) {
            fail!(PinInvalid, "the source has no profile {profile}");
        }
        for Executable { name, package, .. } in &build.executables {
            if !self.bins().any(|(member, bin)| **member.name == **package && bin.name == **name) {
                fail!(ExecutableUnclear, "the source has no executable {name} in a package {package}");
            }
        }
        let is_built =
            |member: &&Package| build.executables.iter().any(|executable| *executable.package == **member.name);
        for feature in
            build.features.iter().flat_map(|features| features.split([' ', ','])).filter(|name| !name.is_empty())
        {
            let is_known = match feature.split_once('/') {
                None => self.members.iter().filter(is_built).any(|member| member.features.contains_key(feature)),
                // Only the resolver knows the features of a package from outside.
                Some((package, own)) => self
                    .members
                    .iter()
                    .filter(|member| **member.name == *package)
                    .all(|member| member.features.contains_key(own)),
            };
            if !is_known {
                fail!(PinInvalid, "the source has no feature {feature}");
            }
        }
        Ok(())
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
        let choices = || list(self.bins().map(|(_, bin)| &bin.name).collect::<BTreeSet<_>>());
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

fn parse(metadata: &[u8]) -> Result<Metadata> {
    serde_json::from_slice(metadata).map_err(|error| Error::new(Code::ToolFailed, format!("cargo metadata: {error}")))
}

fn put_tree(cargo: &Cargo, tree: &Tree, workspace: &str) -> Result<()> {
    files::remove_tree(&cargo.tree())?;
    let (inside, _) = tree.split_off_outside_links();
    inside.write_to(&cargo.tree())?;
    cargo.follow(&config::Upstream::read(&cargo.tree(), workspace)?)
}
