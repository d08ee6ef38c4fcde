//! Gathers a new pin's tree and patches, in the way that the request asks for.

use super::{Material, Member, PatchReport, Request, Start, from_checkout, like, settle::EarlierAdditions};
use crate::{
    Code, Result,
    base::{
        error::fail,
        names::{RelativePath, Revision},
        wording::list,
    },
    project::{PATCHES, PinFile, Project, pin::Pin},
    source::{
        fetch::{Fetcher, Origin, location},
        patch::Patch,
        tree::Tree,
    },
};
use std::{collections::BTreeSet, path::Path};

pub(super) fn gather(
    fetcher: &Fetcher,
    project: &Project,
    request: &Request,
    reports: &mut Vec<PatchReport>,
) -> Result<Material> {
    let added: Vec<Member> = request.patches.iter().map(|path| read_patch(project, path)).collect::<Result<_>>()?;
    let wanted = &request.revision;
    let mut material = match &request.start {
        Start::Fresh { sources } => return fresh(fetcher, project, sources, request, added),
        Start::Again { dropped } => again(fetcher, project, wanted, dropped)?,
        Start::Like { old, sources, dropped } => {
            let recipe = project.recipe(old)?;
            let dropped = files_named(recipe.pin(), dropped)?;
            like::carry_forward(fetcher, recipe, &dropped, sources, request, reports)?
        }
        Start::Checkout { directory } => from_checkout::read_back(fetcher, project, directory, wanted)?,
    };
    for member in added {
        match material.series.iter_mut().find(|known| known.is_same_as(&member)) {
            Some(known) => known.patch = member.patch,
            None => material.series.push(member),
        }
    }
    Ok(material)
}

impl Member {
    fn is_same_as(&self, other: &Self) -> bool {
        let is_same_file = other.file.is_some() && self.file == other.file;
        self.patch.name == other.patch.name && (is_same_file || self.patch.bytes == other.patch.bytes)
    }
}

/// A patch that already lies among the project's keeps its place.
fn read_patch(project: &Project, path: &Path) -> Result<Member> {
    let patch = Patch::read(path)?;
    let real = path.canonicalize().ok().filter(|real| real.starts_with(project.root().join(PATCHES)));
    let file = real.and_then(|real| real.strip_prefix(project.root()).ok()?.to_str()?.parse().ok());
    Ok(Member { patch, file })
}

/// Settings that have no option survive from a pin that it replaces.
fn fresh(
    fetcher: &Fetcher,
    project: &Project,
    sources: &[String],
    request: &Request,
    series: Vec<Member>,
) -> Result<Material> {
    let has_top_folder = |wrapped: &Tree, inner: &Tree| {
        series.first().is_some_and(|first| first.patch.apply(inner).is_err() && first.patch.apply(wrapped).is_ok())
    };
    let asked = Origin {
        locations: location::as_recorded(sources, project.root())?,
        revision: request.revision.clone(),
        tag: None,
        skipped_submodules: request.skipped_submodules.iter().cloned().collect(),
    };
    let upstream = fetcher.discover(asked, has_top_folder)?;
    let origin = &upstream.origin;
    let digest = upstream.tree.digest();
    let is_same_sdk = |pin: &Pin| {
        pin.source.tree == digest || pin.source.locations.iter().any(|location| origin.locations.contains(location))
    };
    let template =
        project.pins()?.into_iter().find(|file| file.pin.revision == origin.revision && is_same_sdk(&file.pin));
    let earlier_additions = template.as_ref().and_then(|template| pinned_additions(project, template));
    Ok(Material { template, upstream, series, earlier_additions })
}

fn again(fetcher: &Fetcher, project: &Project, wanted: &Revision, dropped: &[String]) -> Result<Material> {
    let template = project.get(wanted).map_err(|error| match error.code() {
        Code::RevisionUnknown => {
            error.with_hint("Check --project. Give --source for a first pin, or --like to carry another one forward.")
        }
        _ => error,
    })?;
    let mut series = Vec::new();
    let dropped = files_named(&template.pin, dropped)?;
    for entry in template.pin.patches.iter().filter(|entry| !dropped.contains(&entry.file)) {
        series.push(Member { patch: project.read_patch(&template, entry)?, file: Some(entry.file.clone()) });
    }
    Ok(Material {
        upstream: template.pin.upstream(fetcher)?,
        series,
        earlier_additions: pinned_additions(project, &template),
        template: Some(template),
    })
}

pub(super) fn pinned_additions(project: &Project, template: &PinFile) -> Option<EarlierAdditions> {
    let patch = project.read_patch(template, template.pin.lock.patch.as_ref()?).ok()?;
    Some(EarlierAdditions::Patch(patch))
}

/// Each name is the path of one of the pin's patches, or the end of just one such path.
pub(super) fn files_named(pin: &Pin, names: &[String]) -> Result<Vec<RelativePath>> {
    let files: BTreeSet<&RelativePath> = pin.patches.iter().map(|entry| &entry.file).collect();
    let find = |name: &String| {
        let name = name.trim().trim_start_matches("./");
        let fits = |file: &&&RelativePath| !name.is_empty() && Path::new(file.as_str()).ends_with(name);
        match files.iter().filter(fits).collect::<Vec<_>>()[..] {
            [] => fail!(Usage, "{name:?} is not among the pin's patches: {}", list(&files)),
            [only] => Ok((*only).clone()),
            ref several => fail!(Usage, "{name} fits several patches: {}", list(several)),
        }
    };
    names.iter().map(find).collect()
}
