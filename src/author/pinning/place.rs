//! Decides where in the project each patch of a new pin goes. It changes no file that another pin needs.

use super::Material;
use crate::{
    Code, Error, Result,
    base::names::{Name, RelativePath},
    project::{
        PATCHES, PinFile, Project,
        pin::{PatchFile, Pin},
    },
    source::patch::Patch,
};
use std::collections::HashSet;

#[derive(Default)]
pub(super) struct Placement<'a> {
    pub(super) series: Vec<PatchFile>,
    pub(super) lockfile_patch: Option<PatchFile>,
    /// The files that are missing or hold something else.
    pub(super) writes: Vec<(RelativePath, &'a Patch)>,
    /// The pins that the new one replaces.
    pub(super) replaced: Vec<PinFile>,
    pub(super) others: Vec<PinFile>,
}

pub(super) fn plan<'a>(
    project: &Project,
    name: &Name,
    material: &'a Material,
    lockfile_patch: Option<&'a Patch>,
) -> Result<Placement<'a>> {
    let origin = &material.upstream.origin;
    let (replaced, others): (Vec<PinFile>, Vec<PinFile>) =
        project.pins()?.into_iter().partition(|file| file.pin.revision == origin.revision);
    // Pins are found by their revision, so the two could not stand side by side.
    if let Some(other) = replaced.iter().find(|file| file.pin.name != *name) {
        let message = format!("{} is pinned already, as {}", origin.label(), other.pin.name);
        return Err(Error::new(Code::AlreadyExists, message).with_hint(
            "To rename the SDK, edit `name` in its pin and pin again. To replace it, give its name with --name. Another SDK needs another project.",
        ));
    }
    let own_folder = format!("{PATCHES}/{name}-{}", origin.label().as_file_name());
    // A patch that was carried forward gets its own copy, so that editing it leaves the old pin whole.
    let has_own_folder = material.earlier().is_some_and(|old| {
        old.revision != origin.revision
            || old.patches.iter().any(|entry| entry.file.parents().last() == Some(&own_folder))
    });
    let mut placer = Placer {
        project,
        own_folder,
        replaceable: files_of(replaced.iter().map(|file| &file.pin)),
        needed: files_of(others.iter().map(|file| &file.pin)),
        writes: Vec::new(),
    };
    let mut placement = Placement { replaced, others, ..Placement::default() };
    for member in &material.series {
        let preferred = match &member.file {
            Some(file) => Some(file.to_string()),
            None if has_own_folder => None,
            None => Some(format!("{PATCHES}/{}", member.patch.name)),
        };
        placement.series.push(placer.place(&member.patch, preferred)?);
    }
    if let Some(patch) = lockfile_patch {
        placement.lockfile_patch = Some(placer.place(patch, None)?);
    }
    Ok(Placement { writes: placer.writes, ..placement })
}

fn files_of<'p>(pins: impl Iterator<Item = &'p Pin>) -> HashSet<RelativePath> {
    pins.flat_map(Pin::patch_files).map(|entry| entry.file.clone()).collect()
}

struct Placer<'p, 'a> {
    project: &'p Project,
    own_folder: String,
    /// The files of the same SDK's pin of the same revision.
    replaceable: HashSet<RelativePath>,
    /// The files of other pins, and those that this one has taken so far.
    needed: HashSet<RelativePath>,
    writes: Vec<(RelativePath, &'a Patch)>,
}

impl<'a> Placer<'_, 'a> {
    fn place(&mut self, patch: &'a Patch, preferred: Option<String>) -> Result<PatchFile> {
        let folder = self.own_folder.clone();
        let numbered = (2..).map(|number| format!("{folder}/{number}/{}", patch.name));
        let sha256 = patch.sha256();
        for candidate in preferred.into_iter().chain([format!("{folder}/{}", patch.name)]).chain(numbered) {
            let file: RelativePath = candidate.parse()?;
            let path = self.project.root().join(&file);
            let mut is_there = false;
            if path.exists() {
                let mut present = Patch::read(&path)?;
                present.trim_to(sha256);
                is_there = present.sha256() == sha256;
            }
            if !is_there {
                let is_free = !path.exists() || self.replaceable.contains(&file);
                if !is_free || self.needed.contains(&file) {
                    continue;
                }
                self.writes.push((file.clone(), patch));
            }
            self.needed.insert(file.clone());
            return Ok(PatchFile { file, sha256: Some(sha256) });
        }
        unreachable!("the numbered names do not end")
    }
}
