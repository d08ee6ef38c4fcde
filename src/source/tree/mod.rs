//! A source tree as a value. Patching changes this value, so nothing can write outside the tree.
//!
//! The tree digest is SHA-256 over the field `gateway-install tree 1`, the count of entries, and for
//! each entry in the order of its path's bytes three fields: the path, git's mode (`100644`, `100755`
//! or `120000`), and the 32 bytes of the BLAKE3 of its content or its link's target. Counts and
//! fields are as in the generation identity. Directories, times and owners are not part of it.

mod disk;
mod entry;
pub(crate) mod git;
pub(crate) mod git_files;
mod outline;
mod pack;
mod path;

pub(crate) use entry::{Entry, Kind};
pub(crate) use pack::PackWriter;
pub(crate) use path::{TreePath, is_in_git_directory, join};

use entry::Content;
use imbl::{OrdMap, ordmap::DiffItem};
use std::ops::Bound;

use crate::{
    Error, Result, Sha256,
    base::{digest::Fields, error::fail},
};
use std::borrow::Cow;

pub(crate) const MAX_FILE_BYTES: u64 = 1 << 30;
pub(crate) const MAX_TREE_BYTES: u64 = 8 << 30;
const MAX_LINK_BYTES: u64 = 4096;
const MAX_LINKS_FOLLOWED: usize = 40;

#[derive(Clone, Debug, Default)]
pub(crate) struct Tree {
    /// Copies share what they have in common, so a patch costs what it changes and not what the tree holds.
    entries: OrdMap<TreePath, Entry>,
}

impl FromIterator<(TreePath, Entry)> for Tree {
    fn from_iter<I: IntoIterator<Item = (TreePath, Entry)>>(entries: I) -> Self {
        Self { entries: entries.into_iter().collect() }
    }
}

impl PartialEq for Tree {
    fn eq(&self, other: &Self) -> bool {
        self.entries.diff(&other.entries).next().is_none()
    }
}

impl Tree {
    /// In the order of the paths' bytes.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&TreePath, &Entry)> {
        self.entries.iter()
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &TreePath> {
        self.entries.keys()
    }

    /// The folders that hold a `Cargo.toml`. The root is the empty one.
    pub(crate) fn manifest_folders(&self) -> impl Iterator<Item = &str> {
        let manifests = self.paths().filter(|path| path.file_name() == b"Cargo.toml");
        manifests.filter_map(|path| str::from_utf8(path.parents().next_back().unwrap_or_default()).ok())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(crate) fn get(&self, path: &TreePath) -> Option<&Entry> {
        self.entries.get(path)
    }

    /// Like `get`, for a name that may be no valid path.
    pub(crate) fn lookup(&self, name: impl AsRef<[u8]>) -> Option<&Entry> {
        self.entries.get(name.as_ref())
    }

    pub(crate) fn contains(&self, path: &TreePath) -> bool {
        self.entries.contains_key(path)
    }

    /// Gives what stood there before.
    pub(crate) fn insert(&mut self, path: TreePath, entry: Entry) -> Option<Entry> {
        self.entries.insert(path, entry)
    }

    pub(crate) fn remove(&mut self, path: &TreePath) {
        self.entries.remove(path);
    }

    pub(crate) fn set(&mut self, path: TreePath, entry: Option<Entry>) {
        match entry {
            Some(entry) => self.entries.insert(path, entry),
            None => self.entries.remove(&path),
        };
    }

    /// A file's bytes, through any links.
    pub(crate) fn read(&self, path: impl AsRef<[u8]>) -> Result<Option<Cow<'_, [u8]>>> {
        self.resolve(path.as_ref())?
            .and_then(|path| self.lookup(path))
            .filter(|entry| entry.kind != Kind::Link)
            .map(Entry::read)
            .transpose()
    }

    pub(crate) fn digest(&self) -> Sha256 {
        let mut fields = Fields::default();
        fields.field("gateway-install tree 1").count(self.entries.len());
        for (path, entry) in &self.entries {
            fields.field(path.bytes()).field(entry.kind.git_mode()).field(entry.digest.0);
        }
        fields.finish()
    }

    /// The paths at which `other` differs, in order.
    pub(crate) fn changed_paths<'a>(&'a self, other: &'a Self) -> Vec<&'a TreePath> {
        let path = |change| match change {
            DiffItem::Add(path, _) | DiffItem::Remove(path, _) | DiffItem::Update { new: (path, _), .. } => path,
        };
        self.entries.diff(&other.entries).map(path).collect()
    }

