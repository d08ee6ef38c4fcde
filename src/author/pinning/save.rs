//! Writes a pin and its patches into the project, or takes them out.
//!
//! A pin or a patch that gives way is first copied into the store, and named.

use super::place::{self, Placement};
use crate::{
    Result, Sha256,
    base::{error::if_found, names::RelativePath, progress::Progress, wording::list},
    project::{MANIFESTS, PATCHES, PinFile, Project, pin::Pin},
    source::patch::Patch,
    store::{Cache, Writer, write_atomically},
};
use std::{
    collections::{BTreeSet, HashSet},
    io::Write,
    path::{Path, PathBuf},
};

pub(crate) struct Saver<'a> {
    pub(crate) project: &'a Project,
    pub(crate) writer: &'a Writer<'a>,
    pub(crate) progress: &'a dyn Progress,
}

impl Saver<'_> {
    /// Gives the pin's path. `template` lends its comments. The files in `dropped` stay on disk.
    pub(super) fn save(
        &self,
        pin: &Pin,
        template: Option<&PinFile>,
        placement: &Placement,
        dropped: &[RelativePath],
    ) -> Result<PathBuf> {
        for (file, patch) in &placement.writes {
            let path = self.project.root().join(file);
            self.set_aside(&path, &patch.bytes)?;
            write(&path, &patch.bytes)?;
        }
        for other in &placement.others {
            self.keep_working(other, pin)?;
        }
        let path = self.replace_pin(pin, template, placement)?;
        self.remember_patches(pin)?;
        let moved: Vec<&PinFile> = placement.replaced.iter().filter(|old| old.pin.revision != pin.revision).collect();
        let mut outdated = self.unneeded(&moved)?;
        outdated.retain(|file| !dropped.contains(file));
        self.remove_patches(outdated)?;
        let left = self.unneeded(&placement.replaced.iter().collect::<Vec<_>>())?;
        if !left.is_empty() {
            self.progress.say(&format!("Out of the series now, and still on disk: {}", list(left)));
        }
        Ok(path)
    }

    /// Removes a pin, and the patches that no other pin needs. Gives those.
    pub(crate) fn unpin(&self, file: &PinFile, path: &Path) -> Result<BTreeSet<RelativePath>> {
        // If the other pins can't be read, that must show before anything is gone.
        self.project.pin_texts()?;
        self.remove(path)?;
        self.remove_patches(self.unneeded(&[file])?)
    }

    /// The files of pins that are gone, as far as no pin names them now. A pin with a typo in it counts too.
    fn unneeded(&self, gone: &[&PinFile]) -> Result<BTreeSet<RelativePath>> {
        let texts = self.project.pin_texts()?;
        let is_named = |file: &str| texts.iter().any(|text| memchr::memmem::find(text, file.as_bytes()).is_some());
        let needed: HashSet<RelativePath> = self
            .project
            .pins()?
            .iter()
            .flat_map(|file| file.pin.patch_files())
            .map(|entry| entry.file.clone())
            .collect();
        let files = gone.iter().flat_map(|old| old.pin.patch_files()).map(|entry| entry.file.clone());
        Ok(files
            .filter(|file| !needed.contains(file) && !is_named(file) && self.project.root().join(file).exists())
            .collect())
    }

    fn remove_patches(&self, mut files: BTreeSet<RelativePath>) -> Result<BTreeSet<RelativePath>> {
        // What lies elsewhere in the project was not put there by `pin`.
        files.retain(|file| file.parents().next() == Some(PATCHES));
        for file in &files {
            self.remove(&self.project.root().join(file))?;
            for folder in file.parents().skip(1).collect::<Vec<_>>().into_iter().rev() {
                _ = fs_err::remove_dir(self.project.root().join(folder));
            }
        }
        Ok(files)
    }

    fn replace_pin(&self, pin: &Pin, template: Option<&PinFile>, placement: &Placement) -> Result<PathBuf> {
        let path = self.path_for(pin, placement);
        let text = pin.render(template.map(|file| (&file.pin, file.text.as_str())));
        // A file that can't be read as a pin may stand at the path too.
        let old_paths: HashSet<&PathBuf> =
            placement.replaced.iter().filter_map(|file| file.path.as_ref()).chain([&path]).collect();
        for &old in &old_paths {
            let lives_on = template
                .is_some_and(|template| template.path.as_ref() == Some(old) && template.pin.revision == pin.revision);
            if !lives_on {
                self.set_aside(old, text.as_bytes())?;
            }
        }
        write(&path, text.as_bytes())?;
        for old in old_paths.into_iter().filter(|old| **old != path) {
            fs_err::remove_file(old)?;
        }
        Ok(path)
    }

    /// A pin keeps its file, unless that is named after a revision which it has left.
    fn path_for(&self, pin: &Pin, placement: &Placement) -> PathBuf {
        let is_named_after = |old: &PinFile, path: &Path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            [old.pin.label(), &old.pin.revision].iter().any(|revision| name.contains(&revision.as_file_name()))
        };
        let kept = placement.replaced.iter().find_map(|old| {
            old.path.clone().filter(|path| old.pin.revision == pin.revision || !is_named_after(old, path))
        });
        let named = |pin: &Pin| self.project.root().join(MANIFESTS).join(pin.file_name());
        // Two tags can give one name, as `a/b` and `a_b` do.
        let is_taken = placement.others.iter().any(|other| other.path == Some(named(pin)) && other.pin.tag != pin.tag);
        kept.unwrap_or_else(|| if is_taken { named(&Pin { tag: None, ..pin.clone() }) } else { named(pin) })
    }

    /// Mends another pin for what `new` takes from it: its tag, or a patch that they shared and that was edited.
    fn keep_working(&self, other: &PinFile, new: &Pin) -> Result<()> {
        let Some(old_path) = &other.path else { return Ok(()) };
        let mut pin = other.pin.clone();
        let mut path = old_path.clone();
        // A branch or a tag has moved on. Its old pin keeps answering to its commit.
        if new.tag.is_some() && pin.tag == new.tag && (pin.name == new.name || path.ends_with(new.file_name())) {
            pin.tag = None;
            if path.ends_with(new.file_name()) {
                path.set_file_name(pin.file_name());
            }
        }
        let folder = place::own_folder(&pin.name, pin.label());
        for entry in pin.patches.iter_mut().chain(&mut pin.lock.patch) {
            let is_taken = new.patch_files().any(|taken| taken.file == entry.file && taken.sha256 != entry.sha256);
            let Some(digest) = entry.sha256.filter(|_| is_taken) else { continue };
            let Some(patch) = self
                .project
                .committed_patch(&entry.file, digest)
                .or_else(|| self.remembered_patch(&entry.file, digest))
            else {
                self.progress.say(&format!(
                    "Warning: {} needs {} as it was before the edit",
                    other.pin.label(),
                    entry.file
                ));
                continue;
            };
            entry.file = format!("{folder}/{}", patch.name).parse()?;
            self.progress.say(&format!("{} keeps its patch as {}", other.pin.label(), entry.file));
            self.set_aside(&self.project.root().join(&entry.file), &patch.bytes)?;
            write(&self.project.root().join(&entry.file), &patch.bytes)?;
        }
        if pin != other.pin {
            write(&path, pin.render(Some((&other.pin, &other.text))).as_bytes())?;
        }
        if path != *old_path {
            fs_err::remove_file(old_path)?;
        }
        Ok(())
    }

    /// Keeps each patch by its digest, in case it is edited before it was ever committed.
    fn remember_patches(&self, pin: &Pin) -> Result<()> {
        let cache = self.writer.cache(Cache::Patches)?;
        for entry in pin.patch_files() {
            if let Some(copy) = entry.sha256.map(|digest| cache.join(digest.to_string())).filter(|copy| !copy.exists())
            {
                fs_err::copy(self.project.root().join(&entry.file), copy)?;
            }
        }
        Ok(())
    }

    fn remembered_patch(&self, file: &str, digest: Sha256) -> Option<Patch> {
        let bytes = std::fs::read(self.writer.cache(Cache::Patches).ok()?.join(digest.to_string())).ok()?;
        Patch::new(file.rsplit('/').next()?, &bytes).with_digest(digest)
    }

    fn remove(&self, path: &Path) -> Result<()> {
        self.keep_copy("Removing", path, &fs_err::read(path)?)?;
        Ok(fs_err::remove_file(path)?)
    }

    fn set_aside(&self, path: &Path, successor: &[u8]) -> Result<()> {
        match if_found(fs_err::read(path))?.filter(|bytes| bytes != successor) {
            Some(bytes) => self.keep_copy("Replacing", path, &bytes),
            None => Ok(()),
        }
    }

    fn keep_copy(&self, verb: &str, path: &Path, bytes: &[u8]) -> Result<()> {
        let copy = self.writer.keep_replaced(&path.file_name().unwrap_or_default().to_string_lossy(), bytes)?;
        let shown = path.strip_prefix(self.project.root()).unwrap_or(path);
        self.progress.say(&format!("{verb} {}; the old one is kept as {}", shown.display(), copy.display()));
        Ok(())
    }
}

fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    write_atomically(path, |file| Ok(file.write_all(bytes)?))
}
