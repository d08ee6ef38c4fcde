//! Carries patches from the tree that they were written for to another, following moved files.

use super::{
    Patch, lines,
    merge::{Conflict, Outcome, conflict, merge_entry},
};
use crate::{
    Result,
    source::tree::{Entry, Tree, TreePath},
};
use std::{
    cell::LazyCell,
    collections::{HashMap, HashSet},
};

pub(crate) struct Carried {
    /// After a conflict this holds the parts that did fit, so that later patches can be judged.
    pub(crate) tree: Tree,
    pub(crate) outcome: Outcome,
    pub(crate) conflicts: Vec<Conflict>,
}

/// Takes a series from its old tree to a new one, a patch at a time, so that only a few trees are held at once.
pub(crate) struct Carrier {
    old: Tree,
    new: Tree,
}

impl Carrier {
    pub(crate) fn between(old: &Tree, new: &Tree) -> Self {
        Self { old: old.clone(), new: new.clone() }
    }

    /// The new tree, with the patches that were carried so far.
    pub(crate) fn tree(&self) -> &Tree {
        &self.new
    }

    pub(crate) fn carry(&mut self, patch: &Patch) -> Result<Carried> {
        let after = patch.apply(&self.old)?;
        let carried = carry(patch, &self.old, &after, &self.new)?;
        self.old = after;
        self.new = carried.tree.clone();
        Ok(carried)
    }

    /// Leaves a patch behind. Later ones were written on top of it.
    pub(crate) fn skip(&mut self, patch: &Patch) -> Result<()> {
        self.old = patch.apply(&self.old)?;
        Ok(())
    }
}

/// `before` and `after` are the old tree around `patch`.
pub(crate) fn carry(patch: &Patch, before: &Tree, after: &Tree, onto: &Tree) -> Result<Carried> {
    let mut carried = Carried { tree: onto.clone(), outcome: Outcome::AlreadyUpstream, conflicts: Vec::new() };
    let renamed_from = plain_renames(patch, before, after)?;
    let rename_sources: HashSet<&TreePath> = renamed_from.values().collect();
    let arrivals = LazyCell::new(|| onto.iter().filter(|(path, _)| !before.contains(path)).collect::<Vec<_>>());
    let mut has_upstream_part = false;
    for path in before.changed_paths(after).into_iter().filter(|path| !rename_sources.contains(path)) {
        // The file goes from `origin` to `path` in the old tree, and from `source` to `target` in the new.
        let origin = renamed_from.get(path).unwrap_or(path);
        let base = before.get(origin);
        let source = match base {
            None => origin,
            Some(_) if onto.contains(origin) => origin,
            Some(_) if onto.contains(path) => path,
            Some(base) => new_home(origin, base, &arrivals)?.unwrap_or(origin),
        };
        let target = if origin == path { source } else { path };
        let merged = if source != target && onto.contains(target) {
            Err(vec![conflict(None, "upstream has a file where the patch renames one to")])
        } else if let (Some(base), None, None) = (base, after.get(path), onto.get(source))
            && let [moved, ..] = similar_to(base, arrivals.iter())?[..]
        {
            let cause = "the patch deletes a file that upstream has moved";
            Err(vec![Conflict { text: format!("(it may be {moved} now)\n"), ..conflict(None, cause) }])
        } else {
            merge_entry(base, after.get(path), onto.get(source))?
        };
        match merged {
            Ok((entry, outcome)) => {
                if source == target && entry.as_ref() == onto.get(target) {
                    has_upstream_part = true;
                } else {
                    let of_path = if source == origin { Outcome::Clean } else { Outcome::Moved };
                    carried.outcome = carried.outcome.max(outcome).max(of_path);
                }
                carried.tree.remove(source);
                carried.tree.set(target.clone(), entry);
            }
            Err(conflicts) => {
                let in_file = |conflict: Conflict| Conflict { file: source.to_string(), ..conflict };
                carried.conflicts.extend(conflicts.into_iter().map(in_file));
            }
        }
    }
    if let Err(error) = carried.tree.check_changes(onto) {
        let blocked = conflict(None, "upstream has put something else at that path");
        carried.conflicts.push(Conflict { file: error.to_string(), ..blocked });
        carried.tree = onto.clone();
    }
    if !carried.conflicts.is_empty() {
        carried.outcome = Outcome::Conflict;
    } else if has_upstream_part && carried.outcome != Outcome::AlreadyUpstream {
        carried.outcome = Outcome::Merged;
    }
    Ok(carried)
}

/// The old name for each new one, where the patch vacates the first and the second was free.
fn plain_renames(patch: &Patch, before: &Tree, after: &Tree) -> Result<HashMap<TreePath, TreePath>> {
    let is_plain = |(from, to): &(TreePath, TreePath)| {
        before.contains(from) && !after.contains(from) && !before.contains(to) && after.contains(to)
    };
    Ok(patch.renames()?.into_iter().filter(is_plain).map(|(from, to)| (to, from)).collect())
}

/// Where upstream moved a file: the one new file with its content, or else with its name and most of its lines.
fn new_home<'a>(origin: &TreePath, base: &Entry, arrivals: &[(&'a TreePath, &Entry)]) -> Result<Option<&'a TreePath>> {
    let mut homes: Vec<&TreePath> =
        arrivals.iter().filter(|(_, entry)| entry.digest == base.digest).map(|(path, _)| *path).collect();
    if homes.is_empty() {
        homes = similar_to(base, arrivals.iter().filter(|(path, _)| path.file_name() == origin.file_name()))?;
    }
    Ok(if let [home] = homes[..] { Some(home) } else { None })
}

/// The files that share more than half of their bytes with `base`, line by line, as git tells a rename.
fn similar_to<'a: 'b, 'b>(
    base: &Entry,
    files: impl Iterator<Item = &'b (&'a TreePath, &'b Entry)>,
) -> Result<Vec<&'a TreePath>> {
    let old = base.read()?;
    let mut similar = Vec::new();
    for (path, entry) in files.filter(|(_, entry)| entry.size < 2 * base.size) {
        let new = entry.read()?;
        let known: HashSet<&[u8]> = lines(&new).collect();
        let kept: usize = lines(&old).filter(|line| known.contains(line)).map(<[u8]>::len).sum();
        if kept * 2 > old.len().max(new.len()) {
            similar.push(*path);
        }
    }
    Ok(similar)
}
