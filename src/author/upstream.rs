//! Finding another revision of a pinned SDK.

use crate::{
    Result,
    base::{
        error::fail,
        names::{RelativePath, Revision},
    },
    project::pin::Pin,
    source::{
        fetch::{Fetcher, Origin, Upstream, location},
        tree::Tree,
    },
};

/// `wanted` from `sources`, or else from the old pin's own.
pub(super) fn other_revision(
    fetcher: &Fetcher,
    old: &Pin,
    old_tree: impl Fn() -> Result<Tree>,
    sources: &[String],
    wanted: &Revision,
    also_skipped: &[RelativePath],
) -> Result<Upstream> {
    let skipped_submodules = old.source.skip_submodules.iter().chain(also_skipped).cloned().collect();
    if sources.is_empty() && also_skipped.is_empty() && *wanted == old.revision && old.tag.is_none() {
        return old.upstream(fetcher);
    }
    let mut locations = location::as_recorded(sources, fetcher.base)?;
    if locations.is_empty() {
        locations.extend(
            old.source
                .locations
                .iter()
                .filter(|source| location::serves_any_revision(source, fetcher.base, &old.revision))
                .cloned(),
        );
    }
    if locations.is_empty() {
        fail!(
            Usage,
            "the source of {} holds one revision only; give --source, where {{rev}} can stand for the revision",
            old.label()
        );
    }
    let asked = Origin { locations, revision: wanted.clone(), tag: None, skipped_submodules };
    fetcher.discover(asked, |wrapped, inner| {
        let shared = |tree: &Tree, old: &Tree| tree.paths().filter(|path| old.contains(path)).count();
        old_tree().is_ok_and(|old| shared(wrapped, &old) > shared(inner, &old))
    })
}
