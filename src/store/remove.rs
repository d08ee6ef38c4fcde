//! Removes one artifact.

use super::{
    Cache, Writer, journal,
    usage::{self, Census},
};
use crate::{
    Result,
    base::{error::fail, scratch, wording::list},
    verifier::{
        Record,
        store::{ArtifactId, STAGING},
    },
};

impl Writer<'_> {
    /// `wanted` is as for `use`, or an artifact's whole id. Gives its record, if that could be read.
    pub(crate) fn remove(&self, wanted: &str) -> Result<(ArtifactId, Option<Record>)> {
        let lock = self.lock_store()?;
        let id = match ArtifactId::parse(wanted).filter(|id| self.store.artifact_path(id).exists()) {
            Some(id) => id,
            None => match &self.fitting(wanted)?.0[..] {
                [only] => only.clone(),
                several => fail!(Usage, "{wanted} fits several artifacts; name one: {}", list(several)),
            },
        };
        if self.is_current(&id) {
            fail!(InUse, "{wanted} is the current artifact");
        }
        let path = self.store.artifact_path(&id);
        let claim = usage::claim(&path)?;
        if let Some(reason) = Census::take()?.reason_to_keep(&path, claim.is_some())? {
            fail!(InUse, "{wanted} is {reason}");
        }
        let record = self.store.record(&id).ok();
        self.discard(&path)?;
        self.note(journal::REMOVE, record.as_ref());
        self.discard(&Cache::Symbols.path(&self.store).join(&id))?;
        drop((claim, lock));
        scratch::sweep(&self.store.path().join(STAGING))?;
        Ok((id, record))
    }
}
