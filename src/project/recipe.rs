//! A pin together with its patches, which is all that it takes to make the tree that is built.

use super::{PinFile, pin::Pin};
use crate::{
    Code, Error, Result, Sha256,
    base::names::Name,
    source::{
        lockfile::LockfilePath,
        patch::{self, Patch},
        tree::Tree,
    },
};

pub(crate) struct Recipe {
    pub(crate) file: PinFile,
    /// The series, and then the lockfile's patch if there is one. Each has its pinned digest.
    pub(crate) patches: Vec<Patch>,
}

impl Recipe {
    pub(crate) fn pin(&self) -> &Pin {
        &self.file.pin
    }

    pub(crate) fn for_target(&self, target: Option<&Name>) -> Self {
        Self {
            file: PinFile { pin: self.pin().for_target(target), ..self.file.clone() },
            patches: self.patches.clone(),
        }
    }

    pub(crate) fn series(&self) -> &[Patch] {
        &self.patches[..self.pin().patches.len()]
    }

    pub(crate) fn lockfile_patch(&self) -> Option<&Patch> {
        self.patches.get(self.pin().patches.len())
    }

    /// Replays what the pin recorded, and checks each digest on the way.
    pub(crate) fn patched_tree(&self, upstream: &Tree) -> Result<Tree> {
        let pin = self.pin();
        let check = |thing: &str, expected: Sha256, found: Sha256| {
            if expected != found {
                return Err(pin.outdated(Error::mismatch(Code::TreeMismatch, thing, expected, found)));
            }
            Ok(())
        };
        let lockfile = LockfilePath::of(pin.build.workspace())?;
        let patched = patch::apply_series(upstream, self.series())?;
        check("SHA-256 of Cargo.lock before its repair", pin.lock.before, Sha256::of(lockfile.read(&patched)?))?;
        let tree = patch::apply_series(&lockfile.repaired(&patched, &pin.lock.raises)?, self.lockfile_patch())?;
        check("SHA-256 of the repaired Cargo.lock", pin.lock.after, Sha256::of(lockfile.read(&tree)?))?;
        check("the digest of the patched tree", pin.patched.tree, tree.digest())?;
        Ok(tree)
    }
}
