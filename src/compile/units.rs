//! Keeps what cargo made of outside packages between builds, by content.
//!
//! A *unit* is one run of the compiler or of a build script. Cargo puts sixteen hex digits of its own
//! into the name of all that belongs to one.

use crate::{
    Result,
    base::{digest::Blake3, draft::Draft, files},
    source::lockfile::Lockfile,
    store::BUILD_INDEX,
};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    fs::File,
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

const UNIT_DIGITS: usize = 16;

/// The package, as `name@version`, of each unit.
#[derive(Default)]
pub(super) struct Units {
    packages: HashMap<String, String>,
}

impl Units {
    /// Notes the unit that `output` belongs to, unless its package comes from the tree.
    pub(super) fn add(&mut self, package_id: &str, output: &Path) {
        let Some(package) = package_named(package_id).filter(|_| !package_id.starts_with("path+")) else { return };
        if let Some(unit) = digits_in(output).last() {
            self.packages.insert(unit.to_owned(), package);
        }
    }

    fn package_of(&self, path: &Path) -> Option<&String> {
        digits_in(path).find_map(|unit| self.packages.get(unit))
    }

    /// Removes what failed half-way, what is not needed any more, and what was left outside any unit.
    pub(super) fn remove_all_else(&self, target: &Path) -> Result<()> {
        for entry in files::walk(target).min_depth(1).contents_first(true) {
            let entry = entry.map_err(io::Error::from)?;
            if self.package_of(entry.path().strip_prefix(target).expect("it lies below")).is_some() {
                continue;
            }
            if !entry.file_type().is_dir() {
                fs_err::remove_file(entry.path())?;
            } else if fs_err::read_dir(entry.path())?.next().is_none() {
                fs_err::remove_dir(entry.path())?;
            }
        }
        Ok(())
    }
}

/// `name@version`, from cargo's id: a source, `#`, and that or a version.
pub(super) fn package_named(package_id: &str) -> Option<String> {
    let (source, rest) = package_id.rsplit_once('#')?;
    let folder = source.split('?').next().unwrap_or(source).rsplit('/').next().unwrap_or_default();
    Some(if rest.contains('@') { rest.to_owned() } else { format!("{folder}@{rest}") })
}

