//! Brings a directory to a tree by content. What is right is not touched, and what is written gets
//! the time of now, so cargo's comparison of times tells the truth.

use super::{Entry, Kind, Tree, TreePath};
use crate::{
    Result,
    base::{digest::Blake3, files, files::remove_tree},
};
use fs_err::os::unix::fs::OpenOptionsExt;
use std::{
    collections::{BTreeSet, HashSet},
    ffi::OsStr,
    io::Write,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

pub(crate) struct Difference<'a> {
    root: &'a Path,
    /// Files and links that the tree lacks.
    stray: Vec<PathBuf>,
    stray_directories: Vec<PathBuf>,
    /// What the directory lacks or holds otherwise, and whether there is a file to replace.
    wanted: Vec<(&'a TreePath, &'a Entry, bool)>,
}

impl Tree {
    pub(crate) fn write_to(&self, root: &Path) -> Result<()> {
        self.compare(root)?.apply()
    }

    pub(crate) fn compare<'a>(&'a self, root: &'a Path) -> Result<Difference<'a>> {
        let mut difference = Difference { root, stray: Vec::new(), stray_directories: Vec::new(), wanted: Vec::new() };
        let directories: HashSet<&[u8]> = self.entries.keys().flat_map(TreePath::parents).collect();
        let mut seen = HashSet::new();
        fs_err::create_dir_all(root)?;
        for found in files::walk(root).min_depth(1) {
            let found = found.map_err(std::io::Error::from)?;
            let relative = found.path().strip_prefix(root).expect("it lies below the root");
            let name = relative.as_os_str().as_bytes();
            if found.file_type().is_dir() {
                if !directories.contains(name) {
                    difference.stray_directories.push(relative.to_owned());
                }
            } else if let Some((path, entry)) = self.entries.get_key_value(name) {
                seen.insert(path);
                if !entry.is_at(found.path(), &fs_err::symlink_metadata(found.path())?)? {
                    difference.wanted.push((path, entry, true));
                }
            } else {
                difference.stray.push(relative.to_owned());
            }
        }
        difference.wanted.extend(
            self.entries.iter().filter(|(path, _)| !seen.contains(path)).map(|(path, entry)| (path, entry, false)),
        );
        Ok(difference)
    }
}

impl Entry {
    fn is_at(&self, path: &Path, metadata: &std::fs::Metadata) -> Result<bool> {
        Ok(match self.kind {
            Kind::Link => {
                metadata.is_symlink() && Blake3::of(fs_err::read_link(path)?.as_os_str().as_bytes()) == self.digest
            }
            kind => {
                metadata.is_file()
                    && (Kind::of_permissions(metadata.mode()), metadata.len()) == (kind, self.size)
                    && Blake3::of(fs_err::read(path)?) == self.digest
            }
        })
    }
}

impl Difference<'_> {
    /// Each path that will change, and whether it is an edit rather than an addition or a removal.
    pub(crate) fn paths(&self) -> impl Iterator<Item = (&Path, bool)> {
        let wanted = self.wanted.iter().map(|(path, _, replaces)| (path.as_ref(), *replaces));
        self.stray.iter().map(|path| (path.as_path(), false)).chain(wanted)
    }

    pub(crate) fn apply(self) -> Result<()> {
        let Self { root, stray, stray_directories, mut wanted } = self;
        let replaced = wanted.iter().filter(|(.., replaces)| *replaces).map(|(path, ..)| root.join(path));
        stray
            .iter()
            .chain(&stray_directories)
            .map(|path| root.join(path))
            .chain(replaced)
            .try_for_each(|path| remove_tree(&path))?;

        // Directories, then files, then links, each made anew: where names ignore case, two names
        // for one place are an error and never a way through a link.
        fs_err::create_dir_all(root)?;
        let parents: BTreeSet<&[u8]> = wanted.iter().filter_map(|(path, ..)| path.parents().next_back()).collect();
        for parent in parents {
            fs_err::create_dir_all(root.join(OsStr::from_bytes(parent)))?;
        }
        wanted.sort_by_key(|(_, entry, _)| entry.kind == Kind::Link);
        for (path, entry, _) in wanted {
            let target = root.join(path);
            let bytes = entry.read()?;
            if entry.kind == Kind::Link {
                fs_err::os::unix::fs::symlink(OsStr::from_bytes(&bytes), target)?;
            } else {
                let mode = if entry.kind == Kind::Executable { 0o755 } else { 0o644 };
                fs_err::OpenOptions::new().write(true).create_new(true).mode(mode).open(target)?.write_all(&bytes)?;
            }
        }
        Ok(())
    }
}
