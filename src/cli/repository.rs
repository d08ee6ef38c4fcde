//! `repo` and its commands.

use super::{
    args::{self, Change, Repo},
    output::Report,
    releasing::effort,
    resolve::public_keys,
};
use crate::{
    Expect, PublicKey, Result,
    base::{scratch::Scratch, wording::list},
    install::Context,
    release::{
        repository::{
            address,
            changes::{self, Pointing},
            client::Location,
            index::Offer,
            keyring::{self, Keys},
            publish::publish,
            publisher::{Publisher, Signing},
        },
        signer::Signer,
    },
};
use jiff::Timestamp;
use serde_json::json;
use std::path::PathBuf;
use tough::ExpirationEnforcement;

pub(super) fn run(context: &Context, command: Repo, report: &mut Report) -> Result<()> {
    let may_be_new = matches!(command, Repo::Init { .. });
    let open = |change: Change| {
        let signing = Signing { key: Signer::open(&change.sign)?, lasts: change.expires, effort: effort(change.fast) };
        Publisher::open(&change.place, may_be_new, signing, context.offline, context.progress)
    };
    let expires = match command {
        Repo::List { location, keys } => return show(context, &location, &public_keys(&keys)?, report),
        Repo::Init { change, roles } => {
            let keys = keys_of(roles, &[])?;
            keyring::init(&open(change)?, &keys)?
        }
        Repo::Publish { change, bundles, keys, manifests, pointing, deltas } => {
            let by_key = public_keys(&keys)?.into_iter().map(|key| Expect::new().key(key).voucher);
            let by_digest = manifests.into_iter().map(|digest| Expect::new().manifest_sha256(digest).voucher);
            let vouchers: Vec<_> = by_key.chain(by_digest).collect();
            let pointing = Pointing { channel: pointing.channel, rollout: pointing.rollout, deltas };
            let (outcome, expires) = publish(&open(change)?, &bundles, &vouchers, &pointing)?;
            show_pointing(outcome.release, Pointing { rollout: outcome.rollout, ..pointing }, report);
            report.set("new", outcome.is_new);
            expires
        }
        Repo::Promote { change, release, pointing, deltas } => {
            let pointing = Pointing { channel: pointing.channel, rollout: pointing.rollout, deltas };
            let expires = changes::promote(&open(change)?, release, &pointing)?;
            show_pointing(release, pointing, report);
            expires
        }
        Repo::Revoke { change, release, reason } => {
            let (revoked, expires) = changes::revoke(&open(change)?, release, reason.as_deref())?;
            report.set("release", release);
            report.shown_as("revoked", list(&revoked), &revoked);
            expires
        }
        Repo::Rotate { change, roles, new_root_keys } => {
            let keys = keys_of(roles, &new_root_keys)?;
            keyring::rotate(&open(change)?, &keys)?
        }
        Repo::Prune { change, keep } => {
            let (pruned, expires) = changes::prune(&open(change)?, keep)?;
            report.shown_as("pruned", list(&pruned), &pruned);
            expires
        }
        Repo::RemoveChannel { change, channel } => changes::remove_channel(&open(change)?, &channel)?,
        Repo::Renew { change } => open(change)?.renew()?,
    };
    report.field("expires", format!("{expires:.0}"));
    Ok(())
}

fn keys_of(roles: args::Roles, new_root_keys: &[PathBuf]) -> Result<Keys> {
    Ok(Keys {
        root: Signer::open_all(&roles.root_keys)?,
        new_root: Signer::open_all(new_root_keys)?,
        threshold: roles.root_threshold,
        renew: roles.renew_key.map(PublicKey::from_file).transpose()?,
    })
}

fn show_pointing(release: u64, Pointing { channel, rollout, .. }: Pointing, report: &mut Report) {
    report.shown_as("release", release, release);
    report.field("channel", channel);
    report.shown_as("rollout", format!("{rollout}%"), rollout);
}

/// It also shows a repository that has expired, since that is when an operator looks.
fn show(context: &Context, address: &str, keys: &[PublicKey], report: &mut Report) -> Result<()> {
    let base = address::resolve(address)?;
    let location = Location { base, offline: context.offline, gets_token: true, progress: context.progress };
    let (_, mut trust) = location.first_trust(keys)?;
    let published = location.load(&mut trust, ExpirationEnforcement::Unsafe, &Scratch::temporary()?)?;
    let is_expired = published.expires < Timestamp::now();
    report.shown_as(
        "expires",
        format!("{}{}", published.expires, if is_expired { ", which has passed" } else { "" }),
        published.expires,
    );
    report.set("expired", is_expired);
    report.field("root_expires", published.root_expires);
    report.shown_as("root_threshold", published.root.threshold, published.root.threshold);
    let root = &published.root;
    for (name, keys) in
        [("root_keys", &root.root_keys), ("release_keys", &root.release_keys), ("renew_keys", &published.renew_keys())]
    {
        report.list(name, &keys.iter().map(PublicKey::fingerprint).collect::<Vec<_>>());
    }
    let index = &published.index;
    report.set("retired_keys", &index.retired_keys);
    report.set("releases", &index.releases);
    let pruned: Vec<u64> = index.pruned.iter().map(|release| release.release).collect();
    report.shown_as("pruned", format!("{} releases", pruned.len()), pruned);
    let mut channels = Vec::new();
    for name in index.channels.keys() {
        let offers: Vec<Offer> = index.in_effect(name).into_iter().map(|(offer, _)| offer).collect();
        let describe = |Offer { release, rollout }: &Offer| format!("release {release}, for {rollout}% of hosts");
        let described: Vec<String> = offers.iter().map(describe).collect();
        let pointing =
            if offers.is_empty() { "every release was revoked".into() } else { described.join("; otherwise ") };
        report.line(format!("channel {name}: {pointing}"));
        let latest = offers.first();
        channels.push(json!({
            "channel": name, "release": latest.map(|offer| offer.release), "rollout": latest.map(|offer| offer.rollout),
            "otherwise": offers.get(1..).unwrap_or_default(),
        }));
    }
    report.set("channels", channels);
    for release in &index.releases {
        let revoked = release.revoked.as_ref().map(|reason| format!(", revoked: {reason}")).unwrap_or_default();
        report.line(format!("\nrelease {}, {}{revoked}", release.release, release.time));
        for bundle in &release.bundles {
            report.line(format!(
                "  {} {} for {}, manifest {:.12}",
                bundle.name,
                bundle.label(),
                bundle.target,
                bundle.manifest_sha256
            ));
        }
    }
    Ok(())
}
