//! Replacing a file outside the store: a pin, a patch or a bundle.

use super::umask;
use crate::{
    Error, Result,
    error::{fail, if_found},
};
use std::{fs::File, path::Path};

/// The file is replaced whole or not at all. A link to it stays a link, and its mode stays.
pub(crate) fn write_atomically(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let existing = if_found(fs_err::metadata(path))?;
    if existing.as_ref().is_some_and(|found| !found.is_file()) {
        fail!(Usage, "{} is not a regular file", path.display());
    }
    let path = if existing.is_some() { fs_err::canonicalize(path)? } else { std::path::absolute(path)? };
    let named = |error: std::io::Error| Error::from(error).within(path.display());
    let parent = path.parent().unwrap_or(&path);
    umask::as_caller(|| fs_err::create_dir_all(parent))?;
    if parent
        .canonicalize()?
        .ancestors()
        .any(|folder| folder.ends_with(crate::store::ARTIFACTS) && folder.with_file_name(crate::store::MARKER).exists())
    {
        fail!(Usage, "{} lies among a store's artifacts", path.display());
    }

    // One draft for each target, so that the next run clears what a killed one left.
    let draft = parent.join(format!(".{}.draft", path.file_name().unwrap_or_default().to_string_lossy()));
    if File::open(&draft).is_ok_and(|old| old.try_lock().is_ok()) {
        fs_err::remove_file(&draft)?;
    }
    let mut file = match umask::as_caller(|| File::create_new(&draft)) {
        Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {
            fail!(Io, "another process is writing {}", path.display())
        }
        created => created.map_err(named)?,
    };
    file.lock().map_err(named)?;
    existing.map(|old| file.set_permissions(old.permissions())).transpose().map_err(named)?;
    let written =
        write(&mut file).and_then(|()| file.sync_all().and_then(|()| std::fs::rename(&draft, &path)).map_err(named));
    written.inspect_err(|_| _ = std::fs::remove_file(&draft))
}
