//! A repository's releases and channels, and which release a host should have.

use super::INDEX;
use crate::{
    Code, Error, Result, Sha256,
    base::{
        error::fail,
        names::{Name, Revision},
        platform,
        wording::list,
    },
    verifier::{Record, manifest::Inputs},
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
    pub(crate) channels: BTreeMap<Name, Vec<Step>>,
    /// By their fingerprints.
    pub(crate) retired_keys: BTreeSet<Sha256>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Release {
    pub(crate) release: u64,
    pub(crate) time: Timestamp,
    /// Why, if it was.
    pub(crate) revoked: Option<String>,
    pub(crate) bundles: Vec<Bundle>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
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
    /// Each delta's file, by the manifest digest of its base.
    pub(crate) deltas: BTreeMap<Sha256, Name>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Step {
    pub(crate) release: u64,
    /// The percentage of hosts that it admits.
    pub(crate) rollout: u8,
}

/// One host, as a channel sees it.
pub(crate) struct Host<'a> {
    /// From 0 to 99. It is the same for every release, so a rollout only ever adds hosts.
    pub(crate) percentile: u8,
    pub(crate) current: Option<&'a Record>,
}

pub(crate) struct Choice<'a> {
    /// Its place among the channel's steps.
    pub(crate) step: usize,
    pub(crate) release: u64,
    pub(crate) bundle: &'a Bundle,
}

pub(crate) fn inputs_digest(inputs: &Inputs) -> Sha256 {
    Sha256::of(serde_json_canonicalizer::to_vec(inputs).expect("inputs are plain data"))
}

impl Bundle {
    pub(crate) fn label(&self) -> String {
        self.sdk_rev.label(self.tag.as_ref()).to_string()
    }
}

impl Release {
    pub(super) fn manifests(&self) -> BTreeSet<Sha256> {
        self.bundles.iter().map(|bundle| bundle.manifest_sha256).collect()
    }

    /// Where several run here, a host stays with the C library that it has, or takes the usual one.
    fn bundle_for(&self, host: &Host) -> Option<&Bundle> {
        let native = self.bundles.iter().filter(|bundle| platform::runs_here(&bundle.target));
        let is_as_now = |bundle: &Bundle| host.current.is_some_and(|current| current.manifest.target == bundle.target);
        native.min_by_key(|bundle| (!is_as_now(bundle), bundle.target != platform::usual_target()))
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

    pub(super) fn empty() -> Self {
        Self { format: 1, releases: Vec::new(), channels: BTreeMap::new(), retired_keys: BTreeSet::new() }
    }

    pub(crate) fn release(&self, number: u64) -> Result<&Release> {
        match self.releases.binary_search_by_key(&number, |release| release.release) {
            Ok(place) => Ok(&self.releases[place]),
            Err(_) => fail!(
                ReleaseUnknown,
                "there is no release {number}; the latest is {}",
                list(self.releases.last().map(|release| release.release))
            ),
        }
    }

    pub(crate) fn sound_releases(&self) -> impl DoubleEndedIterator<Item = &Release> {
        self.releases.iter().filter(|release| release.revoked.is_none())
    }

    /// Each manifest that only revoked releases hold, with the reason.
    pub(crate) fn revoked_manifests(&self) -> BTreeMap<Sha256, String> {
        let sound: HashSet<Sha256> = self.sound_releases().flat_map(Release::manifests).collect();
        let mut revoked = BTreeMap::new();
        for release in &self.releases {
            if let Some(reason) = &release.revoked {
                let own = release.manifests().into_iter().filter(|manifest| !sound.contains(manifest));
                revoked.extend(own.map(|manifest| (manifest, format!("release {}, {reason}", release.release))));
            }
        }
        revoked
    }

    /// The channel's last step whose release was not revoked.
    pub(crate) fn latest(&self, channel: &Name) -> Option<(Step, &Release)> {
        let steps = self.channels.get(channel)?.iter().rev();
        let mut releases = steps.filter_map(|step| Some((*step, self.release(step.release).ok()?)));
        releases.find(|(_, release)| release.revoked.is_none())
    }

    /// Why a host that got `chosen` does not have the channel's latest release. `None` if it has.
    pub(crate) fn held_back(&self, channel: &Name, host: &Host, chosen: Option<u64>) -> Option<String> {
        let Some((Step { release: number, rollout }, release)) = self.latest(channel) else {
            return Some(format!("Every release in the channel {channel} was revoked"));
        };
        if chosen == Some(number) {
            None
        } else if release.bundle_for(host).is_none() {
            Some(format!("Release {number} has no bundle for {}", platform::host()))
        } else {
            Some(format!("Release {number} is rolled out to {rollout}% of hosts, and this is not one of them"))
        }
    }

    /// The channel's latest sound release that admits this host. A host that has a release is admitted to it.
    pub(crate) fn choose(&self, channel: &Name, host: &Host) -> Result<Option<Choice<'_>>> {
        let Some(steps) = self.channels.get(channel) else {
            fail!(ReleaseUnknown, "there is no channel {channel}; there are: {}", list(self.channels.keys()));
        };
        let mut has_platform = false;
        for (place, step) in steps.iter().enumerate().rev() {
            let release = self.release(step.release)?;
            let Some(bundle) = release.bundle_for(host) else { continue };
            has_platform = true;
            let has_it = host.current.is_some_and(|current| current.sha256 == bundle.manifest_sha256);
            if release.revoked.is_none() && (host.percentile < step.rollout || has_it) {
                return Ok(Some(Choice { step: place, release: step.release, bundle }));
            }
        }
        if !has_platform {
            fail!(WrongPlatform, "no release in the channel {channel} is for {}", platform::host());
        }
        Ok(None)
    }
}
