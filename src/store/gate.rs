//! The one rule by which an artifact may become current, on every route.
//!
//! 1. It is undamaged, and not revoked.
//! 2. Its headers ask for nothing that this machine lacks.
//! 3. In a store that follows a repository, it passes a trial, and the operator's health check unless it is gone back to.

use super::{
    Revocations, Sound, Subscription, Writer,
    health::Health,
    startable,
    subscription::{Flaw, Passed},
    trial,
};
use crate::{
    Result,
    base::error::fail,
    verifier::{
        listing::{Access, Listing},
        store::ArtifactId,
    },
};
use std::time::Duration;

#[derive(Clone, Copy)]
pub(crate) struct Gate {
    pub(crate) has_trial: bool,
    pub(crate) health_timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Direction {
    Forward,
    /// To an artifact that was current before. A broken health check must not block the way back.
    Back,
}

/// Only the gate makes one, and only one of these can become current.
pub(crate) struct Admitted {
    artifact: Sound,
    passed: Option<Passed>,
    /// The earlier verdicts that no longer stand.
    disproved: Vec<Flaw>,
}

impl Gate {
    /// It runs other programs, so the caller must not hold the store's lock.
    pub(crate) fn admit(self, writer: &Writer, artifact: Sound, direction: Direction) -> Result<Admitted> {
        let store = &writer.store;
        let id = artifact.id();
        let is_current = store.is_current(&id);
        Revocations::read(store)?.check(store, &artifact.record)?;
        let warnings = startable::check(&artifact.directory, &artifact.record.manifest)?;
        if !is_current {
            warnings.iter().for_each(|warning| writer.progress().say(warning));
        }
        let mut admitted = Admitted { artifact, passed: None, disproved: vec![Flaw::CannotStart] };
        let Some(subscription) = Subscription::read_or_warn(writer) else { return Ok(admitted) };

        let passed = Passed { artifact: id.clone(), boot: trial::this_boot() };
        let needs_trial = self.has_trial && !(is_current && subscription.last_good.as_ref() == Some(&passed));
        let was_unhealthy = subscription.failed.iter().any(|known| known.is_of(&id) && known.code == Flaw::Unhealthy);
        let needs_health = direction == Direction::Forward && (!is_current || was_unhealthy);
        let health = if needs_health { Health::read(store)? } else { None };
        if needs_trial || health.is_some() {
            self.examine(writer, &admitted.artifact, needs_trial, health.as_ref())?;
        }
        admitted.passed = self.has_trial.then_some(passed);
        admitted.disproved.extend(needs_health.then_some(Flaw::Unhealthy));
        Ok(admitted)
    }

    fn examine(self, writer: &Writer, artifact: &Sound, needs_trial: bool, health: Option<&Health>) -> Result<()> {
        let before = Listing::take(&artifact.directory, &artifact.record.manifest, Access::Checked)?;
        if needs_trial {
            trial::run(writer, artifact)?;
        }
        if let Some(health) = health {
            health.check(artifact, self.health_timeout)?;
        }
        if !before.is_unchanged() && writer.store.sound_copy(&artifact.id(), artifact.record.sha256).is_none() {
            fail!(CannotStart, "its trial or the health check changed its files");
        }
        Ok(())
    }
}

impl Admitted {
    pub(crate) fn artifact(&self) -> &Sound {
        &self.artifact
    }

    /// Keeps what the gate has found out.
    pub(super) fn tell(&self, subscription: &mut Subscription) {
        let id: ArtifactId = self.artifact.id();
        subscription.failed.retain(|known| !(known.is_of(&id) && self.disproved.contains(&known.code)));
        if self.passed.is_some() {
            subscription.last_good.clone_from(&self.passed);
        }
    }
}
