//! Carries out single steps. It decides nothing.

use super::{
    plan::{News, Seat, Step},
    search::Pick,
};
use crate::{
    Expect, PublicKey, Result, Sha256,
    base::wording::list,
    install::{connection::Connection, from_repository},
    store::{
        Gate, Revocations, Sound, Subscription, Writer,
        current::{self, Leaving, Motive},
        journal::{self, Journal},
        revocations::Marks,
        shelf, signatures,
        subscription::Offered,
    },
    verifier::{Content, store::ArtifactId},
};
use std::collections::{BTreeMap, BTreeSet};

/// Why a step was not done.
pub(super) enum Halt {
    /// An artifact that it needs is damaged.
    Damaged(ArtifactId),
    /// Another command has moved `current`.
    Overtaken,
    Error(crate::Error),
}

impl From<crate::Error> for Halt {
    fn from(error: crate::Error) -> Self {
        Self::Error(error)
    }
}

pub(super) struct Hands<'a> {
    pub(super) writer: &'a Writer<'a>,
    pub(super) connection: Option<&'a Connection<'a>>,
    gate: Gate,
    /// What `current` is as far as the plan knows.
    pub(super) current: Option<ArtifactId>,
    /// The artifacts that this run has hashed.
    pub(super) verified: BTreeMap<ArtifactId, Sound>,
    /// Those that this run has added to the store.
    pub(super) fetched: BTreeSet<ArtifactId>,
}

impl<'a> Hands<'a> {
    pub(super) fn new(writer: &'a Writer, connection: Option<&'a Connection>, gate: Gate) -> Self {
        Self { writer, connection, gate, current: None, verified: BTreeMap::new(), fetched: BTreeSet::new() }
    }

    /// `follow` does that one step, for which only the caller has the settings.
    pub(super) fn carry_out(&mut self, step: &Step, follow: &dyn Fn() -> Result<()>) -> Result<(), Halt> {
        match step {
            Step::Learn(news) => self.learn(news)?,
            Step::Bar(manifests) => self.bar(manifests)?,
            Step::Retire(key) => self.retire(*key)?,
            Step::Vouch(pick) => self.vouch(*pick)?,
            Step::Trust => self.connection().keep_chain(self.writer)?,
            Step::Follow => follow()?,
            Step::Lift(pick) => self.mark(|marks| marks.lift(pick.bundle.manifest_sha256))?,
            Step::Fetch(pick) => self.fetch(*pick)?,
            Step::Shelve(pick, offered) => self.shelve(*pick, *offered)?,
            Step::Switch(seat) | Step::Keep(seat) => self.seat(seat)?,
        }
        Ok(())
    }

    pub(super) fn sound(&mut self, id: &ArtifactId) -> Result<Sound, Halt> {
        if let Some(known) = self.verified.get(id) {
            return Ok(known.clone());
        }
        match self.writer.store.verify_installed(id, &Expect::new()) {
            Ok(artifact) => Ok(self.verified.entry(id.clone()).or_insert(artifact.into()).clone()),
            Err(error) if error.kind() == crate::ErrorKind::Refused => {
                self.writer.progress().say(&format!("Found damage: {error}"));
                Err(Halt::Damaged(id.clone()))
            }
            Err(error) => Err(error.into()),
        }
    }

    pub(super) fn journal(&self, release: Option<u64>) -> Journal<'a> {
        match (self.connection, release) {
            (Some(connection), Some(release)) => connection.journal(self.writer, release),
            (Some(connection), None) => Journal::new(self.writer, connection.address()),
            (None, _) => Journal::new(self.writer, "update"),
        }
    }

    fn connection(&self) -> &'a Connection<'a> {
        self.connection.expect("only a repository that was read gives such a step")
    }

    fn mark(&self, change: impl FnOnce(&Marks) -> Result<()>) -> Result<()> {
        let marks = Marks::open(self.writer)?;
        change(&marks)?;
        marks.close()
    }

    fn learn(&self, news: &[News]) -> Result<()> {
        let store = &self.writer.store;
        let known = Revocations::read(store)?.artifacts;
        self.mark(|marks| news.iter().try_for_each(|news| marks.learn(news.manifest, news.origin, &news.reason)))?;
        let installed = store.installed()?;
        for News { manifest, reason, .. } in news.iter().filter(|news| !known.contains_key(&news.manifest)) {
            for id in installed.iter().filter(|id| id.fits(None, Some(*manifest))) {
                self.journal(None).with_reason(reason).note(journal::REVOKE, store.record(id).ok().as_ref());
            }
        }
        Ok(())
    }

    fn bar(&self, manifests: &[Sha256]) -> Result<()> {
        let store = &self.writer.store;
        let known = Revocations::read(store)?;
        self.mark(|marks| {
            // One that finds no room must not keep the next from being barred.
            let barred = manifests.iter().map(|manifest| marks.bar(*manifest, &known.reason(store, *manifest)));
            barred.collect::<Vec<_>>().into_iter().collect()
        })
    }

    fn retire(&self, key: Sha256) -> Result<()> {
        self.mark(|marks| marks.retire(key))?;
        let next = list(self.connection().release_keys.iter().map(PublicKey::fingerprint));
        self.writer.progress().say(&format!(
            "The release key {key} was retired. Launches that name it in place of the root key need {next}"
        ));
        Ok(())
    }

    fn vouch(&mut self, Pick { release, bundle }: Pick) -> Result<(), Halt> {
        let artifact = self.sound(&bundle.artifact())?;
        Ok(signatures::add(
            self.writer,
            &self.journal(Some(release)),
            &artifact,
            &[bundle.signature.clone().into_bytes()],
        )?)
    }

    fn fetch(&mut self, Pick { release, bundle }: Pick) -> Result<()> {
        let id = bundle.artifact();
        let is_new = !self.writer.store.artifact_path(&id).exists();
        let base = self.current.as_ref().and_then(|current| self.verified.get(current));
        let received = from_repository::fetch(self.writer, self.connection(), bundle, Content::default(), base)?;
        self.verified.insert(id.clone(), received.shelve(self.writer, &self.journal(Some(release)))?);
        self.fetched.extend(is_new.then_some(id));
        Ok(())
    }

    fn shelve(&mut self, pick: Pick, offered: Option<Offered>) -> Result<(), Halt> {
        shelf::keep_for_later(self.writer, &self.sound(&pick.bundle.artifact())?.id())?;
        let note = |subscription: &mut Option<Subscription>| {
            if let Some(subscription) = subscription {
                subscription.offered = offered.or(subscription.offered);
            }
        };
        Ok(Subscription::change(self.writer, &self.writer.lock_store()?, note)?)
    }

    fn seat(&mut self, Seat { artifact, release, motive, direction }: &Seat) -> Result<(), Halt> {
        let admitted = self.gate.admit(self.writer, self.sound(artifact)?, *direction)?;
        let leaving = Leaving::Only(self.current.as_ref());
        if !current::point_at(self.writer, &self.journal(*release), &admitted, *motive, leaving)? {
            return Err(Halt::Overtaken);
        }
        if *motive == Motive::Stopgap && self.current.as_ref() != Some(artifact) {
            self.writer.progress().say(&format!("Went back to {}", admitted.artifact().record.manifest.label()));
        }
        self.current = Some(artifact.clone());
        Ok(())
    }
}
