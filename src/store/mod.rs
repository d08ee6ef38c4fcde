//! Finding an artifact in a store. Nothing here writes, so a read-only store serves any user.
//!
//! ```text
//! gateway-store        the layout's format number
//! artifacts/<id>/      <id> is 16 digits of the checksum, "-", and 32 of the manifest's SHA-256
//! current              a link to artifacts/<id>
//! history              which artifacts were current
//! ```

mod history;
mod id;
mod lease;

pub(crate) use history::History;
#[cfg(feature = "cli")]
pub(crate) use history::Standing;
pub(crate) use id::ArtifactId;
pub(crate) use lease::Lease;

use crate::{
    Artifact, Code, Error, Expect, Result,
    error::{fail, if_found},
    platform,
    text::list,
    verify::{Candidate, Record, listing},
};
use std::{
    env,
    path::{Path, PathBuf},
    sync::Arc,
};

pub(crate) const MARKER: &str = "gateway-store";
pub(crate) const ARTIFACTS: &str = "artifacts";
pub(crate) const CURRENT: &str = "current";
pub(crate) const CACHE: &str = "cache";
pub(crate) const STAGING: &str = "staging";
/// Present until the first install has made something current.
pub(crate) const FIRST_INSTALL: &str = "first-install";
/// `gc` can take an artifact between the reading of `current` and the lease.
const ATTEMPTS: usize = 5;

/// What a store has for a caller. A refusal is an [`Error`] instead.
#[derive(Debug)]
#[must_use]
pub enum Lookup<T> {
    /// It passed every check.
    Verified(T),
    /// The caller expected nothing and nothing is installed. This never covers for damage.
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
    pub fn from_env() -> Result<Self> {
        let named = env::var_os("GATEWAY_STORE").filter(|root| !root.is_empty());
        named.map_or_else(data_directory, |root| Ok(root.into())).map(Self::new)
    }

    /// The store's directory.
    pub fn path(&self) -> &Path {
        &self.root
    }

    /// Verifies the artifact that `expect` selects, or else the current one. Every call hashes.
    pub fn verify(&self, expect: &Expect) -> Result<Lookup<Artifact>> {
        Ok(match self.select(expect)? {
            Some(candidate) => Lookup::Verified(Arc::new(candidate).verify(expect.depth())?),
            None => Lookup::Absent,
        })
    }

    pub(crate) fn select(&self, expect: &Expect) -> Result<Option<Candidate>> {
        self.check_format()?;
        let mut missing = None;
        for _ in 0..ATTEMPTS {
            let Some(id) = self.choose(expect)? else { return Ok(None) };
            match self.open(&id, expect)? {
                None => missing = Some(id),
                candidate => return Ok(candidate),
            }
        }
        fail!(StoreDamaged, "{}: the current artifact {} is missing", self.root.display(), list(missing))
    }

    /// Leases an artifact and checks its manifest. `None` if it is gone.
    pub(crate) fn open(&self, id: &ArtifactId, expect: &Expect) -> Result<Option<Candidate>> {
        let root = fs_err::canonicalize(&self.root)?;
        let artifacts = root.join(ARTIFACTS);
        let directory = artifacts.join(id);
        let Some(lease) = Lease::take(&directory)? else { return Ok(None) };
        for parent in [&root, &artifacts] {
            listing::check_writers(
                &parent.to_string_lossy(),
                &fs_err::metadata(parent)?,
                rustix::process::geteuid().as_raw(),
            )?;
        }
        let record = Record::read(&directory, expect)?;
        platform::check_runs_here(&record.manifest.target)?;
        record.check(expect)?;
        // Only its name can show damage to a manifest that nobody vouches for.
        if !expect.vouches_for_manifest() && *id != ArtifactId::of(&record) {
            let thing = format!("the manifest in {}", directory.display());
            return Err(Error::mismatch(
                Code::ManifestMismatch,
                thing,
                format!("that of artifact {id}"),
                ArtifactId::of(&record),
            ));
        }
        Ok(Some(Candidate::new(directory, record, lease)))
    }

