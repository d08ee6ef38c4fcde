//! Writes a pin and its patches into the project, without changing a file that another pin needs.

use super::Draft;
use crate::{
    Result,
    admin::write_atomically,
    install::{
        Site,
        patch::Patch,
        pin::Pin,
        project::{MANIFESTS, PATCHES, PinFile},
    },
    names::RelativePath,
};
use std::{
    collections::HashSet,
    io::Write,
    path::{Path, PathBuf},
};

pub(super) fn save(site: &Site, pin: &mut Pin, draft: &Draft, lock_patch: Option<&Patch>) -> Result<PathBuf> {
    let root = site.project.root();
    let (replaced, others): (Vec<PinFile>, Vec<PinFile>) =
        site.project.pins()?.into_iter().partition(|file| file.pin.revision == pin.revision);
    let own_folder = format!("{PATCHES}/{}-{}", pin.name, pin.short_label());
    // A patch that was carried forward gets its own copy, so that editing it leaves the old pin whole.
    let is_carried = draft.template.as_ref().is_some_and(|template| template.pin.revision != pin.revision);
    let mut placer = Placer { root, replaced: &replaced, others: &others, taken: HashSet::new() };

    for (entry, member) in pin.patches.iter_mut().zip(&draft.series) {
        let beside_others = (!is_carried).then(|| format!("{PATCHES}/{}", member.patch.name));
        entry.file =
            placer.place(&member.patch, member.file.as_deref().map(String::from).or(beside_others), &own_folder)?;
    }
    if let Some((entry, patch)) = pin.lock.patch.as_mut().zip(lock_patch) {
        entry.file = placer.place(patch, None, &own_folder)?;
    }

    let path = root.join(MANIFESTS).join(pin.file_name());
    write(&path, pin.render(draft.template.as_ref().map(|file| (&file.pin, &*file.text))).as_bytes())?;
    for old in replaced.iter().filter_map(|file| file.path.as_ref()).filter(|old| **old != path) {
        fs_err::remove_file(old)?;
    }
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

struct Placer<'a> {
    root: &'a Path,
    replaced: &'a [PinFile],
    others: &'a [PinFile],
    taken: HashSet<RelativePath>,
}

impl Placer<'_> {
    fn place(&mut self, patch: &Patch, preferred: Option<String>, own_folder: &str) -> Result<RelativePath> {
        let numbered = (2..).map(|number| format!("{own_folder}/{number}/{}", patch.name));
        for candidate in preferred.into_iter().chain([format!("{own_folder}/{}", patch.name)]).chain(numbered) {
            let file: RelativePath = candidate.parse()?;
            let path = self.root.join(&file);
            let present = path.exists().then(|| Patch::read(&path)).transpose()?.map(|present| present.sha256());
            if present != Some(patch.sha256()) {
                let entries_in = |pins: &[PinFile]| -> Vec<_> {
                    pins.iter()
                        .flat_map(|owner| owner.pin.patch_files())
                        .filter(|entry| entry.file == file)
                        .map(|entry| entry.sha256)
                        .collect()
                };
                // Only a file that the replaced pin alone has, and that nobody has edited, gives way.
                let is_free = present.is_none() || entries_in(self.replaced).contains(&present);
                if !is_free || !entries_in(self.others).is_empty() || self.taken.contains(&file) {
                    continue;
                }
                write(&path, &patch.bytes)?;
            }
            self.taken.insert(file.clone());
            return Ok(file);
        }
        unreachable!("the numbered names do not end")
    }
}
