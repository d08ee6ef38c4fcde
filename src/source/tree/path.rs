//! Paths inside a source tree.

use crate::{
    Result,
    base::{error::fail, names::check_relative},
};
use std::{borrow::Borrow, ffi::OsStr, fmt, os::unix::ffi::OsStrExt, path::Path, sync::Arc};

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
