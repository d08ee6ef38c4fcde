//! An artifact before and after its files are verified.

use super::{Depth, Record, Vouched, seal::Seal};
use crate::{
    Code, Error, Result, Sha256,
    base::{hold::Hold, mutex::locked},
};
use std::{
    fmt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Instant,
};

/// A restore or a new signature moves the stamps without harm, so a broken seal is tried again.
const ATTEMPTS: usize = 3;

/// A held directory whose manifest has passed. Threads that share one share its hashing.
pub(crate) struct Candidate {
    pub(crate) directory: PathBuf,
    pub(crate) record: Vouched,
    pub(crate) hold: Hold,
    /// Where its store would mark it as revoked.
    pub(crate) revocation: Option<PathBuf>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    seal: Option<Arc<Seal>>,
    last: Option<Hashing>,
}

/// One pass over an artifact's files.
struct Hashing {
    ended: Instant,
    depth: Depth,
    failure: Option<Error>,
}

impl Candidate {
    pub(crate) fn new(directory: PathBuf, record: Vouched, hold: Hold) -> Self {
        Self { directory, record, hold, revocation: None, state: Mutex::default() }
    }

    pub(crate) fn check_not_revoked(&self) -> Result<()> {
        self.revocation.as_ref().map_or(Ok(()), |marker| super::store::check_not_revoked(marker, &self.record))
    }

    pub(crate) fn verify(self: Arc<Self>, depth: Depth) -> Result<Artifact> {
        self.seal(depth)?;
        Ok(Artifact { candidate: self, depth })
    }

    /// Proof that the files are right at this moment. It hashes only if no standing seal gives that.
    fn seal(&self, depth: Depth) -> Result<Arc<Seal>> {
        let asked = Instant::now();
        let mut state = locked(&self.state);
        // A hashing that ended while this thread waited for it answers this thread too.
        let waited_for = state.last.as_ref().filter(|hashing| hashing.ended > asked);
        if let Some(Hashing { depth: tried, failure: Some(error), .. }) = waited_for
            && *tried <= depth
        {
            return Err(error.clone());
        }
        if let Some(seal) = &state.seal {
            let was_just_made = waited_for.is_some_and(|hashing| hashing.failure.is_none());
            if seal.still_proves(depth) || (was_just_made && seal.depth >= depth && seal.is_unbroken()) {
                return Ok(seal.clone());
            }
        }
        // This lets a waiting writer go, unless another thread is between its check and its exec.
        state.seal = None;
        let made = self.make_seal(depth).map_err(|error| error.within(self.directory.display()));
        state.last = Some(Hashing { ended: Instant::now(), depth, failure: made.as_ref().err().cloned() });
        Ok(state.seal.insert(Arc::new(made?)).clone())
    }

    fn make_seal(&self, depth: Depth) -> Result<Seal> {
        for _ in 0..ATTEMPTS {
            let seal = Seal::make(&self.directory, &self.record.manifest, depth)?;
            if seal.is_unbroken() {
                return Ok(seal);
            }
        }
        Err(Error::new(Code::FileChanged, "its files keep changing while they are verified"))
    }
}

/// An artifact whose files were verified. While it lives, `gc` leaves them alone.
#[derive(Clone)]
pub struct Artifact {
    pub(crate) candidate: Arc<Candidate>,
    depth: Depth,
}

impl Artifact {
    /// The SDK's full revision.
    pub fn sdk_rev(&self) -> &str {
        &self.record().manifest.revision
    }

    /// The checksum: SHA-256 of the main executable.
    pub fn sha256(&self) -> Sha256 {
        self.record().manifest.checksum()
    }

    /// SHA-256 of the manifest's bytes.
    pub fn manifest_sha256(&self) -> Sha256 {
        self.record().sha256
    }

    /// The artifact's directory.
    pub fn path(&self) -> &Path {
        &self.candidate.directory
    }

    /// The main executable, for display. Run it through a [`Generation`](crate::Generation).
    pub fn executable(&self) -> PathBuf {
        self.path().join(&self.record().manifest.executable)
    }

    /// What the artifact was shown to do.
    pub fn capabilities(&self) -> &[String] {
        &self.record().manifest.capabilities
    }

    pub(crate) fn record(&self) -> &Record {
        &self.candidate.record
    }

    /// `None` if that would take hashing, or waiting for another thread's.
    pub(crate) fn standing_seal(&self) -> Result<Option<Arc<Seal>>> {
        self.candidate.hold.renew();
        self.candidate.check_not_revoked()?;
        let seal = self.candidate.state.try_lock().ok().and_then(|state| state.seal.clone());
        Ok(seal.filter(|seal| seal.still_proves(self.depth)))
    }

    pub(crate) fn seal(&self) -> Result<Arc<Seal>> {
        self.candidate.hold.renew();
        self.candidate.check_not_revoked()?;
        self.candidate.seal(self.depth)
    }
}

impl fmt::Debug for Artifact {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Artifact").field(&self.path()).finish()
    }
}
