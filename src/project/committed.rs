//! The project as git last committed it, where it is in a repository.

use super::{MANIFESTS, PinFile, Project, Recipe};
use crate::{Sha256, outside::process, source::patch::Patch};
use std::process::Command;

impl Project {
    fn ask_git(&self, args: &[&str]) -> Option<Vec<u8>> {
        process::stdout_of(Command::new("git").current_dir(&self.root).args(args), b"", "git").ok()
    }

    fn committed_file(&self, path: &str) -> Option<Vec<u8>> {
        self.ask_git(&["cat-file", "blob", &format!("HEAD:./{path}")])
    }

    /// The patch at `path`, if it was committed with that digest.
    pub(crate) fn committed_patch(&self, path: &str, digest: Sha256) -> Option<Patch> {
        Patch::new(path.rsplit('/').next()?, &self.committed_file(path)?).with_digest(digest)
    }

    /// A pin that has since been replaced, with its patches.
    pub(crate) fn committed_recipe(&self, wanted: &str) -> Option<Recipe> {
        let listed =
            String::from_utf8(self.ask_git(&["ls-tree", "-z", "--name-only", "HEAD", &format!("{MANIFESTS}/")])?)
                .ok()?;
        let read = |path: &str| PinFile::parse(&self.committed_file(path)?, Some(self.root.join(path))).ok();
        let file = listed.split_terminator('\0').filter_map(read).find(|file| file.pin.is_named(wanted))?;
        let patches = file.pin.patch_files().map(|entry| self.committed_patch(&entry.file, entry.sha256?));
        Some(Recipe { patches: patches.collect::<Option<_>>()?, file })
    }
}
