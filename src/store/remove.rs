//! Removes one artifact.

use super::{
    Cache, Writer,
    journal::{self, Journal},
    usage::{self, Census},
};
use crate::{
    Result, Store,
    base::{error::fail, scratch, wording::list},
    verifier::{Record, store::ArtifactId},
};

/// `wanted` is as for `use`, or an artifact's whole id.
pub(crate) fn the_one_named(store: &Store, wanted: &str) -> Result<ArtifactId> {
    if let Some(id) = ArtifactId::parse(wanted).filter(|id| store.artifact_path(id).exists()) {
        return Ok(id);
    }
    match &store.fitting(wanted)?.0[..] {
        [only] => Ok(only.clone()),
        several => fail!(Usage, "{wanted} fits several artifacts; name one: {}", list(several)),
    }
}

/// Gives its record, if that could be read.
pub(crate) fn artifact(writer: &Writer, journal: &Journal, id: &ArtifactId) -> Result<Option<Record>> {
    let store = &writer.store;
    let lock = writer.lock_store()?;
    let record = store.record(id).ok();
    let name = record.as_ref().map_or_else(|| id.to_string(), |record| record.manifest.label().to_string());
    if store.is_current(id) {
        fail!(InUse, "{name} is the current artifact");
    }
    let path = store.artifact_path(id);
    let claim = usage::claim(&path)?;
    if let Some(reason) = Census::take()?.reason_to_keep(&path, claim.is_some())? {
        fail!(InUse, "{name} is {reason}");
    }
    writer.discard(&path)?;
    journal.note(journal::REMOVE, record.as_ref());
    writer.discard(&Cache::Symbols.path(store).join(id))?;
    drop((claim, lock));
    scratch::sweep(&writer.staging())?;
    Ok(record)
}
