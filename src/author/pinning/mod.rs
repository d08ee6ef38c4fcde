//! The `pin` command: works out everything that a pin records. It compiles nothing.

mod check;
mod extra_files;
mod fold;
mod from_checkout;
mod like;
mod place;
mod save;
mod settle;
mod start;

pub(crate) use save::Saver;

use super::workspace::Workspace;
use crate::{
    Result, Sha256,
    base::names::{Name, RelativePath, Revision},
    outside::{cargo::Toolchain, redact},
    probe,
    project::{
        PinFile, Project,
        pin::{Build, LockRepair, Patched, Pin, Source},
    },
    source::{
        fetch::{Fetcher, Origin, Upstream, location},
        lockfile::LockfilePath,
        patch::{self, Conflict, Outcome, Patch},
        tree::Tree,
    },
};
use place::Placement;
use serde::Serialize;
use settle::Settled;
use std::path::PathBuf;

pub(crate) struct Request {
    pub(crate) revision: Revision,
    pub(crate) start: Start,
    /// Patches to add to the series.
    pub(crate) patches: Vec<PathBuf>,
    pub(crate) skipped_submodules: Vec<RelativePath>,
    /// Targets to add to the pin.
    pub(crate) targets: Vec<Name>,
    pub(crate) bins: Vec<Name>,
    pub(crate) capabilities: Vec<Name>,
    pub(crate) name: Option<Name>,
    pub(crate) workspace: Option<PathBuf>,
    pub(crate) check_only: bool,
    pub(crate) resolve: bool,
    /// The pin that it starts from gives way to the new one.
    pub(crate) replace: bool,
}

/// Where a new pin's tree and patches come from.
pub(crate) enum Start {
    /// The command line alone.
    Fresh { sources: Vec<String> },
    /// The revision's own pin, with its files as they are now.
    Again { dropped: Vec<String> },
    /// Another revision's pin, carried forward.
    Like { old: Revision, sources: Vec<String>, dropped: Vec<String> },
    /// The commits of a checkout.
    Checkout { directory: PathBuf },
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

/// A patch of the new series, and the project's file that it comes from.
struct Member {
    patch: Patch,
    file: Option<RelativePath>,
}

/// What the four ways to start have in common.
struct Material {
    /// The pin whose settings and comments are kept.
    template: Option<PinFile>,
    upstream: Upstream,
    series: Vec<Member>,
    earlier_additions: Option<settle::EarlierAdditions>,
}

/// `reports` is filled even when a conflict ends the command.
pub(crate) fn pin(
    fetcher: &Fetcher,
    project: &Project,
    request: &Request,
    reports: &mut Vec<PatchReport>,
) -> Result<Pinned> {
    Toolchain::expect_callers();
    let _lock = if request.check_only { None } else { Some(project.lock(fetcher.progress)?) };
    check::pin_as_it_stands(fetcher, project, request)?;
    let material = start::gather(fetcher, project, request, reports)?;
    let patched = patch::apply_series(&material.upstream.tree, material.series.iter().map(|member| &member.patch))?;

    let mut build =
        material.earlier().map_or_else(|| Build { strip: true, ..Build::default() }, |pin| pin.build.clone());
    let workspace =
        Workspace::find(fetcher.cargo_access(), &patched, request.workspace.as_deref(), &build, &request.bins)?;
    let version = workspace.choose_executables(&mut build, &request.bins, material.crate_name())?;
    let settled = settle::settle(&workspace, &material, &patched, request.resolve, fetcher.progress)?;

    let name = material.name(request, &build);
    let placement = place::plan(project, &name, &material, settled.patch.as_ref(), request.replace)?;
    let mut pin = describe(
        request,
        &material,
        Findings { name, version, build, patched: &patched, settled: &settled },
        &placement,
    )?;
    for target in [None].into_iter().chain(pin.targets.keys().map(Some)) {
        workspace.check_settings(&pin.for_target(target).build, &patched)?;
    }
    let is_new_revision = material.earlier().is_some_and(|earlier| earlier.label() != pin.label());
    extra_files::fill_in_digests(fetcher, &mut pin, is_new_revision, request.check_only)?;
    if pin.source.locations != material.upstream.origin.locations {
        fetcher.progress.say(LOGIN_NOT_RECORDED);
    }
    if request.check_only {
        check::require_unchanged(request, material.earlier(), &pin)?;
        return Ok(Pinned { pin, path: None });
    }
    let saver = Saver { project, writer: fetcher.writer, progress: fetcher.progress };
    let dropped = match (&request.start, material.earlier()) {
        (Start::Like { dropped, .. }, Some(old)) => start::files_named(old, dropped)?,
        _ => Vec::new(),
    };
    let path = saver.save(&pin, material.template.as_ref(), &placement, &dropped)?;
    Ok(Pinned { pin, path: Some(path) })
}

const LOGIN_NOT_RECORDED: &str =
    "The source's login is not recorded in the pin. Other machines need a git credential helper, or a mirror.";

impl Material {
    fn earlier(&self) -> Option<&Pin> {
        self.template.as_ref().map(|file| &file.pin)
    }

    fn crate_name(&self) -> Option<&str> {
        self.upstream.origin.locations.iter().find_map(|source| location::crate_name(source))
    }

    fn name(&self, request: &Request, build: &Build) -> Name {
        let chosen = request.name.as_ref().or(self.earlier().map(|pin| &pin.name)).cloned();
        chosen.or_else(|| self.crate_name()?.parse().ok()).unwrap_or_else(|| build.executables[0].name.clone())
    }
}

/// What the stages of `pin` have worked out.
struct Findings<'a> {
    name: Name,
    version: String,
    build: Build,
    patched: &'a Tree,
    settled: &'a Settled,
}

fn describe(request: &Request, material: &Material, findings: Findings, placement: &Placement) -> Result<Pin> {
    let Findings { name, version, build, patched, settled } = findings;
    let Origin { locations, revision, tag, skipped_submodules } = material.upstream.origin.clone();
    let earlier = material.earlier();
    let mut capabilities = match (&request.start, earlier) {
        (Start::Fresh { .. }, _) | (_, None) => Vec::new(),
        (_, Some(earlier)) => earlier.capabilities.clone(),
    };
    for capability in &request.capabilities {
        if !capabilities.contains(capability) {
            capabilities.push(capability.clone());
        }
    }
    let mut targets = earlier.map(|pin| pin.targets.clone()).unwrap_or_default();
    for target in &request.targets {
        targets.entry(target.clone()).or_default();
    }
    let lockfile = LockfilePath::of(build.workspace())?;
    let pin = Pin {
        format: 1,
        name,
        version,
        revision,
        tag,
        capabilities,
        source: Source {
            locations: locations.iter().map(|location| redact::without_secrets(location)).collect(),
            skip_submodules: skipped_submodules,
            tree: material.upstream.tree.digest(),
        },
        patches: placement.series.clone(),
        lock: LockRepair {
            before: Sha256::of(lockfile.read(patched)?),
            after: Sha256::of(lockfile.read(&settled.tree)?),
            raises: settled.raises.clone(),
            patch: placement.lockfile_patch.clone(),
        },
        patched: Patched { tree: settled.tree.digest() },
        build,
        targets,
        launch: earlier.map(|pin| pin.launch.clone()).unwrap_or_default(),
        checks: earlier.map(|pin| pin.checks.clone()).unwrap_or_default(),
    };
    pin.validate()?;
    probe::check_provable(&pin.capabilities, &pin.checks)?;
    Ok(pin)
}
