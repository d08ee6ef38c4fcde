//! Which release a repository has for one host. It is part of the planner, and as pure.

use super::state::{Findings, Goal, Host, Repository};
use crate::{
    Code, Error, Result,
    base::{error::fail, platform, wording::list},
    release::repository::index::{Bundle, Offer, Release},
    store::{
        Subscription,
        revocations::Origin,
        subscription::{Exception, Failure, Flaw, Offered},
    },
    verifier::store::ArtifactId,
};

/// A release's bundle for this host.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pick<'a> {
    pub(crate) release: u64,
    pub(crate) bundle: &'a Bundle,
}

/// Why an update fails, even if the host has something to run.
#[derive(Debug)]
pub(super) enum Obstacle {
    /// This run has met it, and holds the error.
    Met(ArtifactId),
    Remembered(Failure),
    /// What was asked for is not there.
    Request(Error),
}

#[derive(Default)]
pub(super) struct Found<'a> {
    pub(super) pick: Option<Pick<'a>>,
    /// Whether the channel has pointed at it since the operator made a choice.
    pub(super) is_news: bool,
    /// What keeps a later release from the host.
    pub(super) obstacle: Option<Obstacle>,
    /// Why the host does not get the channel's latest release, where that is no failure.
    pub(super) remark: Option<String>,
}

/// What a host has if it takes no release.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Otherwise {
    Current,
    Stopgap,
    Nothing,
}

/// What becomes of one of a channel's releases.
enum Verdict<'a> {
    Taken(Pick<'a>),
    Withdrawn,
    NotForThisHost(String),
    Failed(Obstacle),
    OutOfReach(Obstacle),
}

pub(super) struct Search<'a, 'b> {
    pub(super) repository: &'b Repository<'a>,
    pub(super) host: &'b Host,
    pub(super) findings: &'b Findings,
    pub(super) goal: Goal,
}

impl Pick<'_> {
    pub(super) fn offered(self) -> Offered {
        Offered { release: Some(self.release), manifest_sha256: self.bundle.manifest_sha256 }
    }
}

