//! A source archive, as `git archive`, GNU tar, bsdtar, zip and `cargo package` write it.

use super::{Fetched, Stream};
use crate::{
    Result,
    base::{error::fail, names::Revision},
    outside::archive::{
        compression::{self, MAX_ARCHIVE_BYTES},
        members::{self, Member},
    },
    source::tree::{Kind, PackWriter, Tree, TreePath, is_in_git_directory},
};
use std::path::Path;

pub(super) fn unpack(
    Stream { reader, size }: Stream,
    wanted: &Revision,
    scratch: &Path,
    pack: &mut PackWriter,
) -> Result<Fetched> {
    if size.is_some_and(|size| size > MAX_ARCHIVE_BYTES) {
        return Err(compression::too_large());
    }
    let mut whole = Tree::default();
    let mut from_macos = Vec::new();
    let comment = members::walk(reader, scratch, |name, member| {
        if is_in_git_directory(&name) {
            return Ok(());
        }
        let path = TreePath::new(&name)?;
        let added = match member {
            // A submodule is an empty directory here, and is left out as git left it out.
            Member::Directory => return Ok(()),
            Member::File { executable, size, content } => {
                let (start, content) = compression::peek(content, 4)?;
                if members::is_macos_metadata(&name, &start) {
                    from_macos.push(path.clone());
                }
                pack.add(&path, if executable { Kind::Executable } else { Kind::File }, size, content)?
            }
            Member::Link { target } => pack.add(&path, Kind::Link, target.len() as u64, &target[..])?,
            Member::HardLink { original } => match whole.lookup(original) {
                Some(original) => original.clone(),
                None => fail!(PathUnsafe, "{path} is a hard link to a file that is not in the archive"),
            },
        };
        match whole.insert(path.clone(), added.clone()) {
            Some(earlier) if earlier != added => fail!(FileRepeated, "it holds {path} twice, with different content"),
            _ => Ok(()),
        }
    })?;
    if whole.is_empty() {
        fail!(ArchiveInvalid, "it holds no files");
    }
    let commit = comment.parse::<Revision>().ok().filter(|commit| commit.is_abbreviated_by(wanted));
    let mut tree = whole.clone();
    for path in &from_macos {
        tree.remove(path);
    }
    // A pin may have been made from a repository that holds such files, or with them left in.
    let mut other_readings = Vec::new();
    if !from_macos.is_empty() {
        other_readings.extend(without_top_folder(&whole)?);
        other_readings.push(whole);
    }
    let revision = commit.unwrap_or_else(|| wanted.clone());
    let fetched = match without_top_folder(&tree)? {
        Some(inner) => Fetched { wrapped: Some(tree), ..Fetched::new(revision, inner) },
        None => Fetched::new(revision, tree),
    };
    Ok(Fetched { other_readings, ..fetched })
}

fn without_top_folder(tree: &Tree) -> Result<Option<Tree>> {
    let top = tree.paths().next().and_then(|path| path.parents().next());
    let Some(top) = top.filter(|top| tree.paths().all(|path| path.parents().next() == Some(top))) else {
        return Ok(None);
    };
    let entries = tree.iter().map(|(path, entry)| Ok((TreePath::new(&path.bytes()[top.len() + 1..])?, entry.clone())));
    entries.collect::<Result<_>>().map(Some)
}
