//! The grammar of `repo` and `update`.

use crate::{Sha256, base::names::Name, install::update::DEFAULT_CHANNEL};
use clap::{Args, Subcommand};
use jiff::SignedDuration;
use std::path::PathBuf;

#[derive(Subcommand)]
pub(in crate::cli) enum Repo {
    /// Make an empty repository
    Init {
        #[command(flatten)]
        change: Change,
        #[command(flatten)]
        roles: Roles,
    },
    /// Add bundles, one for each platform, as the next release
    Publish {
        #[command(flatten)]
        change: Change,
        /// Bundles that the release key has signed, or that --key or --manifest-sha256 vouches for
        #[arg(value_name = "BUNDLE", required = true)]
        bundles: Vec<PathBuf>,
        /// A public key that may have signed a bundle (repeatable)
        #[arg(long = "key", value_name = "FILE")]
        keys: Vec<PathBuf>,
        /// The digest of a bundle's manifest (repeatable)
        #[arg(long = "manifest-sha256", value_name = "HEX")]
        manifests: Vec<Sha256>,
        #[command(flatten)]
        pointing: Pointing,
        /// From how many of the channel's last releases to make deltas, and from as many other channels' latest
        #[arg(long, value_name = "N", default_value_t = 2)]
        deltas: usize,
    },
    /// Point a channel at a release, or widen its rollout
    Promote {
        #[command(flatten)]
        change: Change,
        /// The release's number
        #[arg(value_parser = release_number)]
        release: u64,
        #[command(flatten)]
        pointing: Pointing,
        /// From how many of the channel's last releases to make the deltas that are missing; that reads their bundles
        #[arg(long, value_name = "N", default_value_t = 0)]
        deltas: usize,
    },
    /// Withdraw a release: hosts leave it, and refuse to launch it
    Revoke {
        #[command(flatten)]
        change: Change,
        /// The release's number
        #[arg(value_parser = release_number)]
        release: u64,
        /// What hosts say when they refuse it
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Replace keys: --sign names the next release key, which may be the same
    Rotate {
        #[command(flatten)]
        change: Change,
        #[command(flatten)]
        roles: Roles,
        /// A root key from now on; together they replace all of the old ones (repeatable)
        #[arg(long = "new-root-key", value_name = "SIGNER")]
        new_root_keys: Vec<PathBuf>,
    },
    /// Free the files of old releases that no channel needs; it revokes nothing
    Prune {
        #[command(flatten)]
        change: Change,
        /// How many of the latest releases stay in any case
        #[arg(long, value_name = "N")]
        keep: usize,
    },
    /// Remove a channel; its hosts keep what they run
    RemoveChannel {
        #[command(flatten)]
        change: Change,
        /// The channel
        channel: Name,
    },
    /// Put off the repository's expiry; run it from a timer, with the renew key
    Renew {
        #[command(flatten)]
        change: Change,
    },
    /// Show the releases, the channels and the expiry
    List {
        /// The repository
        #[arg(value_name = "PLACE|URL")]
        location: String,
        /// The public root key; without it, nothing shows whose repository this is
        #[arg(long = "key", value_name = "FILE")]
        keys: Vec<PathBuf>,
    },
}

#[derive(Args)]
pub(in crate::cli) struct Change {
    /// The repository: a folder, or s3://BUCKET/PREFIX
    #[arg(value_name = "PLACE")]
    pub(in crate::cli) place: String,
    /// The release key: its file, - for stdin, agent:KEY.pub or exec:PROGRAM
    #[arg(long, value_name = "SIGNER")]
    pub(in crate::cli) sign: PathBuf,
    /// How long hosts accept this state without a renewal, such as 12h or 90d [default: 30d, or the time that is left if that is more]
    #[arg(long, value_name = "TIME", value_parser = lifetime)]
    pub(in crate::cli) expires: Option<SignedDuration>,
    /// Take less time, and make larger files
    #[arg(long)]
    pub(in crate::cli) fast: bool,
}

#[derive(Args)]
pub(in crate::cli) struct Pointing {
    /// The channel
    #[arg(long, value_name = "C", default_value = DEFAULT_CHANNEL)]
    pub(in crate::cli) channel: Name,
    /// The share of the channel's hosts that take it
    #[arg(long, value_name = "PERCENT", default_value = "100", value_parser = percentage)]
    pub(in crate::cli) rollout: u8,
}

#[derive(Args)]
pub(in crate::cli) struct Roles {
    /// A private root key, which stays offline otherwise (repeatable)
    #[arg(long = "root-key", value_name = "SIGNER", required = true)]
    pub(in crate::cli) root_keys: Vec<PathBuf>,
    /// How many root keys must sign the next root [default: 1, or as it is]
    #[arg(long, value_name = "N")]
    pub(in crate::cli) root_threshold: Option<u64>,
    /// The public half of a key that can only run `repo renew`
    #[arg(long, value_name = "KEY.pub")]
    pub(in crate::cli) renew_key: Option<PathBuf>,
}

#[derive(Args)]
pub(in crate::cli) struct Update {
    /// The repository; repeat it for mirrors [default: those of the last update]
    #[arg(long, value_name = "PLACE|URL")]
    pub(in crate::cli) repo: Vec<String>,
    /// Its public root key, which a store needs once
    #[arg(long = "key", value_name = "FILE")]
    pub(in crate::cli) keys: Vec<PathBuf>,
    /// The channel [default: the one of the last update, or stable]
    #[arg(long, value_name = "C")]
    pub(in crate::cli) channel: Option<Name>,
    /// Take exactly this release, even if it has failed here
    #[arg(long, value_name = "N", value_parser = release_number)]
    pub(in crate::cli) release: Option<u64>,
    /// A shell command that must pass before a switch; it gets GATEWAY_ARTIFACT and GATEWAY_EXECUTABLE, and is remembered
    #[arg(long, value_name = "COMMAND")]
    pub(in crate::cli) health: Option<String>,
    /// What decides this host's place in rollouts; it is remembered [default: the store's id and the machine's]
    #[arg(long, value_name = "TEXT", env = "GATEWAY_HOST_ID")]
    pub(in crate::cli) host_id: Option<String>,
    /// Follow the repository that the address serves now, although it is another one
    #[arg(long)]
    pub(in crate::cli) new_repository: bool,
    /// Only say what it would do
    #[arg(long, conflicts_with = "no_use")]
    pub(in crate::cli) check: bool,
    /// Only fetch it
    #[arg(long)]
    pub(in crate::cli) no_use: bool,
}

fn lifetime(text: &str) -> Result<SignedDuration, String> {
    const TEN_YEARS: SignedDuration = SignedDuration::from_hours(10 * 365 * 24);
    let span: jiff::Span = text.trim().parse().map_err(|_| "expected a time such as 12h or 90d")?;
    let duration = span
        .to_duration(jiff::SpanRelativeTo::days_are_24_hours())
        .map_err(|_| "give it in weeks, days, hours, minutes or seconds")?;
    if duration.is_positive() && duration <= TEN_YEARS {
        Ok(duration)
    } else {
        Err("expected more than nothing, and at most ten years".into())
    }
}

fn release_number(text: &str) -> Result<u64, &'static str> {
    text.trim().parse().map_err(|_| "expected a release's number, as `repo list` shows it")
}

fn percentage(text: &str) -> Result<u8, String> {
    let number = text.trim().trim_end_matches('%').parse().ok();
    number
        .filter(|number| *number <= crate::release::repository::index::EVERY_HOST)
        .ok_or_else(|| "expected a whole number from 0 to 100".into())
}
