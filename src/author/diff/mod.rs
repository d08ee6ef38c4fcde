//! What a reviewer wants to know about two pins, or two builds.

mod side;

pub(crate) use side::Side;

use crate::{
    Result,
    source::{fetch::Fetcher, patch::Patch},
};
use serde::Serialize;
use side::Values;
use std::collections::BTreeSet;

#[derive(Serialize)]
pub(crate) struct Difference {
    pub(crate) old: String,
    pub(crate) new: String,
    pub(crate) same: bool,
    /// Every patch of either side.
    pub(crate) patches: Vec<PatchChange>,
    pub(crate) settings: Vec<Change>,
    pub(crate) packages: Vec<Change>,
    /// The packages that have a build script now and had none. `None` where that can't be told.
    pub(crate) build_scripts: Option<Vec<String>>,
    pub(crate) files: Vec<Change>,
    pub(crate) capabilities: Vec<Change>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Status {
    Same,
    Changed,
    /// A package has another version or source.
    Moved,
    Added,
    Dropped,
}

#[derive(Serialize)]
pub(crate) struct PatchChange {
    pub(crate) patch: String,
    pub(crate) status: Status,
    /// How a changed patch differs.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) text: String,
}

#[derive(Serialize)]
pub(crate) struct Change {
    pub(crate) name: String,
    pub(crate) status: Status,
    pub(crate) old: Option<String>,
    pub(crate) new: Option<String>,
}

pub(crate) fn compare(fetcher: &Fetcher, old: &Side, new: &Side) -> Result<Difference> {
    let [mut before, mut after] = [old.facts(fetcher, new)?, new.facts(fetcher, old)?];
    let patches = compare_patches(old.patches(), new.patches())?;
    let kept = |one: &[Patch], other: &[Patch]| {
        let names = one.iter().map(|patch| &*patch.name).filter(|name| other.iter().any(|patch| patch.name == *name));
        names.collect::<Vec<_>>().join(", ")
    };
    before.settings.insert("patch order".into(), kept(old.patches(), new.patches()));
    after.settings.insert("patch order".into(), kept(new.patches(), old.patches()));
    side::align(&mut before, &mut after);

    let settings = changes(&before.settings, &after.settings, Status::Changed);
    let packages = changes(&before.package_versions(), &after.package_versions(), Status::Moved);
    let files = changes(&before.files, &after.files, Status::Changed);
    let capabilities = changes(&before.capabilities, &after.capabilities, Status::Changed);
    let scripts =
        before.build_scripts(fetcher, !packages.is_empty()).zip(after.build_scripts(fetcher, !packages.is_empty()));
    let build_scripts: Option<Vec<String>> =
        scripts.map(|(before, after)| after.difference(&before).cloned().collect());
    let same = patches.iter().all(|patch| patch.status == Status::Same)
        && [&settings, &packages, &files, &capabilities].iter().all(|changes| changes.is_empty());
    Ok(Difference {
        old: old.label(),
        new: new.label(),
        same,
        patches,
        settings,
        packages,
        build_scripts,
        files,
        capabilities,
    })
}

/// Patches are paired by their names, and those that are left by what they do.
fn compare_patches(old: &[Patch], new: &[Patch]) -> Result<Vec<PatchChange>> {
    let mut unpaired: Vec<&Patch> = old.iter().collect();
    let mut changes = Vec::new();
    for patch in new {
        let is_renamed = |earlier: &&Patch| {
            new.iter().all(|other| other.name != earlier.name)
                && earlier.difference(patch).is_ok_and(|text| text.is_empty())
        };
        let place = unpaired
            .iter()
            .position(|earlier| earlier.name == patch.name)
            .or_else(|| unpaired.iter().position(is_renamed));
        let (status, text) = match place.map(|place| unpaired.remove(place).difference(patch)).transpose()? {
            None => (Status::Added, String::new()),
            Some(text) => (if text.is_empty() { Status::Same } else { Status::Changed }, text),
        };
        changes.push(PatchChange { patch: patch.name.clone(), status, text });
    }
    changes.extend(unpaired.iter().map(|patch| PatchChange {
        patch: patch.name.clone(),
        status: Status::Dropped,
        text: String::new(),
    }));
    Ok(changes)
}

/// `differing` is the status of a name that has another value.
fn changes(before: &Values, after: &Values, differing: Status) -> Vec<Change> {
    let names: BTreeSet<&String> = before.keys().chain(after.keys()).collect();
    let change = |name: &String| {
        let [old, new] = [before, after].map(|values| values.get(name).cloned());
        let status = match (&old, &new) {
            _ if old == new => return None,
            (None, _) => Status::Added,
            (_, None) => Status::Dropped,
            _ => differing,
        };
        Some(Change { name: name.clone(), status, old, new })
    };
    names.into_iter().filter_map(change).collect()
}
