//! Gathers what a build made, its patches and upstream's notices, and writes the manifest.

use super::{gather, sbom};
use crate::{
    Result,
    compile::{Built, Part, Request},
    source::{patch::Patch, tree::Kind},
    store::Staged,
    verifier::{
        Record,
        manifest::{BuildRecord, Manifest, Role, SBOM},
    },
};

pub(super) fn assemble(built: &Built, patches: &[Patch], staged: &Staged) -> Result<Record> {
    let shop = &built.shop;
    let Request { pin, tree, sandbox, .. } = shop.request;
    let mut files = gather::copy_directory(&shop.place.real(Part::Artifact), staged)?;
    let mut add = |path: String, role: Role, bytes: &[u8]| -> Result<()> {
        files.push(staged.add(path.try_into()?, role, bytes, bytes.len() as u64, false)?);
        Ok(())
    };
    for (patch, number) in patches.iter().zip(1..) {
        add(format!("patches/{number:02}-{}", patch.name), Role::Patch, &patch.bytes)?;
    }
    for (path, _) in tree.iter().filter(|(path, entry)| entry.kind != Kind::Link || path.parents().next().is_none()) {
        let folder = path.parents().next_back().unwrap_or_default();
        if [b"", pin.build.workspace().as_bytes()].contains(&folder)
            && gather::is_notice(&String::from_utf8_lossy(path.file_name()))
            && let Some(bytes) = tree.read(path.bytes())?
        {
            add(format!("notices/{path}"), Role::Notice, &bytes)?;
        }
    }
    add(SBOM.into(), Role::Sbom, &sbom::cyclonedx(pin, built, &shop.lockfile))?;

    staged.write_manifest(Manifest {
        format: 1,
        name: pin.name.clone(),
        version: pin.version.clone(),
        revision: pin.revision.clone(),
        tag: pin.tag.clone(),
        origin: "built".into(),
        target: built.target.clone(),
        executable: pin.build.executables[0].path.clone(),
        capabilities: pin.all_capabilities().iter().map(ToString::to_string).collect(),
        build: Some(BuildRecord {
            rustc: shop.toolchain.version.clone(),
            profile: pin.build.profile().into(),
            target_was_named: pin.build.target.is_none() && shop.named_target().is_some(),
            inputs: pin.inputs()?,
        }),
        sandbox: Some(super::sandbox_record(sandbox, &pin.build.sandbox)),
        launch: pin.launch.for_manifest(),
        files,
    })
}
