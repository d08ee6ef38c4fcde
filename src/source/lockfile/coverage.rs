//! Compares a lock with the workspace's manifests, without a network or a registry index.

use super::{Lockfile, Package, Raise, manifests};
use crate::source::tree::Tree;
use cargo_metadata::{Dependency, Package as Member};
use std::collections::{BTreeMap, HashSet};

fn locked<'a>(lock: &'a Lockfile, member: &Member) -> Option<&'a Package> {
    let version = member.version.to_string();
    lock.named(&member.name)
        .filter(|package| package.source.is_none())
        .min_by_key(|package| package.version() != version)
}

/// For the members, and for the other packages of `tree` that the lockfile holds.
pub(crate) fn needed_raises(lock: &Lockfile, members: &[Member], tree: &Tree) -> Vec<Raise> {
    let mut raises: BTreeMap<(String, String), Vec<String>> = BTreeMap::new();
    for member in members {
        let to = member.version.to_string();
        if let Some(stale) = locked(lock, member).filter(|package| package.version() != to) {
            raises.entry((stale.version().to_owned(), to)).or_default().push(member.name.to_string());
        }
    }
    let names: HashSet<&str> = members.iter().map(|member| member.name.as_str()).collect();
    let others: Vec<&Package> =
        lock.packages().filter(|package| package.source.is_none() && !names.contains(package.name.as_str())).collect();
    let found = if others.is_empty() { Vec::new() } else { manifests::packages_in(tree) };
    for package in others {
        let mut fitting: Vec<_> = found.iter().filter(|found| found.name == package.name).collect();
        // Of several with one name, a member's own dependency is meant.
        let paths: Vec<_> =
            members.iter().flat_map(|member| &member.dependencies).filter_map(|wanted| wanted.path.as_ref()).collect();
        if fitting.len() > 1 {
            fitting.retain(|found| paths.iter().any(|path| path.ends_with(&found.folder) && !found.folder.is_empty()));
        }
        if let [only] = fitting[..]
            && only.version != package.version()
        {
            raises.entry((package.version().to_owned(), only.version.clone())).or_default().push(package.name.clone());
        }
    }
    let raise = |((from, to), mut packages): ((String, String), Vec<String>)| {
        packages.sort();
        Raise { from, to, packages }
    };
    raises.into_iter().map(raise).collect()
}

/// Each way in which the members' dependencies and the lock's differ, in words.
pub(crate) fn gaps(lock: &Lockfile, members: &[Member]) -> Vec<String> {
    let mut gaps = Vec::new();
    for member in members {
        let Some(package) = locked(lock, member) else {
            gaps.push(format!("the member {} is not locked", member.name));
            continue;
        };
        for wanted in member
            .dependencies
            .iter()
            .filter(|wanted| !lock.dependencies(package).any(|found| satisfies(found, wanted)))
        {
            gaps.push(format!("{} needs {} {}, which is not locked for it", member.name, wanted.name, wanted.req));
        }
        for unused in lock
            .dependencies(package)
            .filter(|found| member.dependencies.iter().all(|wanted| wanted.name != found.name))
        {
            gaps.push(format!("{} does not need {unused}, which is locked for it", member.name));
        }
    }
    gaps
}

fn satisfies(found: &Package, wanted: &Dependency) -> bool {
    // Paths and git commits satisfy `*` even with a pre-release version.
    let is_from_registry = found.source.as_ref().is_some_and(|source| !source.starts_with("git+"));
    found.name == wanted.name
        && (!is_from_registry || found.version().parse().is_ok_and(|version| wanted.req.matches(&version)))
}
