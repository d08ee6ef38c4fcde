//! What a store holds. It reads manifests and hashes nothing, and it works on a read-only store.

use super::{
    Revocations,
    journal::{self, Event},
    usage,
    usage::{Census, User},
};
use crate::{
    Result, Sha256, Store,
    base::{error::if_found, names::Revision},
    verifier::{
        Record,
        store::{ArtifactId, CACHE},
    },
};
use jiff::Timestamp;
use serde::Serialize;
use std::{
    collections::{BTreeSet, HashMap},
    os::unix::fs::MetadataExt,
    path::PathBuf,
};

#[derive(Serialize)]
pub(crate) struct Status {
    pub(crate) store: PathBuf,
    /// The current artifact's checksum.
    pub(crate) current: Option<Sha256>,
    pub(crate) artifacts: Vec<Installed>,
    pub(crate) artifact_bytes: u64,
    pub(crate) cache_bytes: u64,
}

#[derive(Serialize)]
pub(crate) struct Installed {
    pub(crate) id: ArtifactId,
    pub(crate) path: PathBuf,
    /// `None` where the manifest can't be read.
    #[serde(flatten)]
    pub(crate) recorded: Option<Recorded>,
    pub(crate) current: bool,
    pub(crate) revoked: bool,
    /// The latest release that it came as.
    pub(crate) release: Option<u64>,
    /// The keys whose signatures were checked when it was installed.
    pub(crate) signed_by: BTreeSet<Sha256>,
    pub(crate) installed: Option<Timestamp>,
    pub(crate) in_use: bool,
    pub(crate) users: Vec<User>,
    pub(crate) bytes: u64,
}

#[derive(Serialize)]
pub(crate) struct Recorded {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) tag: Option<Revision>,
    pub(crate) sdk_rev: Revision,
    pub(crate) target: String,
    pub(crate) sha256: Sha256,
    pub(crate) manifest_sha256: Sha256,
    pub(crate) capabilities: Vec<String>,
}

pub(crate) fn status(store: &Store) -> Result<Status> {
    let store = Store::new(if_found(fs_err::canonicalize(store.path()))?.unwrap_or_else(|| store.path().to_owned()));
    store.check_format()?;
    let current = store.current().unwrap_or_default();
    let revocations = Revocations::read(&store)?;
    let census = Census::take()?;
    let mut histories: HashMap<Option<Sha256>, Vec<Event>> = HashMap::new();
    for event in journal::events(&store)? {
        let history = histories.entry(event.manifest_sha256).or_default();
        if event.action == journal::REMOVE { history.clear() } else { history.push(event) }
    }
    let mut artifacts = Vec::new();
    for id in store.by_recency()? {
        let path = store.artifact_path(&id);
        let users = census.users(&path);
        let recorded = store.record(&id).ok().map(|Record { manifest, sha256 }| Recorded {
            name: manifest.name.to_string(),
            version: manifest.version.clone(),
            tag: manifest.tag.clone(),
            sdk_rev: manifest.revision.clone(),
            target: manifest.target.clone(),
            sha256: manifest.checksum(),
            manifest_sha256: sha256,
            capabilities: manifest.capabilities,
        });
        let in_use = !users.is_empty() || usage::claim(&path)?.is_none();
        let digest = recorded.as_ref().map(|recorded| recorded.manifest_sha256);
        let history = histories.remove(&digest).unwrap_or_default();
        // A store of 0.1.0 has no journal.
        let made = || Timestamp::from_second(std::fs::metadata(&path).ok()?.mtime()).ok();
        artifacts.push(Installed {
            revoked: revocations.find(&id).is_some(),
            release: history.iter().filter_map(|event| event.cause.release).next_back(),
            signed_by: history.iter().flat_map(|event| &event.cause.signed_by).copied().collect(),
            installed: history
                .iter()
                .find(|event| event.action == journal::INSTALL)
                .map(|event| event.time)
                .or_else(made),
            current: current.as_ref() == Some(&id),
            id,
            recorded,
            in_use,
            users,
            bytes: usage::disk_use(&path),
            path,
        });
    }
    Ok(Status {
        current: artifacts
            .iter()
            .find(|artifact| artifact.current)
            .and_then(|artifact| Some(artifact.recorded.as_ref()?.sha256)),
        artifact_bytes: artifacts.iter().map(|artifact| artifact.bytes).sum(),
        cache_bytes: usage::disk_use(&store.path().join(CACHE)),
        store: store.path().to_owned(),
        artifacts,
    })
}
