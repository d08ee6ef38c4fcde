//! Decides where in the project each patch of a new pin goes.
//!
//! Patches live in `patches/`, and pins share those that they have in common. Only where two pins need
//! different bytes under one name does one get a folder of its own.

use super::{Material, Member};
use crate::{
    Code, Error, Result, Sha256,
    base::names::{Name, RelativePath, Revision},
    project::{
        PATCHES, PinFile, Project,
        pin::{PatchFile, Pin},
    },
    source::patch::Patch,
};
use std::collections::{HashMap, HashSet};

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
    replaces_template: bool,
) -> Result<Placement<'a>> {
    let origin = &material.upstream.origin;
    let template = material.template.as_ref().filter(|_| replaces_template);
    let is_replaced =
        |file: &PinFile| file.pin.revision == origin.revision || template.is_some_and(|old| old.path == file.path);
    let (replaced, others): (Vec<PinFile>, Vec<PinFile>) = project.pins()?.into_iter().partition(is_replaced);
    // Pins are found by their revision, so the two could not stand side by side.
    if let Some(other) = replaced.iter().find(|file| file.pin.revision == origin.revision && file.pin.name != *name) {
        let message = format!("{} is pinned already, as {}", origin.label(), other.pin.name);
        return Err(Error::new(Code::AlreadyExists, message).with_hint(
            "To rename the SDK, edit `name` in its pin and pin again. To replace it, give its name with --name. Another SDK needs another project.",
        ));
    }
    let mut placer = Placer {
        project,
        own_folder: own_folder(name, origin.label()),
        replaceable: files_of(replaced.iter().map(|file| &file.pin)),
        needed: files_of(others.iter().map(|file| &file.pin)),
        claimed: HashMap::new(),
        writes: Vec::new(),
    };
    let mut placement = Placement { replaced, others, ..Placement::default() };
    // A file that was carried forward stays where it is only if the old pin gives it up.
    let is_carried = material.earlier().is_some_and(|old| old.revision != origin.revision);
    let own_file = |member: &'a Member| member.file.as_ref().filter(|_| replaces_template || !is_carried);
    // No newcomer of the same name may take the file of a patch that comes later in the series.
    for member in &material.series {
        if let Some(file) = own_file(member) {
            placer.claimed.entry(file.clone()).or_insert(member.patch.sha256());
        }
    }
    for member in &material.series {
        placement.series.push(placer.place(&member.patch, own_file(member), member.file.as_ref())?);
    }
    if let Some(patch) = lockfile_patch {
        let own = placement.replaced.iter().find_map(|old| old.pin.lock.patch.as_ref()).map(|entry| entry.file.clone());
        placement.lockfile_patch = Some(placer.place(patch, own.as_ref(), None)?);
    }
    Ok(Placement { writes: placer.writes, ..placement })
}

pub(super) fn own_folder(name: &Name, label: &Revision) -> String {
    format!("{PATCHES}/{name}-{}", label.as_file_name())
}

fn files_of<'p>(pins: impl Iterator<Item = &'p Pin>) -> HashSet<RelativePath> {
    pins.flat_map(Pin::patch_files).map(|entry| entry.file.clone()).collect()
}

pub(super) fn holds(project: &Project, file: &RelativePath, digest: Sha256) -> bool {
    Patch::read(&project.root().join(file)).is_ok_and(|present| present.with_digest(digest).is_some())
}

struct Placer<'p, 'a> {
    project: &'p Project,
    own_folder: String,
    /// The files of the pins that are replaced.
    replaceable: HashSet<RelativePath>,
    /// The files of other pins.
    needed: HashSet<RelativePath>,
    /// What each of this pin's files is to hold.
    claimed: HashMap<RelativePath, Sha256>,
    writes: Vec<(RelativePath, &'a Patch)>,
}

impl<'a> Placer<'_, 'a> {
    /// `own` is the file that it has now. `shared` is another pin's, which serves if it holds the same.
    fn place(
        &mut self,
        patch: &'a Patch,
        own: Option<&RelativePath>,
        shared: Option<&RelativePath>,
    ) -> Result<PatchFile> {
        let folder = self.own_folder.clone();
        let numbered = (2..).map(|number| format!("{folder}/{number}/{}", patch.name));
        let sha256 = patch.sha256();
        let usual = [format!("{PATCHES}/{}", patch.name), format!("{folder}/{}", patch.name)];
        let shared = shared.filter(|file| holds(self.project, file, sha256));
        for candidate in own.or(shared).map(ToString::to_string).into_iter().chain(usual).chain(numbered) {
            let file: RelativePath = candidate.parse()?;
            if self.claimed.get(&file).is_some_and(|claim| *claim != sha256) {
                continue;
            }
            let path = self.project.root().join(&file);
            if !holds(self.project, &file, sha256) {
                let is_free = !path.exists() || self.replaceable.contains(&file);
                if !is_free || self.needed.contains(&file) {
                    continue;
                }
                self.writes.push((file.clone(), patch));
            }
            self.claimed.insert(file.clone(), sha256);
            return Ok(PatchFile { file, sha256: Some(sha256) });
        }
        unreachable!("the numbered names do not end")
    }
}
