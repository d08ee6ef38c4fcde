//! Finding an artifact in a store. Nothing here writes, so a read-only store serves any user.
//!
//! ```text
//! gateway-store        the layout's format number
//! artifacts/<id>/      <id> is 16 digits of the checksum, "-", and 32 of the manifest's SHA-256
//! current              a link to artifacts/<id>
//! history              which artifacts were current
//! waiting              which were installed without becoming current
//! roots.json           leads from the followed repository's root key to its release key
//! revoked/<digest>     marks a manifest that no launch may use, and holds the reason
//! ```

mod history;
mod id;
mod select;

pub(crate) use history::History;
pub(crate) use id::ArtifactId;

use super::Record;
use crate::{
    Artifact, Code, Error, Expect, Result, Sha256,
    base::{
        error::{fail, if_found},
        variables::Variables,
    },
};
use std::{
    cmp::Reverse,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

pub(crate) const MARKER: &str = "gateway-store";
pub(crate) const ARTIFACTS: &str = "artifacts";
pub(crate) const CURRENT: &str = "current";
pub(crate) const CACHE: &str = "cache";
pub(crate) const STAGING: &str = "staging";
pub(crate) const WAITING: &str = "waiting";
pub(crate) const REVOKED: &str = "revoked";
/// Present until the first install has made something current.
pub(crate) const FIRST_INSTALL: &str = "first-install";

/// What a store has for a caller. A refusal is an [`Error`] instead.
#[derive(Debug)]
#[must_use]
pub enum Lookup<T> {
    /// It passed every check.
    Verified(T),
    /// The store has never had an install, and the caller named no digest or revision. This never covers for damage.
    Absent,
}

/// A directory of installed artifacts.
#[derive(Clone, Debug)]
pub struct Store {
    root: PathBuf,
}

impl Store {
    /// The store at `root`, which need not exist.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// The store that `GATEWAY_STORE` names, or else the one in the user's data directory.
    ///
    /// # Errors
    ///
    /// [`Code::Usage`] if the variable is not set and the user has no home directory.
    pub fn from_env() -> Result<Self> {
        Self::named_by(&Variables::default())
    }

    /// [`from_env`](Self::from_env) for a runtime that keeps variables of its own, in place of this process's.
    ///
    /// # Errors
    ///
    /// Those of `from_env`.
    pub fn from_variables(
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Result<Self> {
        Self::named_by(&Variables::given(variables))
    }

    fn named_by(variables: &Variables) -> Result<Self> {
        variables.get("GATEWAY_STORE").map_or_else(|| data_directory(variables), |root| Ok(root.into())).map(Self::new)
    }

    /// The store's directory.
    pub fn path(&self) -> &Path {
        &self.root
    }

    /// Verifies the artifact that `expect` selects, or else the current one. Every call hashes.
    ///
    /// It is [absent](Lookup::Absent) if the store has never had an install and `expect` names no
    /// digest and no revision. Keys and capabilities only say what the caller would accept.
    ///
    /// # Errors
    ///
    /// - [`Code::NotInstalled`] if the store lacks what `expect` names.
    /// - [`Code::StoreDamaged`] if it has lost its current artifact.
    /// - [`Code::Revoked`] if `update` has learnt that its release was revoked.
    /// - Another [refusal](crate::ErrorKind::Refused) from the first check that fails.
    /// - [`Code::Io`] if the store can't be read.
    pub fn verify(&self, expect: &Expect) -> Result<Lookup<Artifact>> {
        Ok(match self.select(expect)? {
            Some(candidate) => Lookup::Verified(Arc::new(candidate).verify(expect.depth())?),
            None => Lookup::Absent,
        })
    }

    pub(crate) fn check_format(&self) -> Result<()> {
        match if_found(fs_err::read(self.root.join(MARKER)))? {
            Some(format) if !format.is_empty() && format.trim_ascii() != b"1" => Err(Error::mismatch(
                Code::FormatUnknown,
                format!("the format of {}", self.root.display()),
                1,
                format.trim_ascii().escape_ascii(),
            )),
            _ => Ok(()),
        }
    }

    #[cfg(feature = "cli")]
    pub(crate) fn is_marked(&self) -> Result<bool> {
        Ok(if_found(fs_err::metadata(self.root.join(MARKER)))?.is_some_and(|marker| marker.len() > 0))
    }

    pub(crate) fn current(&self) -> Result<Option<ArtifactId>> {
        let link = self.root.join(CURRENT);
        let target = match if_found(fs_err::read_link(&link)) {
            Ok(Some(target)) => target,
            Ok(None) => return Ok(None),
            // Something other than a link stands there.
            Err(error) if error.kind() == std::io::ErrorKind::InvalidInput => PathBuf::new(),
            Err(error) => return Err(error.into()),
        };
        match target.strip_prefix(ARTIFACTS).ok().and_then(|name| ArtifactId::parse(name.to_str()?)) {
            None => fail!(StoreDamaged, "{} is not a link to an artifact", link.display()),
            id => Ok(id),
        }
    }

    pub(crate) fn installed(&self) -> Result<Vec<ArtifactId>> {
        let mut ids = Vec::new();
        for entry in if_found(fs_err::read_dir(self.root.join(ARTIFACTS)))?.into_iter().flatten() {
            if let Some(id) = entry?.file_name().to_str().and_then(ArtifactId::parse) {
                ids.push(id);
            }
        }
        ids.sort();
        Ok(ids)
    }

    /// The installed artifacts, most recently current first, and then most recently installed first.
    pub(crate) fn by_recency(&self) -> Result<Vec<ArtifactId>> {
        let mut ids = self.installed()?;
        let history = History::read(self)?;
        let waiting = self.waiting()?;
        ids.sort_by_cached_key(|id| {
            (history.age(id).unwrap_or(usize::MAX), Reverse(waiting.iter().position(|known| known == id)))
        });
        Ok(ids)
    }

    /// The artifacts that were installed for later or for another platform, oldest first.
    pub(crate) fn waiting(&self) -> Result<Vec<ArtifactId>> {
        let bytes = if_found(fs_err::read(self.root.join(WAITING)))?.unwrap_or_default();
        Ok(String::from_utf8_lossy(&bytes).lines().filter_map(ArtifactId::parse).collect())
    }

    /// An artifact's manifest, with nothing verified.
    pub(crate) fn record(&self, id: &ArtifactId) -> Result<Record> {
        Record::read(&self.artifact_path(id))
    }

    pub(crate) fn revocation_path(&self, manifest: Sha256) -> PathBuf {
        self.root.join(REVOKED).join(manifest.to_string())
    }

    pub(crate) fn artifact_path(&self, id: &ArtifactId) -> PathBuf {
        self.root.join(ARTIFACTS).join(id)
    }
}

/// `marker` is a [`Store::revocation_path`]. This costs a launch one system call.
pub(crate) fn check_not_revoked(marker: &Path, record: &Record) -> Result<()> {
    match if_found(fs_err::read(marker))? {
        Some(reason) => Err(revoked(record, &String::from_utf8_lossy(&reason))),
        None => Ok(()),
    }
}

pub(crate) fn revoked(Record { manifest, .. }: &Record, reason: &str) -> Error {
    let colon = if reason.trim().is_empty() { "" } else { ": " };
    Error::new(Code::Revoked, format!("{} {} was revoked{colon}{}", manifest.name, manifest.label(), reason.trim()))
}

pub(crate) fn data_directory(variables: &Variables) -> Result<PathBuf> {
    let below_home = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/share" };
    let named = variables.get("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    match named.or_else(|| Some(variables.user_directory()?.join(below_home))) {
        Some(data) => Ok(data.join("gateway-install")),
        None => Err(Error::new(Code::Usage, "this user has no home directory")
            .with_hint("Name the store with --store, and the SDK's home with --home.")),
    }
}
