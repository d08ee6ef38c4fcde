//! Has git write the patch between two trees.

use super::Patch;
use crate::{
    Result,
    admin::Admin,
    error::fail,
    install::{
        git::{Commit, Repository},
        tree::Tree,
    },
};

pub(crate) fn describe_change(
    admin: &Admin,
    name: &str,
    preamble: &[u8],
    before: &Tree,
    after: &Tree,
) -> Result<Patch> {
    let changed = before.changed_paths(after);
    let [old, new] = [before, after]
        .map(|tree| Tree(changed.iter().filter_map(|&path| Some((path.clone(), tree.0.get(path)?.clone()))).collect()));
    let scratch = admin.scratch()?;
    let repository = Repository::init(scratch.path(), &["--bare"])?;
    let commit = |parent_tree, tree| Commit {
        branch: "change",
        after: None,
        author: None,
        message: String::new(),
        parent_tree,
        tree,
    };
    repository.import(&[commit(&Tree::default(), &old), commit(&old, &new)])?;
    let diff = repository.run(&["diff", "--binary", "--find-renames", "change~", "change", "--"])?;
    let patch = Patch::new(name, &[preamble, &diff].concat());
    if patch.apply(before)? != *after {
        fail!(PatchInvalid, "{name}: the patch that git wrote gives another tree");
    }
    Ok(patch)
}
