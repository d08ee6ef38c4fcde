//! Keeps what cargo made of outside packages between builds, by content.

use super::{accounts::Premises, units::Units};
use crate::{
    Result, Sha256,
    base::{digest::Blake3, draft::Draft, files},
    outside::sandbox::watch::Question,
    source::lockfile::Lockfile,
    store::BUILD_INDEX,
};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs::File,
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

/// Cargo marks a target folder with this only if it makes the folder itself, and build scripts look for it.
const TAG: &str = "CACHEDIR.TAG";

/// By `name@version`.
pub(super) type Index = BTreeMap<String, Package>;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Package {
    /// Its checksum or commit.
    pub(super) content: String,
    /// Why it can't be reused.
    pub(super) obstacle: Option<String>,
    #[serde(skip)]
    pub(super) premises: Premises,
    /// By the path in the target directory, so that a directory comes before what it holds.
    outputs: BTreeMap<PathBuf, Output>,
}

impl Package {
    pub(super) fn refuse(&mut self, obstacle: String) {
        *self = Self { content: std::mem::take(&mut self.content), obstacle: Some(obstacle), ..Self::default() };
    }
}

#[derive(Clone, Serialize, Deserialize)]
enum Output {
    Directory,
    File { digest: Blake3, mode: u32 },
    Link { target: PathBuf },
}

/// The index as it is stored. Packages share most premises, so each names them by their places in one list.
#[derive(Default, Serialize, Deserialize)]
struct Stored {
    premises: Vec<(Question, Sha256)>,
    packages: Vec<(String, Package, Vec<usize>)>,
}

/// A directory of the store's cache: an index, and each file under its digest.
pub(super) struct Kept {
    directory: PathBuf,
}

impl Kept {
    pub(super) fn at(directory: PathBuf) -> Self {
        Self { directory }
    }

    /// It is empty if it is damaged. The file holds the index's digest and then its text.
    pub(super) fn read(&self) -> Index {
        let read = || {
            let bytes = std::fs::read(self.directory.join(BUILD_INDEX)).ok()?;
            let (digest, text): (Blake3, String) = serde_json::from_slice(&bytes).ok()?;
            serde_json::from_str(&text).ok().filter(|_| Blake3::of(&text) == digest)
        };
        let Stored { premises, packages } = read().unwrap_or_default();
        let filled = |(name, package, places): (String, Package, Vec<usize>)| {
            (
                name,
                Package {
                    premises: places.iter().filter_map(|&place| premises.get(place).cloned()).collect(),
                    ..package
                },
            )
        };
        packages.into_iter().map(filled).collect()
    }

    /// Makes `target`, unless there is nothing to put there. False if the cache is damaged, and then it makes nothing.
    pub(super) fn restore(&self, index: &Index, target: &Path) -> Result<bool> {
        let is_whole = self.copy_out(index, target).is_ok();
        if !is_whole {
            files::remove_tree(&self.directory)?;
            files::remove_tree(target)?;
        }
        Ok(is_whole)
    }

    fn copy_out(&self, index: &Index, target: &Path) -> io::Result<()> {
        // Cargo compares times. With one time for all, none of them decides anything.
        let now = SystemTime::now();
        let outputs: BTreeMap<_, _> = index.values().flat_map(|package| &package.outputs).collect();
        let mut links = Vec::new();
        for (path, output) in outputs {
            let copy = target.join(path);
            fs_err::create_dir_all(copy.parent().unwrap_or(target))?;
            match output {
                Output::Directory => fs_err::create_dir(copy)?,
                Output::Link { target } => links.push((target, copy)),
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
        // They come last, so that nothing is written through one.
        links.into_iter().try_for_each(|(target, link)| fs_err::os::unix::fs::symlink(target, link))
    }

    /// Stores the files of `units`. They count once the index that this gives is [written](Self::write).
    pub(super) fn take_in(&self, units: &Units, lockfile: &Lockfile, target: &Path) -> Result<Index> {
        fs_err::create_dir_all(&self.directory)?;
        let locked = lockfile.contents();
        let mut index = Index::new();
        let mut tags = BTreeMap::new();
        for entry in files::walk(target).min_depth(1) {
            let entry = entry.map_err(io::Error::from)?;
            let path = entry.path().strip_prefix(target).expect("it lies below");
            if entry.depth() <= 2 && entry.file_name() == TAG && entry.file_type().is_file() && path.to_str().is_some()
            {
                tags.extend(self.copy_in(&entry)?.map(|tag| (path.to_owned(), tag)));
            }
            let Some((name, content)) = units.package_of(path).and_then(|name| locked.get_key_value(name)) else {
                continue;
            };
            let package =
                index.entry(name.clone()).or_insert_with(|| Package { content: content.clone(), ..Package::default() });
            match self.copy_in(&entry)?.filter(|_| path.to_str().is_some()) {
                Some(output) => _ = package.outputs.insert(path.to_owned(), output),
                None => package.obstacle = Some(format!("its output {} can't be kept", path.display())),
            }
        }
        index.values_mut().for_each(|package| package.outputs.extend(tags.clone()));
        Ok(index)
    }

    /// Whether one of the files that were taken in for `package` has `text`.
    pub(super) fn mentions(&self, package: &Package, text: &str) -> bool {
        package.outputs.values().any(|output| {
            let Output::File { digest, .. } = output else { return false };
            let content = std::fs::read(self.directory.join(digest.to_string()));
            content.map_or(true, |content| memchr::memmem::find(&content, text.as_bytes()).is_some())
        })
    }

    /// Replaces what was kept.
    pub(super) fn write(&self, index: Index) -> Result<()> {
        let mut wanted = HashSet::from([BUILD_INDEX.to_owned()]);
        let mut stored = Stored::default();
        let mut places = HashMap::new();
        for (name, mut package) in index {
            for output in package.outputs.values() {
                if let Output::File { digest, .. } = output {
                    wanted.insert(digest.to_string());
                }
            }
            let place_of = |premise: (Question, Sha256)| {
                *places.entry(premise).or_insert_with_key(|premise| {
                    stored.premises.push(premise.clone());
                    stored.premises.len() - 1
                })
            };
            let own = std::mem::take(&mut package.premises).into_iter().map(place_of).collect();
            stored.packages.push((name, package, own));
        }
        let text = serde_json::to_string(&stored).map_err(io::Error::from)?;
        let mut draft = self.draft()?;
        draft.write_all(&serde_json::to_vec(&(Blake3::of(&text), &text)).map_err(io::Error::from)?)?;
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
    fn copy_in(&self, entry: &walkdir::DirEntry) -> Result<Option<Output>> {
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
        Ok(Some(Output::File { digest, mode: metadata.mode() & 0o777 }))
    }

    /// The build's lock keeps other writers away.
    fn draft(&self) -> io::Result<Draft> {
        let path = self.directory.join("draft");
        files::remove_tree(&path)?;
        Draft::create(path)
    }
}
