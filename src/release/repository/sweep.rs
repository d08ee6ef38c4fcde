//! Removes what no state needs any more. The state before the current one stays, since a host may still be reading it.
//!
//! Another job may be about to commit, so a file goes only if no later state can name it.

use super::{
    INDEX, METADATA, TARGETS,
    client::Published,
    lists::{self, Lists},
    publisher::Publisher,
};
use crate::{Result, Sha256};
use std::collections::HashSet;

/// The change has been made, so a failure here is only told.
pub(super) fn after_commit(publisher: &Publisher, before: &Published, lists: &Lists) {
    let sweep = || -> Result<()> {
        let place = &publisher.place;
        // A job that can still commit has started from the current state, and has a later version.
        let oldest_kept = before.versions.snapshot.min(lists.version);
        let is_superseded = |name: &String| match name.split_once('.') {
            Some((version, "targets.json" | "snapshot.json")) => {
                version.parse().is_ok_and(|version: u64| version < oldest_kept)
            }
            _ => false,
        };
        let names = place.list(METADATA)?.into_iter().map(|(name, _)| name);
        let mut paths: Vec<String> = names.filter(is_superseded).map(|name| format!("{METADATA}/{name}")).collect();
        let named = &lists::paths_of(&before.files) | &lists::paths_of(&lists.files);
        if place.patience().is_zero() {
            paths.extend(unnamed(publisher, &named)?);
        } else {
            // An index holds its version, and no release's number comes back, so these names are never used again.
            paths.extend(before.index.dropped.iter().filter(|path| is_ours(path) && !named.contains(*path)).cloned());
        }
        place.remove(&paths)
    };
    publisher.staging.borrow_mut().unconfirmed = None;
    publisher.warn(sweep().err().map(|error| format!("the change is made, but old files stay: {error}")));
}

/// The lists of a try that lost. If it only seemed to, they are the current ones.
pub(super) fn remove_lost_lists(publisher: &Publisher, current: &Published) {
    let unconfirmed = publisher.staging.borrow_mut().unconfirmed.take();
    if let Some((_, paths)) = unconfirmed.filter(|(version, _)| *version != current.versions.snapshot) {
        // What stays is for `repo prune`.
        _ = publisher.place.remove(&paths);
    }
}

/// The files that jobs have left without a commit, or that only earlier states named.
pub(super) fn unnamed(publisher: &Publisher, named: &HashSet<String>) -> Result<Vec<String>> {
    let place = &publisher.place;
    let listed = place.list(TARGETS)?.into_iter();
    let old = listed.filter(|(_, written)| written.elapsed().is_ok_and(|age| age >= place.patience()));
    Ok(old.map(|(name, _)| format!("{TARGETS}/{name}")).filter(|path| is_ours(path) && !named.contains(path)).collect())
}

fn is_ours(path: &str) -> bool {
    let name = path.strip_prefix(TARGETS).and_then(|rest| rest.strip_prefix('/')).filter(|name| !name.contains('/'));
    let (digest, rest) = name.unwrap_or_default().split_once('.').unwrap_or_default();
    digest.parse::<Sha256>().is_ok() && (rest == INDEX || rest.starts_with("release-"))
}
