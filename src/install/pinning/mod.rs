//! The `pin` command: works out everything that a pin records. It compiles nothing.

pub(super) mod checkout_state;
mod from_checkout;
mod save;
mod settle;
mod start;
pub(super) mod workspace;

use super::{
    Site,
    lock::LockFile,
    patch::{self, Conflict, Outcome, Patch},
    pin::{self, LockRepair, PatchFile, Patched, Pin, Source},
    project::PinFile,
    source,
    tree::Tree,
};
use crate::{
    Result, Sha256,
    names::{Name, RelativePath, Revision},
    redact,
};
use serde::Serialize;
pub(super) use start::{carry_series, new_upstream};
use std::path::PathBuf;
use workspace::Workspace;

pub(crate) struct Request {
    pub(crate) revision: Revision,
    pub(crate) sources: Vec<String>,
    pub(crate) like: Option<Revision>,
    pub(crate) checkout: Option<PathBuf>,
    pub(crate) patches: Vec<PathBuf>,
    pub(crate) dropped: Vec<String>,
    pub(crate) bins: Vec<Name>,
    pub(crate) capabilities: Vec<Name>,
    pub(crate) name: Option<Name>,
    pub(crate) workspace: Option<PathBuf>,
    pub(crate) check_only: bool,
    pub(crate) resolve: bool,
}

/// How one patch fared on a new revision.
#[derive(Serialize)]
pub(crate) struct PatchReport {
    pub(crate) patch: String,
    pub(crate) status: Outcome,
    pub(crate) conflicts: Vec<Conflict>,
}

pub(crate) struct Pinned {
    pub(crate) pin: Pin,
    /// `None` with `--check`.
    pub(crate) path: Option<PathBuf>,
}

/// A tree and where it came from.
pub(super) struct Upstream {
    pub(super) locations: Vec<String>,
    pub(super) revision: Revision,
    pub(super) tag: Option<Revision>,
    pub(super) tree: Tree,
}

/// A patch of the new series, and the project's file that it comes from.
pub(super) struct Member {
    pub(super) patch: Patch,
    pub(super) file: Option<RelativePath>,
}

/// Gives an earlier lock patch's effect on a newly repaired tree, if it still has one.
pub(super) type EarlierLock = Box<dyn FnOnce(&Tree) -> Option<Tree>>;

/// What the four ways to start have in common.
pub(super) struct Draft {
    /// The pin whose settings and comments are kept.
    pub(super) template: Option<PinFile>,
    pub(super) upstream: Upstream,
    pub(super) series: Vec<Member>,
    pub(super) earlier_lock: Option<EarlierLock>,
}

/// `reports` is filled even when a conflict ends the command.
pub(crate) fn pin(site: &Site, request: &Request, reports: &mut Vec<PatchReport>) -> Result<Pinned> {
    let added = start::read_patches(site, &request.patches)?;
    let mut draft = match (&request.checkout, &request.like) {
        (Some(directory), _) => from_checkout::read_back(site, directory, &request.revision)?,
        (None, Some(old)) => start::like(site, request, old, reports)?,
        (None, None) if request.sources.is_empty() => start::again(site, request)?,
        (None, None) => start::fresh(site, request, &added)?,
    };
    for member in added {
        match draft.series.iter_mut().find(|known| {
            known.patch.name == member.patch.name
                && ((member.file.is_some() && known.file == member.file) || known.patch.bytes == member.patch.bytes)
        }) {
            Some(known) if request.sources.is_empty() || request.like.is_some() => known.patch = member.patch,
            _ => draft.series.push(member),
        }
    }
    let (mut pin, lock_patch) = work_out(site, request, &mut draft)?;
    let path = (!request.check_only).then(|| save::save(site, &mut pin, &draft, lock_patch.as_ref())).transpose()?;
    Ok(Pinned { pin, path })
}

fn work_out(site: &Site, request: &Request, draft: &mut Draft) -> Result<(Pin, Option<Patch>)> {
    let Draft { template, upstream, series, earlier_lock } = draft;
    let earlier = template.as_ref().map(|file| &file.pin);
    let patched = patch::apply_series(&upstream.tree, series.iter().map(|member| &member.patch))?;

    let mut build = earlier.map(|pin| pin.build.clone()).unwrap_or_default();
    let workspace = Workspace::find(site, &patched, request.workspace.as_deref(), &build, &request.bins)?;
    let crate_name = upstream.locations.iter().find_map(|location| source::crate_name(location));
    let version = workspace.choose_executables(&mut build, &request.bins, crate_name)?;
    let settled = settle::settle(site, &workspace, &upstream.tree, &patched, earlier_lock.take(), request.resolve)?;

    let label = upstream.tag.as_ref().unwrap_or(&upstream.revision);
    for file in &mut build.files {
        let is_new = source::depends_on_revision(&file.source) && earlier.is_some_and(|pin| pin.label() != label);
        if is_new || file.sha256.is_none() {
            file.sha256 = Some(source::extra_file(site, &file.source, label, None)?.1);
        }
    }
    let mut capabilities = earlier.map(|pin| pin.capabilities.clone()).unwrap_or_default();
    if !request.sources.is_empty() && request.like.is_none() {
        capabilities.clear();
    }
    for name in &request.capabilities {
        capabilities.extend((!capabilities.contains(name)).then(|| name.clone()));
    }

    let lock = LockFile::of(build.workspace())?;
    let named =
        request.name.clone().or_else(|| earlier.map(|pin| pin.name.clone())).or_else(|| crate_name?.parse().ok());
    let unsaved = |patch: &Patch| Ok(PatchFile { file: patch.name.parse()?, sha256: Some(patch.sha256()) });
    let pin = Pin {
        format: 1,
        name: named.unwrap_or_else(|| build.executables[0].name.clone()),
        version,
        revision: upstream.revision.clone(),
        tag: upstream.tag.clone(),
        capabilities,
        source: Source {
            locations: upstream.locations.iter().map(|location| redact::without_secrets(location)).collect(),
            tree: upstream.tree.digest(),
        },
        patches: series.iter().map(|member| unsaved(&member.patch)).collect::<Result<_>>()?,
        lock: LockRepair {
            before: Sha256::of(lock.read(&patched)?),
            after: Sha256::of(lock.read(&settled.tree)?),
            raises: settled.raises,
            patch: settled.patch.as_ref().map(unsaved).transpose()?,
        },
        patched: Patched { tree: settled.tree.digest() },
        build,
        launch: earlier.map(|pin| pin.launch.clone()).unwrap_or_default(),
        checks: earlier.map(|pin| pin.checks.clone()).unwrap_or_default(),
    };
    if pin.source.locations != upstream.locations {
        site.context.progress.say(
            "The source's login is not recorded in the pin. Other machines need a git credential helper, or a mirror.",
        );
    }
    pin.validate()?;
    pin::check_provable(&pin.capabilities, &pin.checks)?;
    Ok((pin, settled.patch))
}
