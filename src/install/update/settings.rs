//! What an `update` is told to follow, and how the store remembers that.

use super::run::Following;
use crate::{
    Result,
    base::names::Name,
    install::connection::Connection,
    store::{Subscription, Writer, health::Health, subscription::Flaw},
};

pub(crate) const DEFAULT_CHANNEL: &str = "stable";

/// Each is `None` if the store's own is to stay. An empty text forgets that.
#[derive(Default)]
pub(crate) struct Settings {
    pub(crate) channel: Option<Name>,
    pub(crate) health: Option<String>,
    pub(crate) host_id: Option<String>,
}

pub(super) struct Told<'a> {
    pub(super) writer: &'a Writer<'a>,
    pub(super) connection: &'a Connection<'a>,
    pub(super) settings: &'a Settings,
}

fn unless_empty(text: &str) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

impl Told<'_> {
    fn applied_to(&self, stored: Option<&Subscription>) -> Result<Subscription> {
        let repository = self.connection.repository;
        let is_in_its_place =
            |stored: &&Subscription| stored.repository == repository || stored.is_at(&self.connection.address());
        let channel = match (&self.settings.channel, stored.filter(is_in_its_place)) {
            (Some(named), _) => named.clone(),
            (None, Some(stored)) => stored.channel.clone(),
            (None, None) => DEFAULT_CHANNEL.parse()?,
        };
        let addresses = &self.connection.addresses;
        let mut subscription = Subscription::to(addresses[0].clone(), repository, channel, stored);
        subscription.mirrors = addresses[1..].to_vec();
        if let Some(given) = &self.settings.host_id {
            subscription.host_id = unless_empty(given);
        }
        // Another check may judge otherwise.
        if self.has_new_health()? {
            subscription.failed.retain(|failure| failure.code != Flaw::Unhealthy);
        }
        Ok(subscription)
    }

    fn has_new_health(&self) -> Result<bool> {
        let Some(given) = &self.settings.health else { return Ok(false) };
        let stored = Health::read(&self.writer.store).unwrap_or_default();
        Ok(stored.map(|health| health.command) != unless_empty(given))
    }

    fn remember_health(&self) -> Result<()> {
        let Some(given) = &self.settings.health else { return Ok(()) };
        let directory = std::env::current_dir()?;
        let health = unless_empty(given).map(|command| Health { command, directory });
        if Health::read(&self.writer.store).is_ok_and(|stored| stored == health) {
            return Ok(());
        }
        Health::write(health.as_ref(), self.writer)
    }
}

impl Following for Told<'_> {
    fn subscription(&self) -> Result<Option<Subscription>> {
        self.applied_to(Subscription::read(&self.writer.store)?.as_ref()).map(Some)
    }

    fn remember(&self) -> Result<()> {
        let lock = self.writer.lock_store()?;
        let subscription = self.subscription()?;
        Subscription::change(self.writer, &lock, |stored| *stored = subscription)?;
        self.connection.keep_chain(self.writer)?;
        self.remember_health()
    }
}

/// For a run that looks at no channel.
pub(super) struct Nothing;

impl Following for Nothing {
    fn subscription(&self) -> Result<Option<Subscription>> {
        Ok(None)
    }

    fn remember(&self) -> Result<()> {
        Ok(())
    }
}
