//! Copies a directory's files into a staged artifact.

use crate::{
    Code, Error, Result, Store,
    base::{error::fail, files, names::RelativePath},
    outside::archive::{MAX_ENTRIES, compression},
    release::keys,
    store::Staged,
    verifier::{
        listing, manifest,
        manifest::{FileRecord, MAX_ARTIFACT_BYTES, MAX_FILES, Role},
        store::ARTIFACTS,
    },
};
use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

/// How much of each file is searched for a key.
const MAX_KEY_FILE_BYTES: u64 = 256 << 10;
const NOTICE_NAMES: [&str; 7] = ["LICENSE", "LICENCE", "UNLICENSE", "COPYING", "COPYRIGHT", "NOTICE", "THIRD_PARTY"];

pub(super) fn is_notice(file_name: &str) -> bool {
    let name = file_name.to_ascii_uppercase();
    let is_text = !name.contains('.')
        || [".MD", ".TXT", ".RST", ".MIT", ".APACHE", ".0", ".LESSER"].iter().any(|ending| name.ends_with(ending));
    is_text && NOTICE_NAMES.iter().any(|start| name.starts_with(start))
}

pub(super) struct Found {
    pub(super) path: RelativePath,
    /// Where its bytes are. For a link, that is the file that it leads to.
    real: PathBuf,
    size: u64,
    pub(super) executable: bool,
}

pub(super) fn copy_directory(directory: &Path, staged: &Staged) -> Result<Vec<FileRecord>> {
    copy_files(list_files(directory)?, staged)
}

pub(super) fn copy_files(found: Vec<Found>, staged: &Staged) -> Result<Vec<FileRecord>> {
    let copy = |Found { path, real, size, executable }: Found| {
        let (file, _) = listing::open_regular(&real, &path)?;
        let (start, content) = compression::peek(file, MAX_KEY_FILE_BYTES.min(size))?;
        if keys::holds_private_key(&start) {
            fail!(PrivateKey, "{path} holds a private key");
        }
        // The SDK may well load a file of such a name if it is further down, or is no text.
        let may_be_loaded = executable || path.contains('/') || start.contains(&0);
        let role = if is_notice(&path) && !may_be_loaded { Role::Notice } else { Role::Runtime };
        staged.add(path, role, content, size, executable)
    };
    found.into_iter().map(copy).collect()
}

/// `directory` is a real path. An artifact holds no links, so one that stays inside stands for what it leads to.
pub(super) fn list_files(directory: &Path) -> Result<Vec<Found>> {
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
        if manifest::is_reserved(&path) {
            // An artifact's own record is made anew, so that one can be adopted again.
            if crate::verifier::Record::read(directory).is_ok() {
                continue;
            }
            fail!(Usage, "{shown} has a name that an artifact keeps for its own record");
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
