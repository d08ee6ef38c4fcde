//! `update`: follows a channel.

use super::{
    Context, Installed, from_repository,
    subscription::{self, Applied, Connection, Named, Subscription},
};
use crate::{
    Code, Expect, Result,
    base::{error::fail, names::Name},
    release::repository::index::{Bundle, Choice, Host, Index},
    store::{Use, Writer},
    verifier::Record,
};

pub(crate) const DEFAULT_CHANNEL: &str = "stable";

pub(crate) struct Request {
    pub(crate) repository: Named,
    pub(crate) channel: Option<Name>,
    pub(crate) check_only: bool,
    pub(crate) when: Use,
}

pub(crate) struct Updated {
    pub(crate) channel: Name,
    pub(crate) outcome: Outcome,
}

pub(crate) enum Outcome {
    Installed(Box<Installed>),
    /// What `--check` found, and whether it is current already.
    Offered {
        release: u64,
        bundle: Box<Bundle>,
        is_current: bool,
    },
    /// Why `current` was left as it is.
    Left(String),
}

pub(crate) fn update(context: &Context, request: Request) -> Result<Updated> {
    let writer = context.writer()?;
    let _lock = writer.lock_update()?;
    let followed = Subscription::read(&writer)?;
    let connection = Connection::open(&writer, &request.repository, followed.as_ref(), context.offline)?;
    let writer = writer.because_of(connection.address());
    let followed = followed.filter(|followed| followed.repository == connection.repository);
    let channel = request
        .channel
        .or(followed.as_ref().map(|followed| followed.channel.clone()))
        .map_or_else(|| DEFAULT_CHANNEL.parse(), Ok)?;
    let applied = followed.filter(|followed| followed.channel == channel).and_then(|followed| followed.applied);
    let subscription = Subscription {
        location: connection.address(),
        repository: connection.repository,
        channel: channel.clone(),
        applied,
    };

    let moves = !request.check_only && request.when == Use::Now;
    let index = &connection.published.index;
    let outcome = follow(&writer, &connection, subscription, request.check_only, request.when);
    // This comes after the switch, so that no launch falls between the two. It holds even if that failed.
    if moves {
        apply_withdrawals(&writer, index)?;
    }
    let mut outcome = outcome?;
    if moves
        && let Some(current) =
            writer.store.current().unwrap_or_default().filter(|current| writer.store.is_revoked(current))
    {
        outcome = Outcome::Installed(fall_back(&writer, &writer.store.record(&current)?)?.into());
    }
    Ok(Updated { channel, outcome })
}

fn follow(
    writer: &Writer,
    connection: &Connection,
    mut subscription: Subscription,
    check_only: bool,
    when: Use,
) -> Result<Outcome> {
    let index = &connection.published.index;
    let current = writer.store.current().unwrap_or_default().and_then(|id| writer.store.record(&id).ok());
    if let Some(current) = &current
        && let Some(reason) = index.revoked_manifests().get(&current.sha256)
    {
        writer.progress().say(&format!("The current artifact, {}, was revoked: {reason}", current.manifest.label()));
    }
    let choice = index.choose(
        &subscription.channel,
        &Host { percentile: subscription::percentile(writer)?, current: current.as_ref() },
    )?;
    if !check_only {
        if connection.address() != connection.location.base {
            writer
                .progress()
                .say("The address's login is not remembered. Give later runs GATEWAY_TOKEN, or --repo again.");
        }
        subscription.write(writer)?;
    }
    let Some(Choice { step, release, bundle }) = choice else {
        return Ok(Outcome::Left(format!("No sound release in the channel {} admits this host", subscription.channel)));
    };
    let current_manifest =
        current.map(|record| record.sha256).filter(|manifest| !index.revoked_manifests().contains_key(manifest));
    let is_current = current_manifest == Some(bundle.manifest_sha256);
    let was_moved_by_hand = |applied: Applied| {
        step <= applied.step && current_manifest.is_some_and(|current| current != applied.manifest_sha256)
    };
    if !is_current && subscription.applied.is_some_and(was_moved_by_hand) {
        return Ok(Outcome::Left(format!(
            "Someone has moved this store off release {release}, so it stays until there is a newer one"
        )));
    }
    if check_only {
        return Ok(Outcome::Offered { release, bundle: bundle.clone().into(), is_current });
    }
    writer.lift_revocation(bundle.manifest_sha256)?;
    let installed = from_repository::install(writer, connection, release, bundle, &Expect::new(), when)?;
    if when == Use::Now {
        let step = subscription.applied.map_or(step, |applied| applied.step.max(step));
        subscription.applied = Some(Applied { step, manifest_sha256: bundle.manifest_sha256 });
        subscription.write(writer)?;
    }
    Ok(Outcome::Installed(installed.into()))
}

fn apply_withdrawals(writer: &Writer, index: &Index) -> Result<()> {
    index.revoked_manifests().iter().try_for_each(|(manifest, reason)| writer.revoke(*manifest, reason))?;
    index.retired_keys.iter().try_for_each(|key| writer.retire(*key))
}

/// The channel has no sound release for this host, but the store may have had one.
fn fall_back(writer: &Writer, revoked: &Record) -> Result<Installed> {
    match writer.rollback(&Expect::new()) {
        Ok(artifact) => Ok(Installed {
            record: artifact.record().clone(),
            directory: artifact.path().to_owned(),
            compiled: None,
            release: None,
        }),
        Err(error) if error.code() == Code::NoEarlierArtifact => {
            fail!(Revoked, "{} was revoked, and there is no sound release to go back to", revoked.manifest.label())
        }
        Err(error) => Err(error),
    }
}
