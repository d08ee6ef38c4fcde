//! `status`, `use`, `rollback` and `gc`.

use super::output::Report;
use crate::{
    Result,
    base::error::fail,
    install::Context,
    project::Project,
    store,
    store::{Writer, gc},
};
use indicatif::HumanBytes;
use std::collections::BTreeMap;

pub(super) fn status(context: &Context, report: &mut Report) -> Result<()> {
    let status = store::status::status(&context.store)?;
    report.set_all(&status);
    report.line(format!(
        "{}: {} of artifacts, {} of caches",
        status.store.display(),
        HumanBytes(status.artifact_bytes),
        HumanBytes(status.cache_bytes)
    ));
    if status.artifacts.is_empty() {
        report.line("Nothing is installed.");
    }
    for artifact in &status.artifacts {
        let marks = [(artifact.current, ", current"), (artifact.in_use, ", in use")]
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
                report.line(format!("  capabilities    {}", crate::base::wording::list(&recorded.capabilities)));
            }
        }
        let mut pids: BTreeMap<Option<&str>, Vec<u32>> = BTreeMap::new();
        for user in &artifact.users {
            pids.entry(user.generation.as_deref()).or_default().push(user.pid);
        }
        for (generation, pids) in pids {
            let holder = generation.map_or_else(|| "held".into(), |id| format!("generation {id} run"));
            report.line(format!("  {holder} by pid {}", crate::base::wording::list(pids)));
        }
    }
    Ok(())
}

/// To a checksum, or without one, back.
pub(super) fn switch(context: &Context, checksum: Option<&str>, report: &mut Report) -> Result<()> {
    let Some(writer) = Writer::open_existing(&context.store, context.progress)? else {
        if checksum.is_none() {
            return Err(super::hosting::absent(context));
        }
        fail!(NotInstalled, "expected an installed artifact in {}, found none", context.store.path().display());
    };
    let artifact = checksum.map_or_else(|| writer.rollback(), |checksum| writer.use_artifact(checksum))?;
    report.artifact(artifact.record(), artifact.path());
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
