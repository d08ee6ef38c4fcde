//! Finding installed artifacts, for the commands that change a store. Nothing here writes.

use super::Revocations;
use crate::{
    Artifact, Expect, Result, Sha256, Store,
    base::{error::fail, platform, wording::list},
    verifier::{
        Record,
        store::{ArtifactId, History},
    },
};
use std::{collections::BTreeSet, sync::Arc};

const MIN_PREFIX: usize = 4;
/// So many digits of a digest do not equal a revision by chance.
const UNMISTAKABLE_DIGITS: usize = 12;

impl Store {
    pub(crate) fn is_current(&self, id: &ArtifactId) -> bool {
        self.current().is_ok_and(|current| current.as_ref() == Some(id))
    }

    /// Whether it is revoked is another question, which the gate asks.
    pub(crate) fn verify_installed(&self, id: &ArtifactId, expect: &Expect) -> Result<Artifact> {
        match self.open_even_if_revoked(id, expect)? {
            Some(candidate) => Arc::new(candidate).verify(expect.depth()),
            None => fail!(NotInstalled, "the artifact {id} was removed"),
        }
    }

    /// The installed artifact with that manifest, for any platform, if it verifies.
    pub(crate) fn sound_copy(&self, id: &ArtifactId, manifest: Sha256) -> Option<Artifact> {
        if !id.fits(None, Some(manifest)) {
            return None;
        }
        self.verify_installed(id, &Expect::new().manifest_sha256(manifest).on_any_platform()).ok()
    }

    /// Where rollbacks lead, in their order.
    pub(super) fn rollback_targets(&self) -> Result<Vec<ArtifactId>> {
        let current = self.current().unwrap_or_default();
        let revocations = Revocations::read(self)?;
        let will_do = |id: &&ArtifactId| {
            Some(*id) != current.as_ref() && self.artifact_path(id).exists() && revocations.find(id).is_none()
        };
        Ok(History::read(self)?.fallbacks().filter(will_do).cloned().collect())
    }

    /// This machine's artifacts, in the order that a host goes back to them: where rollbacks lead, then those that
    /// were rolled back from, then those that were never current.
    pub(crate) fn in_fallback_order(&self) -> Result<Vec<ArtifactId>> {
        let history = History::read(self)?;
        let mut ids = self.by_recency()?;
        let is_foreign =
            |id: &ArtifactId| self.record(id).is_ok_and(|found| !platform::runs_here(&found.manifest.target));
        ids.retain(|id| history.age(id).is_some() || !is_foreign(id));
        ids.sort_by_cached_key(|id| !history.fallbacks().any(|fallback| fallback == id));
        Ok(ids)
    }

    /// The artifacts that `wanted` names, of which there is at least one, and their checksum if a digest named them.
    /// This machine's come first, and then the most recent.
    pub(crate) fn fitting(&self, wanted: &str) -> Result<(Vec<ArtifactId>, Option<Sha256>)> {
        let ids = self.by_recency()?;
        let mut fitting = self.started_by(&ids, &wanted.to_ascii_lowercase());
        let checksums: BTreeSet<Sha256> = fitting.iter().map(|(_, record)| record.manifest.checksum()).collect();
        if checksums.len() > 1 {
            fail!(Usage, "{wanted} fits several checksums: {}", list(checksums));
        }
        // A revision such as 2027 can also be the start of a digest.
        if fitting.is_empty() || wanted.len() < UNMISTAKABLE_DIGITS {
            let named: Vec<_> =
                self.records(ids.iter()).filter(|(_, record)| record.manifest.is_named(wanted)).collect();
            if fitting.is_empty() {
                fitting = named;
            } else if named.iter().any(|(_, record)| !checksums.contains(&record.manifest.checksum())) {
                fail!(Usage, "{wanted} is a revision, and also starts another artifact's digest; give a longer digest");
            }
        }
        if fitting.is_empty() {
            fail!(NotInstalled, "{wanted} is not installed; installed: {}", self.checksums(&ids));
        }
        fitting.sort_by_key(|(_, record)| !platform::runs_here(&record.manifest.target));
        Ok((fitting.into_iter().map(|(id, _)| id).collect(), checksums.first().copied()))
    }

    /// The artifacts whose checksum, manifest digest or id starts with `digits`.
    fn started_by(&self, ids: &[ArtifactId], digits: &str) -> Vec<(ArtifactId, Record)> {
        if digits.len() < MIN_PREFIX {
            return Vec::new();
        }
        // An id holds the start of both digests, so most manifests need not be read.
        let may_fit = |id: &&ArtifactId| {
            id.to_string().split('-').any(|part| part.starts_with(digits) || digits.starts_with(part))
        };
        let fits = |(id, record): &(ArtifactId, Record)| {
            let names = [record.manifest.checksum().to_string(), record.sha256.to_string(), id.to_string()];
            names.iter().any(|name| name.starts_with(digits))
        };
        self.records(ids.iter().filter(may_fit)).filter(fits).collect()
    }

    /// Passes over manifests that can't be read.
    fn records<'i>(&self, ids: impl Iterator<Item = &'i ArtifactId>) -> impl Iterator<Item = (ArtifactId, Record)> {
        ids.filter_map(|id| Some((id.clone(), self.record(id).ok()?)))
    }
}
