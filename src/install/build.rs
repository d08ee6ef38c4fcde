//! From a pin to a current artifact.

use super::{Context, Installed, assemble::assemble};
use crate::{
    Code, Error, ErrorKind, Expect, Result,
    base::{platform, wording::list},
    compile::{Builder, Request},
    outside::sandbox::Sandbox,
    probe, project,
    project::{Project, Recipe, pin::Pin},
    store::{Staged, Writer},
};

/// `expect` must hold before anything becomes current. `from_nothing` builds even what is installed.
pub(crate) fn install(
    context: &Context,
    project: &Project,
    recipe: &Recipe,
    expect: Expect,
    from_nothing: bool,
) -> Result<Installed> {
    let pin = recipe.pin();
    let expect = expectations(pin, expect)?;
    let writer = context.writer()?;
    let installed = || if from_nothing { Ok(None) } else { reuse(&writer, pin, &expect, context.no_sandbox) };
    if let Ok(Some(installed)) = installed() {
        return Ok(installed);
    }
    let _lock = writer.lock_build(&pin.name)?;
    // Whoever held the lock may have built the same.
    match installed() {
        Ok(Some(installed)) => return Ok(installed),
        Ok(None) => {}
        Err(error) if error.code() == Code::CannotStart || error.kind() != ErrorKind::Refused => return Err(error),
        Err(error) => context.progress.say(&format!("Restoring a damaged artifact: {error}")),
    }

    let fetcher = context.fetcher(&writer, project);
    let upstream = pin.upstream(&fetcher)?;
    let tree = recipe.patched_tree(&upstream.tree)?;
    let sandbox = sandbox(context, project, pin)?;
    let request = Request {
        pin,
        upstream: &upstream,
        tree: &tree,
        fetcher: &fetcher,
        sandbox: &sandbox,
        jobs: context.jobs,
        from_nothing,
    };
    let mut builder = Builder::prepare(request)?;
    let built = builder.build()?;
    let staged = Staged::new(writer.scratch()?)?;
    let record = assemble(&builder, &built, &recipe.patches, &staged)?;
    record.check(&expect)?;
    context.prover(&writer, &sandbox).prove(&staged, &record, &pin.launch, &pin.checks, Some(&builder))?;
    let directory = writer.publish(staged, &record)?;
    Ok(Installed { record, directory, compiled: Some(built.compiled) })
}

/// The built-in sample is our own code, so it also builds on a machine that has no sandbox.
pub(super) fn sandbox(context: &Context, project: &Project, pin: &Pin) -> Result<Sandbox> {
    match context.sandbox(project, &pin.build.sandbox) {
        Err(error) if error.code() == Code::SandboxMissing && project::is_sample(pin) => {
            context
                .progress
                .say("This machine offers no sandbox. The sample is built without one; other SDKs need --no-sandbox.");
            Ok(Sandbox::off())
        }
        found => found,
    }
}

/// The caller's expectations and the pin's. What no build of this pin could meet is refused at once.
fn expectations(pin: &Pin, callers: Expect) -> Result<Expect> {
    let inputs = pin.inputs()?;
    let declared = pin.all_capabilities();
    probe::check_provable(declared.iter().copied(), &pin.checks)?;
    let is_declared = |wanted: &str| declared.iter().any(|name| name.as_str() == wanted);
    if let Some(missing) = callers.capabilities.iter().find(|wanted| !is_declared(wanted)) {
        return Err(Error::mismatch(Code::CapabilityMissing, "the pin's capabilities", missing, list(declared)));
    }
    if let Some(target) = &pin.build.target {
        platform::check_runs_here(target)?;
    }
    Ok(Expect { inputs: Some(inputs), ..callers.sdk_rev(pin.label().as_str()) })
}

/// Makes an installed build of these inputs current. It fails if there are only damaged ones.
fn reuse(writer: &Writer, pin: &Pin, expect: &Expect, accepts_unconfined: bool) -> Result<Option<Installed>> {
    let mut outcome = Ok(None);
    for id in writer.store.by_recency()? {
        let Ok(record) = writer.store.record(&id) else { continue };
        // A build without this record may have reused what a patch had outdated.
        let Some(sandbox) = &record.manifest.sandbox else { continue };
        let is_trusted = sandbox.used || accepts_unconfined || project::is_sample(pin);
        if !is_trusted || record.manifest.revision != pin.revision || record.check(expect).is_err() {
            continue;
        }
        match writer.verify_installed(&id, expect) {
            Ok(artifact) => {
                writer.make_current(&artifact)?;
                let directory = artifact.path().to_owned();
                return Ok(Some(Installed { record: artifact.record().clone(), directory, compiled: None }));
            }
            Err(error) => outcome = Err(error),
        }
    }
    outcome
}
