//! Carries a pin's series to another revision.

use super::{Material, Member, PatchReport, Request, settle::EarlierAdditions};
use crate::{
    Code, Error, Result,
    author::upstream,
    base::{names::RelativePath, wording::list},
    project::Recipe,
    source::{
        fetch::Fetcher,
        lockfile::LockfilePath,
        patch::{self, Carried, Outcome, Patch},
        tree::Tree,
    },
};
use std::{sync::OnceLock, thread};

pub(super) fn carry_forward(
    fetcher: &Fetcher,
    recipe: Recipe,
    dropped: &[RelativePath],
    sources: &[String],
    request: &Request,
    reports: &mut Vec<PatchReport>,
) -> Result<Material> {
    let wanted = &request.revision;
    let pin = recipe.pin();
    // The old tree is most often in the cache, and is checked there while the new one arrives.
    let cached = OnceLock::new();
    let old_tree = || {
        cached
            .get_or_init(|| fetcher.cached(pin.source.tree))
            .clone()
            .map_or_else(|| Ok(pin.upstream(fetcher)?.tree), Ok)
    };
    let upstream = thread::scope(|scope| {
        _ = thread::Builder::new().spawn_scoped(scope, || cached.get_or_init(|| fetcher.cached(pin.source.tree)));
        upstream::other_revision(fetcher, pin, old_tree, sources, wanted, &request.skipped_submodules)
    })?;
    let old_tree: Tree = old_tree()?;

    let mut has_conflict = false;
    let mut series = Vec::new();
    let mut carrier = patch::Carrier::between(&old_tree, &upstream.tree);
    for (patch, entry) in recipe.series().iter().zip(&pin.patches) {
        if dropped.contains(&entry.file) {
            carrier.skip(patch)?;
            continue;
        }
        let onto = carrier.tree().clone();
        let Carried { tree, outcome, conflicts } = carrier.carry(patch)?;
        reports.push(PatchReport { patch: patch.name.clone(), status: outcome, conflicts });
        has_conflict |= outcome == Outcome::Conflict;
        if !has_conflict && outcome != Outcome::AlreadyUpstream {
            series.push(Member { patch: refreshed(patch, &onto, &tree)?, file: Some(entry.file.clone()) });
        }
    }
    if has_conflict {
        let failed = reports.iter().filter(|report| report.status == Outcome::Conflict);
        let message = format!("in conflict with {wanted}: {}", list(failed.map(|report| &report.patch)));
        let source = if sources.is_empty() { "" } else { " --source S" };
        let checkout = format!("gateway-install checkout --sdk-rev {wanted} --like {}{source} DIR", pin.label());
        return Err(Error::new(Code::PatchConflict, message).with_hint(format!("Resolve it with git in `{checkout}`.")));
    }
    let earlier_additions = old_additions(&recipe, &old_tree)?;
    Ok(Material { template: Some(recipe.file), upstream, series, earlier_additions })
}

/// The patch that leads from `before` to `after`, which is the old one if that still does.
fn refreshed(patch: &Patch, before: &Tree, after: &Tree) -> Result<Patch> {
    if patch.apply(before).is_ok_and(|applied| applied == *after) {
        return Ok(patch.clone());
    }
    patch::describe_change(&patch.name, patch.preamble(), before, after)
}

fn old_additions(recipe: &Recipe, old_tree: &Tree) -> Result<Option<EarlierAdditions>> {
    let Some(patch) = recipe.lockfile_patch().cloned() else { return Ok(None) };
    let pin = recipe.pin();
    let patched = patch::apply_series(old_tree, recipe.series())?;
    let written_for = LockfilePath::of(pin.build.workspace())?.repaired(&patched, &pin.lock.raises)?;
    Ok(Some(EarlierAdditions::OtherRevision { patch, written_for }))
}
