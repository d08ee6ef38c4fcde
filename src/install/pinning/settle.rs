//! Decides what a pin's lock is: as it stands, repaired, or with a patch that adds dependencies.

use super::{EarlierLock, workspace::Workspace};
use crate::{
    Result,
    error::fail,
    install::{
        Site,
        lock::{self, Lock, LockFile, Raise},
        patch::{self, Patch},
        tree::Tree,
    },
    process,
    text::list,
};

const LOCK_PATCH: &str = "cargo-lock.patch";
const LOCK_PREAMBLE: &[u8] = b"Lock the dependencies that the patches add\n\n";

pub(super) struct Settled {
    pub(super) tree: Tree,
    pub(super) raises: Vec<Raise>,
    pub(super) patch: Option<Patch>,
}

pub(super) fn settle(
    site: &Site,
    workspace: &Workspace,
    upstream: &Tree,
    patched: &Tree,
    earlier: Option<EarlierLock>,
    may_resolve: bool,
) -> Result<Settled> {
    let file = LockFile::of(&workspace.folder)?;
    let raises = lock::needed_raises(&Lock::parse(&file.read(patched)?)?, &workspace.members);
    let repaired = file.repaired(patched, &raises)?;

    // A feature can bring in a dependency that no member names, and only cargo's resolver sees that.
    let patches_manifests =
        upstream.changed_paths(patched).iter().any(|path| matches!(path.file_name(), b"Cargo.toml" | b"Cargo.lock"));
    let asks_resolver = patches_manifests || may_resolve || earlier.is_some();
    let gaps_in = |tree: &Tree| -> Result<Vec<String>> {
        let lock = Lock::parse(&file.read(tree)?)?;
        let gaps = lock::gaps(&lock, &workspace.members);
        if !gaps.is_empty() || !asks_resolver {
            return Ok(gaps);
        }
        let resolved = Lock::parse(&resolve(site, workspace, &file, tree)?)?;
        let changed: std::collections::BTreeSet<String> =
            [lock.changed_in(&resolved), resolved.changed_in(&lock)].concat().into_iter().collect();
        Ok((!changed.is_empty()).then(|| format!("cargo would add or change {}", list(changed))).into_iter().collect())
    };
    let gaps = gaps_in(&repaired)?;
    if gaps.is_empty() {
        return Ok(Settled { tree: repaired, raises, patch: None });
    }

    let carried = earlier
        .and_then(|earlier| earlier(&repaired))
        .map(|tree| file.replaced(&repaired, &file.read(&tree)?))
        .transpose()?;
    let tree = match carried {
        Some(tree) if gaps_in(&tree).is_ok_and(|gaps| gaps.is_empty()) => tree,
        _ if may_resolve => file.replaced(&repaired, &resolve(site, workspace, &file, &repaired)?)?,
        _ if !repaired.0.contains_key(file.path()) => fail!(LockStale, "the source has no {}", file.path()),
        _ => fail!(LockStale, "{} does not fit the manifests:\n{}", file.path(), gaps.join("\n")),
    };
    let moved = Lock::parse(&file.read(&repaired)?)?.moved_in(&Lock::parse(&file.read(&tree)?)?);
    if !moved.is_empty() {
        fail!(LockMoved, "resolving would move {}", list(moved));
    }
    let patch = (tree != repaired)
        .then(|| patch::describe_change(&site.admin, LOCK_PATCH, LOCK_PREAMBLE, &repaired, &tree))
        .transpose()?;
    Ok(Settled { tree, raises, patch })
}

/// The lock after cargo has added what the workspace needs, keeping what is locked where it can.
fn resolve(site: &Site, workspace: &Workspace, file: &LockFile, tree: &Tree) -> Result<Vec<u8>> {
    site.context.progress.say("Checking the lock with cargo's resolver");
    let cargo = &workspace.cargo;
    cargo.share_downloads()?;
    tree.write_to(&cargo.tree())?;
    let output = cargo.with_network(|update| {
        process::output(update.args(["update", "--workspace", "--manifest-path"]).arg(cargo.manifest_path()), b"")
    })?;
    if !output.status.success() {
        return Err(cargo.resolution_failure("resolving the workspace", &output.stderr));
    }
    Ok(fs_err::read(cargo.tree().join(file.path()))?)
}
