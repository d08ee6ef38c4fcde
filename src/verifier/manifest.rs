//! The record of one artifact. It holds no time, host name or local path.
//!
//! Unknown fields are ignored, so that an old host accepts a newer build.

use crate::{
    Code, Error, Result, Sha256,
    base::{
        digest::{Blake3, Digests},
        document,
        error::fail,
        input::MIB,
        names::{Name, RelativePath, Revision, Variable},
    },
};
use serde::{Deserialize, Deserializer, Serialize};
use std::collections::{BTreeMap, HashSet};

pub(crate) const MANIFEST: &str = "manifest.toml";
pub(crate) const PROVENANCE: &str = "provenance.intoto.json";
#[cfg(feature = "cli")]
pub(crate) const SBOM: &str = "sbom.cdx.json";
/// In the SBOM, it says whether a package has a build script.
#[cfg(feature = "cli")]
pub(crate) const BUILD_SCRIPT_PROPERTY: &str = "gateway-install:build-script";
pub(crate) const MAX_MANIFEST_BYTES: u64 = 16 * MIB;
pub(crate) const MAX_FILES: usize = 50_000;
pub(crate) const MAX_ARTIFACT_BYTES: u64 = 64 << 30;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub(crate) format: i64,
    pub(crate) name: Name,
    pub(crate) version: String,
    pub(crate) revision: Revision,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tag: Option<Revision>,
    /// `built` or `adopted`, for readers. Programs look for `build`.
    pub(crate) origin: String,
    pub(crate) target: String,
    pub(crate) executable: RelativePath,
    pub(crate) capabilities: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) build: Option<BuildRecord>,
    /// Missing if nothing of the artifact's was run, and in builds that were made without the sandbox's rules.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) sandbox: Option<SandboxRecord>,
    #[serde(deserialize_with = "ignoring_unknown_fields")]
    pub(crate) launch: LaunchSettings,
    #[serde(rename = "file")]
    pub(crate) files: Vec<FileRecord>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct BuildRecord {
    pub(crate) rustc: String,
    pub(crate) profile: String,
    /// Whether the target was asked for, in place of the one that cargo would take.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) target_was_named: bool,
    pub(crate) inputs: Inputs,
}

/// How upstream's code was confined while the artifact was built and probed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SandboxRecord {
    pub(crate) used: bool,
    /// What the pin granted.
    pub(crate) network: bool,
    pub(crate) read: Vec<String>,
}

/// Everything that a pin fixes. Two pins with equal inputs ask for the same artifact.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Inputs {
    pub(crate) source_tree: Sha256,
    pub(crate) patches: Vec<Sha256>,
    pub(crate) lock_before: Sha256,
    pub(crate) lock_after: Sha256,
    pub(crate) final_tree: Sha256,
    pub(crate) extra_files: Vec<Sha256>,
    pub(crate) settings: Sha256,
}

/// How hosts and probes start an executable. A pin holds the same table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LaunchSettings {
    /// Used when a host gives none. Without it, hosts pass none and probes pass `app-server`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) args: Option<Vec<String>>,
    pub(crate) provider_id: Name,
    pub(crate) home_variable: Variable,
    /// How many minor versions below this build another may be, and still run on a home that this one has run on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) downgrade_distance: Option<u32>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) env: BTreeMap<Variable, String>,
}

impl Default for LaunchSettings {
    fn default() -> Self {
        let valid = "the default is a valid name";
        Self {
            args: None,
            provider_id: "gateway".parse().expect(valid),
            home_variable: "CODEX_HOME".parse().expect(valid),
            downgrade_distance: None,
            env: BTreeMap::new(),
        }
    }
}

#[cfg(feature = "cli")]
impl LaunchSettings {
    /// A manifest always lists its arguments, because hosts of every release must be able to read it.
    pub(crate) fn for_manifest(&self) -> Self {
        Self { args: Some(self.args.clone().unwrap_or_default()), ..self.clone() }
    }
}