impl<'a> Search<'a, '_> {
    /// The channel's latest release that includes this host and works here. Unless the host has nothing, one that is
    /// only out of reach ends the search, since a passing fault must not move a host back.
    pub(super) fn in_channel(&self, subscription: &Subscription, otherwise: Otherwise) -> Found<'a> {
        let mut found = Found { is_news: true, ..Found::default() };
        if let Err(error) = self.check_channel(subscription) {
            return Found { obstacle: Some(Obstacle::Request(error)), ..found };
        }
        let exception = self.host.current.as_ref().and_then(|current| subscription.exceptions.get(current));
        for (offer, release) in self.repository.index.offers(&subscription.channel) {
            // The operator's choice of an artifact that can't stay binds nobody.
            if let Some(Exception::Held { against: Some(declined) }) = exception
                && otherwise == Otherwise::Current
                && declined.release.is_none_or(|number| number == release.release)
                && release.holds(declined.manifest_sha256)
            {
                found.is_news = false;
            }
            match self.judge(offer, release, subscription, exception) {
                Verdict::Taken(pick) => return Found { pick: Some(pick), ..found },
                Verdict::Withdrawn => {}
                Verdict::NotForThisHost(remark) => _ = found.remark.get_or_insert(remark),
                Verdict::Failed(obstacle) if found.is_news => _ = found.obstacle.get_or_insert(obstacle),
                Verdict::Failed(_) => {}
                Verdict::OutOfReach(obstacle) => {
                    found.obstacle.get_or_insert(obstacle);
                    if otherwise != Otherwise::Nothing || self.findings.has_given_up {
                        return found;
                    }
                }
            }
        }
        if found.obstacle.is_none() {
            let channel = &subscription.channel;
            found.remark.get_or_insert_with(|| format!("Every release in the channel {channel} was revoked"));
        }
        found
    }

    fn check_channel(&self, Subscription { channel, .. }: &Subscription) -> Result<()> {
        let index = self.repository.index;
        if !index.channels.contains_key(channel) {
            fail!(ReleaseUnknown, "there is no channel {channel}; there are: {}", list(index.channels.keys()));
        }
        if !index.offers(channel).any(|(_, release)| self.pick(release).is_some()) {
            fail!(WrongPlatform, "no release in the channel {channel} is for {}", platform::host());
        }
        Ok(())
    }

    fn judge(
        &self,
        Offer { release: number, rollout }: Offer,
        release: &'a Release,
        subscription: &Subscription,
        exception: Option<&Exception>,
    ) -> Verdict<'a> {
        if release.revoked.is_some() {
            return Verdict::Withdrawn;
        }
        let Some(pick) = self.pick(release) else {
            return Verdict::NotForThisHost(format!("Release {number} has no bundle for {}", platform::host()));
        };
        if self.stays_revoked(pick) {
            return Verdict::NotForThisHost(format!("This store knows the build of release {number} to be revoked"));
        }
        let id = pick.bundle.artifact();
        let is_current = self.host.current.as_ref() == Some(&id);
        // A lower percentage moves no host back.
        let has_it = is_current && exception != Some(&Exception::Stopgap) && self.host.revocations.find(&id).is_none();
        if self.host.percentile >= rollout && !has_it {
            let remark = format!("Release {number} is rolled out to {rollout}% of hosts, and this is not one of them");
            return Verdict::NotForThisHost(remark);
        }
        if self.findings.flawed.contains_key(&id) {
            return Verdict::Failed(Obstacle::Met(id));
        }
        // Neither costs a download: the current artifact's trial, and the health check of a host that has nothing yet.
        let is_tried_again = |failure: &Failure| match failure.code {
            _ if number > failure.release => true,
            Flaw::CannotStart => is_current,
            Flaw::Unhealthy => self.host.is_new && self.goal.switches && self.host.shelved(&id).is_some(),
        };
        if let Some(failure) = subscription.failed.iter().find(|failure| failure.is_of(&id) && !is_tried_again(failure))
        {
            return Verdict::Failed(Obstacle::Remembered(failure.clone()));
        }
        if self.findings.out_of_reach.contains(&id) {
            return Verdict::OutOfReach(Obstacle::Met(id));
        }
        Verdict::Taken(pick)
    }

    /// Exactly that release, whatever rollouts and earlier runs say.
    pub(super) fn by_number(&self, number: u64) -> Found<'a> {
        let mut found = Found { is_news: true, ..Found::default() };
        match self.named(number) {
            Err(error) => found.obstacle = Some(Obstacle::Request(error)),
            Ok(pick) => {
                let id = pick.bundle.artifact();
                if self.findings.flawed.contains_key(&id) || self.findings.out_of_reach.contains(&id) {
                    found.obstacle = Some(Obstacle::Met(id));
                } else {
                    found.pick = Some(pick);
                }
            }
        }
        found
    }

    fn named(&self, number: u64) -> Result<Pick<'a>> {
        let release = self.repository.index.release(number)?;
        if let Some(reason) = &release.revoked {
            fail!(Revoked, "release {number} was revoked: {reason}");
        }
        let Some(pick) = self.pick(release) else {
            fail!(WrongPlatform, "release {number} has no bundle for {}", platform::host());
        };
        if self.stays_revoked(pick) {
            return Err(Error::new(
                Code::Revoked,
                format!("this store knows the build of release {number} to be revoked"),
            ));
        }
        Ok(pick)
    }

    /// An unrevoked release that can restore an artifact.
    pub(super) fn holding(&self, id: &ArtifactId) -> Option<Pick<'a>> {
        Self::latest_with(id, self.repository.index.sound_releases())
    }

    /// An unrevoked release that has the release key's signature for an artifact, if perhaps not its files.
    pub(super) fn signing(&self, id: &ArtifactId) -> Option<Pick<'a>> {
        Self::latest_with(id, self.repository.index.with_pruned().filter(|release| release.revoked.is_none()))
    }

    fn latest_with(id: &ArtifactId, releases: impl DoubleEndedIterator<Item = &'a Release>) -> Option<Pick<'a>> {
        releases.rev().find_map(|release| {
            let bundle = release.bundles.iter().find(|bundle| bundle.artifact() == *id)?;
            Some(Pick { release: release.release, bundle })
        })
    }

    fn pick(&self, release: &'a Release) -> Option<Pick<'a>> {
        let preferred = &self.host.preferred_targets;
        let rank =
            |bundle: &&Bundle| preferred.iter().position(|target| *target == bundle.target).unwrap_or(usize::MAX);
        let bundle = release.bundles.iter().filter(|bundle| platform::runs_here(&bundle.target)).min_by_key(rank)?;
        Some(Pick { release: release.release, bundle })
    }

    /// Only the repository that revoked a build can bring it back: by a later release, in an index that has the revocation.
    fn stays_revoked(&self, pick: Pick) -> bool {
        let manifest = pick.bundle.manifest_sha256;
        let Some(revocation) = self.host.revocations.artifacts.get(&manifest) else { return false };
        let Repository { id, index } = *self.repository;
        let is_overruled =
            |release: &Release| release.revoked.is_some() && release.holds(manifest) && release.release < pick.release;
        if revocation.origins.is_empty() {
            return self.host.followed != Some(id) || !index.releases.iter().any(is_overruled);
        }
        let is_lifted =
            |origin: &Origin| origin.repository == id && index.release(origin.release).is_ok_and(is_overruled);
        !revocation.origins.iter().all(is_lifted)
    }
}
