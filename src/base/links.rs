//! Following the links in a path.

use super::error::if_found;
use std::{
    io,
    path::{Component, Path, PathBuf},
};

const MAX_LINKS: usize = 40;

#[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only the sandbox needs the way"))]
pub(crate) struct Resolved {
    pub(crate) path: PathBuf,
    /// Each link on the way, and its target.
    pub(crate) links: Vec<(PathBuf, PathBuf)>,
    /// Each folder that the way leaves by `..`.
    pub(crate) passed: Vec<PathBuf>,
}

/// Where a path leads, also if it or a link's target does not exist yet. `None` for a loop.
pub(crate) fn resolve(path: &Path) -> io::Result<Option<Resolved>> {
    let mut path = std::path::absolute(path)?;
    let mut links = Vec::new();
    let mut passed = Vec::new();
    'restart: while links.len() < MAX_LINKS {
        let mut resolved = PathBuf::new();
        let mut parts = path.components();
        while let Some(part) = parts.next() {
            if part == Component::ParentDir {
                passed.push(resolved.clone());
                resolved.pop();
                continue;
            }
            let next = resolved.join(part);
            if if_found(fs_err::symlink_metadata(&next))?.is_some_and(|metadata| metadata.is_symlink()) {
                let target = fs_err::read_link(&next)?;
                path = resolved.join(&target).join(parts.as_path());
                links.push((next, target));
                continue 'restart;
            }
            resolved = next;
        }
        return Ok(Some(Resolved { path: resolved, links, passed }));
    }
    Ok(None)
}
