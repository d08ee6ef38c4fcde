//! A pin: what to build. `pin` writes it; people review, edit and commit it.

mod extra_file;
pub(crate) mod pointers;
mod render;
mod settings;
mod targets;
mod template;

pub(crate) use extra_file::ExtraFile;
pub(crate) use settings::{Build, Check, Executable};
pub(crate) use targets::TargetSettings;
pub(crate) use template::Template;

use crate::{
    Code, Error, Result, Sha256,
    base::{
        document,
        error::fail,
        input,
        names::{Name, RelativePath, Revision},
    },
    source::{
        fetch::{Fetcher, Origin, Upstream},
        lockfile::Raise,
    },
    verifier::manifest::{Inputs, LaunchSettings, Manifest},
};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

pub(crate) const MAX_PIN_BYTES: u64 = input::MIB;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Pin {
    pub(crate) format: i64,
    pub(crate) name: Name,
    pub(crate) version: String,
    pub(crate) revision: Revision,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tag: Option<Revision>,
    #[serde(default)]
    pub(crate) capabilities: Vec<Name>,
    pub(crate) source: Source,
    #[serde(default, rename = "patch", skip_serializing_if = "Vec::is_empty")]
    pub(crate) patches: Vec<PatchFile>,
    pub(crate) lock: LockRepair,
    pub(crate) patched: Patched,
    pub(crate) build: Build,
    #[serde(default, rename = "target", skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) targets: BTreeMap<Name, TargetSettings>,
    #[serde(default)]
    pub(crate) launch: LaunchSettings,
    #[serde(default, rename = "check", skip_serializing_if = "Vec::is_empty")]
    pub(crate) checks: Vec<Check>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Source {
    /// Mirrors of one tree.
    pub(crate) locations: Vec<String>,
    /// Submodules that are not fetched, besides those that git itself leaves out.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) skip_submodules: BTreeSet<RelativePath>,
    pub(crate) tree: Sha256,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PatchFile {
    pub(crate) file: RelativePath,
    /// Left out of an entry that someone adds by hand, until they pin again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) sha256: Option<Sha256>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct LockRepair {
    pub(crate) before: Sha256,
    pub(crate) after: Sha256,
    #[serde(default, rename = "raise", skip_serializing_if = "Vec::is_empty")]
    pub(crate) raises: Vec<Raise>,
    /// What `--resolve` added. It applies after the raises.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) patch: Option<PatchFile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Patched {
    pub(crate) tree: Sha256,
}

impl Pin {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        let mut pin: Self = document::parse_format_1(bytes, Code::PinInvalid, |pin: &Self| pin.format)?;
        if pin.revision.is_commit() {
            pin.revision = pin.revision.to_ascii_lowercase().parse()?;
        }
        for location in &mut pin.source.locations {
            *location = location.trim().to_owned();
        }
        pin.validate()?;
        Ok(pin)
    }

    pub(crate) fn validate(&self) -> Result<()> {
        if self.source.locations.is_empty() {
            fail!(PinInvalid, "`locations` under [source] is empty");
        }
        self.build.validate()?;
        self.validate_targets()?;
        self.checks.iter().try_for_each(Check::validate)
    }

    /// The name that people know the revision by, which `{rev}` stands for.
    pub(crate) fn label(&self) -> &Revision {
        self.revision.label(self.tag.as_ref())
    }

    pub(crate) fn file_name(&self) -> String {
        format!("{}-{}.toml", self.name, self.label().replace('/', "_"))
    }

    pub(crate) fn is_named(&self, wanted: &str) -> bool {
        self.revision.is_named(self.tag.as_ref(), wanted)
    }

    /// Whether the manifest is that of a build of this pin's source.
    pub(crate) fn was_built_as(&self, manifest: &Manifest) -> bool {
        manifest.revision == self.revision
            && manifest.build.as_ref().is_some_and(|build| build.inputs.source_tree == self.source.tree)
    }

    pub(crate) fn origin(&self) -> Origin {
        let Source { locations, skip_submodules, tree: _ } = self.source.clone();
        Origin {
            locations,
            revision: self.revision.clone(),
            tag: self.tag.clone(),
            skipped_submodules: skip_submodules,
        }
    }

    /// The tree that the patches apply to.
    pub(crate) fn upstream(&self, fetcher: &Fetcher) -> Result<Upstream> {
        fetcher.obtain(self.origin(), self.source.tree)
    }

    /// The ordered patches, and then the lock's.
    pub(crate) fn patch_files(&self) -> impl Iterator<Item = &PatchFile> {
        self.patches.iter().chain(&self.lock.patch)
    }

    /// Those that it declares, and those that its checks are tied to.
    pub(crate) fn all_capabilities(&self) -> BTreeSet<&Name> {
        self.capabilities.iter().chain(self.checks.iter().filter_map(|check| check.capability.as_ref())).collect()
    }

    /// An error whose remedy is to pin this revision again.
    pub(crate) fn outdated(&self, error: Error) -> Error {
        error.with_hint(format!("If the edit is meant, pin it with `gateway-install pin --sdk-rev {}`.", self.label()))
    }

    /// The digests that identify a build. Call [`for_target`](Self::for_target) first.
    pub(crate) fn inputs(&self) -> Result<Inputs> {
        // Every field is named, so that a new one does not compile until someone decides on it.
        let Self {
            name,
            source,
            lock,
            patched,
            build,
            launch,
            checks,
            format: _,
            version: _,
            revision: _,
            tag: _,
            capabilities: _,
            patches: _,
            targets: _,
        } = self;
        let recorded = |digest: Option<Sha256>, file: &str| {
            digest.ok_or_else(|| {
                self.outdated(Error::new(
                    Code::PinInvalid,
                    format!("the pin has no sha256 for {}", crate::outside::redact::urls_in(file)),
                ))
            })
        };
        let settings = serde_json::json!({
            "name": name,
            "capabilities": self.all_capabilities(),
            "build": build.without_local_choices(),
            "launch": launch,
            "checks": checks,
        });
        Ok(Inputs {
            source_tree: source.tree,
            patches: self.patch_files().map(|patch| recorded(patch.sha256, &patch.file)).collect::<Result<_>>()?,
            lock_before: lock.before,
            lock_after: lock.after,
            final_tree: patched.tree,
            extra_files: build.files.iter().map(|file| recorded(file.sha256, &file.source)).collect::<Result<_>>()?,
            settings: Sha256::of(serde_json_canonicalizer::to_vec(&settings).expect("settings are plain data")),
        })
    }
}
