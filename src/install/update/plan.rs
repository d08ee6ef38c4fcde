//! What a store should run, as a pure function from the repository's state and the store's to a list of steps.
//!
//! In order of precedence:
//!
//! 1. Never run what is revoked or damaged.
//! 2. Never leave a host without a build that starts, while one can be had.
//! 3. Keep the operator's choice.
//! 4. Follow the channel.
//!
//! The steps are in an order that is safe to stop at any point.

use super::{
    search::{Found, Obstacle, Otherwise, Pick, Search},
    state::{Findings, Goal, Host, Repository, Shelved},
};
use crate::{
    Sha256,
    store::{
        current::Motive,
        gate::Direction,
        revocations::Origin,
        subscription::{Exception, Flaw, Offered},
    },
    verifier::{signature, store::ArtifactId},
};
use std::collections::BTreeSet;

#[derive(Debug)]
pub(crate) enum Step<'a> {
    /// Stores revocations, so that they outlast the index that has them.
    Learn(Vec<News>),
    /// Has launches refuse these manifests.
    Bar(Vec<Sha256>),
    Retire(Sha256),
    /// Adds the release key's signature to an installed artifact.
    Vouch(Pick<'a>),
    /// Has launches by a root key go by the repository's current release keys.
    Trust,
    /// Remembers the repository and the channel.
    Follow,
    /// Takes back a revocation.
    Lift(Pick<'a>),
    Fetch(Pick<'a>),
    /// Keeps an artifact that is not to be current yet, and notes if the channel gave it.
    Shelve(Pick<'a>, Option<Offered>),
    /// Makes an artifact current if the gate admits it.
    Switch(Seat),
    /// Asks the gate about the current artifact.
    Keep(Seat),
}

#[derive(Debug)]
pub(crate) struct News {
    pub(crate) manifest: Sha256,
    pub(crate) origin: Origin,
    pub(crate) reason: String,
}

/// An artifact, as the one that is to be current.
#[derive(Debug)]
pub(crate) struct Seat {
    pub(crate) artifact: ArtifactId,
    pub(crate) release: Option<u64>,
    pub(crate) motive: Motive,
    pub(crate) direction: Direction,
}

pub(super) struct Plan<'a> {
    pub(super) steps: Vec<Step<'a>>,
    /// The release that the host gets.
    pub(super) pick: Option<Pick<'a>>,
    /// Why that is not the channel's latest.
    pub(super) remark: Option<String>,
    pub(super) obstacle: Option<Obstacle>,
}

/// `repository` is `None` if it can't be read. The host is kept safe all the same.
pub(super) fn plan<'a>(repository: Option<&Repository<'a>>, host: &Host, findings: &Findings, goal: Goal) -> Plan<'a> {
    let search = repository.map(|repository| Search { repository, host, findings, goal });
    let revoked = host.revocations.artifacts.keys().copied().collect();
    let barred =
        host.revocations.artifacts.iter().filter(|(_, known)| known.is_barred).map(|(manifest, _)| *manifest).collect();
    let mut planner = Planner { search, host, findings, goal, revoked, barred, steps: Vec::new() };
    planner.take_over_withdrawals();
    let Found { pick, is_news, obstacle, mut remark } = planner.look();
    let is_answerable =
        repository.is_some() && host.subscription.is_some() && !matches!(obstacle, Some(Obstacle::Request(_)));
    if goal.follows && is_answerable {
        planner.steps.push(Step::Follow);
    }
    let is_held = planner.is_held() && !is_news;
    if let Some(Pick { release, .. }) = pick.filter(|pick| is_held && !planner.is_current(&pick.bundle.artifact())) {
        remark =
            Some(format!("Someone has moved this store off release {release}, so it stays until there is a newer one"));
    }
    let pick = pick.filter(|pick| !is_held || planner.is_current(&pick.bundle.artifact()));
    planner.settle(pick, is_held);
    Plan { steps: planner.steps, pick, remark, obstacle }
}

struct Planner<'a, 'b> {
    search: Option<Search<'a, 'b>>,
    host: &'b Host,
    findings: &'b Findings,
    goal: Goal,
    /// The manifests that are revoked once the steps so far are done.
    revoked: BTreeSet<Sha256>,
    barred: BTreeSet<Sha256>,
    steps: Vec<Step<'a>>,
}

