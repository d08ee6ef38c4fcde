//! What the manual says of `update`, `use`, `rollback` and `gc`, as a judge of random sequences.
//!
//! It uses nothing of the product. The planner's test and the commands' test both play against it.

use std::collections::{BTreeMap, BTreeSet};

/// Builds are numbered from 0, and releases from 1.
pub type Build = usize;
pub const CHANNELS: [&str; 2] = ["stable", "canary"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Nature {
    Works,
    Crashes,
    Unhealthy,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Plain,
    Channel(usize),
    Release(usize),
    NoUse,
    Check,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Link {
    Up,
    OnlyMetadata,
    Down,
}

#[derive(Clone, Copy, Debug)]
pub enum Action {
    /// A build that was published before comes with a new bundle for another platform.
    Publish {
        build: Build,
        nature: Nature,
        channel: usize,
        rollout: u8,
    },
    Promote {
        release: usize,
        channel: usize,
        rollout: u8,
    },
    Revoke(usize),
    Rotate,
    /// `kill` counts the changes that it gets to make.
    Update {
        mode: Mode,
        link: Link,
        kill: Option<usize>,
    },
    Use(Build),
    Rollback,
    Gc {
        keep: usize,
    },
    Damage(Build),
}

/// A store, as its users see it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sight {
    pub current: Option<Build>,
    /// What a launch gives.
    pub launches: Option<Build>,
    /// Installed and undamaged.
    pub whole: BTreeSet<Build>,
    /// Those of them that a launch refuses as revoked.
    pub barred: BTreeSet<Build>,
    /// Those of them that have been current, perhaps only within one update.
    pub has_run: BTreeSet<Build>,
}

pub trait Fleet {
    /// Whether it succeeded.
    fn perform(&mut self, action: Action) -> bool;
    fn look(&mut self) -> Sight;
}

#[derive(Clone, Default)]
struct Oracle {
    natures: Vec<Nature>,
    /// Each one's build, and whether it was revoked.
    releases: Vec<(Build, bool)>,
    /// For each channel and release: when the channel last pointed at it, and with which rollout.
    pointed: [BTreeMap<usize, (usize, u8)>; 2],
    clock: usize,
    channel: usize,
    heard_revoked: BTreeSet<Build>,
    /// Each build that failed here, with the last release that it failed as.
    failed: BTreeMap<Build, usize>,
    last_given: Option<usize>,
    /// While the operator's choice is current: the release that the channel had given by then.
    hold: Option<Option<usize>>,
    is_stopgap: bool,
    seen: Sight,
    story: Vec<Action>,
    dice: u64,
}

/// What an update must end with.
#[derive(Debug, PartialEq)]
enum Ending {
    On(Build),
    /// On any build that the store has and that works.
    FallenBack,
    Nothing,
}

/// Plays one sequence, and panics at the first thing that the manual rules out.
pub fn play(fleet: &mut impl Fleet, seed: u64, length: usize) {
    let mut oracle = Oracle { dice: seed, ..Oracle::default() };
    let first = oracle.new_release(0);
    oracle.step(fleet, first);
    oracle.step(fleet, Action::Update { mode: Mode::Plain, link: Link::Up, kill: None });
    for _ in 0..length {
        let action = oracle.any_action();
        oracle.step(fleet, action);
    }
}

impl Oracle {
    fn roll(&mut self, sides: usize) -> usize {
        self.dice = self.dice.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.dice >> 33) as usize % sides
    }

    fn one_of<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.roll(items.len())]
    }

    /// The latest ones more often.
    fn recent(&mut self, count: usize) -> usize {
        count - 1 - self.roll(count).min(self.roll(3))
    }

    fn new_release(&mut self, channel: usize) -> Action {
        let nature = self.one_of(&[
            Nature::Works,
            Nature::Works,
            Nature::Works,
            Nature::Works,
            Nature::Crashes,
            Nature::Unhealthy,
        ]);
        Action::Publish { build: self.natures.len(), nature, channel, rollout: self.one_of(&[100, 100, 100, 0]) }
    }

    fn any_action(&mut self) -> Action {
        let release = 1 + self.recent(self.releases.len());
        let build = self.recent(self.natures.len());
        let channel = self.one_of(&[0, 0, 0, 1]);
        let rollout = self.one_of(&[100, 100, 0]);
        match self.roll(24) {
            0..=3 => self.new_release(channel),
            4 => Action::Publish { build, nature: self.natures[build], channel, rollout },
            5 | 6 if !self.releases[release - 1].1 => Action::Promote { release, channel, rollout },
            7..=9 => Action::Revoke(release),
            10 => Action::Rotate,
            11 => Action::Use(build),
            12 => Action::Rollback,
            13 => Action::Gc { keep: self.roll(2) },
            14 => Action::Damage(build),
            _ => {
                let others = [Mode::Channel(channel), Mode::Release(release), Mode::NoUse, Mode::NoUse, Mode::Check];
                let mode = if self.roll(2) == 0 { Mode::Plain } else { self.one_of(&others) };
                let link = self.one_of(&[Link::Up, Link::Up, Link::Up, Link::Up, Link::OnlyMetadata, Link::Down]);
                let kill = (self.roll(3) == 0 && mode != Mode::Check).then(|| self.roll(8));
                Action::Update { mode, link, kill }
            }
        }
    }

    #[track_caller]
    fn require(&self, holds: bool, what: &str, after: &Sight) {
        assert!(holds, "{what}\nbefore: {:?}\nafter: {after:?}\nstory: {:?}", self.seen, self.story);
    }

    fn step(&mut self, fleet: &mut impl Fleet, mut action: Action) {
        self.story.push(action);
        if let Action::Update { mode, link, kill: Some(_) } = action {
            fleet.perform(action);
            let after = fleet.look();
            self.judge_kill(&after);
            let mut finished = self.clone();
            if after.current != self.seen.current
                && after.current.map(Ending::On) == Some(finished.expect(mode, link).0)
            {
                *self = Self { seen: after, ..finished };
            }
            // The timer's next run must end where this one would have.
            action = Action::Update { mode, link, kill: None };
        }
        let succeeded = fleet.perform(action);
        let after = fleet.look();
        match action {
            Action::Update { mode, link, .. } => self.judge_update(mode, link, succeeded, &after),
            Action::Use(build) => {
                self.require(succeeded == self.is_usable(build, &self.seen), "use takes just what works", &after);
                self.require(!succeeded || after.current == Some(build), "use makes it current", &after);
                self.judge_choice(succeeded, &after);
            }
            Action::Rollback => {
                let is_earlier = after.current.is_some_and(|build| self.seen.has_run.contains(&build));
                self.require(!succeeded || (is_earlier && after.current != self.seen.current), "it goes back", &after);
                self.judge_choice(succeeded, &after);
            }
            Action::Gc { .. } => {
                let had_one = self.fallback(&self.seen).is_some();
                self.require(!had_one || self.fallback(&after).is_some(), "gc leaves a good build", &after);
                self.require(after.launches == self.seen.launches, "gc changes no launch", &after);
            }
            Action::Damage(_) => {}
            _ => {
                self.require(succeeded, "the publisher's command works", &after);
                self.publish(action);
            }
        }
        self.judge_safety(&after);
        self.seen = after;
    }

    fn publish(&mut self, action: Action) {
        self.clock += 1;
        match action {
            Action::Publish { build, nature, channel, rollout } => {
                self.natures.extend((build == self.natures.len()).then_some(nature));
                self.releases.push((build, false));
                self.pointed[channel].insert(self.releases.len(), (self.clock, rollout));
            }
            Action::Promote { release, channel, rollout } => {
                _ = self.pointed[channel].insert(release, (self.clock, rollout))
            }
            Action::Revoke(release) => self.releases[release - 1].1 = true,
            _ => {}
        }
    }

    fn is_withdrawn(&self, build: Build) -> bool {
        self.releases.iter().all(|(held, is_revoked)| *held != build || *is_revoked)
    }

    fn is_usable(&self, build: Build, sight: &Sight) -> bool {
        sight.whole.contains(&build) && !self.heard_revoked.contains(&build) && self.natures[build] == Nature::Works
    }

    fn fallback(&self, sight: &Sight) -> Option<Build> {
        sight.whole.iter().copied().find(|build| self.is_usable(*build, sight))
    }

    /// The first in the order of precedence.
    fn judge_safety(&self, after: &Sight) {
        self.require(after.launches.is_none_or(|build| self.is_usable(build, after)), "only a good build runs", after);
        let heard: BTreeSet<Build> = self.heard_revoked.intersection(&after.whole).copied().collect();
        self.require(after.barred == heard, "launches refuse just what is known to be revoked", after);
    }

    fn judge_kill(&self, after: &Sight) {
        let is_sound = |build: &Build| self.is_usable(*build, after) && !self.is_withdrawn(*build);
        // One that has never run here has not passed the health check, which a revocation does not wait for.
        let has_sound_build = self.seen.has_run.iter().any(is_sound);
        let could_launch = self.seen.launches.is_some();
        self.require(
            !(could_launch && has_sound_build) || after.launches.is_some(),
            "a kill takes no host down",
            after,
        );
        let is_bad = |build: Build| {
            self.natures[build] != Nature::Works || (self.heard_revoked.contains(&build) && self.is_withdrawn(build))
        };
        self.require(!after.launches.is_some_and(is_bad), "a kill brings back no bad build", after);
    }

    fn judge_choice(&mut self, succeeded: bool, after: &Sight) {
        if succeeded {
            self.hold = Some(self.last_given);
            self.is_stopgap = false;
        } else {
            self.require(*after == self.seen, "a refusal changes nothing", after);
        }
    }

    fn judge_update(&mut self, mode: Mode, link: Link, succeeded: bool, after: &Sight) {
        let current = self.seen.current;
        if mode == Mode::Check {
            let is_revoked = |build| self.heard_revoked.contains(&build) || self.is_withdrawn(build);
            let is_bad = current.is_some_and(|build| is_revoked(build) || !self.seen.whole.contains(&build));
            self.require(succeeded == (link != Link::Down && !is_bad), "a check tells of a bad artifact", after);
            return self.require(*after == self.seen, "a check changes nothing", after);
        }
        let (ending, meets_failure) = self.expect(mode, link);
        match ending {
            Ending::On(build) => self.require(after.launches == Some(build), &format!("it must run {build}"), after),
            Ending::Nothing => self.require(after.launches.is_none(), "it has nothing to run", after),
            Ending::FallenBack => {
                self.require(after.launches.is_some(), "it must go back", after);
                let has_earlier = self.seen.has_run.iter().any(|build| self.is_usable(*build, &self.seen));
                let is_earlier = after.launches.is_some_and(|build| self.seen.has_run.contains(&build));
                self.require(is_earlier == has_earlier, "what has run here comes first", after);
                self.hold = None;
                self.is_stopgap = true;
            }
        }
        let has_fetched = mode == Mode::NoUse && current.is_none() && !after.whole.is_empty();
        self.require(!succeeded || after.launches.is_some() || has_fetched, "success means that it can launch", after);
        if after.launches.is_some() {
            self.require(succeeded != meets_failure, "it fails just if something kept a release from it", after);
        }
    }

    /// The releases that include this host, the latest first, each with whether it is news to the operator.
    fn offers(&self) -> Vec<(usize, bool)> {
        let pointed = &self.pointed[self.channel];
        let declined_at = self.hold.flatten().and_then(|release| pointed.get(&release)).map(|(time, _)| *time);
        let mut offers: Vec<_> = pointed.iter().map(|(release, (time, rollout))| (*time, *release, *rollout)).collect();
        offers.sort_by(|one, other| other.cmp(one));
        offers.retain(|(_, release, rollout)| {
            let (build, is_revoked) = self.releases[release - 1];
            let has_it = self.seen.current == Some(build) && !self.is_stopgap && !self.heard_revoked.contains(&build);
            !is_revoked && (*rollout == 100 || has_it)
        });
        offers.into_iter().map(|(time, release, _)| (release, declined_at.is_none_or(|then| time > then))).collect()
    }

    fn has_failed(&self, release: usize) -> bool {
        self.failed.get(&self.releases[release - 1].0).is_some_and(|last| release <= *last)
    }

    /// Also gives whether something keeps a release from the host.
    fn expect(&mut self, mode: Mode, link: Link) -> (Ending, bool) {
        if link != Link::Down {
            let withdrawn: Vec<Build> = (0..self.natures.len()).filter(|build| self.is_withdrawn(*build)).collect();
            self.heard_revoked.extend(withdrawn);
        }
        let mut meets_failure = false;
        let mut wanted = Vec::new();
        match mode {
            _ if link == Link::Down => meets_failure = true,
            Mode::Channel(channel) if self.pointed[channel].is_empty() => meets_failure = true,
            Mode::Release(release) if self.releases[release - 1].1 => meets_failure = true,
            Mode::Release(release) => wanted.push((release, true)),
            Mode::Channel(channel) if channel != self.channel => {
                (self.channel, self.hold, self.last_given, self.is_stopgap) = (channel, None, None, false);
                wanted = self.offers();
            }
            _ => wanted = self.offers(),
        }
        let is_named = matches!(mode, Mode::Release(_));
        for (release, is_news) in wanted {
            let build = self.releases[release - 1].0;
            let staying = self.without_release(link);
            let is_kept_by_hand = !is_news && matches!(staying, Ending::On(_));
            if self.has_failed(release) && !is_named {
                meets_failure |= !is_kept_by_hand;
                continue;
            }
            if is_kept_by_hand {
                break;
            }
            let channels_own = self.offers().into_iter().map(|(own, _)| own).find(|own| !self.has_failed(*own));
            self.heard_revoked.remove(&build);
            if link != Link::Up && !self.seen.whole.contains(&build) {
                meets_failure = true;
                if staying == Ending::Nothing {
                    continue;
                }
                break;
            }
            let is_stranded = self.seen.current.is_some() && self.without_release(link) == Ending::Nothing;
            if mode == Mode::NoUse && !is_stranded {
                if self.seen.current != Some(build) {
                    self.last_given = Some(release);
                }
                break;
            }
            if self.natures[build] != Nature::Works {
                self.failed.insert(build, release);
                meets_failure = true;
                continue;
            }
            self.last_given = if is_named { channels_own.or(self.last_given) } else { Some(release) };
            self.hold = is_named.then_some(self.last_given);
            self.is_stopgap = false;
            return (Ending::On(build), meets_failure);
        }
        (self.without_release(link), meets_failure)
    }

    /// What a host ends with that takes no release.
    fn without_release(&self, link: Link) -> Ending {
        let Some(current) = self.seen.current else { return Ending::Nothing };
        let can_be_had = self.seen.whole.contains(&current) || link == Link::Up;
        if can_be_had && !self.heard_revoked.contains(&current) {
            Ending::On(current)
        } else if self.fallback(&self.seen).is_some() {
            Ending::FallenBack
        } else {
            Ending::Nothing
        }
    }
}
