//! The deltas that lead to a bundle with the fewest bytes, from an artifact that a store has.

use crate::{
    Sha256,
    base::names::Name,
    release::repository::{client::Published, index::Bundle},
};
use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
};

/// One delta, and the bundle whose files it gives.
#[derive(Clone, Copy)]
pub(super) struct Hop<'a> {
    pub(super) delta: &'a Name,
    pub(super) gives: &'a Bundle,
}

/// The base, as `installed` gives it by its manifest's digest, and the hops from there. `None` if the bundle is no larger.
pub(super) fn cheapest<'a, Base>(
    published: &'a Published,
    goal: &'a Bundle,
    mut installed: impl FnMut(Sha256) -> Option<Base>,
) -> Option<(Base, Vec<Hop<'a>>)> {
    let whole = published.length_of(&goal.file)?;
    let mut bundles: HashMap<Sha256, Vec<&Bundle>> = HashMap::new();
    for bundle in published.index.sound_releases().flat_map(|release| &release.bundles) {
        bundles.entry(bundle.manifest_sha256).or_default().push(bundle);
    }
    // Dijkstra's search, backwards from the goal. It keeps the first hop on the way from each manifest.
    let mut onward: HashMap<Sha256, (u64, Hop)> = HashMap::new();
    let mut reached = BinaryHeap::from([(Reverse(0), goal.manifest_sha256)]);
    while let Some((Reverse(bytes), manifest)) = reached.pop() {
        if onward.get(&manifest).is_some_and(|(least, _)| *least < bytes) {
            continue;
        }
        if let Some(base) = onward.contains_key(&manifest).then(|| installed(manifest)).flatten() {
            let hop_from = |manifest: &Sha256| onward.get(manifest).map(|(_, hop)| *hop);
            let hops = std::iter::successors(hop_from(&manifest), |hop| hop_from(&hop.gives.manifest_sha256));
            return Some((base, hops.collect()));
        }
        for &gives in bundles.get(&manifest).into_iter().flatten() {
            for (base, delta) in gives.all_deltas().filter(|(base, _)| *base != goal.manifest_sha256) {
                let total = published.length_of(delta).map_or(whole, |length| length.saturating_add(bytes));
                if total < onward.get(&base).map_or(whole, |(least, _)| *least) {
                    onward.insert(base, (total, Hop { delta, gives }));
                    reached.push((Reverse(total), base));
                }
            }
        }
    }
    None
}
