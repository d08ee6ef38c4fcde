//! `verify` and `exec`.

use super::{
    args::{Exec, Executor, Verify},
    output,
    output::Report,
    report_fd::ReportFd,
};
use crate::{
    Artifact, Code, Error, Expect, Generation, Launch, Lookup, Result,
    base::error::fail,
    install::{Context, rebuild::rebuild},
    project::Project,
    verify_bundle, verify_directory,
};
use std::convert::Infallible;

pub(super) fn absent(context: &Context) -> Error {
    Error::new(Code::Absent, format!("nothing is installed in {}", context.store.path().display()))
}

fn installed(context: &Context, expect: &Expect) -> Result<Artifact> {
    match context.store.verify(expect)? {
        Lookup::Verified(artifact) => Ok(artifact),
        Lookup::Absent => Err(absent(context)),
    }
}

pub(super) fn verify(context: &Context, project: &Project, args: Verify, report: &mut Report) -> Result<()> {
    let expect = args.expect.resolve(project)?;
    let launch = args.identity.resolve()?;
    if args.path.is_some() && !expect.voucher.is_given() {
        context.progress.say("Without --key or --manifest-sha256, this does not check who made it");
    }
    let mut finish = |record, path: &std::path::Path| {
        if args.rebuild {
            rebuild(context, project, record, path.is_dir().then_some(path))?;
            context.progress.say("A second build gave the same manifest");
        }
        report.artifact(record, path);
        report.field("generation", launch.identity(&record.manifest));
        Ok(())
    };
    match &args.path {
        Some(path) if crate::outside::download::is_url(&path.to_string_lossy()) => {
            fail!(Usage, "verify takes a file or a directory, not a URL")
        }
        Some(path) if !path.is_dir() => finish(&verify_bundle(path, &expect)?.record, &std::path::absolute(path)?),
        path => {
            let artifact =
                path.as_ref().map_or_else(|| installed(context, &expect), |path| verify_directory(path, &expect))?;
            finish(artifact.record(), artifact.path())
        }
    }
}

/// Returns only if the executor could not be started. Executors start in users' repositories, whose
/// `manifests/` is none of ours, so there is a `project` only if the caller named one.
pub(super) fn exec(context: &Context, project: Option<&Project>, args: Exec) -> Result<()> {
    let mut report_fd = ReportFd::claim(args.report_fd)?;
    let Err(error) = become_executor(context, project, args, &mut report_fd);
    report_fd.report_failure(&output::error_json(&error));
    Err(error)
}

fn become_executor(
    context: &Context,
    project: Option<&Project>,
    args: Exec,
    report_fd: &mut ReportFd,
) -> Result<Infallible> {
    let (generation, report) = prepare(context, project, args)?;
    generation.become_executor(|| report_fd.report_unless_exec_fails(&report))
}

/// The verified generation that `args` ask for, and what `--report-fd` says of it.
pub(super) fn prepare(
    context: &Context,
    project: Option<&Project>,
    args: Exec,
) -> Result<(Generation, serde_json::Value)> {
    let (expect, launch) = expect_and_launch(project, args.executor)?;
    let artifact = installed(context, &expect)?;
    let generation = artifact.generation(&launch);
    let mut report = Report::default();
    report.artifact(artifact.record(), artifact.path());
    report.field("generation", generation.id());
    Ok((generation, report.json.into()))
}

pub(super) fn expect_and_launch(project: Option<&Project>, args: Executor) -> Result<(Expect, Launch)> {
    let expect = args.expect.on_a_host(project)?;
    let mut launch = args.identity.resolve()?;
    if let Some(home) = args.home {
        launch = launch.home(home);
    }
    if args.allow_downgrade {
        launch = launch.allow_downgrade();
    }
    Ok((expect, launch))
}
