//! From a pin to a current artifact.
//!
//! 1. Take a build of the pin that the store has.
//! 2. Or take one from a repository.
//! 3. Or compile it, assemble the artifact, show its capabilities, and publish it.

use super::{Context, Installed, assemble::assemble, connection::Named, ingredients::Ingredients, prebuilt};
use crate::{
    Code, Error, ErrorKind, Expect, Result,
    base::{error::fail, names::Name, platform, progress::Progress, wording::list},
    compile::{self, Request},
    probe, project,
    project::{Project, Recipe, pin::Pin},
    store::{Chooser, Revocations, Staged, Use},
    verifier::{PinnedInputs, Platform},
};

pub(crate) struct Options {
    pub(crate) target: Option<Name>,
    /// Builds even what is installed.
    pub(crate) from_nothing: bool,
    pub(crate) when: Use,
    /// Where to look for a build first, in place of the repository that the store follows.
    pub(crate) repository: Named,
}

/// `expect` must hold before anything becomes current.
pub(crate) fn install(
    context: &Context,
    project: &Project,
    recipe: &Recipe,
    expect: Expect,
    options: Options,
) -> Result<Installed> {
    let Options { target, from_nothing, when, repository } = options;
    let target = recipe.pin().choose_target(target.as_ref())?;
    let runner = target.as_ref().map(|target| recipe.pin().runner(target)).unwrap_or_default();
    let recipe = recipe.for_target(target.as_ref());
    let pin = recipe.pin();
    let expect = expectations(pin, target.as_ref(), expect)?;
    let writer = context.writer()?;
    let chooser = context.chooser(&writer, format!("build of {}", pin.label()));
    let plan = Plan { recipe: &recipe, target: target.as_ref(), runner: &runner, expect: &expect, from_nothing, when };
    if from_nothing {
        let _lock = writer.lock_build(&pin.name)?;
        return build(context, project, &chooser, &plan);
    }

    let from_store = || reuse(&chooser, pin, &expect, context.no_sandbox, when);
    if let Ok(Some(installed)) = from_store() {
        return Ok(installed);
    }
    let _lock = writer.lock_build(&pin.name)?;
    // Whoever held the lock may have built the same.
    if let Some(installed) = from_store().or_else(|error| pass_over(error, context.progress))? {
        return Ok(installed);
    }
    if let Some(installed) = prebuilt::find(context, &writer, &repository, &pin.inputs()?, &expect, when)? {
        return Ok(installed);
    }
    build(context, project, &chooser, &plan)
}

/// An installed build that is damaged or revoked counts as none. Any other error would meet a new build too.
fn pass_over(error: Error, progress: &dyn Progress) -> Result<Option<Installed>> {
    if matches!(error.code(), Code::CannotStart | Code::Unhealthy) || error.kind() != ErrorKind::Refused {
        return Err(error);
    }
    if error.code() == Code::Revoked {
        progress.say(&format!("Looking for another build, since {error}"));
    } else {
        progress.say(&format!("Restoring a damaged artifact: {error}"));
    }
    Ok(None)
}

/// An install, with its target worked out.
struct Plan<'a> {
    recipe: &'a Recipe,
    target: Option<&'a Name>,
    runner: &'a [String],
    expect: &'a Expect,
    from_nothing: bool,
    when: Use,
}

/// The caller holds the SDK's build lock.
fn build(context: &Context, project: &Project, chooser: &Chooser, plan: &Plan) -> Result<Installed> {
    let writer = chooser.writer;
    let Plan { recipe, target, runner, expect, from_nothing, when } = *plan;
    let pin = recipe.pin();
    let must_run = !pin.capabilities.is_empty() || !pin.checks.is_empty();
    if must_run && let Some(target) = target {
        probe::check_runnable(target, runner)?;
    }
    let ingredients = Ingredients::gather(context, project, writer, recipe)?;
    let scratch = writer.scratch()?;
    let symbols = scratch.path().join("symbols");
    let built = compile::build(Request { runner, from_nothing, ..ingredients.request(target) }, &symbols)?;
    let staged = Staged::new(writer.scratch()?)?;
    let record = assemble(&built, &recipe.patches, &staged)?;
    record.check(&expect.content)?;
    let prover = context.prover(writer, &ingredients.sandbox, runner);
    prover.prove(&staged, &record, &pin.launch, &pin.checks, Some(&built))?;
    if target.is_none() {
        // Upstream's own configuration may have chosen one.
        platform::check_runs_here(&record.manifest.target)?;
    }
    if pin.build.strip {
        writer.keep_symbols(&symbols, &record)?;
    }
    let artifact = chooser.install(staged, &record, when)?;
    Ok(Installed { compiled: Some(built.compiled), ..Installed::of(&artifact) })
}

/// The caller's expectations and the pin's. What no build of this pin could meet is refused at once.
fn expectations(pin: &Pin, target: Option<&Name>, callers: Expect) -> Result<Expect> {
    let inputs = pin.inputs().map_err(|error| match target {
        Some(target) => {
            error.with_hint(format!("Run `gateway-install pin --sdk-rev {} --target {target}`.", pin.label()))
        }
        None => error,
    })?;
    let declared = pin.all_capabilities();
    probe::check_provable(declared.iter().copied(), &pin.checks)?;
    let is_declared = |wanted: &str| declared.iter().any(|name| name.as_str() == wanted);
    if let Some(missing) = callers.content.capabilities.iter().find(|wanted| !is_declared(wanted)) {
        return Err(Error::mismatch(Code::CapabilityMissing, "the pin's capabilities", missing, list(declared)));
    }
    if let Some(target) = target.filter(|target| !platform::is_whole(target)) {
        fail!(Usage, "a build needs a whole Rust target, such as aarch64-unknown-linux-gnu; found {target}");
    }
    let mut expect = callers.sdk_rev(pin.label().as_str());
    expect.content.inputs = Some(PinnedInputs { by_target: Default::default(), otherwise: Some(inputs) });
    expect.content.platform = target.map_or(Platform::Here, |target| Platform::Target(target.to_string()));
    Ok(expect)
}

/// Finds an installed build of these inputs. It fails if there are only damaged ones.
fn reuse(
    chooser: &Chooser,
    pin: &Pin,
    expect: &Expect,
    accepts_unconfined: bool,
    when: Use,
) -> Result<Option<Installed>> {
    let store = &chooser.writer.store;
    let revocations = Revocations::read(store)?;
    let mut outcome = Ok(None);
    for id in store.by_recency()? {
        let Ok(record) = store.record(&id) else { continue };
        // A build without this record may have reused what a patch had outdated.
        let Some(sandbox) = &record.manifest.sandbox else { continue };
        let is_trusted = sandbox.used || accepts_unconfined || project::is_sample(pin);
        // Without a target, a build for one that was asked for by name is another build.
        let is_for_target = expect.content.platform != Platform::Here || record.manifest.is_for_default_target();
        if !is_trusted
            || !is_for_target
            || record.manifest.revision != pin.revision
            || record.check(&expect.content).is_err()
        {
            continue;
        }
        match revocations.check(store, &record).and_then(|()| store.verify_installed(&id, expect)) {
            Ok(artifact) => return Ok(Some(Installed::of(&chooser.end_install(artifact.into(), when)?))),
            Err(error) => outcome = Err(error),
        }
    }
    outcome
}
