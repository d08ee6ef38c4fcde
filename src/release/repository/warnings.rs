//! Changes that an operator may make, and that are more often a slip.

use super::index::{Bundle, Index, Release, Withdrawn};
use crate::base::{names::Name, platform, wording::list};
use std::collections::BTreeSet;

/// About a release that is not in `index` yet.
pub(super) fn about_release(index: &Index, release: &Release) -> Vec<String> {
    let mut warnings = Vec::new();
    let revisions: BTreeSet<String> = release.bundles.iter().map(Bundle::label).collect();
    if revisions.len() > 1 {
        warnings.push(format!("the bundles are of different revisions: {}", list(revisions)));
    }
    let revoked = index.revoked_manifests();
    for bundle in &release.bundles {
        if let Some(Withdrawn { reason, .. }) = revoked.get(&bundle.manifest_sha256) {
            warnings
                .push(format!("the bundle for {} was revoked ({reason}), and hosts will run it again", bundle.target));
        }
    }
    warnings
}

/// About pointing a channel at a release.
pub(super) fn about_channel(index: &Index, channel: &Name, release: &Release) -> Vec<String> {
    if !index.channels.is_empty() && !index.channels.contains_key(channel) {
        return vec![format!("the channel {channel} is new; until now there were: {}", list(index.channels.keys()))];
    }
    let Some((_, before)) = index.in_effect(channel).into_iter().next() else { return Vec::new() };
    let is_left_out = |old: &&Bundle| !release.bundles.iter().any(|new| platform::fits(&new.target, &old.target));
    let describe =
        |old: &Bundle| format!("there is no bundle for {}, whose hosts stay on release {}", old.target, before.release);
    before.bundles.iter().filter(is_left_out).map(describe).collect()
}
