//! The bundles and deltas that a command has made. They outlast a try, so that a loser neither makes nor sends them twice.

use super::{Target, place::Place};
use crate::{
    Result, Sha256,
    base::{digest, error::fail},
};
use std::{
    collections::{BTreeMap, HashMap},
    io::{BufWriter, Write},
    path::{Path, PathBuf},
    time::SystemTime,
};

/// What a file is made from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Recipe {
    Bundle { manifest: Sha256 },
    Delta { base: Sha256, manifest: Sha256 },
}

#[derive(Default)]
pub(super) struct Staging {
    /// `None` for one that was not worth keeping.
    made: HashMap<Recipe, Option<Target>>,
    /// By the content's digest.
    local: HashMap<Sha256, PathBuf>,
    /// By their paths in the repository.
    uploaded: HashMap<String, SystemTime>,
    /// The version and the paths of the lists that the last try wrote.
    pub(super) unconfirmed: Option<(u64, Vec<String>)>,
}

impl Staging {
    pub(super) fn made(&self, recipe: Recipe) -> Option<Option<Target>> {
        self.made.get(&recipe).copied()
    }

    /// `fill` writes the file, and `check` then sees it at a path. It is kept only if that says so.
    pub(super) fn make(
        &mut self,
        place: &dyn Place,
        recipe: Recipe,
        fill: impl FnOnce(&mut BufWriter<fs_err::File>) -> Result<()>,
        check: impl FnOnce(&Path) -> Result<bool>,
    ) -> Result<Option<Target>> {
        if let Some(made) = self.made(recipe) {
            return Ok(made);
        }
        let path = place.work_folder()?.join(format!("made-{}", self.made.len()));
        let mut writer = BufWriter::with_capacity(1 << 20, fs_err::File::create(&path)?);
        fill(&mut writer)?;
        writer.flush()?;
        let mut made = None;
        if check(&path)? {
            let written = std::fs::File::open(&path)?;
            let target = Target { sha256: digest::sha256_of_file(&written)?, length: written.metadata()?.len() };
            self.local.insert(target.sha256, path);
            made = Some(target);
        }
        self.made.insert(recipe, made);
        Ok(made)
    }

    /// Where a file that this command has made lies.
    pub(super) fn local(&self, target: Target) -> Option<&PathBuf> {
        self.local.get(&target.sha256)
    }

    /// Whether there was any to upload.
    pub(super) fn upload(&mut self, place: &dyn Place, files: &BTreeMap<String, Target>) -> Result<bool> {
        let mut has_uploaded = false;
        for (name, target) in files {
            let Some(file) = self.local.get(&target.sha256) else { continue };
            let path = target.path(name);
            match self.uploaded.get(&path).map(|time| time.elapsed().unwrap_or_default()) {
                Some(age) if !place.patience().is_zero() && age > place.patience() / 2 => {
                    fail!(Network, "this command has taken so long that `repo prune` may have removed its uploads")
                }
                Some(_) => continue,
                None => place.upload(&path, file)?,
            }
            self.uploaded.insert(path, SystemTime::now());
            has_uploaded = true;
        }
        Ok(has_uploaded)
    }
}
