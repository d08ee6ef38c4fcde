//! Which repository a store follows, and the facts about this host that `update` decides by.

use super::{StoreLock, Writer, own_json};
use crate::{Code, Result, Sha256, Store, base::names::Name, verifier::store::ArtifactId};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const FILE: &str = "subscription.json";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Subscription {
    pub(crate) location: String,
    /// Its other addresses.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) mirrors: Vec<String>,
    /// The digest of the repository's first root.
    pub(crate) repository: Sha256,
    pub(crate) channel: Name,
    /// The operator's name for this host in rollouts.
    #[serde(default)]
    pub(crate) host_id: Option<String>,
    /// What the channel last gave this host.
    #[serde(default)]
    pub(crate) offered: Option<Offered>,
    /// Why an artifact is current, unless the channel gave it. Only the current one's entry counts. The next one's is
    /// written before the link moves, so both are here.
    #[serde(default)]
    pub(crate) exceptions: BTreeMap<ArtifactId, Exception>,
    #[serde(default)]
    pub(crate) failed: Vec<Failure>,
    #[serde(default)]
    pub(crate) last_good: Option<Passed>,
    /// What `update` last made current, in a store that records no exceptions.
    #[serde(default, skip_serializing)]
    applied: Option<Offered>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Offered {
    /// `None` if only the manifest was recorded.
    pub(crate) release: Option<u64>,
    pub(crate) manifest_sha256: Sha256,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Exception {
    /// The operator chose it. That holds until the channel has pointed at something after `against`.
    Held { against: Option<Offered> },
    /// `update` went back to it, from an artifact that must not or could not run.
    Stopgap,
}

/// A release that failed here.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub(crate) release: u64,
    pub(crate) manifest_sha256: Sha256,
    pub(crate) code: Flaw,
    pub(crate) message: String,
    pub(crate) time: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Flaw {
    CannotStart,
    Unhealthy,
}

/// An artifact that has passed a trial.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Passed {
    pub(crate) artifact: ArtifactId,
    pub(super) boot: Sha256,
}

impl Flaw {
    /// `None` for an error that is no verdict on the artifact.
    pub(crate) fn of(code: Code) -> Option<Self> {
        match code {
            Code::CannotStart | Code::WrongPlatform => Some(Self::CannotStart),
            Code::Unhealthy => Some(Self::Unhealthy),
            _ => None,
        }
    }

    pub(crate) fn code(self) -> Code {
        match self {
            Self::CannotStart => Code::CannotStart,
            Self::Unhealthy => Code::Unhealthy,
        }
    }
}

impl Failure {
    pub(crate) fn is_of(&self, artifact: &ArtifactId) -> bool {
        artifact.fits(None, Some(self.manifest_sha256))
    }
}

impl Subscription {
    /// What a store follows from now on. Of `before`, each fact stays for as long as what it is about does.
    pub(crate) fn to(location: String, repository: Sha256, channel: Name, before: Option<&Self>) -> Self {
        let same_repository = before.filter(|before| before.repository == repository);
        let same_channel = same_repository.filter(|before| before.channel == channel);
        Self {
            location,
            mirrors: Vec::new(),
            repository,
            channel,
            host_id: before.and_then(|before| before.host_id.clone()),
            last_good: before.and_then(|before| before.last_good.clone()),
            failed: same_repository.map(|before| before.failed.clone()).unwrap_or_default(),
            offered: same_channel.and_then(|before| before.offered),
            exceptions: same_channel.map(|before| before.exceptions.clone()).unwrap_or_default(),
            applied: None,
        }
    }

    pub(crate) fn addresses(&self) -> impl Iterator<Item = &String> {
        [&self.location].into_iter().chain(&self.mirrors)
    }

    pub(crate) fn is_at(&self, address: &str) -> bool {
        self.addresses().any(|known| known == address)
    }

    pub(crate) fn read(store: &Store) -> Result<Option<Self>> {
        let Some(mut subscription) = own_json::read::<Self>(store, FILE)? else { return Ok(None) };
        if let Some(applied) = subscription.applied.take() {
            subscription.offered = Some(applied);
            // Only the operator can have made another artifact current.
            let current = store.current().unwrap_or_default();
            if let Some(chosen) = current.filter(|id| !id.fits(None, Some(applied.manifest_sha256))) {
                subscription.exceptions.insert(chosen, Exception::Held { against: Some(applied) });
            }
        }
        Ok(Some(subscription))
    }

    /// A damaged file is for `update` to refuse. It must not keep an operator from choosing an artifact.
    pub(super) fn read_or_warn(writer: &Writer) -> Option<Self> {
        Self::read(&writer.store).inspect_err(|error| writer.progress().say(&format!("Warning: {error}"))).ok()?
    }

    /// Writes only what differs. `change` gets `None` if the store follows nothing.
    pub(crate) fn change(writer: &Writer, _: &StoreLock, change: impl FnOnce(&mut Option<Self>)) -> Result<()> {
        let before = Self::read(&writer.store)?;
        let mut after = before.clone();
        change(&mut after);
        match &after {
            Some(changed) if after != before => writer.replace_file(FILE, &own_json::text(changed)?),
            _ => Ok(()),
        }
    }

    /// Remembers that a release failed here. False if that is known already.
    pub(crate) fn add_failure(&mut self, failure: Failure) -> bool {
        if failure.code == Flaw::CannotStart {
            self.last_good.take_if(|good| failure.is_of(&good.artifact));
        }
        let key = |failure: &Failure| (failure.release, failure.manifest_sha256, failure.code);
        if self.failed.iter().any(|known| key(known) == key(&failure)) {
            return false;
        }
        self.failed.retain(|known| known.manifest_sha256 != failure.manifest_sha256);
        self.failed.push(failure);
        true
    }
}
