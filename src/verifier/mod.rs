//! What a host needs: reading a store, verifying an artifact, and spawning it.
//!
//! Verification goes in the order that the manual lists the checks.
//!
//! 1. `record`: the manifest's bytes against the caller's digest or keys, then its content against
//!    the caller's other expectations.
//! 2. `listing`: the directory holds the listed files and no others, and nobody else can write them.
//! 3. `seal`: writers are shut out of the executable, and every file is hashed.

mod artifact;
mod expect;
pub(crate) mod generation;
pub(crate) mod listing;
pub(crate) mod manifest;
pub(crate) mod provenance;
mod record;
pub(crate) mod roots;
mod seal;
pub(crate) mod signature;
pub(crate) mod store;

pub use artifact::Artifact;
pub(crate) use artifact::Candidate;
pub use expect::Expect;
pub(crate) use expect::{Content, PinnedInputs, Platform, Voucher};
pub(crate) use record::{Record, Vouched};
pub(crate) use seal::Depth;
pub use seal::Protection;
#[cfg(feature = "cli")]
pub(crate) use seal::check_content;

use crate::{
    Result,
    base::{
        error::{fail, if_found},
        hold::Hold,
    },
    verifier::manifest::PROVENANCE,
};
use std::{path::Path, sync::Arc, time::Duration};

/// Verifies an artifact outside a store, such as an unpacked bundle, by both digests.
///
/// It may be for another platform, in which case it can't be spawned. A directory is never absent.
///
/// # Errors
///
/// [`Code::BundleMissing`](crate::Code::BundleMissing) if there is no such directory, and otherwise
/// the refusal of the first check that fails.
pub fn verify_directory(directory: impl AsRef<Path>, expect: &Expect) -> Result<Artifact> {
    let given = directory.as_ref();
    let Some(directory) = if_found(fs_err::canonicalize(given))? else {
        fail!(BundleMissing, "{} does not exist", given.display());
    };
    let Some(hold) = Hold::take(&directory, Duration::default)? else {
        fail!(BundleMissing, "{} was removed", given.display());
    };
    let envelope = listing::read_small(&directory, PROVENANCE, provenance::MAX_BYTES)?;
    let record = provenance::check_release(Vouched::read(&directory, &expect.voucher), envelope.as_deref(), expect)?;
    Arc::new(Candidate::new(directory, record, hold)).verify(Depth::Both)
}
