//! Adds signatures to an installed artifact. Those already there stay, so that hosts with an older key keep working.

use super::{
    Sound, Staged, Writer,
    journal::{self, Journal},
    mend::{Folder, is_ours},
};
use crate::{
    Result, Store,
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

/// Those that an installed artifact has.
pub(crate) fn of(store: &Store, id: &ArtifactId) -> Vec<Signature> {
    slots(&store.artifact_path(id)).into_iter().filter_map(|slot| slot.signature).collect()
}

pub(crate) fn add(writer: &Writer, journal: &Journal, artifact: &Sound, signatures: &[Vec<u8>]) -> Result<()> {
    let present = slots(&artifact.directory);
    if signatures.iter().filter_map(|text| signature::decode(text)).all(|signature| holds(&present, signature)) {
        return Ok(());
    }
    let staged = Staged::new(writer.scratch()?)?;
    staged.write_signatures(signatures)?;
    let _lock = writer.lock_store()?;
    move_in(staged.path(), &artifact.directory)?;
    journal.note(journal::VOUCH, Some(&artifact.record));
    Ok(())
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
