//! Releases: signed bundles that a host can check and install without a compiler.

#[cfg(feature = "cli")]
pub(crate) mod delta;
#[cfg(feature = "cli")]
pub(crate) mod export;
#[cfg(feature = "cli")]
pub(crate) mod keys;
#[cfg(feature = "cli")]
pub(crate) mod pack;
#[cfg(feature = "cli")]
pub(crate) mod repository;
#[cfg(feature = "cli")]
mod resign;
#[cfg(feature = "cli")]
pub(crate) mod signer;
#[cfg(feature = "cli")]
mod statement;
pub(crate) mod unpack;

use crate::{
    Expect, Result, Sha256,
    base::error::{fail, if_found},
    verifier::Record,
};
use std::path::Path;

/// What a verified bundle holds.
#[derive(Debug)]
pub struct VerifiedBundle {
    pub(crate) record: Record,
}

impl VerifiedBundle {
    /// The SDK's full revision.
    pub fn sdk_rev(&self) -> &str {
        &self.record.manifest.revision
    }

    /// The checksum: SHA-256 of the main executable.
    pub fn sha256(&self) -> Sha256 {
        self.record.manifest.checksum()
    }

    /// SHA-256 of the manifest's bytes.
    pub fn manifest_sha256(&self) -> Sha256 {
        self.record.sha256
    }

    /// What the artifact was shown to do.
    pub fn capabilities(&self) -> &[String] {
        &self.record.manifest.capabilities
    }
}

/// Verifies a bundle for any platform, by both digests. It writes nothing and runs nothing.
///
/// # Errors
///
/// - [`Code::BundleMissing`](crate::Code::BundleMissing) if there is no such file.
/// - Another [refusal](crate::ErrorKind::Refused) if the bundle is damaged or is not what `expect` says.
/// - [`Code::Io`](crate::Code::Io) if it can't be read.
pub fn verify_bundle(path: impl AsRef<Path>, expect: &Expect) -> Result<VerifiedBundle> {
    let path = path.as_ref();
    let unpacked = unpack::unpack(open_file(path)?, expect, &mut unpack::Nowhere);
    unpacked.map(|unpacked| VerifiedBundle { record: unpacked.record }).map_err(|error| error.within(path.display()))
}

pub(crate) fn open_file(path: &Path) -> Result<fs_err::File> {
    match if_found(fs_err::File::open(path))? {
        Some(file) => Ok(file),
        None => fail!(BundleMissing, "{} does not exist", path.display()),
    }
}
