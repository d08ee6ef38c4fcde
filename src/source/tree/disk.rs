//! Writes a tree into a new or empty directory.

use super::{Entry, Kind, Tree, TreePath};
use crate::{Result, base::digest::Blake3};
use fs_err::os::unix::fs::OpenOptionsExt;
use std::{collections::BTreeSet, ffi::OsStr, io, os::unix::ffi::OsStrExt, path::Path};

impl Tree {
    /// Directories, then files, then links, each made anew: where names ignore case, two names for one
    /// place are an error and never a way through a link.
    pub(crate) fn write_to(&self, root: &Path) -> Result<()> {
        fs_err::create_dir_all(root)?;
        let parents: BTreeSet<&[u8]> = self.paths().filter_map(|path| path.parents().next_back()).collect();
        for parent in parents {
            fs_err::create_dir_all(root.join(OsStr::from_bytes(parent)))?;
        }
        for (path, entry) in self.iter().filter(|(_, entry)| entry.kind != Kind::Link) {
            let mode = if entry.kind == Kind::Executable { 0o755 } else { 0o644 };
            let mut file = fs_err::OpenOptions::new().write(true).create_new(true).mode(mode).open(root.join(path))?;
            entry.copy_to(&mut file)?;
        }
        for (path, entry) in self.iter().filter(|(_, entry)| entry.kind == Kind::Link) {
            fs_err::os::unix::fs::symlink(OsStr::from_bytes(&entry.read()?), root.join(path))?;
        }
        Ok(())
    }

    /// Whether the file at `path` below `root` still holds what this tree has there.
    pub(crate) fn is_on_disk(&self, path: &TreePath, root: &Path) -> bool {
        let on_disk = root.join(path);
        let holds = |entry: &Entry| -> io::Result<bool> {
            Ok(on_disk.symlink_metadata()?.is_file()
                && Blake3::of_reader(std::fs::File::open(&on_disk)?)? == entry.digest)
        };
        self.get(path).filter(|entry| entry.kind != Kind::Link).is_none_or(|entry| holds(entry).unwrap_or(false))
    }
}
