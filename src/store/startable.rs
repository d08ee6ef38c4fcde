//! Reads from an artifact's headers whether it can start on this machine. A launch never pays for this check.

use crate::{
    Code, Error, Result,
    base::{error::fail, platform, wording::list},
    outside::binary::Binary,
    verifier::manifest::Manifest,
};
use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
};

pub(super) const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

/// From the launch variables, or else from the caller's.
pub(super) fn library_path(manifest: &Manifest) -> Vec<PathBuf> {
    let recorded = manifest.launch.env.iter().find(|(name, _)| name.as_str() == LIBRARY_PATH);
    let folders = recorded.map(|(_, folders)| OsString::from(folders)).or_else(|| env::var_os(LIBRARY_PATH));
    folders.iter().flat_map(env::split_paths).collect()
}

/// Refuses an artifact whose main executable or one beside it can't start. Gives a warning for each other
/// companion that can't: upstream's packages hold optional tools that need newer systems than the SDK does.
pub(crate) fn check(directory: &Path, manifest: &Manifest) -> Result<Vec<String>> {
    platform::check_runs_here(&manifest.target)?;
    check_one_platform(directory, manifest)?;
    let library_path = library_path(manifest);
    let mut warnings = Vec::new();
    for file in manifest.files.iter().filter(|file| file.executable) {
        let binary = Binary::read(&directory.join(&file.path))?;
        let finding = if binary.is_cut_short() {
            format!("{} is cut short", file.path)
        } else if let Err(missing) = binary.needs(&library_path) {
            format!("{} needs {missing}, which this machine lacks", file.path)
        } else {
            continue;
        };
        if file.path.parents().last() == manifest.executable.parents().last() {
            fail!(CannotStart, "{finding}");
        }
        warnings.push(format!("Warning: {finding}"));
    }
    Ok(warnings)
}

/// Refuses an executable that is for another platform than its artifact.
pub(crate) fn check_one_platform(directory: &Path, manifest: &Manifest) -> Result<()> {
    let expected = platform::of(&manifest.target);
    // Headers tell only the common processors apart by Rust's names for them.
    let is_common =
        ["x86_64-", "aarch64-"].iter().any(|start| expected.starts_with(start)) && !expected.contains("windows");
    for file in manifest.files.iter().filter(|file| file.executable && (is_common || platform::runs_here(&expected))) {
        let found = Binary::read(&directory.join(&file.path))?.platforms();
        if !found.is_empty() && !found.contains(&expected) {
            return Err(Error::mismatch(
                Code::WrongPlatform,
                format!("the platform of {}", file.path),
                &expected,
                list(found),
            ));
        }
    }
    Ok(())
}
