//! From a pin to a current artifact.

use super::{Context, Installed, assemble::assemble};
use crate::{
    Code, Error, ErrorKind, Expect, Result,
    base::{platform, wording::list},
    compile::Builder,
    probe,
    project::{Project, Recipe, pin::Pin},
    store::{Staged, Writer},
};

/// `expect` must hold before anything becomes current.
pub(crate) fn install(context: &Context, project: &Project, recipe: &Recipe, expect: Expect) -> Result<Installed> {
    let pin = recipe.pin();
    let expect = expectations(pin, expect)?;
    let writer = context.writer()?;
    if let Ok(Some(installed)) = reuse(&writer, pin, &expect) {
        return Ok(installed);
    }
    let lock = writer.lock_build(&pin.name)?;
    // Whoever held the lock may have built the same.
    match reuse(&writer, pin, &expect) {
        Ok(Some(installed)) => return Ok(installed),
        Ok(None) => {}
        Err(error) if error.kind() == ErrorKind::Refused => {
            context.progress.say(&format!("Restoring a damaged artifact: {error}"))
        }
        Err(error) => return Err(error),
    }

    let fetcher = context.fetcher(&writer, project);
    let tree = recipe.patched_tree(&pin.upstream(&fetcher)?.tree)?;
    let builder = Builder::incremental(&fetcher, context.jobs, pin, &tree, &lock)?;
    let built = builder.build()?;
    platform::check_runs_here(&built.target)?;
    let staged = Staged::new(writer.scratch()?)?;
    let record = assemble(&builder, &built, &recipe.patches, &staged)?;
    record.check(&expect)?;
    context.prover(&writer).prove(&staged, &record, &pin.launch, &pin.checks, Some(&builder))?;
    let directory = writer.publish(staged, &record)?;
    Ok(Installed { record, directory, compiled: Some(built.compiled) })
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
fn reuse(writer: &Writer, pin: &Pin, expect: &Expect) -> Result<Option<Installed>> {
    let mut outcome = Ok(None);
    for id in writer.store.by_recency()? {
        let Ok(record) = writer.store.record(&id) else { continue };
        if record.manifest.revision != pin.revision || record.check(expect).is_err() {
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
