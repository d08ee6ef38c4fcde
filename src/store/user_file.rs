//! Replacing a file outside the store: a pin, a patch or a bundle.

use crate::{
    Result,
    base::{
        draft::Draft,
        error::{fail, if_found},
        umask,
    },
    verifier::store::{ARTIFACTS, MARKER},
};
use std::{fs::File, path::Path};

/// The file is replaced whole or not at all. A link to it stays a link, and its mode stays.
pub(crate) fn write_atomically(path: &Path, write: impl FnOnce(&mut Draft) -> Result<()>) -> Result<()> {
    let existing = if_found(fs_err::metadata(path))?;
    if existing.as_ref().is_some_and(|found| !found.is_file()) {
        fail!(Usage, "{} is not a regular file", path.display());
    }
    let path = if existing.is_some() { fs_err::canonicalize(path)? } else { std::path::absolute(path)? };
    let parent = path.parent().unwrap_or(&path);
    umask::as_caller(|| fs_err::create_dir_all(parent))?;
    let is_artifacts = |folder: &Path| folder.ends_with(ARTIFACTS) && folder.with_file_name(MARKER).exists();
    if fs_err::canonicalize(parent)?.ancestors().any(is_artifacts) {
        fail!(Usage, "{} lies among a store's artifacts", path.display());
    }
    let mut draft = draft_beside(&path)?;
    if let Some(old) = existing {
        draft.file().set_permissions(old.permissions())?;
    }
    write(&mut draft)?;
    draft.commit(&path)
}

/// Each target has one name for its draft, so that the next run clears what a killed one left.
fn draft_beside(target: &Path) -> Result<Draft> {
    let path = target.with_file_name(format!(".{}.draft", target.file_name().unwrap_or_default().to_string_lossy()));
    if File::open(&path).is_ok_and(|old| old.try_lock().is_ok()) {
        fs_err::remove_file(&path)?;
    }
    let draft = match umask::as_caller(|| Draft::create(path)) {
        Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {
            fail!(Io, "another process is writing {}", target.display())
        }
        created => created?,
    };
    draft.file().lock()?;
    Ok(draft)
}
