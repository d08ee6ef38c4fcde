//! Builds an artifact's pin again from nothing, and compares.

use super::{Context, assemble};
use crate::{
    Expect, Result,
    base::{error::fail, wording::list},
    compile::Builder,
    project::Project,
    store::Staged,
    verifier::{Record, manifest::MANIFEST},
};
use std::collections::{BTreeMap, BTreeSet};

pub(crate) fn rebuild(context: &Context, project: &Project, original: &Record) -> Result<()> {
    let Some(recorded) = &original.manifest.build else {
        fail!(InputsMismatch, "an adopted artifact was not built here, so it can't be rebuilt")
    };
    let mut recipe = project.recipe(&original.manifest.revision)?;
    // The tag is no input, and may have moved on. An archive's address may need it.
    recipe.file.pin.tag = original.manifest.tag.clone();
    let pin = recipe.pin();
    original.check(&Expect { inputs: Some(pin.inputs()?), ..Expect::new() })?;

    let writer = context.writer()?;
    let lock = writer.lock_build(&pin.name)?;
    let scratch = writer.scratch()?;
    let fetcher = context.fetcher(&writer, project);
    let tree = recipe.patched_tree(&pin.upstream(&fetcher)?.tree)?;
    let builder = Builder::from_nothing(&fetcher, context.jobs, pin, &tree, &lock, &scratch)?;
    let rebuilt = assemble::assemble(&builder, &builder.build()?, &recipe.patches, &Staged::new(writer.scratch()?)?)?;
    if rebuilt.manifest == original.manifest {
        return Ok(());
    }

    let [old, new] = [original, &rebuilt]
        .map(|record| record.manifest.files.iter().map(|file| (&*file.path, file.sha256)).collect::<BTreeMap<_, _>>());
    let paths: BTreeSet<&str> =
        old.keys().chain(new.keys()).copied().filter(|path| old.get(path) != new.get(path)).collect();
    let mut lines: Vec<String> = paths
        .iter()
        .map(|path| format!("{path}: expected {}, found {}", list(old.get(path)), list(new.get(path))))
        .collect();
    let rustc = &builder.cargo.toolchain.version;
    if recorded.rustc != *rustc {
        lines.push(format!(
            "the toolchain: expected {}, found {}",
            list(recorded.rustc.lines().take(1)),
            list(rustc.lines().take(1))
        ));
    }
    if lines.is_empty() {
        lines.push(format!("{MANIFEST}: expected {}, found {}", original.sha256, rebuilt.sha256));
    }
    fail!(RebuildDiffers, "a second build differs:\n{}", lines.join("\n"))
}
