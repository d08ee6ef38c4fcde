//! Removes what nothing needs, and says why the rest stays. It never looks at a home.

use super::{
    BUILD_INDEX, Cache, LOCKS, Writer,
    journal::{self, Journal},
    retention,
    usage::{self, Census},
};
use crate::{
    Result, Sha256, Store,
    base::{
        error::{fail, if_found},
        files,
        lock::Lock,
        progress::Progress,
        scratch,
    },
    verifier::{
        manifest::Manifest,
        store::{ArtifactId, FIRST_INSTALL},
    },
};
use serde::Serialize;
use std::{
    cmp::Reverse,
    collections::HashSet,
    path::{Path, PathBuf},
    time::Duration,
};

const PARTIAL_DOWNLOAD_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);
const MOST_CLAIMS_AT_ONCE: u64 = 64;

pub(crate) struct Policy {
    pub(crate) keep: usize,
    pub(crate) dry_run: bool,
    /// The source trees and extra files that the project's pins name.
    pub(crate) pinned: HashSet<Sha256>,
}

#[derive(Default, Serialize)]
pub(crate) struct Collected {
    pub(crate) dry_run: bool,
    pub(crate) kept: Vec<Item>,
    pub(crate) removed: Vec<Item>,
    pub(crate) freed_bytes: u64,
}

#[derive(Serialize)]
pub(crate) struct Item {
    pub(crate) kind: &'static str,
    pub(crate) path: PathBuf,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) sha256: Option<Sha256>,
    pub(crate) bytes: u64,
    /// Why it was kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<String>,
}

struct Collector<'a> {
    writer: Writer<'a>,
    policy: Policy,
    kept_manifests: Vec<Manifest>,
    collected: Collected,
}

pub(crate) fn collect(store: &Store, policy: Policy, progress: &dyn Progress) -> Result<Collected> {
    let collected = Collected { dry_run: policy.dry_run, ..Collected::default() };
    if !store.is_marked()? {
        return Ok(collected);
    }
    let writer = if policy.dry_run { Writer::untouched(store, progress)? } else { Writer::open(store, progress)? };
    let mut collector = Collector { writer, policy, kept_manifests: Vec::new(), collected };
    collector.artifacts()?;
    collector.symbols()?;
    collector.downloads(Cache::Sources, "source")?;
    collector.downloads(Cache::Files, "extra-file")?;
    collector.downloads(Cache::Patches, "patch")?;
    collector.commits()?;
    collector.partial_downloads()?;
    collector.build_output(Cache::Builds, "target")?;
    collector.build_output(Cache::Logs, "log")?;
    if !collector.policy.dry_run {
        scratch::sweep(&collector.writer.staging())?;
    }
    Ok(collector.collected)
}