    fn choose(&self, expect: &Expect) -> Result<Option<ArtifactId>> {
        let fits = |id: &ArtifactId| id.fits(expect.sha256, expect.manifest_sha256);
        let current = self.current();
        if let Ok(Some(id)) = &current
            && fits(id)
        {
            return current;
        }
        let installed = self.installed()?;
        if expect.sha256.is_some() || expect.manifest_sha256.is_some() {
            // Failing a full match, the nearest one is refused with what was expected and found.
            let has_checksum = |id: &ArtifactId| expect.sha256.is_some() && id.fits(expect.sha256, None);
            let history = History::read(self)?;
            let best = installed
                .iter()
                .filter(|id| fits(id) || has_checksum(id))
                .min_by_key(|id| (!fits(id), history.age(id)));
            if let Some(id) = best {
                return Ok(Some(id.clone()));
            }
            if let Some(checksum) = expect.sha256 {
                fail!(
                    NotInstalled,
                    "checksum {checksum} is not installed in {}; installed: {}",
                    self.root.display(),
                    self.checksums(&installed)
                );
            }
        }
        if let Some(id) = current? {
            return Ok(Some(id));
        }
        if !installed.is_empty() && !self.root.join(FIRST_INSTALL).exists() {
            // A first install may have ended since `current` was read.
            return match self.current()? {
                None => fail!(
                    StoreDamaged,
                    "{} has artifacts ({}) and no current one",
                    self.root.display(),
                    list(&installed)
                ),
                current => Ok(current),
            };
        }
        if *expect != Expect::new() {
            fail!(NotInstalled, "expected an installed artifact in {}, found none", self.root.display());
        }
        Ok(None)
    }

    /// For messages.
    pub(crate) fn checksums(&self, ids: &[ArtifactId]) -> String {
        list(ids.iter().map(|id| match Record::read(&self.artifact_path(id), &Expect::new()) {
            Ok(Record { manifest, .. }) => format!("{} ({})", manifest.checksum(), manifest.revision),
            Err(_) => format!("{id} (damaged)"),
        }))
    }

    pub(crate) fn check_format(&self) -> Result<()> {
        match if_found(fs_err::read(self.root.join(MARKER)))? {
            Some(format) if format.trim_ascii() != b"1" => Err(Error::mismatch(
                Code::FormatUnknown,
                format!("the format of {}", self.root.display()),
                1,
                format.trim_ascii().escape_ascii(),
            )),
            _ => Ok(()),
        }
    }

    pub(crate) fn current(&self) -> Result<Option<ArtifactId>> {
        let link = self.root.join(CURRENT);
        let target = match if_found(fs_err::read_link(&link)) {
            Err(error) if error.kind() == std::io::ErrorKind::InvalidInput => PathBuf::new(),
            read => match read? {
                Some(target) => target,
                None => return Ok(None),
            },
        };
        match target.strip_prefix(ARTIFACTS).ok().and_then(|name| ArtifactId::parse(name.to_str()?)) {
            None => fail!(StoreDamaged, "{} is not a link to an artifact", link.display()),
            id => Ok(id),
        }
    }

    pub(crate) fn installed(&self) -> Result<Vec<ArtifactId>> {
        let mut ids = Vec::new();
        for entry in if_found(fs_err::read_dir(self.root.join(ARTIFACTS)))?.into_iter().flatten() {
            ids.extend(entry?.file_name().to_str().and_then(ArtifactId::parse));
        }
        ids.sort();
        Ok(ids)
    }

    pub(crate) fn artifact_path(&self, id: &ArtifactId) -> PathBuf {
        self.root.join(ARTIFACTS).join(id)
    }
}

pub(crate) fn data_directory() -> Result<PathBuf> {
    let below_home = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/share" };
    let named = env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    match named.or_else(|| Some(env::home_dir()?.join(below_home))) {
        Some(data) => Ok(data.join("gateway-install")),
        None => fail!(Usage, "this user has no home directory: name the store and the gateway home"),
    }
}
