//! `update`: reads the repository and the store, has the planner decide, and carries out its steps.

#[cfg(test)]
mod model;
mod observe;
mod plan;
mod rollout;
mod run;
mod search;
mod settings;
mod state;
mod steps;

pub(crate) use plan::{Seat, Step};
pub(crate) use search::Pick;
pub(crate) use settings::{DEFAULT_CHANNEL, Settings};

use super::{
    Context, Installed,
    connection::{Connection, Named},
};
use crate::{
    Code, Error, Expect, Result,
    base::names::Name,
    store::{Revocations, Subscription, Writer, attempt::Attempt},
    verifier::store::ArtifactId,
};
use observe::Standing;
use plan::Plan;
use run::{Following, Run};
use search::Obstacle;
use settings::{Nothing, Told};
use state::Goal;
use steps::Hands;

pub(crate) struct Request {
    pub(crate) repository: Named,
    pub(crate) settings: Settings,
    pub(crate) release: Option<u64>,
    pub(crate) mode: Mode,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    /// Only reports.
    Check,
    /// Installs, and changes neither a current artifact that works nor what later runs follow.
    Fetch,
    Switch,
}

/// What an update has to tell, also one that fails.
pub(crate) struct Outcome<'a> {
    pub(crate) channel: Option<Name>,
    /// What was done in the end, or would be.
    pub(crate) steps: &'a [Step<'a>],
    /// The release that the host gets.
    pub(crate) pick: Option<Pick<'a>>,
    /// That release's artifact, or else the one that is current. `None` for a check.
    pub(crate) installed: Option<Installed>,
    /// Why the host does not get the channel's latest release.
    pub(crate) remark: Option<String>,
    /// Why the artifact that was current at the start was revoked, if it was.
    pub(crate) revoked: Option<String>,
}

pub(crate) fn update(context: &Context, request: &Request, tell: impl FnOnce(Outcome)) -> Result<()> {
    let writer = context.writer()?;
    let _lock = writer.lock_update()?;
    let followed = Subscription::read(&writer.store)?;
    // With no repository to ask, this is wrong usage and no attempt.
    request.repository.resolve(followed.as_ref())?;
    let connection = Connection::open(&writer, &request.repository, followed.as_ref(), context.offline);
    let outcome = update_from(context, &writer, connection.as_ref(), followed.as_ref(), request, tell);
    if request.mode != Mode::Check {
        Attempt::note(&writer, outcome.as_ref().err(), connection.ok().map(|connection| connection.published.expires));
    }
    outcome
}

fn update_from(
    context: &Context,
    writer: &Writer,
    connection: Result<&Connection, &Error>,
    followed: Option<&Subscription>,
    request: &Request,
    tell: impl FnOnce(Outcome),
) -> Result<()> {
    let told = connection.ok().map(|connection| Told { writer, connection, settings: &request.settings });
    let following: &dyn Following = told.as_ref().map_or(&Nothing, |told| told);
    let subscription = following.subscription()?;
    let switches = request.mode != Mode::Fetch;
    let is_followed = |stored: &Subscription| {
        let key = |of: &Subscription| (of.location.clone(), of.repository, of.channel.clone());
        subscription.as_ref().map(key) == Some(key(stored))
    };
    let goal = Goal { release: request.release, switches, follows: switches || followed.is_none_or(is_followed) };
    let standing = Standing {
        followed: followed.map(|followed| followed.repository),
        is_given_health: request.settings.health.as_ref().is_some_and(|command| !command.trim().is_empty()),
        ..Standing::default()
    };
    let mut run = Run::new(Hands::new(writer, connection.ok(), context.gate), standing, goal);
    if let Some(subscription) = &subscription {
        run.place_in_rollouts(subscription);
    }
    let revoked = revocation_of_current(writer, connection.ok())?;
    let plan = if request.mode == Mode::Check { run.plan(following)? } else { run.carry_out(following)? };

    let Plan { steps, pick, remark, obstacle } = plan;
    let mut failure = connection.err().cloned();
    let mut installed = None;
    let cannot_launch = if request.mode == Mode::Check {
        failure =
            failure.or_else(|| run.error_of(obstacle.filter(|obstacle| matches!(obstacle, Obstacle::Request(_)))));
        why_current_must_not_run(&run, revoked.as_deref())
    } else {
        failure = failure.or_else(|| run.error_of(obstacle));
        installed = installed_by(&run, &steps, pick);
        why_nothing_runs(&run, &steps, remark.as_deref())
    };
    let channel = subscription.map(|subscription| subscription.channel);
    tell(Outcome { channel, steps: &steps, pick, installed, remark, revoked });
    gravest(cannot_launch, failure.or(run.deferred)).map_or(Ok(()), Err)
}