/// The words of a path that could name a unit, outermost first.
fn digits_in(path: &Path) -> impl Iterator<Item = &str> {
    let words = path.iter().filter_map(|name| name.to_str()).flat_map(|name| name.split(['-', '.']));
    words.filter(|word| word.len() == UNIT_DIGITS && word.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// By `name@version`.
type Index = BTreeMap<String, Package>;

#[derive(Default, Serialize, Deserialize)]
struct Package {
    /// Its checksum or commit.
    content: String,
    /// By the path in the target directory, so that a directory comes before what it holds.
    outputs: BTreeMap<PathBuf, Output>,
}

#[derive(Serialize, Deserialize)]
enum Output {
    Directory,
    File { digest: Blake3, mode: u32 },
    Link { target: PathBuf },
}

/// A directory of the store's cache: an index, and each file under its digest.
pub(super) struct Kept {
    directory: PathBuf,
}

impl Kept {
    pub(super) fn at(directory: PathBuf) -> Self {
        Self { directory }
    }

    /// Fills an empty `target`. A damaged cache leaves it empty.
    pub(super) fn restore(&self, lockfile: &Lockfile, target: &Path) -> Result<()> {
        let bytes = std::fs::read(self.directory.join(BUILD_INDEX)).unwrap_or_default();
        let Some(mut index) = read_index(&bytes) else { return Ok(()) };
        // Cargo names a unit alike for two commits of a branch, and so all that depends on it.
        let locked = lockfile.contents();
        let has_changed =
            |(name, kept): &(&String, &Package)| locked.get(*name).is_some_and(|content| *content != kept.content);
        let outdated =
            lockfile.with_dependents(index.iter().filter(has_changed).map(|(name, _)| name.clone()).collect());
        index.retain(|name, _| locked.contains_key(name) && !outdated.contains(name));
        if self.copy_out(&index, target).is_err() {
            files::remove_tree(&self.directory)?;
            files::reset_directory(target)?;
        }
        Ok(())
    }

    fn copy_out(&self, index: &Index, target: &Path) -> io::Result<()> {
        // Cargo compares times. With one time for all, none of them decides anything.
        let now = SystemTime::now();
        for (path, output) in index.values().flat_map(|package| &package.outputs) {
            let copy = target.join(path);
            fs_err::create_dir_all(copy.parent().unwrap_or(target))?;
            match output {
                Output::Directory => fs_err::create_dir(copy)?,
                Output::Link { target } => fs_err::os::unix::fs::symlink(target, copy)?,
                Output::File { digest, mode } => {
                    fs_err::copy(self.directory.join(digest.to_string()), &copy)?;
                    let file = File::open(&copy)?;
                    if Blake3::of_reader(&file)? != *digest {
                        return Err(io::ErrorKind::InvalidData.into());
                    }
                    file.set_modified(now)?;
                    files::set_mode(&copy, *mode)?;
                }
            }
        }
        Ok(())
    }

    /// Replaces what was kept. `target` holds nothing but `units`.
    pub(super) fn save(&self, units: &Units, lockfile: &Lockfile, target: &Path) -> Result<()> {
        fs_err::create_dir_all(&self.directory)?;
        let locked = lockfile.contents();
        let mut index = Index::new();
        let mut wanted = HashSet::from([BUILD_INDEX.to_owned()]);
        let mut incomplete = BTreeSet::new();
        for entry in files::walk(target).min_depth(1) {
            let entry = entry.map_err(io::Error::from)?;
            let path = entry.path().strip_prefix(target).expect("it lies below");
            let Some((name, content)) = units.package_of(path).and_then(|name| locked.get_key_value(name)) else {
                continue;
            };
            let Some(output) = self.copy_in(&entry, &mut wanted)?.filter(|_| path.to_str().is_some()) else {
                incomplete.insert(name);
                continue;
            };
            let package =
                index.entry(name.clone()).or_insert_with(|| Package { content: content.clone(), ..Package::default() });
            package.outputs.insert(path.to_owned(), output);
        }
        index.retain(|name, _| !incomplete.contains(name));
        let text = serde_json::to_vec(&index).map_err(io::Error::from)?;
        let mut draft = self.draft()?;
        draft.write_all(
            &serde_json::to_vec(&(Blake3::of(&text), String::from_utf8_lossy(&text))).map_err(io::Error::from)?,
        )?;
        draft.rename(&self.directory.join(BUILD_INDEX))?;
        for entry in fs_err::read_dir(&self.directory)? {
            let entry = entry?;
            if !wanted.contains(&*entry.file_name().to_string_lossy()) {
                files::remove_tree(&entry.path())?;
            }
        }
        Ok(())
    }

    /// `None` for what can't be kept, such as a socket.
    fn copy_in(&self, entry: &walkdir::DirEntry, wanted: &mut HashSet<String>) -> Result<Option<Output>> {
        let metadata = fs_err::symlink_metadata(entry.path())?;
        if metadata.is_dir() {
            return Ok(Some(Output::Directory));
        }
        if metadata.is_symlink() {
            let target = fs_err::read_link(entry.path())?;
            return Ok(target.to_str().is_some().then_some(Output::Link { target }));
        }
        if !metadata.is_file() {
            return Ok(None);
        }
        let digest = Blake3::of_reader(fs_err::File::open(entry.path())?)?;
        let stored = self.directory.join(digest.to_string());
        if !stored.exists() {
            let draft = self.draft()?;
            io::copy(&mut File::open(entry.path())?, &mut draft.file())?;
            draft.rename(&stored)?;
        }
        wanted.insert(digest.to_string());
        Ok(Some(Output::File { digest, mode: metadata.mode() & 0o777 }))
    }

    /// The build's lock keeps other writers away.
    fn draft(&self) -> io::Result<Draft> {
        let path = self.directory.join("draft");
        files::remove_tree(&path)?;
        Draft::create(path)
    }
}

/// The file holds the index's digest and then its text.
fn read_index(bytes: &[u8]) -> Option<Index> {
    let (digest, text): (Blake3, String) = serde_json::from_slice(bytes).ok()?;
    serde_json::from_str(&text).ok().filter(|_| Blake3::of(&text) == digest)
}
