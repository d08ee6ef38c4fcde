//! Where a new pin's tree and patches come from: a source, the pin itself, or another pin.

use super::{Draft, EarlierLock, Member, PatchReport, Request, Upstream};
use crate::{
    Code, Error, Result,
    error::fail,
    install::{
        Site,
        lock::LockFile,
        patch::{self, Carried, Outcome, Patch},
        pin::{PatchFile, Pin},
        project::{PATCHES, PinFile},
        source,
        tree::Tree,
    },
    names::Revision,
    text::list,
};
use std::path::PathBuf;

pub(super) fn read_patches(site: &Site, paths: &[PathBuf]) -> Result<Vec<Member>> {
    let read = |path: &PathBuf| {
        let (patch, root) = (Patch::read(path)?, site.project.root());
        let real = path.canonicalize().ok().filter(|real| real.starts_with(root.join(PATCHES)));
        Ok(Member { patch, file: real.and_then(|real| real.strip_prefix(root).ok()?.to_str()?.parse().ok()) })
    };
    paths.iter().map(read).collect()
}

/// From the command line alone. Settings that have no option survive from a pin that it replaces.
pub(super) fn fresh(site: &Site, request: &Request, patches: &[Member]) -> Result<Draft> {
    let first = patches.first().map(|member| &member.patch);
    let has_top_folder = |wrapped: &Tree, inner: &Tree| {
        first.is_some_and(|patch| patch.apply(inner).is_err() && patch.apply(wrapped).is_ok())
    };
    let upstream = discover(site, recorded(site, &request.sources)?, &request.revision, has_top_folder)?;
    let digest = upstream.tree.digest();
    let is_same_sdk = |pin: &Pin| {
        pin.source.tree == digest || pin.source.locations.iter().any(|location| upstream.locations.contains(location))
    };
    let template =
        site.project.pins()?.into_iter().find(|file| file.pin.revision == upstream.revision && is_same_sdk(&file.pin));
    let earlier_lock = template.as_ref().and_then(|template| reapplied_lock_patch(site, template));
    Ok(Draft { template, upstream, series: Vec::new(), earlier_lock })
}

/// The same revision and the same files, as they are now.
pub(super) fn again(site: &Site, request: &Request) -> Result<Draft> {
    let template = site.project.get(&request.revision).map_err(|error| match error.code() {
        Code::RevisionUnknown => {
            error.with_hint("Check --project. Give --source for a first pin, or --like to carry another one forward.")
        }
        _ => error,
    })?;
    let pin = &template.pin;
    check_dropped(pin, &request.dropped)?;
    let member = |entry: &PatchFile| {
        Ok(Member { patch: site.project.read_patch(&template, entry)?, file: Some(entry.file.clone()) })
    };
    let series =
        pin.patches.iter().filter(|entry| !is_dropped(entry, &request.dropped)).map(member).collect::<Result<_>>()?;
    Ok(Draft {
        upstream: Upstream::of(site, pin)?,
        series,
        earlier_lock: reapplied_lock_patch(site, &template),
        template: Some(template),
    })
}

impl Upstream {
    pub(crate) fn of(site: &Site, pin: &Pin) -> Result<Self> {
        Ok(Self {
            locations: pin.source.locations.clone(),
            revision: pin.revision.clone(),
            tag: pin.tag.clone(),
            tree: source::obtain(site, pin)?,
        })
    }
}

pub(super) fn reapplied_lock_patch(site: &Site, template: &PinFile) -> Option<EarlierLock> {
    let patch = site.project.read_patch(template, template.pin.lock.patch.as_ref()?).ok()?;
    Some(Box::new(move |repaired| patch.apply(repaired).ok()))
}

fn is_dropped(entry: &PatchFile, dropped: &[String]) -> bool {
    dropped.iter().any(|name| std::path::Path::new(&*entry.file).ends_with(name))
}

fn check_dropped(pin: &Pin, dropped: &[String]) -> Result<()> {
    match dropped.iter().find(|name| !pin.patches.iter().any(|entry| is_dropped(entry, std::slice::from_ref(name)))) {
        Some(name) => {
            fail!(Usage, "{name} is not among the pin's patches: {}", list(pin.patches.iter().map(|entry| &entry.file)))
        }
        None => Ok(()),
    }
}

