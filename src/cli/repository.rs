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
        keys::PrivateKey,
        repository::{
            client::{Location, Trust},
            editor::{self, Editor, Pointing, Signing},
            index::Offer,
        },
    },
};
use jiff::Timestamp;
use serde_json::json;
use tough::ExpirationEnforcement;

pub(super) fn run(context: &Context, command: Repo, report: &mut Report) -> Result<()> {
    let signing = |change: &Change| -> Result<Signing> {
        Ok(Signing {
            key: PrivateKey::read(&change.sign)?,
            lasts: change.expires,
            effort: effort(change.fast),
            progress: context.progress,
        })
    };
    let open = |change: &Change| Editor::open(&change.directory, signing(change)?);
    let expires = match command {
        Repo::List { location, keys } => return show(context, &location, &public_keys(&keys)?, report),
        Repo::Init { change, root_key } => {
            editor::init(&change.directory, &PrivateKey::read(&root_key)?, &signing(&change)?)?
        }
        Repo::Publish { change, bundles, keys, manifests, pointing } => {
            let by_key = public_keys(&keys)?.into_iter().map(|key| Expect::new().key(key).voucher);
            let vouchers: Vec<_> = by_key
                .chain(manifests.into_iter().map(|digest| Expect::new().manifest_sha256(digest).voucher))
                .collect();
            let mut editor = open(&change)?;
            let release = editor.publish(&bundles, &vouchers)?;
            point(editor, release, pointing, report)?
        }
        Repo::Promote { change, release, pointing } => point(open(&change)?, release, pointing, report)?,
        Repo::Revoke { change, release, reason } => {
            let mut editor = open(&change)?;
            let revoked = editor.revoke(release, reason.as_deref())?;
            let expires = editor.commit()?;
            report.set("release", release);
            report.shown_as("revoked", list(&revoked), &revoked);
            expires
        }
        Repo::Rotate { change, root_key } => {
            editor::rotate(&change.directory, &PrivateKey::read(&root_key)?, signing(&change)?)?
        }
        Repo::Renew { change } => open(&change)?.commit()?,
    };
    report.field("expires", format!("{expires:.0}"));
    Ok(())
}

fn point(
    mut editor: Editor,
    release: u64,
    args::Pointing { channel, rollout, deltas }: args::Pointing,
    report: &mut Report,
) -> Result<Timestamp> {
    editor.point(release, &Pointing { channel: channel.clone(), rollout, deltas })?;
    let expires = editor.commit()?;
    report.shown_as("release", release, release);
    report.field("channel", channel);
    report.shown_as("rollout", format!("{rollout}%"), rollout);
    Ok(expires)
}

/// It also shows a repository that has expired, since that is when an operator looks.
fn show(context: &Context, address: &str, keys: &[PublicKey], report: &mut Report) -> Result<()> {
    let location = Location { base: address.trim().into(), offline: context.offline, progress: context.progress };
    let published = location.load(
        &mut Trust::first(location.first_root()?, keys)?,
        ExpirationEnforcement::Unsafe,
        &Scratch::temporary()?,
    )?;
    let is_expired = published.expires < Timestamp::now();
    report.shown_as(
        "expires",
        format!("{}{}", published.expires, if is_expired { ", which has passed" } else { "" }),
        published.expires,
    );
    report.set("expired", is_expired);
    report.field("root_expires", published.root_expires);
    for (name, keys) in [("root_keys", &published.root_keys), ("release_keys", &published.release_keys)] {
        report.list(name, &keys.iter().map(PublicKey::fingerprint).collect::<Vec<_>>());
    }
    let index = &published.index;
    report.set("retired_keys", &index.retired_keys);
    report.set("releases", &index.releases);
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
