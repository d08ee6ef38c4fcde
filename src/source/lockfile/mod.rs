//! `Cargo.lock`: repairing the members' versions, and proving that nothing else moved.

mod coverage;
mod manifests;
mod outside;

pub(crate) use coverage::{gaps, needed_raises};
pub(crate) use outside::OutsidePackage;

use super::tree::{Entry, Kind, Tree, TreePath, join};
use crate::{
    Code, Error, Result,
    base::{error::fail, wording::list},
};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt,
    ops::Range,
};
use toml::Spanned;

/// Packages of the tree whose locked version is behind their manifests'.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Raise {
    pub(crate) from: String,
    pub(crate) to: String,
    pub(crate) packages: Vec<String>,
}

impl Raise {
    pub(crate) fn reversed(&self) -> Self {
        Self { from: self.to.clone(), to: self.from.clone(), packages: self.packages.clone() }
    }
}

#[derive(Deserialize)]
struct Document {
    #[serde(default)]
    package: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: Spanned<String>,
    /// Only packages from outside have one.
    source: Option<String>,
    checksum: Option<String>,
    #[serde(default)]
    dependencies: Vec<Spanned<String>>,
}

impl Package {
    fn version(&self) -> &str {
        self.version.get_ref()
    }
}

impl fmt::Display for Package {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.name, self.version())
    }
}

pub(crate) struct Lockfile {
    by_name: HashMap<String, Vec<Package>>,
}

impl Lockfile {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        let invalid = |cause: &dyn fmt::Display| Error::new(Code::LockInvalid, format!("Cargo.lock: {cause}"));
        let document: Document =
            toml::from_str(str::from_utf8(bytes).map_err(|error| invalid(&error))?).map_err(|error| invalid(&error))?;
        let mut by_name: HashMap<String, Vec<Package>> = HashMap::new();
        for package in document.package {
            // Both become parts of paths.
            if [&package.name, package.version()].iter().any(|part| part.contains('/') || part.starts_with('.')) {
                return Err(invalid(&format!("{package} is not a package's name and version")));
            }
            by_name.entry(package.name.clone()).or_default().push(package);
        }
        Ok(Self { by_name })
    }

    /// How cargo's command line names a package of the tree, also where an outside one has its name.
    pub(crate) fn spec_of(&self, name: &str) -> Option<String> {
        self.named(name).find(|package| package.source.is_none()).map(|package| format!("{name}@{}", package.version()))
    }

    /// Those of the tree, each as `name@version`.
    pub(crate) fn own_packages(&self) -> impl Iterator<Item = String> {
        self.packages()
            .filter(|package| package.source.is_none())
            .map(|package| format!("{}@{}", package.name, package.version()))
    }

    fn packages(&self) -> impl Iterator<Item = &Package> {
        self.by_name.values().flatten()
    }

    fn named(&self, name: &str) -> impl Iterator<Item = &Package> {
        self.by_name.get(name).into_iter().flatten()
    }

    /// What `name`, `name version` or `name version (source)` means. Without a source, cargo
    /// prefers the package that has none.
    fn resolve(&self, reference: &str) -> Option<&Package> {
        let mut words = reference.splitn(3, ' ');
        let name = words.next()?;
        let version = words.next();
        let source = words.next().map(|source| source.trim_matches(['(', ')']));
        let has_source = |package: &Package, source: &str| {
            package.source.as_ref().is_some_and(|own| own.split('#').next() == source.split('#').next())
        };
        let fitting = self.named(name).filter(|package| version.is_none_or(|version| package.version() == version));
        fitting
            .filter(|package| source.is_none_or(|source| has_source(package, source)))
            .min_by_key(|package| package.source.is_some())
    }

    fn dependencies<'a>(&'a self, package: &'a Package) -> impl Iterator<Item = &'a Package> {
        package.dependencies.iter().filter_map(|reference| self.resolve(reference.get_ref()))
    }

    /// Every package with what it depends on. A member's own version is left out.
    fn graph(&self) -> BTreeMap<String, BTreeSet<String>> {
        let identity = |package: &Package| match &package.source {
            Some(source) => format!("{package} ({source}) {}", package.checksum.as_deref().unwrap_or_default()),
            None => package.name.clone(),
        };
        self.packages().map(|package| (identity(package), self.dependencies(package).map(identity).collect())).collect()
    }

    /// The packages that `next` adds or gives other dependencies.
    pub(crate) fn changed_in(&self, next: &Self) -> Vec<String> {
        let before = self.graph();
        let changed =
            next.graph().into_iter().filter(|(package, dependencies)| before.get(package) != Some(dependencies));
        changed.map(|(package, _)| package.split(" (").next().unwrap_or_default().to_owned()).collect()
    }

    /// The outside packages that `next` has replaced by another version, source or checksum.
    pub(crate) fn moved_in(&self, next: &Self) -> Vec<String> {
        let is_in = |package: &Package, lock: &Self| {
            lock.named(&package.name).any(|other| {
                (other.version(), &other.source, &other.checksum)
                    == (package.version(), &package.source, &package.checksum)
            })
        };
        let gone = self.packages().filter(|package| package.source.is_some() && !is_in(package, next));
        let successor = |old: &Package| {
            next.named(&old.name)
                .find(|new| new.source.is_some() && !is_in(new, self))
                .map(|new| format!("{old} to {}", new.version()))
        };
        let mut moved: Vec<String> = gone.filter_map(successor).collect();
        moved.sort();
        moved
    }
}

