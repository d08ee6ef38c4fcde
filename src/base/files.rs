//! Small operations on files and directories.

use super::error::if_found;
use std::{
    fs::Permissions,
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};
use walkdir::WalkDir;

pub(crate) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs_err::set_permissions(path, Permissions::from_mode(mode))
}

pub(crate) fn sync(path: &Path) -> io::Result<()> {
    fs_err::File::open(path)?.sync_all()
}

/// `root` and everything below it. No link is followed, not even if `root` is one.
pub(crate) fn walk(root: &Path) -> WalkDir {
    WalkDir::new(root).follow_root_links(false)
}

/// Removes whatever is at `path`, read-only directories too, and follows no link.
pub(crate) fn remove_tree(path: &Path) -> io::Result<()> {
    let Some(metadata) = if_found(fs_err::symlink_metadata(path))? else { return Ok(()) };
    if !metadata.is_dir() {
        return fs_err::remove_file(path);
    }
    match fs_err::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            set_mode(path, 0o700)?;
            fs_err::read_dir(path)?.try_for_each(|entry| remove_tree(&entry?.path()))?;
            fs_err::remove_dir(path)
        }
        removed => removed,
    }
}

/// Copies directories, files and links. `to` must not exist.
pub(crate) fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    fs_err::create_dir_all(to.parent().unwrap_or(to))?;
    for entry in walk(from) {
        let entry = entry?;
        let copy = to.join(entry.path().strip_prefix(from).expect("it lies below the root"));
        if entry.file_type().is_dir() {
            fs_err::create_dir(copy)?;
        } else if entry.file_type().is_symlink() {
            fs_err::os::unix::fs::symlink(fs_err::read_link(entry.path())?, copy)?;
        } else {
            fs_err::copy(entry.path(), copy)?;
        }
    }
    Ok(())
}

/// Makes `path` an empty directory, whatever stood there.
pub(crate) fn reset_directory(path: &Path) -> io::Result<()> {
    remove_tree(path)?;
    fs_err::create_dir_all(path)
}

/// What a directory holds, which is nothing if it does not exist.
pub(crate) fn entries(directory: &Path) -> io::Result<Vec<PathBuf>> {
    if_found(fs_err::read_dir(directory))?.into_iter().flatten().map(|entry| Ok(entry?.path())).collect()
}
