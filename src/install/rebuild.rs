//! Builds an artifact's pin again from nothing, and compares.

use super::{Context, assemble, ingredients::Ingredients};
use crate::{
    Code, Error, Result,
    base::{error::fail, names::Name, wording::list},
    compile,
    outside::binary::difference,
    project::Project,
    store::Staged,
    verifier::{Content, Record, manifest::MANIFEST},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

/// `folder` holds the files of `original`, unless that is a bundle.
pub(crate) fn rebuild(context: &Context, project: &Project, original: &Record, folder: Option<&Path>) -> Result<()> {
    let Some(recorded) = &original.manifest.build else {
        fail!(InputsMismatch, "an adopted artifact was not built here, so it can't be rebuilt")
    };
    let mut recipe = project.recipe(&original.manifest.revision)?;
    // The tag is no input, and may have moved on. An archive's address may need it.
    recipe.file.pin.tag = original.manifest.tag.clone();
    let target: Name = original.manifest.target.parse()?;
    let pin = recipe.pin();
    original.check(&Content {
        inputs: Some(pin.inputs_by_target(recorded.target_was_named.then_some(&target))?),
        ..Content::default()
    })?;
    let target = (recorded.target_was_named || pin.named_targets().contains(&target)).then_some(&target);
    let recipe = recipe.for_target(target);
    let pin = recipe.pin();

    let writer = context.writer()?;
    let _lock = writer.lock_build(&pin.name)?;
    let ingredients = Ingredients::gather(context, project, &writer, &recipe)?;
    let symbols = writer.scratch()?;
    let built = compile::build(ingredients.request(target), symbols.path())?;
    let staged = Staged::new(writer.scratch()?)?;
    let mut rebuilt = assemble::assemble(&built, &recipe.patches, &staged)?;
    // How a build was confined is a fact about that build, and no part of its result.
    rebuilt.manifest.sandbox.clone_from(&original.manifest.sandbox);
    if rebuilt.manifest == original.manifest {
        return Ok(());
    }

    let hint = format!(
        "`gateway-install --sdk-rev {} --build` makes a new build current. If that differs too, look for a build script that reads the time.",
        pin.label()
    );
    let locate = |path: &str| {
        let debug_file = symbols.path().join(format!("{path}.debug"));
        difference::describe(&folder?.join(path), &staged.path().join(path), &debug_file).ok()
    };
    let message = format!("a second build differs:\n{}", differences(original, &rebuilt, locate).join("\n"));
    Err(Error::new(Code::RebuildDiffers, message).with_hint(hint))
}

/// One line for each file that differs, and one for the toolchain if that does.
fn differences(original: &Record, rebuilt: &Record, locate: impl Fn(&str) -> Option<String>) -> Vec<String> {
    let [old, new] = [original, rebuilt]
        .map(|record| record.manifest.files.iter().map(|file| (&*file.path, file.sha256)).collect::<BTreeMap<_, _>>());
    let paths: BTreeSet<&str> =
        old.keys().chain(new.keys()).copied().filter(|path| old.get(path) != new.get(path)).collect();
    let mut lines: Vec<String> = paths
        .iter()
        .map(|path| {
            let place = locate(path).map(|place| format!("; {place}")).unwrap_or_default();
            format!("{path}: expected {}, found {}{place}", list(old.get(path)), list(new.get(path)))
        })
        .collect();
    if let (Some(old), Some(new)) = (&original.manifest.build, &rebuilt.manifest.build)
        && old.rustc != new.rustc
    {
        let [expected, found] = [old, new].map(|build| list(build.rustc.lines().take(1)));
        lines.push(format!("the toolchain: expected {expected}, found {found}"));
    }
    if lines.is_empty() {
        lines.push(format!("{MANIFEST}: expected {}, found {}", original.sha256, rebuilt.sha256));
    }
    lines
}
