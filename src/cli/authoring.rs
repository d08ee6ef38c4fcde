//! `pin`, `checkout` and `probe`.

use super::{args, output::Report};
use crate::{
    Result,
    author::{
        checkout,
        checkout::Onto,
        outdated::Surveyor,
        pinning,
        pinning::{PatchReport, Pinned, Start},
    },
    base::{error::fail, platform, scratch::Scratch},
    install::Context,
    outside::binary::Binary,
    probe,
    probe::Capability,
    project::Project,
    source::patch::Outcome,
};

pub(super) fn pin(context: &Context, project: &Project, args: args::Pin, report: &mut Report) -> Result<()> {
    let changes_pin = args.changes_pin();
    let args::Pin {
        sdk_rev,
        latest: _,
        replace,
        sources,
        like,
        from_checkout,
        bins,
        patches,
        dropped,
        skipped_submodules,
        targets,
        capabilities,
        name,
        workspace,
        check,
        resolve,
    } = args;
    let writer = context.writer()?;
    let fetcher = context.fetcher(&writer, project);
    let mut like = like;
    let revision = match sdk_rev {
        Some(revision) => revision,
        None => {
            let old = project.get(like.as_deref().unwrap_or_default())?;
            match Surveyor::new(&fetcher).latest(&old.pin)? {
                Some(latest) => latest,
                None => {
                    context.progress.say(&format!("{} is the newest release", old.pin.label()));
                    if !changes_pin {
                        report.set("patches", [(); 0]);
                        show_pinned(&Pinned { pin: old.pin, path: old.path }, false, report);
                        return Ok(());
                    }
                    like = None;
                    old.pin.revision
                }
            }
        }
    };
    let start = match (from_checkout, like) {
        (Some(directory), _) => Start::Checkout { directory },
        (None, Some(old)) => Start::Like { old, sources, dropped },
        (None, None) if sources.is_empty() && !skipped_submodules.is_empty() => {
            fail!(Usage, "--skip-submodule needs --source or --like")
        }
        (None, None) if sources.is_empty() => Start::Again { dropped },
        (None, None) if dropped.is_empty() => Start::Fresh { sources },
        (None, None) => {
            fail!(Usage, "with --source the series is just the --patch options, so there is nothing to drop")
        }
    };
    let request = pinning::Request {
        revision,
        start,
        skipped_submodules,
        targets,
        patches,
        bins,
        capabilities,
        name,
        workspace,
        check_only: check,
        resolve,
        replace,
    };
    let mut carried = Vec::new();
    let texts = project.pin_texts().ok();
    let pinned = pinning::pin(&fetcher, project, &request, &mut carried);
    show_carried(&carried, report);
    show_pinned(&pinned?, project.pin_texts().ok() != texts, report);
    Ok(())
}

fn show_pinned(Pinned { pin, path }: &Pinned, changed: bool, report: &mut Report) {
    report.set("changed", changed);
    report.set("tag", &pin.tag);
    report.field("sdk_rev", &pin.revision);
    report.field("name", &pin.name);
    report.field("version", &pin.version);
    report.list("executables", &pin.build.executables.iter().map(|executable| &executable.name).collect::<Vec<_>>());
    report.list("patch_files", &pin.patch_files().map(|patch| &patch.file).collect::<Vec<_>>());
    let raises = pin.lock.raises.iter().map(|raise| {
        format!("{} from {} to {}", crate::base::wording::count(raise.packages.len(), "member"), raise.from, raise.to)
    });
    report.list("lock_repair", &raises.collect::<Vec<_>>());
    if let Some(path) = path {
        report.field("pin", path.display());
    }
}

fn show_carried(carried: &[PatchReport], report: &mut Report) {
    report.set("patches", carried);
    for PatchReport { patch, status, conflicts } in carried {
        let word = match status {
            Outcome::AlreadyUpstream => "already upstream",
            Outcome::Clean => "clean",
            Outcome::Moved => "moved",
            Outcome::Merged => "merged",
            Outcome::Conflict => "conflict",
        };
        report.line(format!("{word:<15} {patch}"));
        for conflict in conflicts {
            report.line(format!(
                "  {}{}: {}",
                conflict.file,
                conflict.line.map(|line| format!(":{line}")).unwrap_or_default(),
                conflict.cause
            ));
            for line in conflict.text.lines() {
                report.line(format!("    {line}"));
            }
        }
    }
}

