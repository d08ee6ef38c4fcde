//! Where new chats go, and what must be started for that.

use super::{
    Event,
    pool::{Phase, Pool},
    process::{self, Build},
    served::Served,
    trouble::Trouble,
};
use crate::{Error, Expect, Result, verifier::store::ArtifactId};
use std::{
    sync::Arc,
    time::{Duration, Instant},
};

/// How long chats wait for a build that has failed on this home before, until an earlier one is started beside it.
const PATIENCE_WITH_A_SUSPECT: Duration = Duration::from_secs(1);

pub(super) enum Offer {
    Executor(u64),
    Absent,
    /// For requests from before that moment.
    Refusal(Error, Instant),
    Wait,
}

/// The pool at one moment, as far as it concerns the current build.
pub(super) struct Situation<'a> {
    pool: &'a Arc<Pool>,
    expect: &'a Expect,
    current: &'a Build,
    trouble: Option<Trouble>,
    own: Own,
    /// Executors of other builds that serve, the newest first.
    others: Vec<(u64, ArtifactId)>,
    is_another_starting: bool,
    /// An executor of the current build has lost its socket, and its end will tell whether to try again.
    is_in_doubt: bool,
}

enum Own {
    None,
    /// With the moment at which its verification ended.
    Coming(Option<Instant>),
    Serving {
        number: u64,
        age: Duration,
    },
}

impl<'a> Situation<'a> {
    pub(super) fn of(pool: &'a Arc<Pool>, expect: &'a Expect, current: &'a Build) -> Self {
        let state = pool.state();
        let trouble = state.troubles.get(&current.id).cloned();
        let is_in_doubt = state.entries.values().any(|entry| entry.id == current.id && entry.is_unreachable);
        let mut situation = Self {
            is_in_doubt,
            pool,
            expect,
            current,
            trouble,
            own: Own::None,
            others: Vec::new(),
            is_another_starting: false,
        };
        for (&number, entry) in state.entries.iter().rev().filter(|(_, entry)| entry.is_in_play() && !entry.is_barred())
        {
            match (entry.id == current.id, entry.serves_since(), &entry.phase) {
                (true, Some(since), _) => situation.own = Own::Serving { number, age: since.elapsed() },
                (true, None, Phase::Starting { since }) => situation.own = Own::Coming(Some(*since)),
                (true, None, _) => situation.own = Own::Coming(None),
                (false, Some(_), _) => situation.others.push((number, entry.artifact.clone())),
                (false, None, _) => situation.is_another_starting = true,
            }
        }
        situation
    }

    /// With no new chat to place. A pool that nobody uses starts nothing.
    pub(super) fn prepare(&self) {
        if !self.others.is_empty() {
            self.start_if_due();
        }
    }

    /// `oldest` is when the first of the waiting requests came.
    pub(super) fn offer(&self, oldest: Instant) -> Offer {
        let trouble = self.trouble.as_ref();
        if let Own::Serving { number, age } = self.own {
            let is_on_probation = trouble.is_some_and(|trouble| age < trouble.probation);
            // Its files must still be sound, also when another stands in.
            return match self.verify(self.current) {
                Ok(()) => Offer::Executor(is_on_probation.then(|| self.stand_in()).flatten().unwrap_or(number)),
                Err(error) => {
                    self.pool.report(Event::refused(&error));
                    Offer::Refusal(error, Instant::now())
                }
            };
        }
        if trouble.is_none_or(|trouble| !trouble.is_unverified) {
            if let Some(number) = self.stand_in() {
                self.start_if_due();
                return Offer::Executor(number);
            }
            if self.calls_for_fallback() && (self.is_another_starting || self.start_fallback(oldest)) {
                return Offer::Wait;
            }
        }
        match trouble.and_then(|trouble| trouble.refusal.clone()) {
            Some((error, at)) if oldest <= at => Offer::Refusal(error, at),
            _ => {
                self.start();
                Offer::Wait
            }
        }
    }

    fn start(&self) {
        if matches!(self.own, Own::None) {
            process::start(self.pool, self.current.clone());
        }
    }

    fn start_if_due(&self) {
        if !self.is_in_doubt && self.trouble.as_ref().is_none_or(Trouble::is_due) {
            self.start();
        }
    }

    fn verify(&self, build: &Build) -> Result<()> {
        self.pool.registry.verify(build.candidate.clone(), self.expect, &self.pool.settings.launch).map(drop)
    }

    /// `None` if it is gone, revoked, or not what the host expects.
    fn open(&self, artifact: &ArtifactId) -> Option<Build> {
        let candidate = self.pool.registry.store().open(artifact, self.expect).ok()??;
        Some(Build::new(self.pool, candidate))
    }

    /// A running executor that would pass as the current one does.
    fn stand_in(&self) -> Option<u64> {
        let is_sound = |artifact| self.open(artifact).is_some_and(|build| self.verify(&build).is_ok());
        self.others.iter().find(|(_, artifact)| is_sound(artifact)).map(|(number, _)| *number)
    }

    fn served(&self) -> Served {
        self.current.home(self.pool).map(|home| Served::read(&home)).unwrap_or_default()
    }

    fn calls_for_fallback(&self) -> bool {
        let is_slow = matches!(self.own, Own::Coming(Some(since)) if since.elapsed() > PATIENCE_WITH_A_SUSPECT);
        self.trouble.as_ref().is_some_and(|trouble| trouble.calls_for_fallback)
            || (is_slow && self.served().has_failed(&self.current.artifact))
    }

    /// Each is tried once for a request, so that its wait has an end.
    fn start_fallback(&self, oldest: Instant) -> bool {
        let is_untried = |build: &Build| {
            let state = self.pool.state();
            build.id != self.current.id
                && state.troubles.get(&build.id).is_none_or(|trouble| trouble.at < oldest)
                && !state.entries.values().any(|entry| entry.id == build.id && entry.is_in_play())
        };
        let fallback = self.served().fallbacks().iter().filter_map(|artifact| self.open(artifact)).find(is_untried);
        fallback.map(|build| process::start(self.pool, build)).is_some()
    }
}
