//! Adds signatures to an installed artifact. Those already there stay, so that hosts with an older key keep working.

use super::{
    Staged, Writer, journal,
    mend::{Folder, is_ours},
};
use crate::{
    Artifact, Result, Store,
    base::files::{remove_tree, set_mode, sync},
    verifier::{
        listing,
        signature::{self, MAX_SIGNATURE_BYTES},
        store::ArtifactId,
    },
};
use ed25519_dalek::Signature;
use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

/// One of the names that a signature can have.
struct Slot {
    path: PathBuf,
    /// `None` if there is no such file, or nothing that could count.
    signature: Option<Signature>,
}

fn slots(directory: &Path) -> Vec<Slot> {
    let read = |name: &str| {
        std::fs::symlink_metadata(directory.join(name)).ok().filter(is_ours)?;
        signature::decode(&listing::read_small(directory, name, MAX_SIGNATURE_BYTES).ok()??)
    };
    signature::file_names().map(|name| Slot { signature: read(&name), path: directory.join(name) }).collect()
}

fn holds(slots: &[Slot], signature: Signature) -> bool {
    slots.iter().any(|slot| slot.signature == Some(signature))
}

impl Store {
    pub(crate) fn has_signatures(&self, id: &ArtifactId, wanted: &[Vec<u8>]) -> bool {
        let present = slots(&self.artifact_path(id));
        wanted.iter().filter_map(|text| signature::decode(text)).all(|signature| holds(&present, signature))
    }
}

impl Writer<'_> {
    pub(crate) fn add_signatures(&self, artifact: &Artifact, signatures: &[Vec<u8>]) -> Result<()> {
        if self.store.has_signatures(&ArtifactId::of(artifact.record()), signatures) {
            return Ok(());
        }
        let staged = Staged::new(self.scratch()?)?;
        staged.write_signatures(signatures)?;
        let _lock = self.lock_store()?;
        move_in(staged.path(), artifact.path())?;
        self.note(journal::VOUCH, Some(artifact.record()));
        Ok(())
    }
}

/// Takes every signature out of `staged`, and puts those that `target` lacks there.
pub(super) fn move_in(staged: &Path, target: &Path) -> Result<()> {
    let mut folder = Folder::at(target)?;
    let present = slots(target);
    for slot in &present {
        if slot.signature.is_none() {
            folder.remove(&slot.path)?;
        } else if fs_err::symlink_metadata(&slot.path)?.mode() & 0o7777 != 0o444 {
            set_mode(&slot.path, 0o444)?;
        }
    }
    let offered = slots(staged);
    let free = present.iter().filter(|slot| slot.signature.is_none());
    // With every name taken, a signature that this release lacks gives way.
    let displaced = present.iter().filter(|slot| slot.signature.is_some_and(|old| !holds(&offered, old)));
    let missing = offered.iter().filter(|slot| slot.signature.is_some_and(|new| !holds(&present, new)));
    for (new, place) in missing.zip(free.chain(displaced)) {
        sync(&new.path)?;
        folder.open()?;
        fs_err::rename(&new.path, &place.path)?;
    }
    offered.iter().try_for_each(|slot| remove_tree(&slot.path))?;
    folder.close()
}