pub(super) fn checkout(context: &Context, project: &Project, args: args::Checkout, report: &mut Report) -> Result<()> {
    let recipe = project.recipe(args.like.as_ref().unwrap_or(&args.sdk_rev))?;
    let onto = args.like.is_some().then_some(Onto { revision: &args.sdk_rev, sources: &args.sources });
    let writer = context.writer()?;
    let checked_out = checkout::checkout(&context.fetcher(&writer, project), &recipe, onto, &args.directory)?;
    report.field("sdk_rev", &checked_out.revision);
    report.field("path", checked_out.directory.display());
    report.field("workspace", checked_out.workspace.display());
    report.set("rebase_stopped", checked_out.stopped.is_some());
    if let Some(said) = checked_out.stopped {
        let findings: Vec<&str> =
            said.lines().filter(|line| line.starts_with("CONFLICT") || line.starts_with("Stopped")).collect();
        context.progress.say(&format!(
            "{}\nThe rebase has stopped. Mend the files, `git add` them, and run `git rebase --continue`.",
            findings.join("\n")
        ));
    }
    context.progress.say(&format!(
        "To pin its commits: gateway-install pin --sdk-rev {} --from-checkout {}",
        args.sdk_rev,
        args.directory.display()
    ));
    Ok(())
}

pub(super) fn probe(context: &Context, project: &Project, args: args::Probe, report: &mut Report) -> Result<()> {
    probe::check_provable(&args.capabilities, &[])?;
    let pin = args.sdk_rev.as_ref().map(|wanted| project.get(wanted)).transpose()?.map(|found| found.pin);
    let (mut launch, grants) =
        pin.as_ref().map(|pin| (pin.launch.clone(), pin.build.sandbox.clone())).unwrap_or_default();
    let runner = args.start.runner();
    args.start.apply_to(&mut launch)?;
    let on_path = || which::which(&args.executable).ok().filter(|_| !args.executable.exists());
    let executable = std::path::absolute(on_path().as_ref().unwrap_or(&args.executable))?;
    // What can't be read is left for the probe to explain.
    let target = Binary::read(&executable).map_or_else(|_| platform::host(), |binary| binary.platform());
    let runner = runner.or_else(|| Some(pin?.runner(&target))).unwrap_or_default();
    probe::check_runnable(&target, &runner)?;
    let subject = probe::Subject { executable, launch, runner };
    let transcripts = args.transcripts.as_deref();
    let options = probe::Options { transcripts, keeps_all_transcripts: transcripts.is_some(), control: args.control };
    let mut sandbox = context.sandbox(project, &grants)?;
    let package = sandbox.admit_package_of(&subject.executable);
    let bench = probe::Bench {
        sandbox: &sandbox,
        readable: [package, subject.runner_files(&sandbox)?].concat(),
        timeout: context.probe_timeout,
    };
    let mut findings = probe::Findings::default();
    let mut passed = Vec::new();
    for capability in args.capabilities.iter().filter_map(|name| Capability::named(name)) {
        let name = capability.name();
        context.progress.say(&format!("Probing {name}"));
        let outcome = probe::probe(capability, &subject, &bench, Scratch::temporary()?.path(), &options);
        if let Ok(scenarios) = &outcome {
            passed.push(name);
            for scenario in scenarios {
                report.line(format!("passed  {name}{}: {scenario}", if args.control { " (control)" } else { "" }));
            }
        }
        findings.add(name, outcome.map(drop))?;
    }
    report.set("executable", &subject.executable);
    // A control shows that the probe works, and proves nothing of the executable.
    report.set(if args.control { "controls" } else { "capabilities" }, passed);
    findings.finish(&subject.executable)
}
