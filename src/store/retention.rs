//! Which artifacts `gc` keeps even though nothing uses them.

use super::{Revocations, Subscription, subscription::Flaw};
use crate::{
    Expect, Result, Store,
    verifier::store::{ArtifactId, History},
};
use std::collections::HashMap;

const LAST_GOOD: &str = "the last good build";

type Kept = HashMap<ArtifactId, &'static str>;

/// Each artifact to keep, with the first reason that applies. `ids` has the most recently current first.
pub(super) fn kept(store: &Store, ids: &[ArtifactId], keep: usize) -> Result<Kept> {
    let revocations = Revocations::read(store)?;
    let subscription = Subscription::read(store)?;
    let failed = subscription
        .iter()
        .flat_map(|subscription| &subscription.failed)
        .filter(|failure| failure.code == Flaw::CannotStart);
    // Such an artifact is not going to become current, so it takes none of the places.
    let is_out = |id: &ArtifactId| revocations.find(id).is_some() || failed.clone().any(|failure| failure.is_of(id));
    let mut kept = by_place(store, ids, keep, &is_out)?;

    let passed = subscription.as_ref().and_then(|subscription| subscription.last_good.as_ref());
    if let Some(id) = passed.map(|passed| &passed.artifact).filter(|id| !is_out(id)) {
        kept.entry(id.clone()).or_insert(LAST_GOOD);
    }
    // What is kept may be revoked or damaged. Only a run that would remove something pays for hashing.
    if ids.iter().any(|id| !kept.contains_key(id) && !is_out(id)) {
        let mut usable = store.in_fallback_order()?;
        usable.retain(|id| !is_out(id));
        usable.sort_by_key(|id| !kept.contains_key(id));
        if let Some(id) = usable.into_iter().find(|id| store.verify_installed(id, &Expect::new()).is_ok()) {
            kept.entry(id).or_insert(LAST_GOOD);
        }
    }
    Ok(kept)
}

fn by_place(store: &Store, ids: &[ArtifactId], keep: usize, is_out: &dyn Fn(&ArtifactId) -> bool) -> Result<Kept> {
    let mut kept = HashMap::new();
    let mut add = |id: &ArtifactId, reason| _ = kept.entry(id.clone()).or_insert(reason);
    let current = store.current()?;
    if let Some(current) = &current {
        add(current, "current");
    }
    if keep == 0 {
        return Ok(kept);
    }
    let history = History::read(store)?;
    let was_current = |id: &&ArtifactId| Some(*id) != current.as_ref() && history.age(id).is_some();
    for id in ids.iter().filter(was_current).filter(|id| !is_out(id)).take(keep) {
        add(id, "recently current");
    }
    if let Some(id) = store.rollback_targets()?.first() {
        add(id, "the next rollback leads to it");
    }
    let mut latest_by_target = HashMap::new();
    for id in store.waiting()?.into_iter().filter(|id| !is_out(id)) {
        if let Ok(record) = store.record(&id) {
            latest_by_target.insert(record.manifest.target, id);
        }
    }
    for id in latest_by_target.values() {
        add(id, "the latest for its platform that was never used");
    }
    Ok(kept)
}
