//! Reads a store's state for the planner.

use super::state::{Host, Shelved};
use crate::{
    Result, Sha256, Store,
    base::platform,
    release::repository::index::Index,
    store::{Revocations, Subscription, health::Health, signatures},
    verifier::store::{ArtifactId, FIRST_INSTALL, History},
};

/// What stays the same through one run.
#[derive(Default)]
pub(super) struct Standing {
    pub(super) followed: Option<Sha256>,
    pub(super) percentile: u8,
    pub(super) is_given_health: bool,
}

pub(super) fn host(
    store: &Store,
    standing: &Standing,
    subscription: Option<Subscription>,
    index: Option<&Index>,
) -> Result<Host> {
    let current = store.current().unwrap_or_default();
    let history = History::read(store)?;
    let describe = |id: ArtifactId| Shelved {
        has_been_current: history.age(&id).is_some(),
        signatures: signatures::of(store, &id),
        id,
    };
    let installed: Vec<Shelved> = store.in_fallback_order()?.into_iter().map(describe).collect();
    let has = |name: &str| store.path().join(name).exists();
    // A host stays with the C library that it has.
    let own_target = current.as_ref().and_then(|id| target_of(store, id, index));
    Ok(Host {
        is_new: matches!(store.current(), Ok(None))
            && !has(History::FILE)
            && (installed.is_empty() || has(FIRST_INSTALL)),
        preferred_targets: own_target.into_iter().chain([platform::usual_target()]).collect(),
        revocations: Revocations::read(store)?,
        followed: standing.followed,
        has_health: standing.is_given_health || Health::is_set(store),
        percentile: standing.percentile,
        current,
        installed,
        subscription,
    })
}

/// The index knows it also where the manifest is damaged.
fn target_of(store: &Store, id: &ArtifactId, index: Option<&Index>) -> Option<String> {
    let mut bundles = index?.releases.iter().rev().flat_map(|release| &release.bundles);
    match bundles.find(|bundle| bundle.artifact() == *id) {
        Some(bundle) => Some(bundle.target.clone()),
        None => store.record(id).ok().map(|record| record.manifest.target),
    }
}
