//! Patches as `git diff`, `git format-patch` and `diff -u` write them.
//!
//! A patch is applied as git would apply it, or refused with the cause. Nothing in it is skipped,
//! there is no fuzz, and a hunk that fits in several places is never guessed.

mod apply;
mod binary;
mod carry;
mod compare;
mod cursor;
mod header;
mod hunk;
mod landmarks;
mod merge;
mod message;
mod parse;
mod text;
mod three_way;
mod write;

pub(crate) use carry::{Carried, Carrier, carry};
pub(crate) use merge::{Conflict, Outcome};
pub(crate) use message::Message;
pub(crate) use write::describe_change;

use super::tree::{Kind, Tree, TreePath};
use crate::{
    Result, Sha256,
    base::{error::fail, input},
};
use cursor::Cursor;
use std::path::Path;

pub(crate) const MAX_PATCH_BYTES: u64 = 64 * input::MIB;

/// A patch file's name, and its bytes without what an editor added in saving it.
#[derive(Clone, Debug)]
pub(crate) struct Patch {
    pub(crate) name: String,
    pub(crate) bytes: Vec<u8>,
}

/// What a patch does to one file.
struct Section<'a> {
    /// The line of the patch on which it starts.
    line: usize,
    action: Action,
    old_kind: Option<Kind>,
    new_kind: Option<Kind>,
    body: Body<'a>,
}

enum Action {
    Edit(TreePath),
    Create(TreePath),
    Delete(TreePath),
    Rename {
        from: TreePath,
        to: TreePath,
    },
    Copy {
        from: TreePath,
        to: TreePath,
    },
    /// A plain diff does not say which it is, or how many folders to drop from its name.
    Plain {
        names: PlainNames,
        creates: bool,
        deletes: bool,
    },
}

/// A plain diff's name without its first folder, and with it.
struct PlainNames {
    stripped: TreePath,
    whole: TreePath,
}

enum Body<'a> {
    Hunks(Vec<hunk::Hunk>),
    Binary(binary::Binary<'a>),
}

impl Patch {
    /// Drops a BOM, undoes a conversion of the whole file to CRLF, and restores a last newline.
    pub(crate) fn new(name: impl Into<String>, saved: &[u8]) -> Self {
        let saved = input::without_bom(saved);
        // No line inside a hunk starts like this, so its CR can't be one of the patched file's.
        let is_converted = lines(saved)
            .find(|line| line.starts_with(b"diff --git ") || line.starts_with(b"@@ -"))
            .is_some_and(|line| line.ends_with(b"\r\n"));
        let mut bytes = Vec::with_capacity(saved.len() + 1);
        for line in lines(saved) {
            let line = line.strip_suffix(b"\n").unwrap_or(line);
            bytes.extend(line.strip_suffix(b"\r").filter(|_| is_converted).unwrap_or(line));
            bytes.push(b'\n');
        }
        Self { name: name.into(), bytes }
    }

    pub(crate) fn read(path: &Path) -> Result<Self> {
        Ok(Self::new(path.file_name().unwrap_or_default().to_string_lossy(), &input::read_file(path, MAX_PATCH_BYTES)?))
    }

    pub(crate) fn sha256(&self) -> Sha256 {
        Sha256::of(&self.bytes)
    }

    /// Drops blank lines that an editor added at the end, if that gives the patch with this digest.
    /// They can't be dropped from every patch: one may be a line of context.
    pub(crate) fn trim_to(&mut self, digest: Sha256) {
        let last_line = self.bytes.trim_ascii_end().len();
        let ends = memchr::memchr_iter(b'\n', &self.bytes[last_line..]).map(|newline| last_line + newline + 1);
        if let Some(end) = ends.take(8).find(|&end| Sha256::of(&self.bytes[..end]) == digest) {
            self.bytes.truncate(end);
        }
    }

    /// This patch, if it has that digest once it is [trimmed](Self::trim_to).
    pub(crate) fn with_digest(mut self, digest: Sha256) -> Option<Self> {
        self.trim_to(digest);
        (self.sha256() == digest).then_some(self)
    }

    /// The tree after this patch. On an error, nothing has changed.
    pub(crate) fn apply(&self, tree: &Tree) -> Result<Tree> {
        let apply = || {
            let mut patched = tree.clone();
            for mail in parse::parse(&self.bytes)? {
                apply::apply(&mail, &mut patched)?;
            }
            if patched == *tree {
                fail!(PatchInvalid, "it changes nothing");
            }
            patched.check_changes(tree)?;
            Ok(patched)
        };
        apply().map_err(|error| error.within(&self.name))
    }

    /// Every path that it may read or write.
    pub(crate) fn paths(&self) -> Result<Vec<TreePath>> {
        let paths = |section: Section| match section.action {
            Action::Edit(path) | Action::Create(path) | Action::Delete(path) => vec![path],
            Action::Rename { from, to } | Action::Copy { from, to } => vec![from, to],
            Action::Plain { names, .. } => vec![names.stripped, names.whole],
        };
        Ok(parse::parse(&self.bytes)?.into_iter().flatten().flat_map(paths).collect())
    }

    fn renames(&self) -> Result<Vec<(TreePath, TreePath)>> {
        let sections = parse::parse(&self.bytes)?.into_iter().flatten();
        Ok(sections
            .filter_map(
                |section| if let Action::Rename { from, to } = section.action { Some((from, to)) } else { None },
            )
            .collect())
    }
}

pub(crate) fn apply_series<'a>(tree: &Tree, patches: impl IntoIterator<Item = &'a Patch>) -> Result<Tree> {
    patches.into_iter().try_fold(tree.clone(), |tree, patch| patch.apply(&tree))
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

#[cfg(test)]
mod tests;