/// Edits only the bytes of the raised versions and of the references to them.
pub(crate) fn repair(bytes: &[u8], raises: &[Raise]) -> Result<Vec<u8>> {
    if raises.is_empty() {
        return Ok(bytes.to_vec());
    }
    let lock = Lockfile::parse(bytes)?;
    let by_package: HashMap<&str, &Raise> =
        raises.iter().flat_map(|raise| raise.packages.iter().map(move |name| (&**name, raise))).collect();
    let raise_of = |package: &Package| {
        by_package.get(&*package.name).filter(|raise| package.source.is_none() && package.version() == raise.from)
    };
    let mut edits: Vec<(Range<usize>, String)> = Vec::new();
    for package in lock.packages() {
        if let Some(raise) = raise_of(package) {
            edits.push((package.version.span(), raise.to.clone()));
        }
        for reference in package.dependencies.iter().filter(|reference| reference.get_ref().split(' ').count() == 2) {
            let Some(target) = lock.resolve(reference.get_ref()) else { continue };
            let is_overtaken = || {
                lock.named(&target.name)
                    .any(|member| raise_of(member).is_some_and(|raise| raise.to == target.version()))
            };
            let new = match (raise_of(target), &target.source) {
                (Some(raise), _) => format!("{} {}", target.name, raise.to),
                // The member now has this name and version too, and would capture the reference.
                (None, Some(source)) if is_overtaken() => {
                    format!("{target} ({})", source.split('#').next().unwrap_or(source))
                }
                _ => continue,
            };
            edits.push((reference.span(), new));
        }
    }
    edits.sort_by_key(|(span, _)| span.start);
    let mut repaired = Vec::with_capacity(bytes.len());
    let mut done = 0;
    for (span, text) in edits {
        repaired.extend(&bytes[done..span.start]);
        repaired.extend(toml::Value::from(text).to_string().bytes());
        done = span.end;
    }
    repaired.extend(&bytes[done..]);

    let moved = Lockfile::parse(&repaired)?.changed_in(&lock);
    if !moved.is_empty() {
        fail!(LockInvalid, "repairing Cargo.lock would move {}", list(moved));
    }
    Ok(repaired)
}

/// The lock of one workspace in a tree. A missing lock reads as empty.
pub(crate) struct LockfilePath {
    path: TreePath,
}

impl LockfilePath {
    pub(crate) fn of(workspace: &str) -> Result<Self> {
        Ok(Self { path: TreePath::new(join(workspace, "Cargo.lock"))? })
    }

    pub(crate) fn path(&self) -> &TreePath {
        &self.path
    }

    pub(crate) fn read(&self, tree: &Tree) -> Result<Vec<u8>> {
        Ok(tree.read(self.path.bytes())?.unwrap_or_default().into_owned())
    }

    pub(crate) fn parse(&self, tree: &Tree) -> Result<Lockfile> {
        Lockfile::parse(&self.read(tree)?)
    }

    pub(crate) fn replaced(&self, tree: &Tree, bytes: &[u8]) -> Result<Tree> {
        let mut tree = tree.clone();
        if self.read(&tree)? != bytes {
            let kind =
                tree.get(&self.path).map(|old| old.kind).filter(|kind| *kind != Kind::Link).unwrap_or(Kind::File);
            tree.insert(self.path.clone(), Entry::new(kind, bytes));
        }
        Ok(tree)
    }

    pub(crate) fn repaired(&self, tree: &Tree, raises: &[Raise]) -> Result<Tree> {
        self.replaced(tree, &repair(&self.read(tree)?, raises)?)
    }
}

#[cfg(test)]
mod tests;
