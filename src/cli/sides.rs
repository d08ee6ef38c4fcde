//! Finds what an argument of `diff` names: a file, a pin, an installed artifact, or a pin as git has it.

use crate::{
    Code, Expect, Result,
    author::diff::Side,
    base::{
        digest::{self, Hashed},
        error::fail,
        input,
    },
    project::{PinFile, Project, pin::MAX_PIN_BYTES},
    release::{
        self,
        unpack::{Destination, unpack},
    },
    source::patch::{MAX_PATCH_BYTES, Patch},
    store::Writer,
    verifier::{
        listing,
        manifest::{FileRecord, Manifest, Role},
    },
    verify_directory,
};
use std::{io::Read, path::Path};

pub(super) fn find(project: &Project, writer: &Writer, wanted: &str) -> Result<Side> {
    let path = Path::new(wanted);
    if path.join(crate::verifier::manifest::MANIFEST).is_file() {
        return of_directory(path, &verify_directory(path, &Expect::new())?.record().manifest);
    }
    if path.is_file() {
        return if wanted.ends_with(".toml") { of_pin_file(project, path) } else { of_bundle(path) };
    }
    if let Some(file) = project.find(wanted)? {
        return Ok(Side::Pin(project.with_patches(file)?.into()));
    }
    // After `pin --replace`, this is where the old pin is.
    if let Some(recipe) = project.committed_recipe(wanted) {
        return Ok(Side::Pin(recipe.into()));
    }
    match writer.store.fitting(wanted) {
        Ok((ids, _)) => {
            let artifact = writer.store.verify_installed(&ids[0], &Expect::new().on_any_platform())?;
            of_directory(artifact.path(), &artifact.record().manifest)
        }
        Err(error) if error.code() == Code::NotInstalled => {
            fail!(RevisionUnknown, "{wanted} names no file, pin or installed artifact")
        }
        Err(error) => Err(error),
    }
}

fn of_pin_file(project: &Project, path: &Path) -> Result<Side> {
    let file = PinFile::parse(&input::read_file(path, MAX_PIN_BYTES)?, Some(path.to_owned()))?;
    let real = fs_err::canonicalize(path)?;
    let own = real
        .parent()
        .filter(|folder| folder.ends_with(crate::project::MANIFESTS))
        .and_then(Path::parent)
        .map(Project::at);
    Ok(Side::Pin(own.as_ref().unwrap_or(project).with_patches(file)?.into()))
}

fn of_directory(directory: &Path, manifest: &Manifest) -> Result<Side> {
    let mut found = PatchesAndSbom::default();
    for file in manifest.files.iter().filter(|file| is_compared(file)) {
        found.store(file, &mut listing::open_regular(&directory.join(&file.path), &file.path)?.0)?;
    }
    Ok(found.into_side(manifest.clone()))
}

fn of_bundle(path: &Path) -> Result<Side> {
    let mut found = PatchesAndSbom::default();
    let unpacked =
        unpack(release::open_file(path)?, &Expect::new(), &mut found).map_err(|error| error.within(path.display()))?;
    Ok(found.into_side(unpacked.record.manifest))
}

/// An artifact's patches, each with its number, and its SBOM.
#[derive(Default)]
struct PatchesAndSbom {
    patches: Vec<(u32, Patch)>,
    sbom: serde_json::Value,
}

fn is_compared(file: &FileRecord) -> bool {
    matches!(file.role, Role::Patch | Role::Sbom)
}

impl PatchesAndSbom {
    fn into_side(mut self, manifest: Manifest) -> Side {
        self.patches.sort_by_key(|(number, _)| *number);
        Side::Artifact {
            manifest: manifest.into(),
            patches: self.patches.into_iter().map(|(_, patch)| patch).collect(),
            sbom: self.sbom,
        }
    }
}

impl Destination for PatchesAndSbom {
    fn store(&mut self, file: &FileRecord, content: &mut dyn Read) -> Result<Hashed> {
        if !is_compared(file) {
            return Ok(digest::copy_hashing(content, file.size, |_| Ok(()))?);
        }
        let bytes = input::read_limited(content, MAX_PATCH_BYTES, &file.path)?;
        if file.role == Role::Sbom {
            self.sbom = serde_json::from_slice(&bytes).unwrap_or_default();
        } else {
            let (number, name) = file.path.trim_start_matches("patches/").split_once('-').unwrap_or(("", &file.path));
            self.patches.push((number.parse().unwrap_or_default(), Patch::new(name, &bytes)));
        }
        Ok(digest::copy_hashing(&bytes[..], file.size, |_| Ok(()))?)
    }
}
