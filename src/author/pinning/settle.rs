//! Decides what a pin's lockfile is: as it stands, repaired, or with a patch that adds dependencies.

use super::Material;
use crate::{
    Result,
    author::workspace::Workspace,
    base::{error::fail, progress::Progress, wording::list},
    source::{
        lockfile::{self, Lockfile, LockfilePath, Raise},
        patch::{self, Outcome, Patch},
        tree::Tree,
    },
};
use std::collections::BTreeSet;

const PATCH_NAME: &str = "cargo-lock.patch";
const PREAMBLE: &[u8] = b"Lock the dependencies that the patches add\n\n";

pub(super) struct Settled {
    pub(super) tree: Tree,
    pub(super) raises: Vec<Raise>,
    pub(super) patch: Option<Patch>,
}

/// What `--resolve` once added to the lockfile. It is used again if it still fits.
pub(super) enum EarlierAdditions {
    Patch(Patch),
    OtherRevision {
        patch: Patch,
        written_for: Tree,
    },
    /// The last commit of a checkout.
    Committed(Tree),
}

impl EarlierAdditions {
    /// A tree whose lockfile has the additions, if they can be made in `repaired`.
    fn applied_to(&self, repaired: &Tree) -> Option<Tree> {
        match self {
            Self::Patch(patch) => patch.apply(repaired).ok(),
            Self::OtherRevision { patch, written_for } => {
                let carried = patch::carry(patch, written_for, &patch.apply(written_for).ok()?, repaired).ok()?;
                (carried.outcome != Outcome::Conflict).then_some(carried.tree)
            }
            Self::Committed(tree) => Some(tree.clone()),
        }
    }
}

pub(super) fn settle(
    workspace: &Workspace,
    material: &Material,
    patched: &Tree,
    may_resolve: bool,
    progress: &dyn Progress,
) -> Result<Settled> {
    let file = LockfilePath::of(&workspace.folder)?;
    let raises = lockfile::needed_raises(&file.parse(patched)?, &workspace.members, patched);
    let repaired = file.repaired(patched, &raises)?;
    let resolve = |tree: &Tree| {
        progress.say("Checking the lock with cargo's resolver");
        workspace.resolve(tree)
    };

    // A feature can bring in a dependency that no member names, and only cargo's resolver sees that.
    let changed = material.upstream.tree.changed_paths(patched);
    let patches_manifests = changed.iter().any(|path| matches!(path.file_name(), b"Cargo.toml" | b"Cargo.lock"));
    let asks_resolver = patches_manifests || may_resolve || material.earlier_additions.is_some();
    let gaps_in = |tree: &Tree| -> Result<Vec<String>> {
        let locked = file.parse(tree)?;
        let gaps = lockfile::gaps(&locked, &workspace.members);
        if !gaps.is_empty() || !asks_resolver {
            return Ok(gaps);
        }
        Ok(differences(&locked, &Lockfile::parse(&resolve(tree)?)?))
    };
    let gaps = gaps_in(&repaired)?;
    if gaps.is_empty() {
        return Ok(Settled { tree: repaired, raises, patch: None });
    }

    let carried = match material.earlier_additions.as_ref().and_then(|additions| additions.applied_to(&repaired)) {
        Some(tree) => Some(file.replaced(&repaired, &file.read(&tree)?)?),
        None => None,
    };
    let tree = match carried {
        Some(tree) if gaps_in(&tree).is_ok_and(|gaps| gaps.is_empty()) => tree,
        _ if may_resolve => file.replaced(&repaired, &resolve(&repaired)?)?,
        _ if !repaired.contains(file.path()) => fail!(LockStale, "the source has no {}", file.path()),
        _ => fail!(LockStale, "{} does not fit the manifests:\n{}", file.path(), gaps.join("\n")),
    };
    let moved = file.parse(&repaired)?.moved_in(&file.parse(&tree)?);
    if !moved.is_empty() {
        fail!(LockMoved, "resolving would move {}", list(moved));
    }
    let patch =
        if tree == repaired { None } else { Some(patch::describe_change(PATCH_NAME, PREAMBLE, &repaired, &tree)?) };
    Ok(Settled { tree, raises, patch })
}

fn differences(locked: &Lockfile, resolved: &Lockfile) -> Vec<String> {
    let changed: BTreeSet<String> =
        locked.changed_in(resolved).into_iter().chain(resolved.changed_in(locked)).collect();
    if changed.is_empty() { Vec::new() } else { vec![format!("cargo would add or change {}", list(changed))] }
}