pub(super) fn like(site: &Site, request: &Request, old: &Revision, reports: &mut Vec<PatchReport>) -> Result<Draft> {
    let template = site.project.get(old)?;
    let pin = &template.pin;
    check_dropped(pin, &request.dropped)?;
    let mut patches = site.project.pinned_patches(&template)?;
    let lock_patch = patches.split_off(pin.patches.len()).pop();
    let old_tree = source::obtain(site, pin)?;
    let upstream = new_upstream(site, pin, &old_tree, &request.sources, &request.revision)?;

    let kept: Vec<bool> = pin.patches.iter().map(|entry| !is_dropped(entry, &request.dropped)).collect();
    let (steps, old_patched) = carry_series(&patches, &kept, &old_tree, &upstream.tree)?;
    let (mut series, mut onto) = (Vec::new(), upstream.tree.clone());
    let has_conflict = steps.iter().any(|(_, carried)| carried.outcome == Outcome::Conflict);
    for (patch, Carried { tree, outcome, conflicts }) in steps {
        reports.push(PatchReport { patch: patch.name.clone(), status: outcome, conflicts });
        if !has_conflict && outcome != Outcome::AlreadyUpstream {
            let still_holds = outcome == Outcome::Clean && patch.apply(&onto).is_ok_and(|applied| applied == tree);
            let patch = if still_holds {
                patch.clone()
            } else {
                patch::describe_change(&site.admin, &patch.name, patch.preamble(), &onto, &tree)?
            };
            series.push(Member { patch, file: None });
        }
        onto = tree;
    }
    if has_conflict {
        let names =
            list(reports.iter().filter(|report| report.status == Outcome::Conflict).map(|report| &report.patch));
        let source = if request.sources.is_empty() { "" } else { " --source S" };
        return Err(Error::new(Code::PatchConflict, format!("in conflict with {}: {names}", request.revision))
            .with_hint(format!(
                "Resolve it with git in `gateway-install checkout --sdk-rev {} --like {old}{source} DIR`.",
                request.revision
            )));
    }

    let old_repaired = LockFile::of(pin.build.workspace())?.repaired(&old_patched, &pin.lock.raises)?;
    let earlier_lock = lock_patch.map(|patch| -> EarlierLock {
        Box::new(move |repaired| {
            let carried = patch::carry(&patch, &old_repaired, &patch.apply(&old_repaired).ok()?, repaired).ok()?;
            (carried.outcome != Outcome::Conflict).then_some(carried.tree)
        })
    });
    Ok(Draft { template: Some(template), upstream, series, earlier_lock })
}

/// Each kept patch on the new tree, and the old tree with every patch.
pub(crate) fn carry_series<'a>(
    patches: &'a [Patch],
    kept: &[bool],
    old: &Tree,
    new: &Tree,
) -> Result<(Vec<(&'a Patch, Carried)>, Tree)> {
    let (mut steps, mut before) = (Vec::<(&Patch, Carried)>::new(), old.clone());
    for (patch, &is_kept) in patches.iter().zip(kept) {
        let after = patch.apply(&before)?;
        if is_kept {
            steps.push((
                patch,
                patch::carry(patch, &before, &after, steps.last().map_or(new, |(_, carried)| &carried.tree))?,
            ));
        }
        before = after;
    }
    Ok((steps, before))
}

/// Another revision of a pin's SDK, from `sources` or else from the pin's own.
pub(crate) fn new_upstream(
    site: &Site,
    old: &Pin,
    old_tree: &Tree,
    sources: &[String],
    wanted: &Revision,
) -> Result<Upstream> {
    if sources.is_empty() && (wanted == old.label() || *wanted == old.revision) && old.tag.is_none() {
        return Upstream::of(site, old);
    }
    let mut locations = recorded(site, sources)?;
    if locations.is_empty() {
        locations.extend(old.source.locations.iter().filter(|location| source::serves_any_revision(location)).cloned());
    }
    if locations.is_empty() {
        fail!(
            Usage,
            "the source of {} holds one revision only; give --source, where {{rev}} can stand for the revision",
            old.label()
        );
    }
    let shared_with_old = |tree: &Tree| tree.0.keys().filter(|path| old_tree.0.contains_key(*path)).count();
    discover(site, locations, wanted, |wrapped, inner| shared_with_old(wrapped) > shared_with_old(inner))
}

fn recorded(site: &Site, sources: &[String]) -> Result<Vec<String>> {
    sources.iter().map(|location| source::as_recorded(location, site.project.root())).collect()
}

fn discover(
    site: &Site,
    locations: Vec<String>,
    wanted: &Revision,
    has_top_folder: impl Fn(&Tree, &Tree) -> bool,
) -> Result<Upstream> {
    let source::Found { revision, tree } = source::discover(site, &locations, wanted, has_top_folder)?;
    let is_same_name = *wanted == revision
        || (revision.is_abbreviated_by(wanted)
            && !locations.iter().any(|location| source::depends_on_revision(location)));
    Ok(Upstream { locations, tag: (!is_same_name).then(|| wanted.clone()), revision, tree })
}
