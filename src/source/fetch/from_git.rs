//! A commit of a git repository.

use super::Fetched;
use crate::{
    Code, Result,
    base::{error::fail, names::Revision},
    outside::{git::Repository, process},
    source::tree::PackWriter,
};
use std::path::Path;

pub(super) fn read_local(path: &Path, wanted: &Revision, pack: &mut PackWriter) -> Result<Fetched> {
    if path.is_file() {
        fail!(Usage, "expected a git repository or a file that ends in .tar.gz");
    }
    let repository = Repository::at(path)?;
    read(&repository, repository.commit_id(wanted)?, wanted, pack)
}

pub(super) fn fetch_remote(url: &str, wanted: &Revision, scratch: &Path, pack: &mut PackWriter) -> Result<Fetched> {
    let repository = Repository::init(&scratch.join("repository"), &["--bare"])?;
    read(&repository, fetch_commit(&repository, url, wanted)?, wanted, pack)
}

fn read(repository: &Repository, commit: Option<String>, wanted: &Revision, pack: &mut PackWriter) -> Result<Fetched> {
    let Some(commit) = commit else { fail!(RevisionUnknown, "it has no commit, tag or branch {wanted}") };
    let blobs = repository.list(&commit)?;
    let tree = repository.read(&blobs.iter().collect::<Vec<_>>(), |blob, size, content| {
        pack.add(&blob.path, blob.kind, size, content)
    })?;
    Ok(Fetched { commit_pack: Some(commit_pack(repository, &commit)?), ..Fetched::new(commit.parse()?, tree) })
}

fn fetch_commit(repository: &Repository, url: &str, wanted: &Revision) -> Result<Option<String>> {
    let fetch = |options: &[&str], refs: &[&str]| {
        let mut git = repository.command();
        git.args(["-c", "protocol.ext.allow=never", "-c", "maintenance.auto=false", "-c", "fetch.unpackLimit=1"]);
        process::output(
            git.args(["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"])
                .args(options)
                .args(["--", url])
                .args(refs),
            b"",
        )
    };
    let shallow = fetch(&["--depth=1"], &[wanted])?;
    if shallow.status.success() {
        return repository.commit_id("FETCH_HEAD");
    }
    let said = String::from_utf8_lossy(&shallow.stderr);
    let could_be_commit = wanted.bytes().all(|byte| byte.is_ascii_hexdigit());
    if !could_be_commit && said.contains("couldn't find remote ref") {
        return Ok(None);
    }
    // An abbreviated commit, and a server without shallow fetches, both need the whole history.
    let whole = fetch(&[], &["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"])?;
    if !whole.status.success() {
        return Err(process::failure(Code::Network, "git fetch", &whole.stderr));
    }
    repository.commit_id(wanted)
}

/// The commit and its directories as a git pack, without any file's content.
fn commit_pack(repository: &Repository, commit: &str) -> Result<Vec<u8>> {
    let listed = repository.ask(&[
        "rev-list",
        "--objects",
        "--no-object-names",
        "--filter=blob:none",
        "--no-walk",
        commit,
        "--",
    ])?;
    let mut git = repository.command();
    process::stdout_of(git.args(["pack-objects", "--quiet", "--stdout", "--window=0"]), &listed, "git pack-objects")
}
