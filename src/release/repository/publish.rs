//! Adds bundles to a repository as a release.

use super::{
    changes::{self, Pointing},
    index::{self, Bundle, Index, Offer, Release},
    publisher::{Edit, Publisher},
    staging::Recipe,
    warnings,
};
use crate::{
    Code, Expect, Result,
    base::{error::fail, names::Name, platform},
    release::{
        self,
        resign::resign,
        unpack::{Nowhere, Unpacked, unpack},
    },
    store::journal,
    verifier::Voucher,
};
use jiff::Timestamp;
use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
};

/// A bundle that has passed.
struct Offered<'a> {
    path: &'a Path,
    unpacked: Unpacked,
    signature: String,
}

/// What became of a `publish`.
pub(crate) struct Outcome {
    pub(crate) release: u64,
    /// False if the repository had it already.
    pub(crate) is_new: bool,
    /// The share of the channel's hosts that it is offered to.
    pub(crate) rollout: u8,
}

/// Each bundle must be signed by the release key, or pass one of `vouchers`.
pub(crate) fn publish(
    publisher: &Publisher,
    paths: &[PathBuf],
    vouchers: &[Voucher],
    pointing: &Pointing,
) -> Result<(Outcome, Timestamp)> {
    let mut offered = Vec::new();
    publisher.change(|edit| {
        let mut keys = vouchers.iter().flat_map(|voucher| &voucher.keys);
        if keys.any(|key| edit.index.retired_keys.contains(&key.fingerprint())) {
            fail!(KeyRetired, "a key that --key names was retired");
        }
        if offered.is_empty() {
            offered = paths.iter().map(|path| vouch(publisher, path, vouchers)).collect::<Result<_>>()?;
        }
        let known = known_release(&edit.index, &offered)?;
        if let Some(Offer { release, rollout }) = pruned_offer(&edit.index, &offered, &pointing.channel).filter(|_| known.is_none()) {
            publisher.say(&format!(
                "These bundles are release {release}, which that channel has had and which was pruned, so nothing changes. \
                To bring them back, publish them to a new channel, and promote that release."
            ));
            return Ok(Outcome { release, is_new: false, rollout });
        }
        let release = known.map_or_else(|| add_release(publisher, edit, &offered), Ok)?;
        let channel = &pointing.channel;
        // A job that is run again must not undo what has happened to the channel since.
        let earlier = edit.index.offers(channel).map(|(offer, _)| offer).find(|offer| offer.release == release);
        match earlier {
            Some(_) => publisher.say(&format!(
                "These bundles are release {release}, and the channel {channel} has had it, so that stays as it is. \
                `repo promote` would point it there again."
            )),
            None => changes::point(publisher, edit, release, pointing)?,
        }
        Ok(Outcome {
            release,
            is_new: known.is_none(),
            rollout: earlier.map_or(pointing.rollout, |offer| offer.rollout),
        })
    })
}

fn vouch<'a>(publisher: &Publisher, path: &'a Path, vouchers: &[Voucher]) -> Result<Offered<'a>> {
    let key = &publisher.signing.key;
    let check = |expect: &Expect| unpack(release::open_file(path)?, expect, &mut Nowhere);
    let mut outcome = check(&Expect::new().key(key.public().clone()));
    for voucher in vouchers {
        outcome = outcome.or_else(|_| check(&Expect { voucher: voucher.clone(), ..Expect::new() }));
    }
    let unpacked = outcome.map_err(|error| match error.code() {
        Code::KeyUntrusted => error.with_hint("Export it again with the release key, or name its signer with --key."),
        _ => error,
    });
    let unpacked = unpacked.map_err(|error| error.within(path.display()))?;
    Ok(Offered { path, signature: key.sign_to_base64(&unpacked.manifest)?, unpacked })
}

fn known_release(index: &Index, offered: &[Offered]) -> Result<Option<u64>> {
    for (place, one) in offered.iter().enumerate() {
        let target = &one.unpacked.record.manifest.target;
        if offered[..place].iter().any(|other| platform::fits(&other.unpacked.record.manifest.target, target)) {
            fail!(Usage, "a release has one bundle for each platform, and two are for {target}");
        }
    }
    let manifests: BTreeSet<_> = offered.iter().map(|one| one.unpacked.record.sha256).collect();
    let Some(same) = index.releases.iter().rfind(|release| release.manifests() == manifests) else { return Ok(None) };
    if same.revoked.is_some() {
        fail!(Revoked, "these are the bundles of release {}, which was revoked", same.release);
    }
    Ok(Some(same.release))
}

fn pruned_offer(index: &Index, offered: &[Offered], channel: &Name) -> Option<Offer> {
    let manifests: BTreeSet<_> = offered.iter().map(|one| one.unpacked.record.sha256).collect();
    let same = index.pruned.iter().rfind(|release| release.manifests() == manifests)?;
    index.channels.get(channel)?.iter().rfind(|offer| offer.release == same.release).copied()
}

fn add_release(publisher: &Publisher, edit: &mut Edit, offered: &[Offered]) -> Result<u64> {
    let number = edit.index.with_pruned().map(|release| release.release).max().unwrap_or(0) + 1;
    let bundles = offered.iter().map(|one| describe(number, one)).collect::<Result<_>>()?;
    let release = Release { release: number, time: journal::now(), revoked: None, bundles };
    publisher.warn(warnings::about_release(&edit.index, &release));
    for (one, bundle) in offered.iter().zip(&release.bundles) {
        publisher.say(&format!("Adding {} for {}", bundle.label(), bundle.target));
        edit.files.extend(signed_copy(publisher, one)?.map(|target| (bundle.file.to_string(), target)));
    }
    edit.index.releases.push(release);
    Ok(number)
}

fn describe(number: u64, Offered { unpacked, signature, .. }: &Offered) -> Result<Bundle> {
    let manifest = &unpacked.record.manifest;
    // An install takes only a sandboxed build for its pin's.
    let sandboxed = manifest.build.as_ref().filter(|_| manifest.sandbox.as_ref().is_some_and(|sandbox| sandbox.used));
    Ok(Bundle {
        file: format!("release-{number}-{}.tar.zst", manifest.target).parse()?,
        name: manifest.name.clone(),
        version: manifest.version.clone(),
        sdk_rev: manifest.revision.clone(),
        tag: manifest.tag.clone(),
        target: manifest.target.clone(),
        sha256: manifest.checksum(),
        manifest_sha256: unpacked.record.sha256,
        signature: signature.clone(),
        inputs: sandboxed.map(|build| index::inputs_digest(&build.inputs)),
        deltas: Default::default(),
        deltas_of_format_1: Default::default(),
    })
}

fn signed_copy(publisher: &Publisher, Offered { path, unpacked, .. }: &Offered) -> Result<Option<super::Target>> {
    let key = &publisher.signing.key;
    let manifest = unpacked.record.sha256;
    let expect = Expect::new().key(key.public().clone()).manifest_sha256(manifest);
    publisher.staging.borrow_mut().make(
        &*publisher.place,
        Recipe::Bundle { manifest },
        |out| match unpacked.is_signed_by(key.public()) {
            true => Ok(io::copy(&mut fs_err::File::open(path)?, out).map(drop)?),
            false => resign(path, unpacked, key, publisher.signing.effort, out),
        },
        |copy| release::verify_bundle(copy, &expect).map(|_| true),
    )
}
