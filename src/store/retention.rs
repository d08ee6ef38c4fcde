//! Which artifacts `gc` keeps even though nothing uses them.

use crate::{
    Result, Store,
    verifier::store::{ArtifactId, History},
};
use std::collections::HashMap;

/// Each artifact to keep, with the first reason that applies. `ids` has the most recently current first.
pub(super) fn kept(store: &Store, ids: &[ArtifactId], keep: usize) -> Result<HashMap<ArtifactId, &'static str>> {
    let mut kept = HashMap::new();
    let mut add = |id: &ArtifactId, reason| _ = kept.entry(id.clone()).or_insert(reason);
    let current = store.current()?;
    if let Some(current) = &current {
        add(current, "current");
    }
    if keep == 0 {
        return Ok(kept);
    }
    // A revoked artifact can never become current again, so it takes none of the places.
    let revoked = store.revoked_artifacts()?;
    let history = History::read(store)?;
    let was_current = |id: &&ArtifactId| Some(*id) != current.as_ref() && history.age(id).is_some();
    for id in ids.iter().filter(was_current).filter(|id| !revoked.contains(id)).take(keep) {
        add(id, "recently current");
    }
    if let Some(id) = store.rollback_targets()?.first() {
        add(id, "the next rollback leads to it");
    }
    let mut latest_by_target = HashMap::new();
    for id in store.waiting()?.into_iter().filter(|id| !revoked.contains(id)) {
        if let Ok(record) = store.record(&id) {
            latest_by_target.insert(record.manifest.target, id);
        }
    }
    for id in latest_by_target.values() {
        add(id, "the latest for its platform that was never used");
    }
    Ok(kept)
}
