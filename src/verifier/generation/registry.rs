//! Shares verifications and generations between a host's threads.

use super::{Generation, GenerationId, Launch, Live};
use crate::{Expect, Lookup, Result, Sha256, Store, base::mutex::locked, verifier::Candidate};
use std::{
    collections::HashMap,
    hash::Hash,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, Weak},
};

/// The directory's inode and the manifest's digest.
type ArtifactKey = ((u64, u64), Sha256);

/// The live generations of one store. Keep one for the life of the host; there is no cap.
pub struct Registry {
    store: Store,
    artifacts: Shared<ArtifactKey, Candidate>,
    generations: Shared<(ArtifactKey, GenerationId, Option<PathBuf>), Live>,
}

impl Registry {
    /// A registry with no generations.
    pub fn new(store: Store) -> Self {
        Self { store, artifacts: Shared::default(), generations: Shared::default() }
    }

    /// Leases the generation for `launch` of the artifact that `expect` selects.
    ///
    /// Every call reads the store's pointer and checks the manifest. Files are hashed once for all
    /// the requests that overlap, and not again while a generation lives and they are unchanged.
    /// This blocks; under tokio, call it in `spawn_blocking`.
    ///
    /// It is [absent](Lookup::Absent) in the same cases as [`Store::verify`].
    ///
    /// # Errors
    ///
    /// Those of [`Store::verify`].
    pub fn acquire(&self, expect: &Expect, launch: &Launch) -> Result<Lookup<Generation>> {
        let Some(candidate) = self.store.select(expect)? else { return Ok(Lookup::Absent) };
        self.verify(Arc::new(candidate), expect, launch).map(Lookup::Verified)
    }

    /// `candidate` has passed `expect`.
    pub(crate) fn verify(&self, candidate: Arc<Candidate>, expect: &Expect, launch: &Launch) -> Result<Generation> {
        let key = (candidate.hold.inode, candidate.record.sha256);
        let artifact = self.artifacts.share(key, candidate).verify(expect.depth())?;
        let Generation { artifact, live, setting } = artifact.generation(launch);
        let live = self.generations.share((key, live.id, setting.home.clone()), live);
        Ok(Generation { artifact, live, setting })
    }

    /// The manifest digest of the artifact that [`acquire`](Self::acquire) would verify now, or `None` if it is absent.
    ///
    /// It hashes no file, so a host can call it often to notice a new or a revoked build.
    ///
    /// # Errors
    ///
    /// Those of `acquire` that concern the store and the manifest, such as [`Code::Revoked`](crate::Code::Revoked).
    pub fn peek(&self, expect: &Expect) -> Result<Option<Sha256>> {
        Ok(self.store.select(expect)?.map(|candidate| candidate.record.sha256))
    }

    pub(crate) fn store(&self) -> &Store {
        &self.store
    }

    /// The identities of the generations that this host still holds.
    pub fn live(&self) -> Vec<GenerationId> {
        self.generations
            .entries()
            .iter()
            .filter(|(_, live)| live.strong_count() > 0)
            .map(|((_, id, _), _)| *id)
            .collect()
    }
}

impl std::fmt::Debug for Registry {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Registry").field("store", &self.store).field("live", &self.live()).finish()
    }
}

/// Values that last as long as someone holds them. The mutex is never held over I/O.
struct Shared<K, V>(Mutex<HashMap<K, Weak<V>>>);

impl<K, V> Default for Shared<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V> Shared<K, V> {
    fn entries(&self) -> MutexGuard<'_, HashMap<K, Weak<V>>> {
        locked(&self.0)
    }

    /// The live value for `key`, which is `offered` unless there already is one.
    fn share(&self, key: K, offered: Arc<V>) -> Arc<V> {
        let mut map = self.entries();
        if let Some(live) = map.get(&key).and_then(Weak::upgrade) {
            return live;
        }
        if map.len() == map.capacity() {
            map.retain(|_, value| value.strong_count() > 0);
        }
        map.insert(key, Arc::downgrade(&offered));
        offered
    }
}
