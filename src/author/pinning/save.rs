//! Writes a pin and its patches into the project.
//!
//! A pin or a patch that it replaces with other work is first copied into the store, and named.

use super::place::Placement;
use crate::{
    Result,
    base::{error::if_found, progress::Progress, wording::list},
    project::{MANIFESTS, PinFile, Project, pin::Pin},
    store::{Writer, write_atomically},
};
use std::{
    collections::HashSet,
    io::Write,
    path::{Path, PathBuf},
};

pub(super) struct Saver<'a> {
    pub(super) project: &'a Project,
    pub(super) writer: &'a Writer<'a>,
    pub(super) progress: &'a dyn Progress,
}

impl Saver<'_> {
    /// Gives the pin's path. `template` lends its comments.
    pub(super) fn save(&self, pin: &Pin, template: Option<&PinFile>, placement: &Placement) -> Result<PathBuf> {
        for (file, patch) in &placement.writes {
            let path = self.project.root().join(file);
            self.set_aside(&path, &patch.bytes)?;
            write(&path, &patch.bytes)?;
        }
        self.name_dropped_patches(pin, &placement.replaced);
        let path = self.replace_pin(pin, template, &placement.replaced)?;
        take_over_tag(pin, &placement.others)?;
        Ok(path)
    }

    fn name_dropped_patches(&self, pin: &Pin, replaced: &[PinFile]) {
        let kept: HashSet<_> = pin.patch_files().map(|entry| &entry.file).collect();
        let earlier = replaced.iter().flat_map(|old| old.pin.patch_files()).map(|entry| &entry.file);
        let dropped: Vec<_> = earlier.filter(|file| !kept.contains(file)).collect();
        if !dropped.is_empty() {
            self.progress.say(&format!("Out of the series now, and still on disk: {}", list(dropped)));
        }
    }

    fn replace_pin(&self, pin: &Pin, template: Option<&PinFile>, replaced: &[PinFile]) -> Result<PathBuf> {
        let path = self.project.root().join(MANIFESTS).join(pin.file_name());
        let text = pin.render(template.map(|file| (&file.pin, file.text.as_str())));
        // A file that can't be read as a pin may stand at the path too.
        let old_paths: HashSet<&PathBuf> =
            replaced.iter().filter_map(|file| file.path.as_ref()).chain([&path]).collect();
        for &old in &old_paths {
            let lives_on = template.is_some_and(|template| template.path.as_ref() == Some(old));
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

    fn set_aside(&self, path: &Path, successor: &[u8]) -> Result<()> {
        if let Some(bytes) = if_found(fs_err::read(path))?.filter(|bytes| bytes != successor) {
            let copy = self.writer.keep_replaced(&path.file_name().unwrap_or_default().to_string_lossy(), &bytes)?;
            let shown = path.strip_prefix(self.project.root()).unwrap_or(path);
            self.progress.say(&format!("Replacing {}; the old one is kept as {}", shown.display(), copy.display()));
        }
        Ok(())
    }
}

/// A branch or a tag has moved on. Its old pin keeps answering to its commit.
fn take_over_tag(pin: &Pin, others: &[PinFile]) -> Result<()> {
    let has_same_tag = |old: &&PinFile| pin.tag.is_some() && old.pin.name == pin.name && old.pin.tag == pin.tag;
    for old in others.iter().filter(has_same_tag) {
        if let Some(path) = &old.path {
            let untagged = Pin { tag: None, ..old.pin.clone() };
            write(path, untagged.render(Some((&old.pin, &old.text))).as_bytes())?;
        }
    }
    Ok(())
}

fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    write_atomically(path, |file| Ok(file.write_all(bytes)?))
}
