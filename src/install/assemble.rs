//! Gathers what a build made, its patches and upstream's notices, and writes the manifest.

use super::{gather, sbom};
use crate::{
    Result,
    base::{files::set_mode, names::RelativePath},
    compile::{Builder, Built, Part, Request},
    source::{patch::Patch, tree::Kind},
    store::Staged,
    verifier::{
        Record,
        manifest::{BuildRecord, FileRecord, Manifest, Role, SBOM},
    },
};
use std::{fs::File, io, path::Path};

/// What stripping takes out goes into the folder `symbols`.
pub(super) fn assemble(
    builder: &Builder,
    built: &Built,
    patches: &[Patch],
    staged: &Staged,
    symbols: &Path,
) -> Result<Record> {
    let Request { pin, tree, sandbox, .. } = builder.request;
    let mut files = runtime_files(builder, built, staged, symbols)?;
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
    add(SBOM.into(), Role::Sbom, &sbom::cyclonedx(pin, built, &builder.lockfile))?;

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
            rustc: builder.toolchain.version.clone(),
            profile: pin.build.profile().into(),
            target_was_named: pin.build.target.is_none() && builder.target_option().is_some(),
            inputs: pin.inputs()?,
        }),
        sandbox: Some(super::sandbox_record(sandbox, &pin.build.sandbox)),
        launch: pin.launch.for_manifest(),
        files,
    })
}

/// The executables and companions, after stripping and the pin's commands.
fn runtime_files(builder: &Builder, built: &Built, staged: &Staged, symbols: &Path) -> Result<Vec<FileRecord>> {
    let Request { pin, fetcher, .. } = builder.request;
    let mut parts: Vec<(&RelativePath, File, bool)> = Vec::new();
    for (executable, file) in pin.build.executables.iter().zip(&built.executables) {
        parts.push((&executable.path, file.try_clone()?, true));
    }
    for file in &pin.build.files {
        if let Some(path) = &file.path {
            let (content, _) = file.open(fetcher, pin.label())?;
            parts.push((path, content, file.executable));
        }
    }
    if pin.build.after.is_empty() && !pin.build.strip {
        let add = |(path, file, executable): (&RelativePath, File, bool)| {
            staged.add(path.clone(), Role::Runtime, &file, file.metadata()?.len(), executable)
        };
        return parts.into_iter().map(add).collect();
    }
    let folder = builder.place.real(Part::Artifact);
    for (path, mut file, executable) in parts {
        let copy = folder.join(path);
        fs_err::create_dir_all(copy.parent().unwrap_or(&copy))?;
        io::copy(&mut file, &mut fs_err::File::create(&copy)?)?;
        set_mode(&copy, if executable { 0o755 } else { 0o644 })?;
    }
    if pin.build.strip {
        builder.strip(built, symbols)?;
    }
    for words in &pin.build.after {
        fetcher.progress.say(&format!("Running {}", words[0]));
        builder.run_after(words)?;
    }
    gather::copy_directory(&folder, staged)
}
