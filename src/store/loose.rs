//! Lists the files of a folder that is to become an artifact, or a part of one.

use crate::{
    Code, Error, Result, Store,
    base::{error::fail, files, names::RelativePath},
    outside::archive::MAX_ENTRIES,
    verifier::{
        listing,
        manifest::{MAX_ARTIFACT_BYTES, MAX_FILES},
        store::ARTIFACTS,
    },
};
use std::{
    fs::File,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

pub(crate) struct Found {
    pub(crate) path: RelativePath,
    /// Where its bytes are. For a link, that is the file that it leads to.
    real: PathBuf,
    pub(crate) size: u64,
    pub(crate) executable: bool,
}

impl Found {
    pub(crate) fn open(&self) -> Result<File> {
        Ok(listing::open_regular(&self.real, &self.path)?.0)
    }
}

/// `directory` is a real path. An artifact holds no links, so one that stays inside stands for what it leads to.
pub(crate) fn list_files(directory: &Path) -> Result<Vec<Found>> {
    check_is_no_store(directory)?;
    let mut found = Vec::new();
    let mut bytes = 0;
    let mut entries = 0;
    for entry in files::walk(directory).follow_links(true).min_depth(1) {
        let entry = entry.map_err(|error| unusable(error, directory))?;
        let shown = entry.path().display();
        let real = if entry.path_is_symlink() { fs_err::canonicalize(entry.path())? } else { entry.path().to_owned() };
        let metadata = fs_err::symlink_metadata(&real)?;
        if !real.starts_with(directory) {
            return Err(Error::new(
                Code::PathUnsafe,
                format!("{shown} is a link that leads outside {}", directory.display()),
            )
            .with_hint("Put the file itself there, or remove the link."));
        }
        let Some(path) = entry.path().strip_prefix(directory).ok().and_then(Path::to_str) else {
            fail!(PathUnsafe, "{shown} is not a UTF-8 path");
        };
        let path: RelativePath = path.parse()?;
        // Directories count too, since links to them can multiply without end.
        entries += 1;
        if found.len() >= MAX_FILES || entries > MAX_ENTRIES {
            return Err(Error::over_limit(directory.display(), MAX_FILES as u64, "files"));
        }
        if metadata.is_dir() {
            check_is_no_store(&real)?;
            continue;
        }
        if !metadata.is_file() {
            fail!(FileNotRegular, "{shown} is a special file");
        }
        bytes += metadata.len();
        if bytes > MAX_ARTIFACT_BYTES {
            return Err(Error::over_limit(directory.display(), MAX_ARTIFACT_BYTES, "bytes"));
        }
        found.push(Found { path, real, size: metadata.len(), executable: metadata.mode() & 0o100 != 0 });
    }
    Ok(found)
}

/// A store holds the gateway home, with its chats and logins, and an artifact is for everyone to read.
fn check_is_no_store(directory: &Path) -> Result<()> {
    if directory.join(ARTIFACTS).is_dir() && Store::new(directory).is_marked()? {
        let message = format!("{} is a store, whose home must stay private", directory.display());
        return Err(Error::new(Code::Usage, message).with_hint("Name a directory that holds only the SDK's files."));
    }
    Ok(())
}

fn unusable(error: walkdir::Error, directory: &Path) -> Error {
    match error.path().filter(|path| path.is_symlink() && *path != directory) {
        Some(link) => {
            Error::new(Code::FileNotRegular, format!("{} is a link that leads nowhere, or in a circle", link.display()))
        }
        None => std::io::Error::from(error).into(),
    }
}