impl<'a> Planner<'a, '_> {
    fn take_over_withdrawals(&mut self) {
        let Some(Search { repository, .. }) = self.search else { return self.bar(false) };
        let known = &self.host.revocations;
        let mut news = Vec::new();
        for (manifest, withdrawn) in repository.index.revoked_manifests() {
            let origin = Origin { repository: repository.id, release: withdrawn.release };
            if !known.artifacts.get(&manifest).is_some_and(|known| known.origins.contains(&origin)) {
                news.push(News { manifest, origin, reason: withdrawn.reason });
            }
            self.revoked.insert(manifest);
        }
        if !news.is_empty() {
            self.steps.push(Step::Learn(news));
        }
        self.bar(false);
        self.steps.extend(repository.index.retired_keys.difference(&known.retired_keys).copied().map(Step::Retire));
        // After a rotation, whatever the host may go back to needs the new key's signature first.
        self.steps.extend(
            self.host
                .installed
                .iter()
                .filter_map(|shelved| self.lacks_signature(shelved))
                .map(Step::Vouch)
                .collect::<Vec<_>>(),
        );
        if self.host.followed == Some(repository.id) {
            self.steps.push(Step::Trust);
        }
    }

    /// Bars the revoked artifact that `is_current`, or else all the others.
    fn bar(&mut self, is_current: bool) {
        let is_of_current =
            |manifest: &Sha256| self.host.current.as_ref().is_some_and(|id| id.fits(None, Some(*manifest)));
        let is_due = |manifest: &Sha256| !self.barred.contains(manifest) && is_of_current(manifest) == is_current;
        let due: Vec<Sha256> = self.revoked.iter().copied().filter(is_due).collect();
        if !due.is_empty() {
            self.barred.extend(&due);
            self.steps.push(Step::Bar(due));
        }
    }

    fn lacks_signature(&self, shelved: &Shelved) -> Option<Pick<'a>> {
        let pick = self.search.as_ref()?.signing(&shelved.id)?;
        let signature = signature::decode(pick.bundle.signature.as_bytes())?;
        (!shelved.signatures.contains(&signature) && self.is_at_hand(&shelved.id)).then_some(pick)
    }

    fn look(&self) -> Found<'a> {
        let (Some(search), Some(subscription)) = (&self.search, &self.host.subscription) else {
            return Found::default();
        };
        let otherwise = match (self.can_keep_current(), self.stopgap()) {
            (true, _) => Otherwise::Current,
            (false, Some(_)) => Otherwise::Stopgap,
            (false, None) => Otherwise::Nothing,
        };
        match self.goal.release {
            Some(number) => search.by_number(number),
            None => search.in_channel(subscription, otherwise),
        }
    }

    fn is_held(&self) -> bool {
        let exception = self.host.subscription.as_ref().zip(self.host.current.as_ref());
        matches!(exception.and_then(|(facts, current)| facts.exceptions.get(current)), Some(Exception::Held { .. }))
    }

    /// Plans what is to be current in the end. `pick` is the release that the host gets.
    fn settle(&mut self, pick: Option<Pick<'a>>, is_held: bool) {
        if let Some(pick) = pick.filter(|pick| self.revoked.contains(&pick.bundle.manifest_sha256)) {
            self.revoked.remove(&pick.bundle.manifest_sha256);
            self.steps.push(Step::Lift(pick));
        }
        let keeps_current = self.can_keep_current();
        let stopgap = if keeps_current || self.host.is_new { None } else { self.stopgap() };
        let is_stranded = !keeps_current && !self.host.is_new && stopgap.is_none();
        let taken = pick.filter(|_| (self.goal.switches && !is_held) || is_stranded);

        // No launch may fall between leaving an artifact and barring it. Neither waits for a download or a health check.
        let waits = |seat: &Seat| {
            !self.is_at_hand(&seat.artifact) || (self.host.has_health && seat.direction == Direction::Forward)
        };
        let seat = taken.map(|pick| self.seat(pick, keeps_current));
        let (first, later) = match seat {
            Some(seat) if !waits(&seat) => (Some(seat), None),
            seat if stopgap.as_ref().is_some_and(waits) => {
                // With a release at hand, an untried stopgap would be no quicker.
                let is_at_hand = seat.as_ref().is_some_and(|seat| self.is_at_hand(&seat.artifact));
                self.bar(true);
                (stopgap.filter(|_| !is_at_hand), seat)
            }
            seat => (stopgap, seat),
        };
        self.sit(first);
        self.bar(true);
        if let Some(pick) = taken {
            if !self.is_at_hand(&pick.bundle.artifact()) {
                self.steps.push(Step::Fetch(pick));
            }
            return self.sit(later);
        }
        if keeps_current {
            self.keep_current(pick);
        }
        if let Some(pick) = pick.filter(|pick| !self.is_current(&pick.bundle.artifact())) {
            self.shelve(pick);
        }
    }

    fn sit(&mut self, seat: Option<Seat>) {
        let Some(seat) = seat else { return };
        self.steps.push(if self.is_current(&seat.artifact) { Step::Keep(seat) } else { Step::Switch(seat) });
    }

    fn seat(&self, pick: Pick<'a>, keeps_current: bool) -> Seat {
        let motive = match (self.goal.follows, self.goal.release) {
            (false, _) => Motive::Stopgap,
            (true, None) => Motive::Channel(pick.offered()),
            (true, Some(_)) => Motive::Named(self.channels_own().map(Pick::offered)),
        };
        let artifact = pick.bundle.artifact();
        let has_run = self.host.shelved(&artifact).is_some_and(|shelved| shelved.has_been_current);
        let direction = if has_run && !keeps_current { Direction::Back } else { Direction::Forward };
        Seat { artifact, release: Some(pick.release), motive, direction }
    }

    fn channels_own(&self) -> Option<Pick<'a>> {
        // A release that has failed here is not the channel's for this host, even where it would be tried again.
        let search = Search { goal: Goal { switches: false, ..self.goal }, ..*self.search.as_ref()? };
        search.in_channel(self.host.subscription.as_ref()?, Otherwise::Current).pick
    }

    fn keep_current(&mut self, pick: Option<Pick<'a>>) {
        let Some(current) = self.host.current.clone() else { return };
        if !self.is_at_hand(&current) {
            self.steps.extend(self.restoration(&current).map(Step::Fetch));
        }
        let release = pick.filter(|pick| pick.bundle.artifact() == current).map(|pick| pick.release);
        self.steps.push(Step::Keep(Seat {
            artifact: current,
            release,
            motive: Motive::Unchanged,
            direction: Direction::Back,
        }));
    }

    fn shelve(&mut self, pick: Pick<'a>) {
        if !self.is_at_hand(&pick.bundle.artifact()) {
            self.steps.push(Step::Fetch(pick));
        }
        let is_channels = self.goal.follows && self.goal.release.is_none();
        self.steps.push(Step::Shelve(pick, is_channels.then(|| pick.offered())));
    }

    /// Whether the current artifact may run, or may once it is restored.
    fn can_keep_current(&self) -> bool {
        let Some(current) = &self.host.current else { return false };
        let is_whole = self.is_at_hand(current) || self.restoration(current).is_some();
        is_whole && !self.is_revoked(current) && self.findings.flawed.get(current) != Some(&Flaw::CannotStart)
    }

    fn restoration(&self, id: &ArtifactId) -> Option<Pick<'a>> {
        let may_fetch = self.host.subscription.is_some() && !self.findings.out_of_reach.contains(id);
        self.search.as_ref().filter(|_| may_fetch)?.holding(id)
    }

    /// The best of the other installed artifacts. One that has run here before need only start.
    fn stopgap(&self) -> Option<Seat> {
        let will_do = |Shelved { id, has_been_current, .. }: &&Shelved| {
            let is_cleared = match self.findings.flawed.get(id) {
                Some(Flaw::CannotStart) => false,
                Some(Flaw::Unhealthy) => *has_been_current,
                None => true,
            };
            is_cleared
                && !self.findings.no_refuge.contains(id)
                && !self.is_current(id)
                && !self.is_revoked(id)
                && self.is_at_hand(id)
        };
        let shelved = self.host.installed.iter().filter(|_| !self.host.is_new).find(will_do)?;
        let direction = if shelved.has_been_current { Direction::Back } else { Direction::Forward };
        Some(Seat { artifact: shelved.id.clone(), release: None, motive: Motive::Stopgap, direction })
    }

    fn is_current(&self, id: &ArtifactId) -> bool {
        self.host.current.as_ref() == Some(id)
    }

    fn is_revoked(&self, id: &ArtifactId) -> bool {
        let (lowest, highest) = id.manifest_range();
        self.revoked.range(lowest..=highest).next().is_some()
    }

    fn is_at_hand(&self, id: &ArtifactId) -> bool {
        self.host.shelved(id).is_some() && !self.findings.damaged.contains(id)
    }
}
