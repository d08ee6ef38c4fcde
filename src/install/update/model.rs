//! Plays random sequences against the planner, with a store and a repository that live in memory.

#[path = "../../../tests/harness/oracle.rs"]
mod oracle;

use super::{
    plan::{Seat, Step, plan},
    state::{Findings, Goal, Host, Repository, Shelved},
};
use crate::{
    Sha256,
    base::platform,
    release::repository::index::{Bundle, Index, Offer, Release},
    store::{
        Revocations, Subscription,
        current::Motive,
        gate::Direction,
        subscription::{Failure, Flaw},
    },
    verifier::{signature, store::ArtifactId},
};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use ed25519_dalek::Signature;
use oracle::{Action, Build, CHANNELS, Fleet, Link, Mode, Nature, Sight};
use std::collections::BTreeMap;

const SEQUENCES: u64 = 10_000;
const ACTIONS_IN_EACH: usize = 20;

#[test]
fn the_planner_keeps_to_the_order_of_precedence() {
    for seed in 0..SEQUENCES {
        oracle::play(&mut Simulation::new(), seed, ACTIONS_IN_EACH);
    }
}

struct Made {
    id: ArtifactId,
    manifest: Sha256,
    nature: Nature,
}

#[derive(Default)]
struct Copy {
    is_damaged: bool,
    signatures: Vec<Signature>,
}

struct Simulation {
    builds: Vec<Made>,
    index: Index,
    rotations: u8,
    installed: BTreeMap<Build, Copy>,
    /// What was current, oldest first.
    history: Vec<Build>,
    revocations: Revocations,
    subscription: Option<Subscription>,
}

/// A step was not done, and the run has found out why.
struct Halted;

fn repository_id() -> Sha256 {
    [7; 32].into()
}

impl Simulation {
    fn new() -> Self {
        Self {
            builds: Vec::new(),
            index: Index::empty(),
            rotations: 0,
            installed: BTreeMap::new(),
            history: Vec::new(),
            revocations: Revocations::default(),
            subscription: None,
        }
    }

    fn build_of(&self, id: &ArtifactId) -> Build {
        self.builds.iter().position(|made| made.id == *id).unwrap()
    }

    fn current(&self) -> Option<Build> {
        self.history.last().copied()
    }

    fn is_whole(&self, build: Build) -> bool {
        self.installed.get(&build).is_some_and(|copy| !copy.is_damaged)
    }

    fn is_revoked(&self, build: Build) -> bool {
        self.revocations.artifacts.contains_key(&self.builds[build].manifest)
    }

    fn works(&self, build: Build) -> bool {
        self.is_whole(build) && !self.is_revoked(build) && self.builds[build].nature == Nature::Works
    }

    fn publish(&mut self, build: Build, nature: Nature) -> u64 {
        let manifest = Sha256::from([build as u8; 32]);
        if build == self.builds.len() {
            self.builds.push(Made { id: ArtifactId::new(manifest, manifest), manifest, nature });
        }
        let bundle = Bundle {
            file: "file".parse().unwrap(),
            name: "sdk".parse().unwrap(),
            version: String::new(),
            sdk_rev: "1".parse().unwrap(),
            tag: None,
            target: platform::host(),
            sha256: manifest,
            manifest_sha256: manifest,
            signature: BASE64_STANDARD.encode([self.rotations; 64]),
            inputs: None,
            deltas: BTreeMap::new(),
            deltas_of_format_1: BTreeMap::new(),
        };
        let release = self.index.releases.len() as u64 + 1;
        self.index.releases.push(Release { release, time: Default::default(), revoked: None, bundles: vec![bundle] });
        release
    }

    fn point(&mut self, release: u64, channel: usize, rollout: u8) {
        self.index.channels.entry(CHANNELS[channel].parse().unwrap()).or_default().push(Offer { release, rollout });
    }

    fn rotate(&mut self) {
        self.index.retired_keys.insert([self.rotations; 32].into());
        self.rotations += 1;
        for bundle in self.index.releases.iter_mut().flat_map(|release| &mut release.bundles) {
            bundle.signature = BASE64_STANDARD.encode([self.rotations; 64]);
        }
    }

