//! Which builds have served a home, and which have failed on it. A host that restarts falls back by this.
//!
//! It is a hint. Whatever it names is verified like any other build, and losing it loses only the fallback.

use crate::{
    Result,
    base::{draft::Draft, mutex::locked, supervisor::unique_digits},
    verifier::{generation::home::NOTES, store::ArtifactId},
};
use serde::{Deserialize, Serialize};
use std::{
    fs,
    path::{Path, PathBuf},
    sync::Mutex,
};

const FILE: &str = "served.json";
const KEPT: usize = 4;

/// Both lists begin with the most recent.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Served {
    served: Vec<ArtifactId>,
    failed: Vec<ArtifactId>,
}

pub(super) enum Outcome {
    Listened,
    Failed,
    /// It has lived long enough to make up for earlier failures.
    Settled,
}

fn path_in(home: &Path) -> PathBuf {
    home.join(NOTES).join(FILE)
}

impl Served {
    pub(super) fn read(home: &Path) -> Self {
        fs::read(path_in(home)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
    }

    pub(super) fn has_failed(&self, id: &ArtifactId) -> bool {
        self.failed.contains(id)
    }

    /// The best first. One that has failed comes last, since the cause may not have been its own.
    pub(super) fn fallbacks(&self) -> Vec<ArtifactId> {
        let mut ids = self.served.clone();
        ids.sort_by_key(|id| self.has_failed(id));
        ids
    }

    pub(super) fn note(home: &Path, id: &ArtifactId, outcome: Outcome) {
        static WRITING: Mutex<()> = Mutex::new(());
        let _writing = locked(&WRITING);
        let before = Self::read(home);
        let mut after = before.clone();
        let put_first = |ids: &mut Vec<ArtifactId>| {
            ids.retain(|other| other != id);
            ids.insert(0, id.clone());
            ids.truncate(KEPT);
        };
        match outcome {
            Outcome::Listened => put_first(&mut after.served),
            Outcome::Failed => put_first(&mut after.failed),
            Outcome::Settled => after.failed.retain(|other| other != id),
        }
        if after != before {
            _ = after.write(home);
        }
    }

    fn write(&self, home: &Path) -> Result<()> {
        let path = path_in(home);
        _ = fs::create_dir(home.join(NOTES));
        let mut draft = Draft::create(path.with_extension(unique_digits()))?;
        serde_json::to_writer(&mut draft, self).map_err(std::io::Error::from)?;
        draft.commit(&path)
    }
}
