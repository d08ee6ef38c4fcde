//! Plans, carries the steps out, and plans again after each finding.

use super::{
    observe::{self, Standing},
    plan::{Plan, Seat, Step, plan},
    rollout,
    search::Obstacle,
    state::{Findings, Goal, Repository},
    steps::{Halt, Hands},
};
use crate::{
    Error, ErrorKind, Result,
    store::{
        Subscription,
        current::Motive,
        journal, remove, shelf,
        subscription::{Failure, Flaw},
    },
    verifier::store::ArtifactId,
};
use std::collections::BTreeMap;

/// A host with nothing to run tries older releases too, but not every one of them on a server that is down.
const MOST_FAILED_DOWNLOADS: usize = 3;

pub(super) struct Run<'a> {
    pub(super) hands: Hands<'a>,
    standing: Standing,
    goal: Goal,
    pub(super) findings: Findings,
    /// What went wrong with each artifact.
    pub(super) errors: BTreeMap<ArtifactId, Error>,
    /// The first failure of a step that the others could do without.
    pub(super) deferred: Option<Error>,
    /// Whether the channel is left aside, because the store could not remember it.
    is_only_keeping_safe: bool,
}

/// What the store follows, as the caller would have it.
pub(super) trait Following {
    fn subscription(&self) -> Result<Option<Subscription>>;
    fn remember(&self) -> Result<()>;
}

impl<'a> Run<'a> {
    pub(super) fn new(hands: Hands<'a>, standing: Standing, goal: Goal) -> Self {
        let deferred = hands.connection.and_then(|connection| connection.unsaved.clone());
        Self {
            hands,
            standing,
            goal,
            findings: Findings::default(),
            errors: BTreeMap::new(),
            deferred,
            is_only_keeping_safe: false,
        }
    }

    pub(super) fn place_in_rollouts(&mut self, subscription: &Subscription) {
        match rollout::percentile(self.hands.writer, subscription.host_id.as_deref()) {
            Ok(percentile) => self.standing.percentile = percentile,
            Err(error) => self.leave_channel_aside(error),
        }
    }

    fn leave_channel_aside(&mut self, error: Error) {
        self.deferred.get_or_insert(error);
        self.is_only_keeping_safe = true;
    }