    fn make_current(&mut self, build: Build, motive: Motive) {
        let before = self.current().map(|before| &self.builds[before].id);
        if let Some(subscription) = &mut self.subscription {
            subscription.note_motive(&self.builds[build].id, motive, before);
        }
        self.history.retain(|earlier| *earlier != build);
        self.history.push(build);
    }

    fn choose(&mut self, build: Option<Build>) -> bool {
        build.filter(|build| self.works(*build)).map(|build| self.make_current(build, Motive::Chosen)).is_some()
    }

    fn host(&self, subscription: Option<Subscription>) -> Host {
        let never_current = self.installed.keys().filter(|build| !self.history.contains(build));
        let shelve = |build: &Build| {
            let signatures = self.installed.get(build)?.signatures.clone();
            Some(Shelved {
                id: self.builds[*build].id.clone(),
                has_been_current: self.history.contains(build),
                signatures,
            })
        };
        Host {
            current: self.current().map(|build| self.builds[build].id.clone()),
            is_new: self.history.is_empty(),
            installed: self.history.iter().rev().chain(never_current).filter_map(shelve).collect(),
            revocations: self.revocations.clone(),
            followed: Some(repository_id()),
            subscription,
            has_health: true,
            percentile: 50,
            preferred_targets: Vec::new(),
        }
    }

    fn told(&self, mode: Mode) -> Subscription {
        let channel = match (mode, &self.subscription) {
            (Mode::Channel(channel), _) => CHANNELS[channel].parse().unwrap(),
            (_, Some(stored)) => stored.channel.clone(),
            (_, None) => CHANNELS[0].parse().unwrap(),
        };
        Subscription::to(String::new(), repository_id(), channel, self.subscription.as_ref())
    }

    fn update(&mut self, mode: Mode, link: Link, mut steps_left: usize) -> bool {
        let index = self.index.clone();
        let repository = (link != Link::Down).then_some(Repository { id: repository_id(), index: &index });
        let release = if let Mode::Release(number) = mode { Some(number as u64) } else { None };
        let goal = Goal { release, switches: mode != Mode::NoUse, follows: true };
        let mut findings = Findings::default();
        findings
            .damaged
            .extend(self.current().filter(|build| !self.is_whole(*build)).map(|build| self.builds[build].id.clone()));
        'planning: for _ in 0..100 {
            let host = self.host(repository.as_ref().map(|_| self.told(mode)));
            let plan = plan(repository.as_ref(), &host, &findings, goal);
            if mode == Mode::Check {
                let is_withdrawn = |build: Build| index.revoked_manifests().contains_key(&self.builds[build].manifest);
                return link != Link::Down
                    && self.current().is_none_or(|build| self.works(build) && !is_withdrawn(build));
            }
            for step in &plan.steps {
                let Some(fewer) = steps_left.checked_sub(1) else { return false };
                steps_left = fewer;
                if self.carry_out(step, mode, link, &mut findings).is_err() {
                    continue 'planning;
                }
            }
            let has_result = |step: &Step| {
                matches!(step, Step::Switch(_) | Step::Keep(_)) || (host.is_new && matches!(step, Step::Shelve(..)))
            };
            return link != Link::Down && plan.obstacle.is_none() && plan.steps.iter().any(has_result);
        }
        panic!("the planner goes round in a circle");
    }

    fn carry_out(&mut self, step: &Step, mode: Mode, link: Link, findings: &mut Findings) -> Result<(), Halted> {
        let revoked = &mut self.revocations.artifacts;
        match step {
            Step::Learn(news) => {
                news.iter().for_each(|news| _ = revoked.entry(news.manifest).or_default().origins.insert(news.origin))
            }
            Step::Bar(manifests) => {
                manifests.iter().for_each(|manifest| revoked.entry(*manifest).or_default().is_barred = true)
            }
            Step::Lift(pick) => _ = revoked.remove(&pick.bundle.manifest_sha256),
            Step::Retire(key) => _ = self.revocations.retired_keys.insert(*key),
            Step::Trust => {}
            Step::Follow => self.subscription = Some(self.told(mode)),
            Step::Vouch(pick) => {
                let build = self.hash(&pick.bundle.artifact(), findings)?;
                self.installed
                    .entry(build)
                    .or_default()
                    .signatures
                    .extend(signature::decode(pick.bundle.signature.as_bytes()));
            }
            Step::Fetch(pick) => {
                let id = pick.bundle.artifact();
                let is_left_behind = |build: Build| {
                    self.revocations
                        .find(&self.builds[build].id)
                        .is_none_or(|manifest| self.revocations.artifacts[&manifest].is_barred)
                };
                assert!(self.current().is_none_or(is_left_behind), "a revocation waits for a download");
                if link != Link::Up {
                    findings.out_of_reach.insert(id);
                    return Err(Halted);
                }
                findings.damaged.remove(&id);
                let signatures = signature::decode(pick.bundle.signature.as_bytes()).into_iter().collect();
                self.installed.insert(self.build_of(&id), Copy { is_damaged: false, signatures });
            }
            Step::Shelve(pick, offered) => {
                self.hash(&pick.bundle.artifact(), findings)?;
                self.subscription.as_mut().unwrap().offered = *offered;
            }
            Step::Switch(seat) | Step::Keep(seat) => self.seat(seat, link, findings)?,
        }
        Ok(())
    }

    fn hash(&self, id: &ArtifactId, findings: &mut Findings) -> Result<Build, Halted> {
        let build = self.build_of(id);
        if !self.is_whole(build) {
            findings.damaged.insert(id.clone());
            return Err(Halted);
        }
        Ok(build)
    }

    fn seat(&mut self, seat: &Seat, link: Link, findings: &mut Findings) -> Result<(), Halted> {
        let build = self.hash(&seat.artifact, findings)?;
        assert!(!self.is_revoked(build), "the plan would make a revoked artifact current");
        let has_newest_signature =
            self.installed[&build].signatures.contains(&Signature::from_bytes(&[self.rotations; 64]));
        assert!(link == Link::Down || has_newest_signature, "a host with the new key could not launch it");
        let code = match self.builds[build].nature {
            Nature::Crashes => Flaw::CannotStart,
            Nature::Unhealthy if seat.direction == Direction::Forward => Flaw::Unhealthy,
            _ => {
                self.make_current(build, seat.motive);
                return Ok(());
            }
        };
        findings.flawed.insert(seat.artifact.clone(), code);
        if let Some((release, subscription)) = seat.release.zip(self.subscription.as_mut()) {
            let manifest_sha256 = self.builds[build].manifest;
            subscription.add_failure(Failure {
                release,
                manifest_sha256,
                code,
                message: String::new(),
                time: Default::default(),
            });
        }
        Err(Halted)
    }
}

