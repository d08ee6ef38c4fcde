//! A source tree as a value. Patching changes this value, so nothing can write outside the tree.
//!
//! The tree digest is SHA-256 over the field `gateway-install tree 1`, the count of entries, and for
//! each entry in the order of its path's bytes three fields: the path, git's mode (`100644`, `100755`
//! or `120000`), and the 32 bytes of the BLAKE3 of its content or its link's target. Counts and
//! fields are as in the generation identity. Directories, times and owners are not part of it.

mod disk;
mod pack;

pub(crate) use pack::PackWriter;

use crate::{
    Error, Result, Sha256,
    digest::{Blake3, Fields},
    error::fail,
    names::check_relative,
};
use std::{
    borrow::{Borrow, Cow},
    collections::BTreeMap,
    ffi::OsStr,
    fmt,
    fs::File,
    os::unix::{ffi::OsStrExt, fs::FileExt},
    path::Path,
    sync::Arc,
};

pub(crate) const MAX_FILE_BYTES: u64 = 1 << 30;
pub(crate) const MAX_TREE_BYTES: u64 = 8 << 30;
const MAX_LINK_BYTES: u64 = 4096;
const MAX_LINKS_FOLLOWED: usize = 40;

/// A relative path of any bytes, with no `.git` in it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TreePath(Arc<[u8]>);

impl TreePath {
    pub(crate) fn new(path: impl AsRef<[u8]>) -> Result<Self> {
        let path = path.as_ref();
        check_relative(path)?;
        if is_in_git_directory(path) {
            fail!(PathUnsafe, "the path {:?} lies in a .git directory", String::from_utf8_lossy(path));
        }
        Ok(Self(path.into()))
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// The directories above this path, outermost first.
    pub(crate) fn parents(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        memchr::memchr_iter(b'/', &self.0).map(|end| &self.0[..end])
    }

    pub(crate) fn file_name(&self) -> &[u8] {
        &self.0[memchr::memrchr(b'/', &self.0).map_or(0, |slash| slash + 1)..]
    }
}

pub(crate) fn is_in_git_directory(path: &[u8]) -> bool {
    path.split(|&byte| byte == b'/').any(|part| part.eq_ignore_ascii_case(b".git"))
}

/// `name` in `directory`, which is empty for the tree's root.
pub(crate) fn join(directory: &str, name: &str) -> String {
    if directory.is_empty() { name.to_owned() } else { format!("{directory}/{name}") }
}

impl Borrow<[u8]> for TreePath {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<Path> for TreePath {
    fn as_ref(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }
}

impl fmt::Display for TreePath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        String::from_utf8_lossy(&self.0).fmt(formatter)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Kind {
    File,
    Executable,
    Link,
}

impl Kind {
    pub(crate) fn git_mode(self) -> &'static str {
        match self {
            Self::File => "100644",
            Self::Executable => "100755",
            Self::Link => "120000",
        }
    }

    pub(crate) fn from_git_mode(mode: &[u8], path: impl fmt::Display) -> Result<Self> {
        match str::from_utf8(mode).ok().and_then(|mode| u32::from_str_radix(mode, 8).ok()) {
            Some(0o120000) => Ok(Self::Link),
            Some(0o160000) => fail!(Submodule, "{path} is a submodule, whose files are not part of this source"),
            Some(mode @ 0o100000..=0o100777) => Ok(Self::of_permissions(mode)),
            _ => fail!(PatchInvalid, "{path} has the unknown mode {}", mode.escape_ascii()),
        }
    }

    pub(crate) fn of_permissions(mode: u32) -> Self {
        if mode & 0o100 == 0 { Self::File } else { Self::Executable }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) kind: Kind,
    pub(crate) digest: Blake3,
    size: u64,
    content: Content,
}

#[derive(Clone, Debug)]
enum Content {
    Memory(Arc<[u8]>),
    Packed { pack: Arc<File>, offset: u64 },
}

impl Entry {
    pub(crate) fn new(kind: Kind, bytes: impl Into<Arc<[u8]>>) -> Self {
        let bytes = bytes.into();
        Self { kind, digest: Blake3::of(&bytes), size: bytes.len() as u64, content: Content::Memory(bytes) }
    }

