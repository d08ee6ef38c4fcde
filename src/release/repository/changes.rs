//! The changes to releases and channels that are there. Making one twice does no more than making it once.

use super::{
    bundles, deltas,
    index::{Index, Offer, Release},
    lists,
    publisher::{Edit, Publisher},
    sweep, warnings,
};
use crate::{
    Result,
    base::{error::fail, names::Name, wording::list},
};
use jiff::Timestamp;
use std::collections::{BTreeMap, BTreeSet, HashSet};

/// Where a channel is to point.
pub(crate) struct Pointing {
    pub(crate) channel: Name,
    pub(crate) rollout: u8,
    /// From how many of the channel's last releases to make deltas.
    pub(crate) deltas: usize,
}

pub(crate) fn promote(publisher: &Publisher, release: u64, pointing: &Pointing) -> Result<Timestamp> {
    publisher.change(|edit| point(publisher, edit, release, pointing)).map(|((), expires)| expires)
}

pub(super) fn point(publisher: &Publisher, edit: &mut Edit, number: u64, pointing: &Pointing) -> Result<()> {
    let Pointing { channel, rollout, deltas } = pointing;
    let release = edit.index.release(number)?;
    if let Some(reason) = &release.revoked {
        fail!(Revoked, "release {number} was revoked: {reason}");
    }
    publisher.warn(warnings::about_channel(&edit.index, channel, release));
    deltas::add(publisher, edit, number, channel, *deltas)?;
    let offers = edit.index.channels.entry(channel.clone()).or_default();
    offers.pop_if(|last| last.release == number);
    // Older hosts heed a release's earlier offers too, and count their places.
    offers.iter_mut().filter(|earlier| earlier.release == number).for_each(|earlier| earlier.rollout = *rollout);
    offers.push(Offer { release: number, rollout: *rollout });
    Ok(())
}

/// Gives the releases that it revoked: that one, and any with the very same bundles.
pub(crate) fn revoke(publisher: &Publisher, number: u64, reason: Option<&str>) -> Result<(Vec<u64>, Timestamp)> {
    let mut fallbacks = Vec::new();
    let outcome = publisher.change(|Edit { index, .. }| {
        let latest_of = |index: &Index, channel| index.in_effect(channel).first().map(|(offer, _)| offer.release);
        let channels: Vec<Name> = index.channels.keys().cloned().collect();
        let before: Vec<Option<u64>> = channels.iter().map(|channel| latest_of(index, channel)).collect();
        let pruned = index.pruned.iter().find(|release| release.release == number);
        let manifests = pruned.map_or_else(|| index.release(number), Ok)?.manifests();
        // Hosts may still run a pruned release, and look for revocations only among the others.
        index.releases.extend(index.pruned.extract_if(.., |release| release.manifests() == manifests));
        index.releases.sort_by_key(|release| release.release);
        let mut revoked = Vec::new();
        for release in index.releases.iter_mut().filter(|release| release.manifests() == manifests) {
            let earlier = release.revoked.take().unwrap_or_else(|| "no reason was given".into());
            release.revoked = Some(reason.map_or(earlier, String::from));
            revoked.push(release.release);
        }
        let sharing =
            index.sound_releases().chain(&index.pruned).filter(|release| !release.manifests().is_disjoint(&manifests));
        publisher.warn(
            sharing.map(|release| format!("release {} shares a bundle with it, which stays in use", release.release)),
        );
        let after = channels.iter().map(|channel| (channel.clone(), latest_of(index, channel)));
        fallbacks = after.zip(before).filter(|((_, now), before)| now != before).map(|(after, _)| after).collect();
        Ok(revoked)
    })?;
    for (channel, release) in fallbacks {
        publisher.say(&match release {
            Some(release) => format!("The channel {channel} goes back to release {release}"),
            None => format!("The channel {channel} has no release left"),
        });
    }
    Ok(outcome)
}