    /// The plan for the store as it is now. Only the current artifact is hashed for it.
    pub(super) fn plan(&mut self, following: &dyn Following) -> Result<Plan<'a>> {
        let connection = self.hands.connection;
        let repository =
            connection.map(|connection| Repository { id: connection.repository, index: &connection.published.index });
        let index = repository.as_ref().map(|repository| repository.index);
        let subscription = if self.is_only_keeping_safe { None } else { following.subscription()? };
        let host = observe::host(&self.hands.writer.store, &self.standing, subscription, index)?;
        self.hands.current.clone_from(&host.current);
        if let Some(current) = host.current.as_ref().filter(|id| !self.findings.damaged.contains(*id)) {
            match self.hands.sound(current) {
                Err(Halt::Error(error)) => return Err(error),
                Err(_) => _ = self.findings.damaged.insert(current.clone()),
                Ok(_) => {}
            }
        }
        Ok(plan(repository.as_ref(), &host, &self.findings, self.goal))
    }

    /// Gives the plan that was carried out to its end. Each other one has added a finding, so there is such a plan.
    pub(super) fn carry_out(&mut self, following: &dyn Following) -> Result<Plan<'a>> {
        'planning: loop {
            let plan = self.plan(following)?;
            for step in &plan.steps {
                match self.hands.carry_out(step, &|| following.remember()) {
                    Ok(()) => self.note_success(step),
                    Err(Halt::Error(error)) if is_dispensable(step) => _ = self.deferred.get_or_insert(error),
                    Err(halt) => {
                        self.note_halt(step, halt)?;
                        continue 'planning;
                    }
                }
            }
            return Ok(plan);
        }
    }

    fn note_success(&mut self, step: &Step) {
        if let Step::Fetch(pick) = step {
            self.findings.damaged.remove(&pick.bundle.artifact());
        }
    }

    fn note_halt(&mut self, step: &Step, halt: Halt) -> Result<()> {
        let error = match halt {
            Halt::Overtaken => return Ok(()),
            Halt::Damaged(id) => {
                self.findings.damaged.insert(id);
                return Ok(());
            }
            Halt::Error(error) => error,
        };
        let (id, release) = match step {
            Step::Lift(pick) | Step::Fetch(pick) | Step::Shelve(pick, _) => {
                (pick.bundle.artifact(), Some(pick.release))
            }
            Step::Switch(seat) | Step::Keep(seat) => (seat.artifact.clone(), seat.release),
            // Without a subscription there is no trial, so nothing new may become current.
            _ => {
                self.leave_channel_aside(error);
                return Ok(());
            }
        };
        match (Flaw::of(error.code()), step) {
            (Some(flaw), _) => self.note_flaw(&id, release, flaw, &error),
            (None, Step::Keep(Seat { motive: Motive::Unchanged, .. })) => return Err(error),
            (None, Step::Switch(Seat { release: None, .. })) => _ = self.findings.no_refuge.insert(id.clone()),
            (None, _) => _ = self.findings.out_of_reach.insert(id.clone()),
        }
        self.errors.insert(id, error);
        let failed_downloads = self.errors.values().filter(|error| error.kind() == ErrorKind::Failed).count();
        self.findings.has_given_up = failed_downloads >= MOST_FAILED_DOWNLOADS;
        Ok(())
    }

    fn note_flaw(&mut self, id: &ArtifactId, release: Option<u64>, flaw: Flaw, error: &Error) {
        let writer = self.hands.writer;
        self.findings.flawed.insert(id.clone(), flaw);
        let record = writer.store.record(id).ok();
        let journal = self.hands.journal(release);
        let subject = release.map_or_else(|| format!("The artifact {id}"), |release| format!("Release {release}"));
        writer.progress().say(&format!("{subject} failed here: {error}"));
        let mut is_known = false;
        if let Some(failure) = self.failure(id, release, flaw, error) {
            let add = |subscription: &mut Option<Subscription>| {
                is_known = subscription.as_mut().is_some_and(|subscription| !subscription.add_failure(failure));
            };
            if let Err(error) = writer.lock_store().and_then(|lock| Subscription::change(writer, &lock, add)) {
                self.deferred.get_or_insert(error);
            }
        }
        if !is_known {
            journal.clone().with_reason(&error.to_string()).note(journal::FAIL, record.as_ref());
        }
        // A health check may fail for a passing reason, so a host with nothing keeps the latest release to try again.
        let is_kept = flaw == Flaw::Unhealthy && self.hands.current.is_none() && self.findings.flawed.len() == 1;
        if is_kept {
            _ = shelf::keep_for_later(writer, id);
        } else if self.hands.fetched.remove(id) {
            // A run that tries many releases must not fill the disk with them. What stays is for `gc`.
            self.hands.verified.remove(id);
            _ = remove::artifact(writer, &journal, id);
        }
    }

    fn failure(&self, id: &ArtifactId, release: Option<u64>, code: Flaw, error: &Error) -> Option<Failure> {
        let bundles = &self.hands.connection?.published.index.release(release?).ok()?.bundles;
        let bundle = bundles.iter().find(|bundle| bundle.artifact() == *id).filter(|_| self.goal.follows)?;
        let message = crate::outside::redact::urls_in(&error.to_string());
        Some(Failure {
            release: release?,
            manifest_sha256: bundle.manifest_sha256,
            code,
            message,
            time: journal::now(),
        })
    }

    /// Why the update fails, if the plan met anything that makes it.
    pub(super) fn error_of(&self, obstacle: Option<Obstacle>) -> Option<Error> {
        let retry = |release: u64| {
            format!(
                "The host has the latest release that works, if any does. Publish a mended one, or mend the host and run `gateway-install update --release {release}`."
            )
        };
        match obstacle {
            Some(Obstacle::Request(error)) => Some(error),
            Some(Obstacle::Remembered(Failure { release, code, message, time, .. })) => {
                let error = Error::new(code.code(), format!("release {release} failed here at {time}: {message}"));
                Some(error.with_hint(retry(release)))
            }
            Some(Obstacle::Met(id)) => {
                let error = self.errors.get(&id)?.clone();
                match (self.findings.flawed.get(&id), self.release_of(&id)) {
                    (Some(flaw), Some(release)) => Some(
                        error.with_code(flaw.code()).within(format!("release {release}")).with_hint(retry(release)),
                    ),
                    _ => Some(error),
                }
            }
            None => None,
        }
    }

    fn release_of(&self, id: &ArtifactId) -> Option<u64> {
        let mut releases = self.hands.connection?.published.index.sound_releases().rev();
        releases
            .find(|release| release.bundles.iter().any(|bundle| bundle.artifact() == *id))
            .map(|found| found.release)
    }
}

/// Whether the rest of a plan is safe without this step. The run fails all the same.
fn is_dispensable(step: &Step) -> bool {
    matches!(step, Step::Learn(_) | Step::Bar(_) | Step::Retire(_) | Step::Vouch(_) | Step::Trust)
}
