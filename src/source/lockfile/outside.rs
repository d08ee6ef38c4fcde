//! The packages of a lockfile that come from registries and git repositories.

use super::{Lockfile, Package};
use std::collections::{BTreeMap, HashMap, HashSet};

pub(crate) struct OutsidePackage<'a> {
    pub(crate) name: &'a str,
    pub(crate) version: &'a str,
    pub(crate) source: &'a str,
    /// Only a registry's packages have one.
    pub(crate) checksum: Option<&'a str>,
}

impl OutsidePackage<'_> {
    pub(crate) fn is_from_default_registry(&self) -> bool {
        self.source.ends_with("/rust-lang/crates.io-index")
    }
}

fn id(package: &Package) -> String {
    format!("{}@{}", package.name, package.version())
}

impl Lockfile {
    pub(crate) fn outside_packages(&self) -> impl Iterator<Item = OutsidePackage<'_>> {
        self.packages().filter_map(|package| {
            let source = package.source.as_deref()?;
            Some(OutsidePackage {
                name: &package.name,
                version: package.version(),
                source,
                checksum: package.checksum.as_deref(),
            })
        })
    }

    /// For each `name@version` from outside, text that tells its content from any other: a commit or a checksum.
    pub(crate) fn contents(&self) -> BTreeMap<String, String> {
        let mut contents: BTreeMap<String, String> = BTreeMap::new();
        for OutsidePackage { name, version, source, checksum } in self.outside_packages() {
            *contents.entry(format!("{name}@{version}")).or_default() +=
                &format!("{source} {} ", checksum.unwrap_or_default());
        }
        contents
    }

    /// Those packages, each as `name@version`, and all that depend on one of them.
    pub(crate) fn with_dependents(&self, mut pending: Vec<String>) -> HashSet<String> {
        let mut dependents: HashMap<String, Vec<String>> = HashMap::new();
        for package in self.packages() {
            for dependency in self.dependencies(package) {
                dependents.entry(id(dependency)).or_default().push(id(package));
            }
        }
        let mut found = HashSet::new();
        while let Some(package) = pending.pop() {
            pending.extend(dependents.remove(&package).unwrap_or_default());
            found.insert(package);
        }
        found
    }
}