/// In a pin an unknown field is a typo. In a manifest it comes from a newer release.
fn ignoring_unknown_fields<'de, D: Deserializer<'de>>(deserializer: D) -> Result<LaunchSettings, D::Error> {
    #[derive(Deserialize)]
    struct Table {
        #[serde(flatten)]
        known: LaunchSettings,
    }
    Ok(Table::deserialize(deserializer)?.known)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileRecord {
    pub(crate) path: RelativePath,
    pub(crate) role: Role,
    pub(crate) size: u64,
    pub(crate) executable: bool,
    pub(crate) sha256: Sha256,
    pub(crate) blake3: Blake3,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    Notice,
    Patch,
    Sbom,
    /// It can be run or loaded. So can a file whose role this release does not know.
    #[serde(other)]
    Runtime,
}

impl Manifest {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        let manifest: Self = document::parse_format_1(bytes, Code::ManifestInvalid, |manifest: &Self| manifest.format)?;
        manifest.validate()?;
        Ok(manifest)
    }

    pub(crate) fn validate(&self) -> Result<()> {
        if self.files.len() > MAX_FILES {
            return Err(Error::over_limit("the artifact", MAX_FILES as u64, "files"));
        }
        if self.files.iter().fold(0, |sum, file| file.size.saturating_add(sum)) > MAX_ARTIFACT_BYTES {
            return Err(Error::over_limit("the artifact", MAX_ARTIFACT_BYTES, "bytes"));
        }
        let directories = self.directories();
        let mut seen = HashSet::with_capacity(self.files.len());
        for FileRecord { path, .. } in &self.files {
            if is_reserved(path) || !seen.insert(path) || directories.contains(&**path) {
                fail!(ManifestInvalid, "the path {path} is reserved or is used twice");
            }
        }
        if !self.files.iter().any(|file| file.path == self.executable && file.executable) {
            fail!(ManifestInvalid, "the executable {} is not among the executable files", self.executable);
        }
        Ok(())
    }

    pub(crate) fn main_file(&self) -> &FileRecord {
        self.files.iter().find(|file| file.path == self.executable).expect("checked by validate")
    }

    /// Whether `wanted` is the revision, its tag, or its commit id abbreviated.
    pub(crate) fn is_named(&self, wanted: &str) -> bool {
        self.revision.is_named(self.tag.as_ref(), wanted)
    }

    pub(crate) fn label(&self) -> &Revision {
        self.revision.label(self.tag.as_ref())
    }

    /// Whether cargo chose the target, on a machine like this one.
    #[cfg(feature = "cli")]
    pub(crate) fn is_for_default_target(&self) -> bool {
        crate::base::platform::runs_here(&self.target)
            && self.build.as_ref().is_none_or(|build| !build.target_was_named)
    }

    pub(crate) fn checksum(&self) -> Sha256 {
        self.main_file().sha256
    }

    pub(crate) fn directories(&self) -> HashSet<&str> {
        self.files.iter().flat_map(|file| file.path.parents()).collect()
    }
}

impl FileRecord {
    /// Its mode in a store.
    pub(crate) fn mode(&self) -> u32 {
        if self.executable { 0o555 } else { 0o444 }
    }

    pub(crate) fn check_shape(&self, size: u64, mode: u32) -> Result<()> {
        if size != self.size {
            return Err(Error::mismatch(Code::FileSize, &self.path, format!("{} bytes", self.size), size));
        }
        if (mode & 0o100 != 0) != self.executable || (!self.executable && mode & 0o011 != 0) {
            let expected = if self.executable { "an executable file" } else { "no executable bit" };
            return Err(Error::mismatch(Code::FileMode, &self.path, expected, format!("mode {:o}", mode & 0o7777)));
        }
        Ok(())
    }

    #[cfg(feature = "bundle")]
    pub(crate) fn check_hashed(&self, hashed: crate::base::digest::Hashed) -> Result<()> {
        self.check_digests(Digests { sha256: Some(hashed.sha256), blake3: Some(hashed.blake3) })
    }

    pub(crate) fn check_digests(&self, Digests { sha256, blake3 }: Digests) -> Result<()> {
        if let Some(found) = blake3.filter(|found| *found != self.blake3) {
            return Err(Error::mismatch(Code::FileChanged, format!("BLAKE3 of {}", self.path), self.blake3, found));
        }
        if let Some(found) = sha256.filter(|found| *found != self.sha256) {
            return Err(Error::mismatch(
                Code::ChecksumMismatch,
                format!("SHA-256 of {}", self.path),
                self.sha256,
                found,
            ));
        }
        Ok(())
    }
}

/// The files that stand beside the listed ones: the manifest, and what vouches for it.
pub(crate) fn is_reserved(path: &str) -> bool {
    let top = path.split('/').next().unwrap_or(path);
    top == MANIFEST || top == PROVENANCE || crate::verifier::signature::is_file_name(top)
}
