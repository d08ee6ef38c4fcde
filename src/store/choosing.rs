//! The routes on which the operator chooses the current artifact: an install, `use` and `rollback`.

use super::{
    Gate, Revocations, Sound, Staged, Writer,
    current::{self, Leaving, Motive},
    gate::Direction,
    journal::Journal,
    remove, shelf,
};
use crate::{
    Expect, Result,
    base::{error::fail, platform},
    verifier::{Record, store::ArtifactId},
};
use rustix::fs::Access;

/// When an artifact that is installed becomes current. Another platform's never does.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Use {
    Now,
    Later,
}

pub(crate) struct Chooser<'a> {
    pub(crate) writer: &'a Writer<'a>,
    pub(crate) journal: Journal<'a>,
    pub(crate) gate: Gate,
}

impl Chooser<'_> {
    /// Installs the staged files. If the gate refuses them, the store is as it was.
    pub(crate) fn install(&self, staged: Staged, record: &Record, when: Use) -> Result<Sound> {
        let id = ArtifactId::of(record);
        let is_new = !self.writer.store.artifact_path(&id).exists();
        let artifact = shelf::put(self.writer, &self.journal, staged, record)?;
        let ended = self.end_install(artifact, when);
        if ended.is_err() && is_new {
            // What stays is for `gc`.
            _ = remove::artifact(self.writer, &self.journal, &id);
        }
        ended
    }

    /// Ends the install of an artifact that is in the store.
    pub(crate) fn end_install(&self, artifact: Sound, when: Use) -> Result<Sound> {
        let store = &self.writer.store;
        Revocations::read(store)?.check(store, &artifact.record)?;
        if store.is_current(&artifact.id()) {
            current::end_first_install(self.writer)?;
        } else if when == Use::Now && platform::runs_here(&artifact.record.manifest.target) {
            self.choose(artifact.clone())?;
        } else {
            shelf::keep_for_later(self.writer, &artifact.id())?;
        }
        Ok(artifact)
    }

    fn choose(&self, artifact: Sound) -> Result<()> {
        let admitted = self.gate.admit(self.writer, artifact, Direction::Forward)?;
        // No update can move a read-only store, so it needs no record of the choice.
        let store = &self.writer.store;
        if store.is_current(&admitted.artifact().id()) && rustix::fs::access(store.path(), Access::WRITE_OK).is_err() {
            return Ok(());
        }
        current::point_at(self.writer, &self.journal, &admitted, Motive::Chosen, Leaving::Anything).map(drop)
    }

    /// `wanted` is a revision or a tag, or it starts a checksum, a manifest's digest or an id.
    pub(crate) fn use_artifact(&self, wanted: &str, expect: &Expect) -> Result<Sound> {
        let store = &self.writer.store;
        let (ids, checksum) = store.fitting(wanted.trim())?;
        if ids.len() > 1 {
            self.writer.progress().say(&format!("{} artifacts fit {wanted}; taking the most recent that will do. Their manifest digests tell them apart.", ids.len()));
        }
        // A checksum that the caller names is computed, as it is for `verify --sha256`.
        let mut expect = expect.clone();
        expect.content.sha256 = expect.content.sha256.or(checksum);
        let will_do = |id: &&ArtifactId| store.open(id, &expect).is_ok();
        let artifact = Sound::from(store.verify_installed(ids.iter().find(will_do).unwrap_or(&ids[0]), &expect)?);
        self.choose(artifact.clone())?;
        Ok(artifact)
    }

    pub(crate) fn rollback(&self, expect: &Expect) -> Result<Sound> {
        let store = &self.writer.store;
        // It starts over if another command has moved the pointer meanwhile.
        loop {
            let before = store.current().unwrap_or_default();
            let targets = store.rollback_targets()?;
            let Some(id) = targets.first() else {
                fail!(NoEarlierArtifact, "no installed artifact was current before this one")
            };
            let admitted = self.gate.admit(self.writer, store.verify_installed(id, expect)?.into(), Direction::Back)?;
            let leaving = Leaving::Only(before.as_ref());
            if current::point_at(self.writer, &self.journal, &admitted, Motive::RolledBack, leaving)? {
                return Ok(admitted.artifact().clone());
            }
        }
    }
}
