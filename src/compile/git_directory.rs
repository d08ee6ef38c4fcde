//! Gives the tree a `.git`, so that a build script which asks git gets the pinned commit.
//!
//! It is that of a shallow clone with the patches applied and not committed.

use crate::{
    Result,
    outside::{git::Repository, process},
    source::{
        fetch::{Fetcher, Upstream},
        tree::Tree,
    },
};
use std::path::Path;

pub(super) fn write(root: &Path, upstream: &Upstream, patched: &Tree, fetcher: &Fetcher) -> Result<()> {
    let commit = &upstream.origin.revision;
    if !commit.is_commit() {
        return Ok(());
    }
    let git = root.join(".git");
    fs_err::create_dir_all(git.join("objects/pack"))?;
    fs_err::create_dir_all(git.join("refs/tags"))?;
    fs_err::write(git.join("HEAD"), format!("{commit}\n"))?;
    fs_err::write(git.join("shallow"), format!("{commit}\n"))?;
    let format = if commit.len() == 64 { "sha256" } else { "sha1" };
    fs_err::write(
        git.join("config"),
        format!("[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = {format}\n"),
    )?;

    match fetcher.commit_pack(upstream) {
        Ok(Some(pack)) => add_commit(&Repository::at(root)?, &pack, upstream, patched),
        // An archive has no commit, so git can tell only its id.
        Ok(None) => Ok(()),
        Err(error) => {
            fetcher.progress.say(&format!("Warning: build scripts get only the commit's id from git, after {error}"));
            Ok(())
        }
    }
}

fn add_commit(repository: &Repository, pack: &[u8], upstream: &Upstream, patched: &Tree) -> Result<()> {
    process::stdout_of(repository.isolated().args(["index-pack", "--stdin"]), pack, "git index-pack")?;
    // `git diff` reads the old content of the files that differ, and no other.
    let changed = upstream.tree.changed_paths(patched);
    repository.import_contents(changed.into_iter().filter_map(|path| upstream.tree.get(path)))?;
    repository.run(&["read-tree", "HEAD"])?;
    repository.run(&["update-index", "-q", "--refresh"])?;
    if let Some(tag) = upstream.origin.tag.as_ref().filter(|tag| tag.as_str() != "HEAD") {
        let mut git = repository.isolated();
        git.args(["tag", "--annotate", "--message", tag, tag]).env("GIT_COMMITTER_DATE", "315532800 +0000");
        // A name that git does not take as a tag was none upstream either.
        process::output(&mut git, b"")?;
    }
    Ok(())
}
