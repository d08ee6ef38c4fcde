//! Writes a pin and its patches into the project.
//!
//! It changes no file that another pin needs. A pin or a patch that it replaces with other work is
//! first copied into the store, and named.

use super::Draft;
use crate::{
    Result,
    admin::write_atomically,
    error::if_found,
    install::{
        Site,
        patch::Patch,
        pin::Pin,
        project::{MANIFESTS, PATCHES, PinFile},
    },
    names::RelativePath,
    text::list,
};
use std::{
    collections::HashSet,
    io::Write,
    path::{Path, PathBuf},
};

pub(super) fn save(site: &Site, pin: &mut Pin, draft: &Draft, lock_patch: Option<&Patch>) -> Result<PathBuf> {
    let path = site.project.root().join(MANIFESTS).join(pin.file_name());
    let (replaced, others): (Vec<PinFile>, Vec<PinFile>) =
        site.project.pins()?.into_iter().partition(|file| file.pin.revision == pin.revision);
    let own_folder = format!("{PATCHES}/{}-{}", pin.name, pin.short_label());
    let template = draft.template.as_ref();
    // A patch that was carried forward gets its own copy, so that editing it leaves the old pin whole.
    let has_own_folder = template.is_some_and(|old| {
        old.pin.revision != pin.revision
            || old.pin.patches.iter().any(|entry| entry.file.parents().last() == Some(&own_folder))
    });
    let predecessor = replaced.iter().map(|file| &file.pin).find(|old| old.name == pin.name);
    let mut placer = Placer { site, predecessor, others: &others, taken: HashSet::new() };

    for (entry, member) in pin.patches.iter_mut().zip(&draft.series) {
        let beside_others = (!has_own_folder).then(|| format!("{PATCHES}/{}", member.patch.name));
        entry.file =
            placer.place(&member.patch, member.file.as_deref().map(String::from).or(beside_others), &own_folder)?;
    }
    if let Some((entry, patch)) = pin.lock.patch.as_mut().zip(lock_patch) {
        entry.file = placer.place(patch, None, &own_folder)?;
    }
    let left_out: Vec<_> = replaced
        .iter()
        .flat_map(|old| old.pin.patch_files())
        .map(|entry| &entry.file)
        .filter(|file| !placer.taken.contains(file))
        .collect();
    if !left_out.is_empty() {
        site.context.progress.say(&format!("Out of the series now, and still on disk: {}", list(left_out)));
    }

    // A file that can't be read as a pin may stand at the path too.
    let old_paths: HashSet<&PathBuf> = replaced.iter().filter_map(|file| file.path.as_ref()).chain([&path]).collect();
    let text = pin.render(template.map(|file| (&file.pin, &*file.text)));
    for old in old_paths.iter().filter(|old| template.is_none_or(|template| template.path.as_ref() != Some(old))) {
        set_aside(site, old, text.as_bytes())?;
    }
    write(&path, text.as_bytes())?;
    old_paths.into_iter().filter(|old| **old != path).try_for_each(fs_err::remove_file)?;

    // A branch or a tag has moved on. Its old pin keeps answering to its commit.
    for old in others.iter().filter(|old| pin.tag.is_some() && (&old.pin.name, &old.pin.tag) == (&pin.name, &pin.tag)) {
        if let Some(path) = &old.path {
            write(path, Pin { tag: None, ..old.pin.clone() }.render(Some((&old.pin, &old.text))).as_bytes())?;
        }
    }
    Ok(path)
}

fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    write_atomically(path, |file| Ok(file.write_all(bytes)?))
}

fn set_aside(site: &Site, path: &Path, successor: &[u8]) -> Result<()> {
    if let Some(bytes) = if_found(fs_err::read(path))?.filter(|bytes| bytes != successor) {
        let copy = site.admin.keep_replaced(&path.file_name().unwrap_or_default().to_string_lossy(), &bytes)?;
        let shown = path.strip_prefix(site.project.root()).unwrap_or(path);
        site.context.progress.say(&format!("Replacing {}; the old one is kept as {}", shown.display(), copy.display()));
    }
    Ok(())
}

struct Placer<'a> {
    site: &'a Site<'a>,
    /// The same SDK's pin of the same revision.
    predecessor: Option<&'a Pin>,
    others: &'a [PinFile],
    taken: HashSet<RelativePath>,
}

impl Placer<'_> {
    fn place(&mut self, patch: &Patch, preferred: Option<String>, own_folder: &str) -> Result<RelativePath> {
        let numbered = (2..).map(|number| format!("{own_folder}/{number}/{}", patch.name));
        for candidate in preferred.into_iter().chain([format!("{own_folder}/{}", patch.name)]).chain(numbered) {
            let file: RelativePath = candidate.parse()?;
            let path = self.site.project.root().join(&file);
            let mut present = path.exists().then(|| Patch::read(&path)).transpose()?;
            present.iter_mut().for_each(|present| present.trim_to(patch.sha256()));
            let present = present.map(|present| present.sha256());
            if present != Some(patch.sha256()) {
                let lists = |pin: &Pin| pin.patch_files().any(|entry| entry.file == file);
                let is_free = present.is_none() || self.predecessor.is_some_and(lists);
                if !is_free || self.others.iter().any(|other| lists(&other.pin)) || self.taken.contains(&file) {
                    continue;
                }
                set_aside(self.site, &path, &patch.bytes)?;
                write(&path, &patch.bytes)?;
            }
            self.taken.insert(file.clone());
            return Ok(file);
        }
        unreachable!("the numbered names do not end")
    }
}