    /// Refuses a tree that a file system can't hold, or that is too large.
    pub(crate) fn check(&self) -> Result<()> {
        // Entries can share their content, as hard links do, and are written one by one all the same.
        if self.entries.values().map(|entry| entry.size).sum::<u64>() > MAX_TREE_BYTES {
            return Err(Error::over_limit("the unpacked source", MAX_TREE_BYTES, "bytes"));
        }
        let mut checked_parent = None;
        for (path, entry) in &self.entries {
            let parent = path.parents().next_back();
            if checked_parent != parent {
                self.check_parents(path)?;
                checked_parent = parent;
            }
            if entry.kind == Kind::Link {
                link_target(path, entry)?;
            }
        }
        Ok(())
    }

    /// Like `check`, for what differs from a tree that has passed it. A new link must also stay inside.
    pub(crate) fn check_changes(&self, earlier: &Self) -> Result<()> {
        for (path, entry) in earlier.changed_paths(self).into_iter().filter_map(|path| self.entries.get_key_value(path))
        {
            self.check_parents(path)?;
            let as_folder = [path.bytes(), b"/"].concat();
            let next = self.entries.range::<_, [u8]>((Bound::Included(&as_folder[..]), Bound::Unbounded)).next();
            if let Some((below, _)) = next.filter(|(next, _)| next.bytes().starts_with(&as_folder)) {
                self.check_parents(below)?;
            }
            if entry.kind == Kind::Link && self.resolve(path.bytes())?.is_none() {
                let target = link_target(path, entry)?;
                fail!(
                    PathUnsafe,
                    "the link {path} -> {} does not stay inside the tree",
                    String::from_utf8_lossy(&target)
                );
            }
        }
        Ok(())
    }

    fn check_parents(&self, path: &TreePath) -> Result<()> {
        match path.parents().find(|parent| self.entries.contains_key(*parent)) {
            Some(blocker) => {
                fail!(PathUnsafe, "{path} lies below {}, which is not a directory", String::from_utf8_lossy(blocker))
            }
            None => Ok(()),
        }
    }

    /// The tree without its links that lead outside, and those links. Only the sandbox may meet them on disk.
    pub(crate) fn split_off_outside_links(&self) -> (Self, Self) {
        let leaves = |(path, entry): &(&TreePath, &Entry)| {
            entry.kind == Kind::Link && !matches!(self.resolve(path.bytes()), Ok(Some(_)))
        };
        let outside: Self = self.iter().filter(leaves).map(|(path, entry)| (path.clone(), entry.clone())).collect();
        let mut inside = self.clone();
        for path in outside.paths() {
            inside.remove(path);
        }
        (inside, outside)
    }

    /// Follows links as the kernel would. `None` if the path leaves the tree.
    fn resolve(&self, path: &[u8]) -> Result<Option<Vec<u8>>> {
        let parts_last_first = |path: &[u8]| path.rsplit(|&byte| byte == b'/').map(<[u8]>::to_vec).collect::<Vec<_>>();
        let mut resolved = Vec::new();
        let mut pending = parts_last_first(path);
        let mut followed = 0;
        while let Some(part) = pending.pop() {
            match &part[..] {
                b"" | b"." => continue,
                b".." if resolved.pop().is_none() => return Ok(None),
                b".." => continue,
                _ => resolved.push(part),
            }
            let Some((place, link)) =
                self.entries.get_key_value(&resolved.join(&b'/')[..]).filter(|(_, entry)| entry.kind == Kind::Link)
            else {
                continue;
            };
            let target = link_target(place, link)?;
            if target.starts_with(b"/") {
                return Ok(None);
            }
            followed += 1;
            if followed > MAX_LINKS_FOLLOWED {
                // A loop leads nowhere, and so not out.
                break;
            }
            resolved.pop();
            pending.extend(parts_last_first(&target));
        }
        Ok(Some(resolved.join(&b'/')))
    }
}

fn link_target<'a>(path: &TreePath, link: &'a Entry) -> Result<Cow<'a, [u8]>> {
    if link.size > MAX_LINK_BYTES {
        return Err(Error::over_limit("the target of a link", MAX_LINK_BYTES, "bytes"));
    }
    let target = link.read()?;
    if target.is_empty() || target.contains(&0) {
        fail!(PathUnsafe, "the link {path} has a target that no file system can hold");
    }
    Ok(target)
}

#[cfg(test)]
mod tests;
