//! A repository's releases and channels.

use super::INDEX;
use crate::{
    Code, Error, Result, Sha256,
    base::{
        error::fail,
        names::{Name, Revision},
        wording::list,
    },
    verifier::{manifest::Inputs, store::ArtifactId},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, HashSet};

pub(crate) const EVERY_HOST: u8 = 100;

/// Unknown fields are ignored, so that an old host reads a newer repository.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Index {
    pub(crate) format: u32,
    /// Oldest first.
    pub(crate) releases: Vec<Release>,
    /// What each channel has pointed at, oldest first.
    pub(crate) channels: BTreeMap<Name, Vec<Offer>>,
    /// By their fingerprints.
    pub(crate) retired_keys: BTreeSet<Sha256>,
    /// The digest of its first root. It tells this repository from another with the same keys.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) repository: Option<Sha256>,
    /// Unrevoked releases whose files are gone. Hosts that have one may go on running it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) pruned: Vec<Release>,
    /// That of the lists. With it, no two states have the same index.
    #[serde(default)]
    pub(super) version: u64,
    /// The paths that the state before named, and this one does not. The next change removes them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) dropped: Vec<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Release {
    pub(crate) release: u64,
    pub(crate) time: Timestamp,
    /// Why, if it was.
    pub(crate) revoked: Option<String>,
    pub(crate) bundles: Vec<Bundle>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bundle {
    pub(crate) file: Name,
    pub(crate) name: Name,
    pub(crate) version: String,
    pub(crate) sdk_rev: Revision,
    pub(crate) tag: Option<Revision>,
    pub(crate) target: String,
    pub(crate) sha256: Sha256,
    pub(crate) manifest_sha256: Sha256,
    /// The release key's signature of the manifest.
    pub(crate) signature: String,
    /// The [digest](inputs_digest) of its inputs, if it was built in a sandbox.
    pub(crate) inputs: Option<Sha256>,
    /// Each delta's file, by the manifest digest of its base. A host looks only under the keys of the formats that it reads.
    #[serde(rename = "deltas")]
    pub(crate) deltas_of_format_1: BTreeMap<Sha256, Name>,
    #[serde(rename = "deltas_2", default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) deltas: BTreeMap<Sha256, Name>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Offer {
    pub(crate) release: u64,
    /// The percentage of hosts that it admits.
    pub(crate) rollout: u8,
}

/// A manifest that only revoked releases hold.
pub(crate) struct Withdrawn {
    /// The last of those releases.
    pub(crate) release: u64,
    pub(crate) reason: String,
}

pub(crate) fn inputs_digest(inputs: &Inputs) -> Sha256 {
    Sha256::of(serde_json_canonicalizer::to_vec(inputs).expect("inputs are plain data"))
}

impl Bundle {
    pub(crate) fn artifact(&self) -> ArtifactId {
        ArtifactId::new(self.sha256, self.manifest_sha256)
    }

    pub(crate) fn all_deltas(&self) -> impl Iterator<Item = (Sha256, &Name)> {
        self.deltas.iter().chain(&self.deltas_of_format_1).map(|(base, name)| (*base, name))
    }

    pub(crate) fn label(&self) -> String {
        self.sdk_rev.label(self.tag.as_ref()).to_string()
    }
}

impl Release {
    pub(super) fn manifests(&self) -> BTreeSet<Sha256> {
        self.bundles.iter().map(|bundle| bundle.manifest_sha256).collect()
    }

    /// The names of its bundles and deltas.
    pub(super) fn files(&self) -> impl Iterator<Item = &str> {
        self.bundles
            .iter()
            .flat_map(|bundle| bundle.all_deltas().map(|(_, name)| name).chain([&bundle.file]))
            .map(Name::as_str)
    }

    pub(crate) fn holds(&self, manifest: Sha256) -> bool {
        self.bundles.iter().any(|bundle| bundle.manifest_sha256 == manifest)
    }
}

impl Index {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Format {
            format: u32,
        }
        let invalid = |error| Error::new(Code::MetadataInvalid, format!("{INDEX}: {error}"));
        match serde_json::from_str::<Format>(text).map_err(invalid)?.format {
            1 => serde_json::from_str(text).map_err(invalid),
            other => Err(Error::mismatch(Code::FormatUnknown, "the repository's format", 1, other)),
        }
    }

    pub(crate) fn empty() -> Self {
        Self {
            format: 1,
            releases: Vec::new(),
            channels: BTreeMap::new(),
            retired_keys: BTreeSet::new(),
            repository: None,
            pruned: Vec::new(),
            version: 0,
            dropped: Vec::new(),
        }
    }

    pub(crate) fn release(&self, number: u64) -> Result<&Release> {
        match self.releases.binary_search_by_key(&number, |release| release.release) {
            Ok(place) => Ok(&self.releases[place]),
            Err(_) if self.pruned.iter().any(|release| release.release == number) => {
                fail!(ReleaseUnknown, "release {number} was pruned")
            }
            Err(_) => fail!(
                ReleaseUnknown,
                "there is no release {number}; the latest is {}",
                list(self.releases.last().map(|release| release.release))
            ),
        }
    }

    pub(crate) fn with_pruned(&self) -> impl DoubleEndedIterator<Item = &Release> {
        self.pruned.iter().chain(&self.releases)
    }

    pub(crate) fn sound_releases(&self) -> impl DoubleEndedIterator<Item = &Release> {
        self.releases.iter().filter(|release| release.revoked.is_none())
    }

    pub(crate) fn revoked_manifests(&self) -> BTreeMap<Sha256, Withdrawn> {
        let sound: HashSet<Sha256> = self.sound_releases().chain(&self.pruned).flat_map(Release::manifests).collect();
        let mut revoked = BTreeMap::new();
        for release in &self.releases {
            let Some(reason) = &release.revoked else { continue };
            for manifest in release.manifests().into_iter().filter(|manifest| !sound.contains(manifest)) {
                let reason = format!("release {}, {reason}", release.release);
                revoked.insert(manifest, Withdrawn { release: release.release, reason });
            }
        }
        revoked
    }

    /// The releases that a channel has pointed at, the latest first. Each has the rollout that it was given last.
    pub(crate) fn offers<'a>(&'a self, channel: &Name) -> impl Iterator<Item = (Offer, &'a Release)> + use<'a> {
        let mut seen = HashSet::new();
        let offers = self.channels.get(channel).into_iter().flatten().rev();
        let latest = offers.filter(move |offer| seen.insert(offer.release));
        latest.filter_map(|offer| Some((*offer, self.release(offer.release).ok()?)))
    }

    /// The unrevoked offers that some host can get, the latest first. A host takes the first that includes it.
    pub(crate) fn in_effect(&self, channel: &Name) -> Vec<(Offer, &Release)> {
        let mut in_effect: Vec<(Offer, &Release)> = Vec::new();
        for (offer, release) in self.offers(channel).filter(|(_, release)| release.revoked.is_none()) {
            if in_effect.last().is_none_or(|(later, _)| later.rollout < offer.rollout) {
                in_effect.push((offer, release));
            }
        }
        in_effect
    }
}
