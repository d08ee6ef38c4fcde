//! All that the planner knows of a repository, of a store, and of what the caller asks for.

use crate::{
    Sha256,
    release::repository::index::Index,
    store::{Revocations, Subscription, subscription::Flaw},
    verifier::store::ArtifactId,
};
use ed25519_dalek::Signature;
use std::collections::{BTreeMap, BTreeSet};

pub(super) struct Repository<'a> {
    /// The digest of its first root.
    pub(super) id: Sha256,
    pub(super) index: &'a Index,
}

pub(super) struct Host {
    pub(super) current: Option<ArtifactId>,
    /// Nothing has ever been current.
    pub(super) is_new: bool,
    /// This machine's artifacts, in the order that a host goes back to them.
    pub(super) installed: Vec<Shelved>,
    pub(super) revocations: Revocations,
    /// The repository that it followed before this run.
    pub(super) followed: Option<Sha256>,
    /// The channel to look at, with the store's facts about it. `None` if only safety is asked for.
    pub(super) subscription: Option<Subscription>,
    pub(super) has_health: bool,
    /// From 0 to 99. It is the same for every release, so a rollout only ever adds hosts.
    pub(super) percentile: u8,
    /// Where several of a release's bundles run here, the first of these targets that has one is taken.
    pub(super) preferred_targets: Vec<String>,
}

pub(super) struct Shelved {
    pub(super) id: ArtifactId,
    pub(super) has_been_current: bool,
    pub(super) signatures: Vec<Signature>,
}

/// What this run has found out by trying. A plan takes all else to be sound, and is made again after each finding.
#[derive(Default)]
pub(super) struct Findings {
    pub(super) damaged: BTreeSet<ArtifactId>,
    pub(super) flawed: BTreeMap<ArtifactId, Flaw>,
    /// These could not be fetched or made current, which says nothing against them.
    pub(super) out_of_reach: BTreeSet<ArtifactId>,
    /// These could not even be gone back to.
    pub(super) no_refuge: BTreeSet<ArtifactId>,
    /// Further downloads would fare no better.
    pub(super) has_given_up: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Goal {
    /// In place of the channel's.
    pub(super) release: Option<u64>,
    /// False if a current artifact that works is to stay.
    pub(super) switches: bool,
    /// Whether the subscription is the one that the store keeps.
    pub(super) follows: bool,
}

impl Host {
    pub(super) fn shelved(&self, id: &ArtifactId) -> Option<&Shelved> {
        self.installed.iter().find(|shelved| shelved.id == *id)
    }
}