/// Takes over what a repository has withdrawn, for an install that has read it. The caller holds the update lock.
pub(super) fn heed(context: &Context, writer: &Writer, connection: &Connection) -> Result<()> {
    let goal = Goal { release: None, switches: false, follows: false };
    let followed = Subscription::read(&writer.store)?.map(|followed| followed.repository);
    let standing = Standing { followed, ..Standing::default() };
    let mut run = Run::new(Hands::new(writer, Some(connection), context.gate), standing, goal);
    run.carry_out(&Nothing)?;
    run.deferred.map_or(Ok(()), Err)
}

/// Tells of it too.
fn revocation_of_current(writer: &Writer, connection: Option<&Connection>) -> Result<Option<String>> {
    let store = &writer.store;
    let Some(current) = store.current().unwrap_or_default() else { return Ok(None) };
    let (lowest, highest) = current.manifest_range();
    let published = connection.map(|connection| connection.published.index.revoked_manifests()).unwrap_or_default();
    let known = Revocations::read(store)?;
    let reason = match (published.range(lowest..=highest).next(), known.find(&current)) {
        (Some((_, withdrawn)), _) => withdrawn.reason.clone(),
        (None, Some(manifest)) => known.reason(store, manifest),
        (None, None) => return Ok(None),
    };
    let label =
        store.record(&current).map_or_else(|_| current.to_string(), |record| record.manifest.label().to_string());
    writer.progress().say(&format!("The current artifact, {label}, was revoked: {reason}"));
    Ok(Some(reason))
}

fn seated<'a>(steps: &'a [Step]) -> Option<&'a ArtifactId> {
    steps.iter().rev().find_map(|step| match step {
        Step::Switch(seat) | Step::Keep(seat) => Some(&seat.artifact),
        _ => None,
    })
}

fn installed_by(run: &Run, steps: &[Step], pick: Option<Pick>) -> Option<Installed> {
    let id = pick.map(|pick| pick.bundle.artifact()).or_else(|| seated(steps).cloned())?;
    Some(Installed { release: pick.map(|pick| pick.release), ..Installed::of(run.hands.verified.get(&id)?) })
}

fn why_current_must_not_run(run: &Run, revoked: Option<&str>) -> Option<Error> {
    match revoked {
        Some(reason) => {
            let error = Error::new(Code::Revoked, format!("the current artifact was revoked: {reason}"));
            Some(error.with_hint("Run `gateway-install update`."))
        }
        None if run.findings.damaged.is_empty() => run.hands.writer.store.select(&Expect::new()).err(),
        None => run.hands.writer.store.verify(&Expect::new()).err(),
    }
}

/// `None` if the gate has admitted what is current, or a new store has what it was asked to fetch.
fn why_nothing_runs(run: &Run, steps: &[Step], remark: Option<&str>) -> Option<Error> {
    if seated(steps).is_some() {
        return None;
    }
    match run.hands.writer.store.verify(&Expect::new()) {
        Err(error) if error.code() == Code::Revoked => {
            Some(Error::new(Code::Revoked, format!("{error}; there is no other artifact to go back to")))
        }
        Err(error) => Some(error),
        Ok(crate::Lookup::Absent) if steps.iter().any(|step| matches!(step, Step::Shelve(..))) => None,
        Ok(crate::Lookup::Absent) => {
            let error = Error::new(
                Code::Absent,
                format!("{}, so nothing was installed", remark.unwrap_or("No release will do")),
            );
            Some(error.with_hint("Give the channel a release for this host, or choose another channel."))
        }
        Ok(crate::Lookup::Verified(artifact)) => {
            let flaw = run.errors.get(&ArtifactId::of(artifact.record())).cloned();
            // It was revoked, and there was no room to say so.
            flaw.or_else(|| {
                Some(Error::new(Code::Revoked, "the current artifact was revoked, and could not be barred"))
            })
        }
    }
}

/// A failure explains why a host has nothing, unless a revocation does.
fn gravest(cannot_launch: Option<Error>, failure: Option<Error>) -> Option<Error> {
    match (cannot_launch, failure) {
        (Some(revoked), Some(failure)) if revoked.code() == Code::Revoked => {
            let hint = format!("This host can launch nothing until it gets a release that works. {}", failure.hint());
            Some(Error::new(Code::Revoked, format!("{revoked}\nAlso: {failure}")).with_hint(hint))
        }
        (cannot_launch, failure) => failure.or(cannot_launch),
    }
}
