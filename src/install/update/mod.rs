//! `update`: follows a channel.
//!
//! 1. Read the repository, and remember what the store follows.
//! 2. Choose the channel's release for this host, and install it.
//! 3. Take over the repository's revocations, retired keys and new signatures.
//! 4. If the current artifact is still a revoked one, go back to an earlier one.

use super::{
    Context, Installed, from_repository,
    subscription::{self, Applied, Connection, Named, Subscription},
};
use crate::{
    Code, Error, Expect, PublicKey, Result, Sha256,
    base::{error::fail, names::Name, wording::list},
    release::repository::index::{Bundle, Choice, Host},
    store::{Use, Writer},
    verifier::{Record, store::ArtifactId},
};
use std::collections::BTreeMap;

pub(crate) struct Request {
    pub(crate) repository: Named,
    pub(crate) channel: Option<Name>,
    pub(crate) mode: Mode,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    /// Only reports.
    Check,
    /// Installs, and changes neither the current artifact nor what later runs follow.
    Fetch,
    Switch,
}

pub(crate) struct Updated {
    pub(crate) channel: Name,
    pub(crate) outcome: Outcome,
    /// Why the artifact that was current at the start was revoked, if it was.
    pub(crate) revoked: Option<String>,
}

pub(crate) enum Outcome {
    Installed(Box<Installed>),
    /// What `--check` found, and whether it is current already.
    Offered {
        release: u64,
        bundle: Box<Bundle>,
        is_current: bool,
    },
    /// Why the channel gave this host nothing, and whether a real update would go back to an earlier artifact.
    Left {
        reason: String,
        would_go_back: bool,
    },
}

pub(crate) fn update(context: &Context, Request { repository, channel, mode }: Request) -> Result<Updated> {
    let writer = context.writer()?;
    let _lock = writer.lock_update()?;
    let followed = Subscription::read(&writer.store)?;
    let connection = Connection::open(&writer, &repository, followed.as_ref(), context.offline)?;
    let mut run = Run {
        writer: writer.because_of(connection.address()),
        subscription: Subscription::to(&connection, channel, followed.as_ref())?,
        revoked: connection.published.index.revoked_manifests(),
        remembers: mode == Mode::Switch || (mode == Mode::Fetch && followed.is_none()),
        connection,
        mode,
    };
    let revoked = run.tell_of_revocation();
    let mut outcome = run.follow_channel();
    if mode == Mode::Fetch {
        run.revoke_all_but_current()?;
    }
    // This comes after the switch, so that no launch falls between the two. It holds even if that failed.
    if mode == Mode::Switch {
        run.take_over_withdrawals()?;
        let gone_back = run.leave_revoked().transpose();
        if let (Ok(_), Some(gone_back)) = (&outcome, gone_back) {
            outcome = gone_back.map(|installed| Outcome::Installed(installed.into()));
        }
        from_repository::add_new_signatures(&run.writer, &run.connection)?;
    }
    Ok(Updated { channel: run.subscription.channel, outcome: outcome?, revoked })
}

struct Run<'a> {
    writer: Writer<'a>,
    connection: Connection<'a>,
    subscription: Subscription,
    /// The repository's revoked manifests, each with the reason.
    revoked: BTreeMap<Sha256, String>,
    mode: Mode,
    /// Whether later runs follow this repository and channel.
    remembers: bool,
}

