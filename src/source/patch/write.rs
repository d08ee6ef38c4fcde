//! Has git write the patch between two trees.

use super::Patch;
use crate::{
    Result,
    base::{error::fail, scratch::Scratch},
    outside::git::Repository,
    source::tree::{Tree, git::Commit},
};

pub(crate) fn describe_change(name: &str, preamble: &[u8], before: &Tree, after: &Tree) -> Result<Patch> {
    let changed = before.changed_paths(after);
    let changed_part = |tree: &Tree| -> Tree {
        changed.iter().filter_map(|&path| Some((path.clone(), tree.get(path)?.clone()))).collect()
    };
    let old = changed_part(before);
    let new = changed_part(after);
    let scratch = Scratch::temporary()?;
    let repository = Repository::init(scratch.path(), &["--bare"])?;
    repository.import(&Commit::pair(old, new, ""))?;
    let diff = repository.run(&["diff", "--binary", "--find-renames", "main~", "main", "--"])?;
    let patch = Patch::new(name, &[preamble, &diff].concat());
    if patch.apply(before)? != *after {
        fail!(PatchInvalid, "{name}: the patch that git wrote gives another tree");
    }
    Ok(patch)
}