impl Collector<'_> {
    fn artifacts(&mut self) -> Result<()> {
        let store = self.writer.store.clone();
        let _lock = if self.policy.dry_run { None } else { Some(self.writer.lock_store()?) };
        let current = store.current()?;
        let ids = store.by_recency()?;
        let is_first_install = current.is_none() && store.path().join(FIRST_INSTALL).exists();
        if !ids.is_empty() && !is_first_install && !current.as_ref().is_some_and(|id| ids.contains(id)) {
            fail!(StoreDamaged, "{} has no current artifact, so nothing was removed", store.path().display());
        }
        let kept = retention::kept(&store, &ids, self.policy.keep)?;
        let mut unwanted = Vec::new();
        for id in &ids {
            match kept.get(id) {
                Some(reason) => self.artifact(id, Some((*reason).into()))?,
                None => unwanted.push(id),
            }
        }
        unwanted.chunks(claims_at_once()).try_for_each(|batch| self.unless_in_use(batch))
    }

    fn unless_in_use(&mut self, ids: &[&ArtifactId]) -> Result<()> {
        let paths: Vec<PathBuf> = ids.iter().map(|id| self.writer.store.artifact_path(id)).collect();
        // Claims come first: whatever started before them is then in the census.
        let claims = paths.iter().map(|path| usage::claim(path)).collect::<Result<Vec<_>>>()?;
        let census = Census::take()?;
        for ((id, path), claim) in ids.iter().zip(paths).zip(claims) {
            let reason = census.reason_to_keep(&path, claim.is_some())?;
            self.artifact(id, reason)?;
        }
        Ok(())
    }

    fn artifact(&mut self, id: &ArtifactId, reason: Option<String>) -> Result<()> {
        let path = self.writer.store.artifact_path(id);
        let record = self.writer.store.record(id).ok();
        let checksum = record.as_ref().map(|record| record.manifest.checksum());
        let is_kept = reason.is_some();
        self.decide("artifact", path, checksum, reason)?;
        if is_kept {
            self.kept_manifests.extend(record.map(|record| record.manifest));
        } else if !self.policy.dry_run {
            Journal::new(&self.writer, "gc").note(journal::REMOVE, record.as_ref());
        }
        Ok(())
    }

    /// What `update` or `--from` could go on from.
    fn partial_downloads(&mut self) -> Result<()> {
        for (_, path) in self.entries(Cache::Downloads)? {
            let age = std::fs::metadata(&path)
                .and_then(|found| found.modified())
                .map(|time| time.elapsed().unwrap_or_default());
            let is_recent = self.policy.keep > 0 && age.is_ok_and(|age| age < PARTIAL_DOWNLOAD_LIFE);
            let reason = (is_recent || Lock::is_held(&path)).then(|| "a download goes on from it".into());
            self.decide("download", path, None, reason)?;
        }
        Ok(())
    }

    /// The names and paths of what we put into a cache, newest first.
    fn entries(&self, cache: Cache) -> Result<Vec<(String, PathBuf)>> {
        let mut entries = Vec::new();
        for entry in if_found(fs_err::read_dir(cache.path(&self.writer.store)))?.into_iter().flatten() {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if let Some(found) = if_found(entry.metadata())?.filter(|_| cache.has_name(&name)) {
                entries.push((Reverse(found.modified().ok()), name, entry.path()));
            }
        }
        entries.sort();
        Ok(entries.into_iter().map(|(_, name, path)| (name, path)).collect())
    }

    fn downloads(&mut self, cache: Cache, kind: &'static str) -> Result<()> {
        for (name, path) in self.entries(cache)? {
            self.decide(kind, path, None, self.need_for(&name).map(Into::into))?;
        }
        Ok(())
    }

    fn symbols(&mut self) -> Result<()> {
        for (name, path) in self.entries(Cache::Symbols)? {
            let is_kept = self.collected.kept.iter().any(|item| item.path.ends_with(&name));
            // A build puts them here just before it publishes its artifact.
            let locks = files::entries(&self.writer.store.path().join(LOCKS))?;
            let is_building = !is_kept && locks.iter().any(|lock| Lock::is_held(lock));
            let reason = if is_building { "a build is running" } else { "its artifact is kept" };
            self.decide("symbols", path, None, (is_kept || is_building).then(|| reason.into()))?;
        }
        Ok(())
    }

    /// Each is a part of its source, which the report names.
    fn commits(&mut self) -> Result<()> {
        for (name, path) in self.entries(Cache::Commits)? {
            if name.split('.').next().and_then(|tree| self.need_for(tree)).is_none() {
                self.collected.freed_bytes += usage::disk_use(&path);
                self.remove(&path)?;
            }
        }
        Ok(())
    }

    fn build_output(&mut self, cache: Cache, kind: &'static str) -> Result<()> {
        let mut sdks_served = HashSet::new();
        for (name, path) in self.entries(cache)? {
            let sdk = name.split('@').next().unwrap_or_default();
            let lock_path = self.writer.build_lock_path(sdk);
            let lock = if self.policy.dry_run { None } else { Lock::try_take(&lock_path)? };
            let is_building = if self.policy.dry_run { Lock::is_held(&lock_path) } else { lock.is_none() };
            let is_reusable = cache == Cache::Builds && path.join(BUILD_INDEX).exists();
            let is_wanted = self.policy.keep > 0 && self.kept_manifests.iter().any(|kept| kept.name.as_str() == sdk);
            let reason = if is_building {
                Some("a build is running")
            } else if is_reusable && is_wanted && sdks_served.insert(sdk.to_owned()) {
                Some("the next build reuses it; --keep 0 removes it")
            } else {
                None
            };
            self.decide(kind, path, None, reason.map(Into::into))?;
        }
        Ok(())
    }

    fn need_for(&self, digest: &str) -> Option<&'static str> {
        let digest: Sha256 = digest.parse().ok()?;
        let mut inputs = self.kept_manifests.iter().filter_map(|manifest| Some(&manifest.build.as_ref()?.inputs));
        if inputs.any(|inputs| inputs.source_tree == digest || inputs.extra_files.contains(&digest)) {
            return Some("a kept artifact was built from it");
        }
        self.policy.pinned.contains(&digest).then_some("a pin of the project names it")
    }

    fn decide(
        &mut self,
        kind: &'static str,
        path: PathBuf,
        sha256: Option<Sha256>,
        reason: Option<String>,
    ) -> Result<()> {
        let item = Item { kind, bytes: usage::disk_use(&path), path, sha256, reason };
        if item.reason.is_some() {
            self.collected.kept.push(item);
            return Ok(());
        }
        self.remove(&item.path)?;
        self.collected.freed_bytes += item.bytes;
        self.collected.removed.push(item);
        Ok(())
    }

    fn remove(&self, path: &Path) -> Result<()> {
        if self.policy.dry_run { Ok(()) } else { self.writer.discard(path) }
    }
}

/// Each claim takes two descriptors. Half of what this process may open is left for all else.
fn claims_at_once() -> usize {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current.unwrap_or(u64::MAX);
    (limit / 4).saturating_sub(4).clamp(1, MOST_CLAIMS_AT_ONCE) as usize
}
