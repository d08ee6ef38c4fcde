//! Gathers what a build made, its patches and upstream's notices, and writes the manifest.

use super::{gather, sbom};
use crate::{
    Code, Result,
    base::{files::set_mode, names::RelativePath},
    compile::{Builder, Built},
    outside::{process, process::Group},
    source::{patch::Patch, tree::Kind},
    store::Staged,
    verifier::{
        Record,
        manifest::{BuildRecord, FileRecord, Manifest, Role},
    },
};
use std::{fs::File, io, os::unix::ffi::OsStrExt};

pub(super) fn assemble(builder: &Builder, built: &Built, patches: &[Patch], staged: &Staged) -> Result<Record> {
    let Builder { pin, tree, cargo, .. } = builder;
    let mut files = runtime_files(builder, built, staged)?;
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
    add(sbom::SBOM.into(), Role::Sbom, &sbom::cyclonedx(pin, &built.dependencies, &builder.locked))?;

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
            rustc: cargo.toolchain.version.clone(),
            profile: pin.build.profile().into(),
            inputs: pin.inputs()?,
        }),
        launch: pin.launch.for_manifest(),
        files,
    })
}

/// The executables and companions, after the pin's commands have had their turn.
fn runtime_files(builder: &Builder, built: &Built, staged: &Staged) -> Result<Vec<FileRecord>> {
    let Builder { fetcher, pin, cargo, .. } = builder;
    let mut parts: Vec<(&RelativePath, File, bool)> = Vec::new();
    for (executable, path) in pin.build.executables.iter().zip(&built.executables) {
        parts.push((&executable.path, fs_err::File::open(path)?.into(), true));
    }
    for file in &pin.build.files {
        if let Some(path) = &file.path {
            parts.push((path, fetcher.extra_file(&file.source, pin.label(), file.sha256)?.0, file.executable));
        }
    }
    let files = if pin.build.after.is_empty() {
        let add = |(path, file, executable): (&RelativePath, File, bool)| {
            staged.add(path.clone(), Role::Runtime, &file, file.metadata()?.len(), executable)
        };
        parts.into_iter().map(add).collect::<Result<_>>()?
    } else {
        let scratch = fetcher.writer.scratch()?;
        for (path, mut file, executable) in parts {
            let copy = scratch.path().join(path);
            fs_err::create_dir_all(copy.parent().unwrap_or(&copy))?;
            io::copy(&mut file, &mut fs_err::File::create(&copy)?)?;
            set_mode(&copy, if executable { 0o755 } else { 0o644 })?;
        }
        let group = Group::new(None)?;
        for words in &pin.build.after {
            fetcher.progress.say(&format!("Running {}", words[0]));
            let mut command = process::from_words(words, scratch.path(), pin.build.executables[0].path.as_ref())?;
            // Code signing needs the caller's keychain, which lies in their home.
            cargo.seal(&mut command).envs(std::env::home_dir().map(|home| ("HOME", home)));
            let output = process::output(group.adopt(&mut command), b"")?;
            if !output.status.success() {
                return Err(process::failure(Code::ToolFailed, &words[0], &[output.stdout, output.stderr].concat()));
            }
        }
        gather::copy_directory(scratch.path(), staged)?
    };
    for executable in &pin.build.executables {
        if holds(&staged.path().join(&executable.path), cargo.home.as_os_str().as_bytes())? {
            let warning = format!(
                "Warning: {} holds the build directory's path, so another store builds other bytes",
                executable.path
            );
            fetcher.progress.say(&warning);
        }
    }
    Ok(files)
}

fn holds(path: &std::path::Path, needle: &[u8]) -> io::Result<bool> {
    use io::Read;
    let mut file = fs_err::File::open(path)?;
    let mut window = Vec::new();
    while (&mut file).take(1 << 20).read_to_end(&mut window)? > 0 {
        if memchr::memmem::find(&window, needle).is_some() {
            return Ok(true);
        }
        window.drain(..window.len().saturating_sub(needle.len()));
    }
    Ok(false)
}
