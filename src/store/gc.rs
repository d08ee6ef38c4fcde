//! Removes what nothing needs, and says why the rest stays. It never looks at a home.

use super::{Cache, Writer, usage, usage::Census};
use crate::{
    Result, Sha256,
    base::{
        error::{fail, if_found},
        files::{remove_tree, set_mode},
        lock::Lock,
        scratch,
        wording::list,
    },
    verifier::{
        manifest::Manifest,
        store::{ArtifactId, FIRST_INSTALL, History, STAGING},
    },
};
use serde::Serialize;
use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

/// Each claim takes two descriptors, and macOS gives a process 256.
const CLAIMS_AT_ONCE: usize = 64;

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
    writer: &'a Writer<'a>,
    policy: Policy,
    kept_manifests: Vec<Manifest>,
    collected: Collected,
}

pub(crate) fn collect(writer: &Writer, policy: Policy) -> Result<Collected> {
    let collected = Collected { dry_run: policy.dry_run, ..Collected::default() };
    let mut collector = Collector { writer, policy, kept_manifests: Vec::new(), collected };
    collector.artifacts()?;
    for cache in Cache::ALL {
        collector.cache(cache)?;
    }
    scratch::sweep(&writer.store.path().join(STAGING))?;
    Ok(collector.collected)
}

impl Collector<'_> {
    fn artifacts(&mut self) -> Result<()> {
        let store = &self.writer.store;
        let _lock = self.writer.lock_store()?;
        let current = store.current()?;
        let history = History::read(store)?;
        let ids = store.by_recency()?;
        let is_first_install = current.is_none() && store.path().join(FIRST_INSTALL).exists();
        if !ids.is_empty() && !is_first_install && !current.as_ref().is_some_and(|id| ids.contains(id)) {
            fail!(StoreDamaged, "{} has no current artifact, so nothing was removed", store.path().display());
        }
        let once_current = ids.iter().filter(|id| history.age(id).is_some()).count();
        let (recent, older) = ids.split_at(once_current.min(self.policy.keep.saturating_add(1)));
        for id in recent {
            self.artifact(id, Some(if current.as_ref() == Some(id) { "current" } else { "recently current" }.into()))?;
        }
        for batch in older.chunks(CLAIMS_AT_ONCE) {
            // Claims come first: whatever started before them is then in the census.
            let claims = batch.iter().map(|id| usage::claim(&store.artifact_path(id))).collect::<Result<Vec<_>>>()?;
            let census = Census::take()?;
            for (id, claim) in batch.iter().zip(claims) {
                let path = store.artifact_path(id);
                let users = census.users(&path);
                let reason = if !users.is_empty() {
                    Some(format!("in use by pid {}", list(users.iter().map(|user| user.pid))))
                } else if claim.is_none() || usage::has_open_executable(&path) {
                    Some("in use by another process".into())
                } else {
                    None
                };
                self.artifact(id, reason)?;
            }
        }
        Ok(())
    }

    fn artifact(&mut self, id: &ArtifactId, reason: Option<String>) -> Result<()> {
        let path = self.writer.store.artifact_path(id);
        let manifest = self.writer.store.record(id).ok().map(|record| record.manifest);
        let checksum = manifest.as_ref().map(Manifest::checksum);
        if reason.is_some() {
            self.kept_manifests.extend(manifest);
        }
        self.decide("artifact", path, checksum, reason)
    }

    fn cache(&mut self, cache: Cache) -> Result<()> {
        let mut entries = Vec::new();
        for entry in if_found(fs_err::read_dir(cache.path(&self.writer.store)))?.into_iter().flatten() {
            let entry = entry?;
            if let Some(found) = if_found(entry.metadata())? {
                entries.push((std::cmp::Reverse(found.modified().ok()), entry.path()));
            }
        }
        entries.sort();
        let mut sdks_served = HashSet::new();
        for (_, path) in entries {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            if cache == Cache::Commits {
                // It is a part of its source, which the report names.
                let is_needed = name.split('.').next().and_then(|tree| self.need_for(tree.parse().ok()?)).is_some();
                if !is_needed && !self.policy.dry_run {
                    self.discard(&path)?;
                }
                continue;
            }
            if let Cache::Sources | Cache::Files = cache {
                let reason = name.parse().ok().and_then(|digest| self.need_for(digest));
                self.decide(
                    if cache == Cache::Sources { "source" } else { "extra-file" },
                    path,
                    None,
                    reason.map(Into::into),
                )?;
                continue;
            }
            // Both are named `<sdk>@<more>`.
            let sdk = name.split('@').next().unwrap_or_default().to_owned();
            let lock = Lock::try_take(&self.writer.build_lock_path(&sdk))?;
            let is_wanted = cache == Cache::Builds
                && path.join(super::BUILD_INDEX).exists()
                && self.policy.keep > 0
                && self.kept_manifests.iter().any(|kept| *kept.name == sdk);
            let reason = match lock {
                None => Some("a build is running"),
                Some(_) => {
                    (is_wanted && sdks_served.insert(sdk)).then_some("the next build reuses it; --keep 0 removes it")
                }
            };
            self.decide(if cache == Cache::Builds { "target" } else { "log" }, path, None, reason.map(Into::into))?;
        }
        Ok(())
    }

    fn need_for(&self, digest: Sha256) -> Option<&'static str> {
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
        if !self.policy.dry_run {
            self.discard(&item.path)?;
        }
        self.collected.freed_bytes += item.bytes;
        self.collected.removed.push(item);
        Ok(())
    }

    /// A directory leaves in one rename, which needs no free space, and is deleted by the sweep.
    fn discard(&self, path: &Path) -> Result<()> {
        if !if_found(fs_err::symlink_metadata(path))?.is_some_and(|found| found.is_dir()) {
            return Ok(remove_tree(path)?);
        }
        set_mode(path, 0o755)?;
        Ok(fs_err::rename(path, scratch::debris_path(&self.writer.store.path().join(STAGING))?)?)
    }
}