    pub(crate) fn with_kind(&self, kind: Kind) -> Self {
        Self { kind, ..self.clone() }
    }

    pub(crate) fn read(&self) -> Result<Cow<'_, [u8]>> {
        match &self.content {
            Content::Memory(bytes) => Ok(Cow::Borrowed(bytes)),
            Content::Packed { pack, offset } => {
                let mut bytes = vec![0; self.size as usize];
                pack.read_exact_at(&mut bytes, *offset)?;
                Ok(bytes.into())
            }
        }
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        (self.kind, self.digest) == (other.kind, other.digest)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Tree(pub(crate) BTreeMap<TreePath, Entry>);

impl Tree {
    pub(crate) fn get(&self, path: impl AsRef<[u8]>) -> Option<&Entry> {
        self.0.get(path.as_ref())
    }

    pub(crate) fn set(&mut self, path: TreePath, entry: Option<Entry>) {
        match entry {
            Some(entry) => self.0.insert(path, entry),
            None => self.0.remove(&path),
        };
    }

    /// A file's bytes, through any links.
    pub(crate) fn read(&self, path: impl AsRef<[u8]>) -> Result<Option<Cow<'_, [u8]>>> {
        self.resolve(path.as_ref())?
            .and_then(|path| self.get(path))
            .filter(|entry| entry.kind != Kind::Link)
            .map(Entry::read)
            .transpose()
    }

    pub(crate) fn digest(&self) -> Sha256 {
        let mut fields = Fields::default();
        fields.field("gateway-install tree 1").count(self.0.len());
        for (path, entry) in &self.0 {
            fields.field(path.bytes()).field(entry.kind.git_mode()).field(entry.digest.0);
        }
        fields.finish()
    }

    /// The paths at which `other` differs, in order.
    pub(crate) fn changed_paths<'a>(&'a self, other: &'a Self) -> Vec<&'a TreePath> {
        let (mut ours, mut theirs) = (self.0.iter().peekable(), other.0.iter().peekable());
        let mut changed = Vec::new();
        while let Some(path) = [ours.peek(), theirs.peek()].into_iter().flatten().map(|(path, _)| *path).min() {
            if ours.next_if(|(at, _)| *at == path) != theirs.next_if(|(at, _)| *at == path) {
                changed.push(path);
            }
        }
        changed
    }

    /// Refuses a tree that a file system can't hold, or with a link that leads out of it.
    pub(crate) fn check(&self) -> Result<()> {
        let mut checked_parent = None;
        for (path, entry) in &self.0 {
            let parent = path.parents().next_back();
            if std::mem::replace(&mut checked_parent, parent) != parent
                && let Some(blocker) = path.parents().find(|parent| self.0.contains_key(*parent))
            {
                fail!(PathUnsafe, "{path} lies below {}, which is not a directory", String::from_utf8_lossy(blocker));
            }
            if entry.kind == Kind::Link && self.resolve(path.bytes())?.is_none() {
                fail!(
                    PathUnsafe,
                    "the link {path} -> {} does not stay inside the tree",
                    String::from_utf8_lossy(&entry.read()?)
                );
            }
        }
        Ok(())
    }

    /// Follows links as the kernel would. `None` if the path leaves the tree.
    fn resolve(&self, path: &[u8]) -> Result<Option<Vec<u8>>> {
        let parts_last_first = |path: &[u8]| path.rsplit(|&byte| byte == b'/').map(<[u8]>::to_vec).collect::<Vec<_>>();
        let (mut resolved, mut pending, mut followed) = (Vec::new(), parts_last_first(path), 0);
        while let Some(part) = pending.pop() {
            match &part[..] {
                b"" | b"." => continue,
                b".." if resolved.pop().is_none() => return Ok(None),
                b".." => continue,
                _ => resolved.push(part),
            }
            let Some(link) = self.get(resolved.join(&b'/')).filter(|entry| entry.kind == Kind::Link) else { continue };
            if link.size > MAX_LINK_BYTES {
                return Err(Error::over_limit("the target of a link", MAX_LINK_BYTES, "bytes"));
            }
            let target = link.read()?;
            if target.is_empty() || target.starts_with(b"/") || target.contains(&0) {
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

#[cfg(test)]
mod tests;