impl Run<'_> {
    fn current(&self) -> Option<Record> {
        let id = self.writer.store.current().ok()??;
        self.writer.store.record(&id).ok()
    }

    fn say(&self, text: &str) {
        self.writer.progress().say(text);
    }

    fn tell_of_revocation(&self) -> Option<String> {
        let current = self.current()?;
        let reason = self.revoked.get(&current.sha256)?;
        self.say(&format!("The current artifact, {}, was revoked: {reason}", current.manifest.label()));
        Some(reason.clone())
    }

    fn follow_channel(&mut self) -> Result<Outcome> {
        let current = self.current();
        let host = Host { percentile: subscription::percentile(&self.writer)?, current: current.as_ref() };
        let channel = &self.subscription.channel;
        let choice = self.connection.published.index.choose(channel, &host)?;
        if self.remembers {
            self.remember()?;
        }
        let chosen = choice.as_ref().map(|choice| choice.release);
        let held_back = self.connection.published.index.held_back(channel, &host, chosen);
        let has_current = current.is_some();
        let sound_current = current.map(|record| record.sha256).filter(|digest| !self.revoked.contains_key(digest));
        let Some(Choice { step, release, bundle }) = choice else {
            let reason = held_back.unwrap_or_default();
            // A damaged store has no readable current artifact either, and `select` refuses that.
            if !has_current && self.mode != Mode::Check && self.writer.store.select(&Expect::new())?.is_none() {
                let error = Error::new(Code::Absent, format!("{reason}, so nothing was installed"));
                return Err(error.with_hint("Give the channel a release for this host, or choose another channel."));
            }
            let is_revoked = has_current && sound_current.is_none();
            let would_go_back = self.mode == Mode::Check && is_revoked && self.has_sound_fallback()?;
            return Ok(Outcome::Left { reason, would_go_back });
        };
        if let Some(reason) = held_back {
            self.say(&reason);
        }
        let is_current = sound_current == Some(bundle.manifest_sha256);
        let was_moved_by_hand = |applied: Applied| {
            step <= applied.step && sound_current.is_some_and(|current| current != applied.manifest_sha256)
        };
        if !is_current && self.subscription.applied.is_some_and(was_moved_by_hand) {
            let reason =
                format!("Someone has moved this store off release {release}, so it stays until there is a newer one");
            return Ok(Outcome::Left { reason, would_go_back: false });
        }
        let when = match self.mode {
            Mode::Check => return Ok(Outcome::Offered { release, bundle: bundle.clone().into(), is_current }),
            Mode::Fetch => Use::Later,
            Mode::Switch => Use::Now,
        };
        self.writer.lift_revocation(bundle.manifest_sha256)?;
        let installed =
            from_repository::install(&self.writer, &self.connection, release, bundle, &Expect::new(), when)?;
        if when == Use::Now {
            self.note_applied(step, installed.record.sha256)?;
        }
        Ok(Outcome::Installed(installed.into()))
    }

    fn remember(&self) -> Result<()> {
        if self.connection.address() != self.connection.location.base {
            self.say("The address's login is not remembered. Give later runs GATEWAY_TOKEN, or --repo again.");
        }
        self.subscription.write(&self.writer)
    }

    /// A later run takes any other current artifact for the operator's choice.
    fn note_applied(&mut self, step: usize, manifest_sha256: Sha256) -> Result<()> {
        let step = self.subscription.applied.map_or(step, |applied| applied.step.max(step));
        self.subscription.applied = Some(Applied { step, manifest_sha256 });
        self.subscription.write(&self.writer)
    }

    fn has_sound_fallback(&self) -> Result<bool> {
        let is_revoked = |id: &ArtifactId| self.revoked.keys().any(|manifest| id.fits(None, Some(*manifest)));
        Ok(!self.writer.store.rollback_targets()?.iter().all(is_revoked))
    }

    /// A later `use` must not choose a revoked artifact. Marking the current one would stop every launch.
    fn revoke_all_but_current(&self) -> Result<()> {
        let current = self.current().map(|record| record.sha256);
        let mut others = self.revoked.iter().filter(|(manifest, _)| Some(**manifest) != current);
        others.try_for_each(|(manifest, reason)| self.writer.revoke(*manifest, reason))
    }

    fn take_over_withdrawals(&self) -> Result<()> {
        for (manifest, reason) in &self.revoked {
            self.writer.revoke(*manifest, reason)?;
        }
        let published = &self.connection.published;
        for key in &published.index.retired_keys {
            if self.writer.retire(*key)? {
                let next = list(published.release_keys.iter().map(PublicKey::fingerprint));
                self.say(&format!("The release key {key} was retired. Hosts that verify by key need {next}"));
            }
        }
        Ok(())
    }

    /// The channel's release could not be had, but the store may hold a sound artifact. `None` if there is no need.
    fn leave_revoked(&mut self) -> Result<Option<Installed>> {
        let Some(revoked) = self.current().filter(|current| self.writer.store.check_not_revoked(current).is_err())
        else {
            return Ok(None);
        };
        let Some(earlier) = self.writer.fall_back()? else {
            fail!(Revoked, "{} was revoked, and there is no other artifact to go back to", revoked.manifest.label())
        };
        self.say(&format!("Went back to {}", earlier.record().manifest.label()));
        if let Some(applied) = self.subscription.applied {
            self.note_applied(applied.step, earlier.manifest_sha256())?;
        }
        Ok(Some(Installed::of(&earlier)))
    }
}
