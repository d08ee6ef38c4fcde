//! `status`, `use`, `rollback`, `remove`, `log` and `gc`.

use super::{args::Expectations, output::Report, resolve::public_keys, updating};
use crate::{
    Result,
    base::{error::fail, wording::list},
    install::Context,
    project::Project,
    store,
    store::{
        Writer, gc,
        journal::{self, Event, Journal},
        remove,
    },
    verifier::Voucher,
};
use indicatif::HumanBytes;
use std::path::PathBuf;

pub(super) fn status(context: &Context, report: &mut Report) -> Result<()> {
    let status = store::status::status(&context.store)?;
    report.set_all(&status);
    report.line(format!(
        "{}: {} of artifacts, {} of caches",
        status.store.display(),
        HumanBytes(status.artifact_bytes),
        HumanBytes(status.cache_bytes)
    ));
    updating::show_subscription(&context.store, report);
    updating::show_attempts(&context.store, report);
    if status.artifacts.is_empty() {
        report.line("Nothing is installed.");
    }
    for artifact in &status.artifacts {
        let marks = [(artifact.current, ", current"), (artifact.in_use, ", in use"), (artifact.revoked, ", REVOKED")]
            .map(|(holds, mark)| if holds { mark } else { "" })
            .concat();
        match &artifact.recorded {
            None => report.line(format!("\n{}\n  its manifest can't be read{marks}", artifact.id)),
            Some(recorded) => {
                let label = recorded.sdk_rev.label(recorded.tag.as_ref());
                report.line(format!(
                    "\n{} {label} for {}, {}{marks}",
                    recorded.name,
                    recorded.target,
                    HumanBytes(artifact.bytes)
                ));
                report.line(format!(
                    "  sha256          {}\n  manifest_sha256 {}",
                    recorded.sha256, recorded.manifest_sha256
                ));
                report.line(format!("  capabilities    {}", list(&recorded.capabilities)));
            }
        }
        let release = artifact.release.map(|release| format!(", as release {release}")).unwrap_or_default();
        report.line(format!("  installed       {}{release}", list(artifact.installed)));
        if !artifact.signed_by.is_empty() {
            report
                .line(format!("  signed by       {}", list(artifact.signed_by.iter().map(|key| format!("{key:.16}")))));
        }
        for user in &artifact.users {
            let holder = user.generation.as_ref().map_or_else(|| "held".into(), |id| format!("generation {id} run"));
            report.line(format!("  {holder} by pid {}, since {}", user.pid, list(user.started)));
        }
    }
    Ok(())
}

pub(super) enum Switch {
    /// Without a name, the expectations say which.
    To(Option<String>),
    Back,
}

pub(super) fn switch(
    context: &Context,
    project: Option<&Project>,
    switch: Switch,
    expectations: &Expectations,
    report: &mut Report,
) -> Result<()> {
    let expect = expectations.on_a_host(project)?;
    let artifact = match switch {
        Switch::Back => {
            let writer = Writer::open_existing(&context.store, context.progress)?
                .ok_or_else(|| super::hosting::absent(context))?;
            context.chooser(&writer, "rollback").rollback(&expect)?
        }
        Switch::To(wanted) => {
            let digest = expect.voucher.manifest_sha256.or(expect.content.sha256).map(|digest| digest.to_string());
            context
                .chooser(&existing(context)?, "use")
                .use_artifact(&wanted.or(digest).or(expect.content.sdk_rev.clone()).unwrap_or_default(), &expect)?
        }
    };
    report.artifact(&artifact.record, &artifact.directory);
    Ok(())
}

fn existing<'a>(context: &Context<'a>) -> Result<Writer<'a>> {
    match Writer::open_existing(&context.store, context.progress)? {
        Some(writer) => Ok(writer),
        None => fail!(NotInstalled, "expected an installed artifact in {}, found none", context.store.path().display()),
    }
}

pub(super) fn remove(context: &Context, wanted: &str, report: &mut Report) -> Result<()> {
    let writer = existing(context)?;
    let id = remove::the_one_named(&writer.store, wanted)?;
    let record = remove::artifact(&writer, &Journal::new(&writer, "remove"), &id)?;
    if let Some(record) = record {
        report.artifact(&record, &writer.store.artifact_path(&id));
    }
    report.field("removed", id);
    Ok(())
}

pub(super) fn repair(context: &Context, keys: &[PathBuf], report: &mut Report) -> Result<()> {
    // A pod's first start has an empty volume, and goes on to `update`.
    if !context.store.is_marked()? {
        report.list("sound", &[""; 0]);
        report.list("refused", &[""; 0]);
        return Ok(());
    }
    let voucher = Voucher { keys: public_keys(keys)?, manifest_sha256: None };
    let repaired = store::repair::repair(&Writer::untouched(&context.store, context.progress)?.store, &voucher)?;
    report.list("sound", &repaired.sound);
    report.list("refused", &repaired.refused.iter().map(|(id, _)| id).collect::<Vec<_>>());
    let current = context.store.current()?;
    for (id, error) in repaired.refused {
        if current.as_ref() == Some(&id) {
            return Err(error.within("the current artifact"));
        }
        context.progress.say(&format!("Warning: {id} stays refused: {error}"));
    }
    Ok(())
}

pub(super) fn log(context: &Context, report: &mut Report) -> Result<()> {
    let events = journal::events(&context.store)?;
    for Event { time, action, manifest_sha256, sdk_rev, tag, user, cause, .. } in &events {
        let release = cause.release.map(|release| format!(", release {release}")).unwrap_or_default();
        let reason = cause.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        let label = list(tag.as_ref().or(sdk_rev.as_ref()));
        report.line(format!(
            "{time} {action:<8} {label} ({:.12}{release}) by {user}: {}{reason}",
            list(manifest_sha256),
            cause.source
        ));
    }
    report.set("events", events);
    updating::show_attempts(&context.store, report);
    Ok(())
}

pub(super) fn gc(context: &Context, project: &Project, keep: usize, dry_run: bool, report: &mut Report) -> Result<()> {
    let policy = gc::Policy { keep, dry_run, pinned: project.named_digests()? };
    let collected = gc::collect(&context.store, policy, context.progress)?;
    report.set_all(&collected);
    let (removed, freed) = if dry_run { ("would remove", "Would free") } else { ("removed", "Freed") };
    for (verb, item) in
        collected.kept.iter().map(|item| ("kept", item)).chain(collected.removed.iter().map(|item| (removed, item)))
    {
        let name = item.path.file_name().unwrap_or_default().to_string_lossy();
        let name = if name.parse::<crate::Sha256>().is_ok() { &name[..16] } else { &name };
        let reason = item.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        report.line(format!("{verb} {} {name} ({}){reason}", item.kind, HumanBytes(item.bytes)));
    }
    report.line(format!("{freed} {}", HumanBytes(collected.freed_bytes)));
    Ok(())
}
