//! One reading of a repository: hands tough the files that it asks for, and reads the index.

use super::{
    INDEX, METADATA, TIMESTAMP, Target,
    client::{Location, MAX_LIST_BYTES, MAX_SMALL_BYTES, Published, Versions},
    index::Index,
    roles,
};
use crate::{Code, Error, Result, Sha256, base::error::fail, outside::download::Sought, verifier::roots::Root};
use reqwest::Url;
use std::{collections::BTreeMap, sync::mpsc, thread};
use tough::{ExpirationEnforcement, RepositoryLoader, TransportError, TransportErrorKind, TransportStream};

fn refusal(error: &tough::error::Error) -> Error {
    use tough::error::Error::*;
    let code = match error {
        ExpiredMetadata { .. } | SystemTimeSteppedBackward { .. } => Code::MetadataExpired,
        OlderMetadata { .. } | OlderSnapshotInTimestamp { .. } | SnapshotRoleRollback { .. } => Code::MetadataReplayed,
        DatastoreCreate { source, .. } if source.kind() == std::io::ErrorKind::StorageFull => Code::DiskFull,
        DatastoreCreate { .. } | DatastoreOpen { .. } | DatastoreRemove { .. } => Code::Io,
        _ => Code::MetadataInvalid,
    };
    Error::new(code, error.to_string().replace("file:///", ""))
}

/// One reading of a repository.
pub(super) struct Session<'a> {
    location: &'a Location<'a>,
    known: BTreeMap<String, String>,
    pub(super) used: BTreeMap<String, String>,
    /// The roots that were served, by the versions in their names.
    pub(super) roots: BTreeMap<u64, String>,
    /// Why the last file could not be fetched, in our words.
    failure: Option<Error>,
}

type Answer = Result<String, TransportErrorKind>;

impl<'a> Session<'a> {
    pub(super) fn new(location: &'a Location<'a>, known: BTreeMap<String, String>) -> Self {
        Self { location, known, used: BTreeMap::new(), roots: BTreeMap::new(), failure: None }
    }

    fn fetch_versioned(&mut self, path: &str) -> Result<String> {
        let text = self.known.remove(path).map_or_else(|| self.location.fetch(path, MAX_LIST_BYTES)?.required(), Ok)?;
        self.used.insert(path.into(), text.clone());
        Ok(text)
    }

    fn answer(&mut self, name: &str) -> Answer {
        let path = format!("{METADATA}/{name}");
        let fetched = if name == TIMESTAMP {
            self.known.remove(&path).map_or_else(|| self.location.fetch(&path, MAX_SMALL_BYTES)?.required(), Ok)
        } else if let Some(version) = name.strip_suffix(".root.json").and_then(|version| version.parse().ok()) {
            match self.location.root(version) {
                Ok(Sought::Missing(_)) => return Err(TransportErrorKind::FileNotFound),
                fetched => {
                    fetched.and_then(Sought::required).inspect(|text| _ = self.roots.insert(version, text.clone()))
                }
            }
        } else {
            self.fetch_versioned(&path)
        };
        fetched.map_err(|error| self.failure = Some(error)).map_err(|()| TransportErrorKind::Other)
    }

    /// tough is async and our downloads block, so it runs on a thread of its own and asks this one for each file.
    pub(super) fn run_tough(
        &mut self,
        root: &str,
        datastore: &std::path::Path,
        expiry: ExpirationEnforcement,
    ) -> Result<tough::Repository> {
        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        let (requests, asked) = mpsc::channel();
        let base = Url::parse("file:///").expect("it is a URL");
        let loader = RepositoryLoader::new(&root, base.clone(), base)
            .transport(Asker(requests))
            .datastore(datastore)
            .expiration_enforcement(expiry);
        thread::scope(|scope| {
            let loading = thread::Builder::new()
                .spawn_scoped(scope, || runtime.block_on(loader.load()).map_err(|error| refusal(&error)))?;
            while !loading.is_finished() {
                if let Ok((name, reply)) = asked.recv_timeout(std::time::Duration::from_millis(1)) {
                    _ = reply.send(self.answer(&name));
                }
            }
            let panicked = |_| Error::new(Code::Io, "the metadata's reader could not start its threads");
            let loaded = loading.join().map_err(panicked)?;
            loaded.map_err(|refusal| self.failure.take().unwrap_or(refusal))
        })
    }

    pub(super) fn read_index(&mut self, repository: &tough::Repository) -> Result<Published> {
        let mut files = BTreeMap::new();
        for (name, target) in repository.all_targets() {
            let Ok(digest) = <[u8; 32]>::try_from(&target.hashes.sha256[..]) else {
                fail!(MetadataInvalid, "a target's digest is no SHA-256")
            };
            files.insert(name.raw().to_owned(), Target { sha256: digest.into(), length: target.length });
        }
        let Some(file) = files.get(INDEX) else {
            fail!(MetadataInvalid, "it has no {INDEX}, so `repo init` did not make it")
        };
        let text = self.fetch_versioned(&file.path(INDEX))?;
        if Sha256::of(&text) != file.sha256 {
            return Err(Error::mismatch(
                Code::MetadataInvalid,
                format!("SHA-256 of {INDEX}"),
                file.sha256,
                Sha256::of(&text),
            ));
        }
        let version = repository.root().signed.version.get();
        let Some(root) = serde_json::to_string(repository.root()).ok().and_then(|text| Root::parse(&text)) else {
            fail!(MetadataInvalid, "its root lacks a role")
        };
        let root_expires = repository.root().signed.expires;
        let snapshot = &repository.snapshot().signed;
        let timestamp = &repository.timestamp().signed;
        let lists_expire = snapshot.expires.min(repository.targets().signed.expires);
        Ok(Published {
            index: Index::parse(&text)?,
            expires: timestamp.expires.min(lists_expire).min(root_expires),
            root_expires,
            lists_signers: roles::signers(repository.snapshot(), &root.release_keys),
            timestamp_signers: roles::signers(repository.timestamp(), &root.timestamp_keys),
            versions: Versions { root: version, snapshot: snapshot.version.get(), timestamp: timestamp.version.get() },
            root,
            files,
            lists_expire,
            snapshot_entry: serde_json::json!(timestamp.meta.get("snapshot.json")),
        })
    }
}

#[derive(Clone, Debug)]
struct Asker(mpsc::Sender<(String, mpsc::Sender<Answer>)>);

#[tough::async_trait]
impl tough::Transport for Asker {
    async fn fetch(&self, url: Url) -> Result<TransportStream, TransportError> {
        let (reply, replied) = mpsc::channel();
        _ = self.0.send((url.path().trim_start_matches('/').to_owned(), reply));
        let answer = replied.recv().unwrap_or(Err(TransportErrorKind::Other));
        // A failure goes into the stream: tough would take one from here to mean that there is no newer root.
        let item = answer.map(tough::Bytes::from).map_err(|kind| TransportError::new(kind, &url));
        Ok(Box::pin(futures_util::stream::iter([item])))
    }
}