impl Fleet for Simulation {
    fn perform(&mut self, action: Action) -> bool {
        match action {
            Action::Publish { build, nature, channel, rollout } => {
                let release = self.publish(build, nature);
                self.point(release, channel, rollout);
            }
            Action::Promote { release, channel, rollout } => self.point(release as u64, channel, rollout),
            Action::Revoke(release) => self.index.releases[release - 1].revoked = Some("bad".into()),
            Action::Rotate => self.rotate(),
            Action::Update { mode, link, kill } => return self.update(mode, link, kill.unwrap_or(usize::MAX)),
            Action::Use(build) => return self.choose(Some(build)),
            Action::Rollback => return self.choose(self.history.iter().rev().nth(1).copied()),
            Action::Gc { keep } => {
                let kept = [
                    self.current(),
                    self.host(None)
                        .installed
                        .iter()
                        .map(|shelved| self.build_of(&shelved.id))
                        .find(|build| self.works(*build)),
                ];
                let recent: Vec<Build> = self.history.iter().rev().take(keep + 1).copied().collect();
                self.installed.retain(|build, _| kept.contains(&Some(*build)) || recent.contains(build));
            }
            Action::Damage(build) => _ = self.installed.entry(build).and_modify(|copy| copy.is_damaged = true),
        }
        true
    }

    fn look(&mut self) -> Sight {
        let whole = self.installed.keys().copied().filter(|build| self.is_whole(*build));
        let is_barred = |build: &Build| {
            self.revocations.artifacts.get(&self.builds[*build].manifest).is_some_and(|known| known.is_barred)
        };
        Sight {
            current: self.current(),
            launches: self.current().filter(|build| self.is_whole(*build) && !is_barred(build)),
            barred: whole.clone().filter(is_barred).collect(),
            has_run: whole.clone().filter(|build| self.history.contains(build)).collect(),
            whole: whole.collect(),
        }
    }
}
