//! A file or a folder that a pin names by its digest: a companion, or something that a build script would download.

use super::settings::is_default;
use crate::{
    Result, Sha256,
    base::{
        error::fail,
        names::{Name, RelativePath, Revision, Variable},
    },
    source::fetch::{Extra, Fetcher, Inside, location},
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const TARGET_PLACEHOLDER: &str = "{target}";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExtraFile {
    pub(crate) source: String,
    /// Of the download, as makers publish it.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) sha256: Option<Sha256>,
    /// The download is an archive, and this is the file in it, or with `unpack` the folder.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) member: Option<String>,
    /// The download is the file in gzip, xz or zstd.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) decompress: bool,
    /// The download is an archive that stands for a folder.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) unpack: bool,
    /// Its place in the artifact, as a companion.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) path: Option<RelativePath>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) executable: bool,
    /// The variable in which build scripts get its path.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) variable: Option<Variable>,
    /// In place of `sha256`, where `source` has `{target}` in it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) sha256_by_target: BTreeMap<Name, Sha256>,
}

impl ExtraFile {
    pub(crate) fn has_place_of(&self, other: &Self) -> bool {
        self.path == other.path && self.variable == other.variable
    }

    pub(super) fn validate(&self) -> Result<()> {
        if self.path.is_none() && self.variable.is_none() {
            fail!(PinInvalid, "the [[build.file]] {} needs a `path` or a `variable`", self.file_name());
        }
        if self.member.is_some() && self.decompress {
            fail!(PinInvalid, "the [[build.file]] {} has a `member`, so it needs no `decompress`", self.file_name());
        }
        if self.unpack && (self.decompress || self.executable) {
            fail!(
                PinInvalid,
                "the [[build.file]] {} has `unpack`, so it takes no `decompress` or `executable`",
                self.file_name()
            );
        }
        Ok(())
    }

    pub(crate) fn has_digest_for_each_target(&self) -> bool {
        self.source.contains(TARGET_PLACEHOLDER)
    }

    pub(crate) fn depends_on_target(&self) -> bool {
        self.has_digest_for_each_target()
            || self.member.as_ref().is_some_and(|member| member.contains(TARGET_PLACEHOLDER))
    }

    /// With the target in its addresses, and with that target's digest alone.
    pub(crate) fn for_target(&self, target: &Name) -> Self {
        Self {
            source: self.source.replace(TARGET_PLACEHOLDER, target),
            member: self.member.as_ref().map(|member| member.replace(TARGET_PLACEHOLDER, target)),
            sha256: if self.has_digest_for_each_target() {
                self.sha256_by_target.get(target).copied()
            } else {
                self.sha256
            },
            sha256_by_target: BTreeMap::new(),
            ..self.clone()
        }
    }

    /// Takes it out of its download.
    pub(crate) fn take_out(&self, fetcher: &Fetcher, label: &Revision) -> Result<Extra> {
        let member = self.member.as_ref().map(|member| location::with_revision(member, label));
        let inside = match member {
            _ if self.unpack => Inside::Folder(member),
            Some(member) => Inside::Member(member),
            None if self.decompress => Inside::Compressed,
            None => Inside::Whole,
        };
        fetcher.extra_file(&self.source, label, self.sha256, &inside)
    }

    /// Where build scripts find it among the pinned files, if they get it.
    pub(crate) fn name_for_build(&self) -> Option<String> {
        let variable = self.variable.as_ref()?;
        Some(if self.unpack { variable.to_string() } else { format!("{variable}/{}", self.file_name()) })
    }

    /// Build scripts often go by the ending of the name.
    pub(crate) fn file_name(&self) -> &str {
        let address =
            self.member.as_deref().unwrap_or_else(|| self.source.split(['?', '#']).next().unwrap_or_default());
        let name = address.rsplit('/').next().unwrap_or_default();
        let name = name.rsplit_once('.').filter(|_| self.decompress).map_or(name, |(stem, _)| stem);
        if matches!(name, "" | "." | "..") { "file" } else { name }
    }
}
