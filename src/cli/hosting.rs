//! `verify` and `exec`.

use super::{
    args::{Exec, Verify},
    output,
    output::Report,
};
use crate::{
    Artifact, Code, Error, Expect, Lookup, Result,
    base::{error::fail, sys},
    install::{Context, rebuild::rebuild},
    project::Project,
    verifier::{listing, manifest::MANIFEST},
    verify_bundle, verify_directory,
};
use std::{convert::Infallible, fs::File, io::Write, os::unix::process::CommandExt};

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
    let mut finish = |record, path: &std::path::Path| {
        if args.rebuild {
            rebuild(context, project, record)?;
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

/// Returns only if the executor could not be started.
pub(super) fn exec(context: &Context, project: &Project, args: Exec) -> Result<()> {
    let claim = |number: i32| {
        sys::inherited_file(number).map_err(|error| Error::new(Code::Usage, format!("--report-fd {number}: {error}")))
    };
    let mut channel = args.report_fd.map(claim).transpose()?;
    let Err(error) = become_executor(context, project, args, &mut channel);
    _ = send(&mut channel, &output::error_json(&error));
    Err(error)
}

fn become_executor(context: &Context, project: &Project, args: Exec, channel: &mut Option<File>) -> Result<Infallible> {
    let expect = args.expect.resolve(project)?;
    let mut launch = args.identity.resolve()?;
    if let Some(home) = args.home {
        launch = launch.home(home);
    }
    let artifact = installed(context, &expect)?;
    let generation = artifact.generation(&launch);
    let mut report = Report::default();
    report.artifact(artifact.record(), artifact.path());
    report.field("generation", generation.id());

    // The hold that the executor inherits.
    let (manifest, _) = listing::open_regular(&artifact.path().join(MANIFEST), MANIFEST)?;
    manifest.lock_shared()?;
    rustix::io::fcntl_setfd(&manifest, rustix::io::FdFlags::empty()).map_err(std::io::Error::from)?;
    generation.spawn_with(
        |command| command,
        |mut command| {
            send(channel, &report.json.into())?;
            Err(command.exec())
        },
    )
}

/// Writes one line and closes, so that the host's read ends.
fn send(channel: &mut Option<File>, report: &serde_json::Value) -> std::io::Result<()> {
    channel.take().map_or(Ok(()), |mut channel| channel.write_all(format!("{report}\n").as_bytes()))
}