pub(crate) fn remove_channel(publisher: &Publisher, channel: &Name) -> Result<Timestamp> {
    let removed = publisher.change(|Edit { index, .. }| {
        if index.channels.remove(channel).is_none() && !publisher.has_tried.get() {
            fail!(ReleaseUnknown, "there is no channel {channel}; there are: {}", list(index.channels.keys()));
        }
        Ok(())
    });
    let ((), expires) = removed?;
    publisher.say(&format!(
        "Hosts that follow {channel} keep what they run, and `update` fails until they get another channel"
    ));
    Ok(expires)
}

/// Gives the releases whose files it freed.
pub(crate) fn prune(publisher: &Publisher, keep: usize) -> Result<(Vec<u64>, Timestamp)> {
    let mut freed = Vec::new();
    let pruned = publisher.change(|edit| {
        let spared = spared(&edit.index, keep);
        let is_old = |release: &mut Release| release.revoked.is_none() && !spared.contains(&release.release);
        let mut old: Vec<Release> = edit.index.releases.extract_if(.., is_old).collect();
        for bundle in old.iter().flat_map(|release| &release.bundles) {
            let manifest = bundles::manifest(publisher, edit, bundle)?;
            publisher.place.create(&bundles::kept_manifest_path(bundle), &manifest)?;
        }
        let names = old.iter().flat_map(Release::files);
        freed = names.filter_map(|name| Some(edit.files.get(name)?.path(name))).collect();
        let left = sweep::unnamed(publisher, &lists::paths_of(&edit.files))?;
        let latest = edit.index.with_pruned().chain(&old).map(|release| release.release).max().unwrap_or(0);
        freed.extend(left.into_iter().filter(|path| !may_be_named_again(path, &edit.index, latest)));
        for bundle in old.iter_mut().flat_map(|release| &mut release.bundles) {
            (bundle.deltas, bundle.deltas_of_format_1) = Default::default();
        }
        let numbers = old.iter().map(|release| release.release).collect();
        edit.index.pruned.append(&mut old);
        Ok(numbers)
    })?;
    publisher.place.remove(&freed)?;
    Ok(pruned)
}

/// The latest `keep`, and those without which a host would get another release or refuse its own.
fn spared(index: &Index, keep: usize) -> BTreeSet<u64> {
    let mut spared: BTreeSet<u64> = index.sound_releases().rev().take(keep).map(|release| release.release).collect();
    for channel in index.channels.keys() {
        let mut widest: BTreeMap<&str, u8> = BTreeMap::new();
        let offers = index.offers(channel).filter(|(_, release)| release.revoked.is_none());
        for (Offer { release: number, rollout }, release) in offers {
            for bundle in &release.bundles {
                // A host that has a release stays with it, also where its rollout was narrowed.
                let later = widest.entry(&bundle.target).or_default();
                spared.extend((*later < super::index::EVERY_HOST).then_some(number));
                *later = rollout.max(*later);
            }
        }
    }
    let revoked: HashSet<_> =
        index.releases.iter().filter(|release| release.revoked.is_some()).flat_map(Release::manifests).collect();
    let keeps_in_use =
        |release: &&Release| release.bundles.iter().any(|bundle| revoked.contains(&bundle.manifest_sha256));
    spared.extend(index.sound_releases().filter(keeps_in_use).map(|release| release.release));
    spared
}

/// A killed job that is run again uploads the same path, perhaps just now: a file of the next release, or a delta for one that is there.
fn may_be_named_again(path: &str, index: &Index, latest: u64) -> bool {
    let number = path.split_once(".release-").and_then(|(_, rest)| rest.split('-').next()?.parse::<u64>().ok());
    number.is_some_and(|number| {
        number > latest || (path.ends_with(".delta") && index.sound_releases().any(|release| release.release == number))
    })
}

#[test]
fn prune_leaves_what_a_job_that_runs_again_would_upload() {
    let mut index = Index::empty();
    index.releases.push(Release { release: 6, time: Timestamp::UNIX_EPOCH, revoked: None, bundles: Vec::new() });
    let names = [
        "release-7-x.tar.zst",
        "release-6-x-from-5.delta",
        "release-6-x.tar.zst",
        "release-5-x-from-4.delta",
        "index.json",
    ];
    let spared = names.map(|name| may_be_named_again(&format!("targets/00.{name}"), &index, 6));
    assert_eq!(spared, [true, true, false, false, false]);
}
