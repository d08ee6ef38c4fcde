//! `list`, `unpin`, `outdated` and `diff`.

use super::{args, difference, output::Report, sides};
use crate::{
    Result,
    author::{
        diff,
        outdated::{Newer, Standing, Surveyor},
        pinning::Saver,
    },
    base::{
        error::fail,
        wording::{count, list},
    },
    install::Context,
    project::{PinFile, Project},
    verifier::Content,
};
use serde_json::json;
use std::collections::BTreeSet;

pub(super) fn list_pins(context: &Context, project: &Project, report: &mut Report) -> Result<()> {
    let records: Vec<_> = context.store.installed()?.iter().filter_map(|id| context.store.record(id).ok()).collect();
    let mut pins = Vec::new();
    let mut unreadable = Vec::new();
    for read in project.pins_and_errors()? {
        let PinFile { pin, path, .. } = match read {
            Ok(file) => file,
            Err(error) => {
                context.progress.say(&format!("Warning: {error}"));
                unreadable.push(error.to_string());
                continue;
            }
        };
        let expect = pin.inputs_by_target(None).map(|inputs| Content {
            inputs: Some(inputs),
            sdk_rev: Some(pin.revision.to_string()),
            ..Content::default()
        });
        let is_installed = expect.is_ok_and(|expect| records.iter().any(|record| record.check(&expect).is_ok()));
        let targets = pin.named_targets();
        let patches: Vec<_> = pin.patch_files().map(|entry| &entry.file).collect();
        let mut notes = vec![format!("{} {}", patches.len(), if patches.len() == 1 { "patch" } else { "patches" })];
        notes.extend(targets.iter().map(ToString::to_string));
        if is_installed {
            notes.push("installed".into());
        }
        report.line(format!("{} {:<16} {}", pin.name, pin.label(), notes.join(", ")));
        pins.push(json!({
            "name": pin.name, "sdk_rev": pin.revision, "tag": pin.tag, "version": pin.version, "pin": path,
            "patch_files": patches, "targets": targets, "capabilities": pin.all_capabilities(), "installed": is_installed,
        }));
    }
    if pins.is_empty() && unreadable.is_empty() {
        report.line(format!("{} has no pin.", project.root().display()));
    }
    report.set("pins", pins);
    report.set("unreadable", unreadable);
    Ok(())
}

pub(super) fn unpin(context: &Context, project: &Project, wanted: &str, report: &mut Report) -> Result<()> {
    // Looking first keeps a wrong --project from being made.
    project.get(wanted)?;
    let _lock = project.lock(context.progress)?;
    let file = project.get(wanted)?;
    let Some(path) = &file.path else { fail!(Usage, "{wanted} is built in, and is no pin of the project") };
    let removed = Saver { project, writer: &context.writer()?, progress: context.progress }.unpin(&file, path)?;
    report.field("sdk_rev", &file.pin.revision);
    report.field("pin", path.display());
    report.list("patch_files", &removed.iter().collect::<Vec<_>>());
    Ok(())
}

pub(super) fn outdated(context: &Context, project: &Project, args: args::Outdated, report: &mut Report) -> Result<()> {
    let all: Vec<PinFile> = match &args.sdk_rev {
        Some(_) => project.pins()?,
        None => project.pins_and_errors()?.into_iter().collect::<Result<_>>()?,
    };
    let asked =
        args.sdk_rev.as_ref().map_or_else(|| Ok(all.clone()), |wanted| project.get(wanted).map(|file| vec![file]))?;
    if asked.is_empty() {
        fail!(RevisionUnknown, "{} has no pin", project.root().display());
    }
    let writer = context.writer()?;
    let fetcher = context.fetcher(&writer, project);
    let mut surveyor = Surveyor::new(&fetcher);
    let standings =
        asked.into_iter().map(|file| surveyor.standing(&project.with_patches(file)?)).collect::<Result<Vec<_>>>()?;
    report.set("pins", &standings);
    standings.iter().for_each(|standing| show_standing(standing, report));

    // An old pin that is kept beside the latest is no reason to fail.
    let latest = standings.iter().filter_map(|standing| standing.newer.last());
    let pins = |file: &PinFile, newer: &Newer| {
        file.pin.is_named(&newer.tag) || newer.commit.as_deref() == Some(&file.pin.revision)
    };
    let unpinned: BTreeSet<_> =
        latest.filter(|newer| !all.iter().any(|file| pins(file, newer))).map(|newer| &newer.tag).collect();
    if args.check && !unpinned.is_empty() {
        fail!(Outdated, "upstream has released {}", list(unpinned));
    }
    Ok(())
}

fn show_standing(Standing { name, sdk_rev, tag, newer, unknown }: &Standing, report: &mut Report) {
    let verdict = match (unknown, newer.len()) {
        (Some(reason), _) => format!("unknown, because {reason}"),
        (None, 0) => "up to date".into(),
        (None, number) => count(number, "newer release"),
    };
    report.line(format!("{name} {}: {verdict}", sdk_rev.label(tag.as_ref())));
    for release in newer {
        let verdict =
            if release.applies { "applies".into() } else { format!("conflict in {}", list(&release.conflicts)) };
        report.line(format!("  {:<16} {verdict}", release.tag.as_str()));
    }
}

pub(super) fn diff(context: &Context, project: &Project, args: args::Diff, report: &mut Report) -> Result<()> {
    let writer = context.writer()?;
    let old = sides::find(project, &writer, args.old.trim())?;
    let new = sides::find(project, &writer, args.new.trim())?;
    let found = diff::compare(&context.fetcher(&writer, project), &old, &new)?;
    report.set_all(&found);
    if args.markdown {
        report.document(difference::markdown(&found).as_bytes());
    } else {
        report.line(difference::plain(&found).trim_end());
    }
    Ok(())
}
