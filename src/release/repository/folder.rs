//! A repository's files, while one command changes them.
//!
//! Every file but `timestamp.json` gets a new name. That one is replaced last, and the change happens then.

use super::{INDEX, METADATA, TARGETS, TIMESTAMP, Target, client::Versions, index::Index, roles};
use crate::{
    Result,
    base::{digest, draft::Draft, files, lock::Lock, progress::Progress, umask},
    release::keys::PrivateKey,
};
use jiff::{SignedDuration, Timestamp};
use std::{
    collections::{BTreeMap, HashSet},
    io::{BufWriter, Write},
    path::{Path, PathBuf},
};

/// How much longer than the timestamp the lists last, so that renewing seldom makes hosts fetch them again.
const LISTS_OUTLAST: SignedDuration = SignedDuration::from_hours(365 * 24);
const DRAFT: &str = ".draft";

pub(super) struct Folder {
    pub(super) root: PathBuf,
    pub(super) files: BTreeMap<String, Target>,
    pub(super) versions: Versions,
    _lock: Lock,
}

impl Folder {
    /// Waits for any other publisher.
    pub(super) fn lock(root: &Path, progress: &dyn Progress) -> Result<Self> {
        let root = fs_err::canonicalize(root)?;
        let lock = Lock::on_directory(&root, "changing the repository", progress)?;
        Ok(Self { root, files: BTreeMap::new(), versions: Versions::default(), _lock: lock })
    }

    fn draft(&self, folder: &str) -> Result<Draft> {
        let path = self.root.join(folder).join(DRAFT);
        files::remove_tree(&path)?;
        Ok(umask::as_caller(|| fs_err::create_dir_all(self.root.join(folder)).and_then(|()| Draft::create(path)))?)
    }

    /// `fill` writes the file, and `check` then sees it at a path. It is added only if that says so.
    pub(super) fn add_target(
        &mut self,
        name: &str,
        fill: impl FnOnce(&mut BufWriter<&mut Draft>) -> Result<()>,
        check: impl FnOnce(&Path) -> Result<bool>,
    ) -> Result<bool> {
        let mut draft = self.draft(TARGETS)?;
        let mut writer = BufWriter::with_capacity(1 << 20, &mut draft);
        fill(&mut writer)?;
        writer.flush()?;
        drop(writer);
        let path = self.root.join(TARGETS).join(DRAFT);
        if !check(&path)? {
            return Ok(false);
        }
        let written = std::fs::File::open(path)?;
        let target = Target { sha256: digest::sha256_of_file(&written)?, length: written.metadata()?.len() };
        draft.commit(&self.root.join(target.path(name)))?;
        self.files.insert(name.into(), target);
        Ok(true)
    }

    pub(super) fn path_of(&self, name: &str) -> PathBuf {
        self.root.join(self.files.get(name).map_or_else(|| format!("{TARGETS}/{name}"), |target| target.path(name)))
    }

    fn write_metadata(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let mut draft = self.draft(METADATA)?;
        draft.write_all(bytes)?;
        draft.commit(&self.root.join(METADATA).join(name))?;
        Ok(files::sync(&self.root.join(METADATA))?)
    }

    pub(super) fn write_root(
        &mut self,
        expires: Timestamp,
        root_key: &PrivateKey,
        release_keys: &[crate::PublicKey],
    ) -> Result<()> {
        self.versions.root += 1;
        self.write_metadata(
            &format!("{}.root.json", self.versions.root),
            &roles::root(self.versions.root, expires, root_key, release_keys)?,
        )
    }

    /// Writes the index, the targets and the snapshot. Files that the index no longer names are left out.
    pub(super) fn write_lists(&mut self, index: &Index, expires: Timestamp, key: &PrivateKey) -> Result<()> {
        let bundles = index.sound_releases().flat_map(|release| &release.bundles);
        let named: HashSet<&str> =
            bundles.flat_map(|bundle| bundle.deltas.values().chain([&bundle.file])).map(|name| name.as_str()).collect();
        self.files.retain(|name, _| named.contains(name.as_str()));
        self.add_target(
            INDEX,
            |out| Ok(serde_json::to_writer(out, index).map_err(std::io::Error::from)?),
            |_| Ok(true),
        )?;
        files::sync(&self.root.join(TARGETS))?;

        self.versions.snapshot += 1;
        let version = self.versions.snapshot;
        let expires = expires.checked_add(LISTS_OUTLAST).unwrap_or(expires);
        let targets = roles::targets(version, expires, &self.files, key)?;
        self.write_metadata(&format!("{version}.targets.json"), &targets)?;
        self.write_metadata(&format!("{version}.snapshot.json"), &roles::snapshot(version, expires, &targets, key)?)
    }

    pub(super) fn write_timestamp(&mut self, expires: Timestamp, key: &PrivateKey) -> Result<()> {
        let Versions { snapshot, timestamp, .. } = self.versions;
        let bytes = fs_err::read(self.root.join(format!("{METADATA}/{snapshot}.snapshot.json")))?;
        self.write_metadata(TIMESTAMP, &roles::timestamp(timestamp + 1, expires, (snapshot, &bytes), key)?)
    }

    /// Removes the targets that neither this state nor the one before it names. A host may still be reading that one.
    pub(super) fn remove_unnamed(&self, earlier: &BTreeMap<String, Target>) -> Result<()> {
        let named: HashSet<PathBuf> =
            self.files.iter().chain(earlier).map(|(name, target)| self.root.join(target.path(name))).collect();
        for path in files::entries(&self.root.join(TARGETS))?.into_iter().filter(|path| !named.contains(path)) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let (digest, rest) = name.split_once('.').unwrap_or_default();
            if digest.parse::<crate::Sha256>().is_ok() && (rest == INDEX || rest.starts_with("release-")) {
                fs_err::remove_file(&path)?;
            }
        }
        Ok(())
    }
}
