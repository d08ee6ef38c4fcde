//! Copies a directory's files into a staged artifact.

use crate::{
    Error, Result,
    base::{error::fail, files, names::RelativePath},
    store::Staged,
    verifier::{
        listing, manifest,
        manifest::{FileRecord, MAX_ARTIFACT_BYTES, MAX_FILES, Role},
    },
};
use std::{os::unix::fs::MetadataExt, path::Path};

const NOTICE_NAMES: [&str; 7] = ["LICENSE", "LICENCE", "UNLICENSE", "COPYING", "COPYRIGHT", "NOTICE", "THIRD_PARTY"];

pub(super) fn is_notice(file_name: &str) -> bool {
    let name = file_name.to_ascii_uppercase();
    let is_text = !name.contains('.')
        || [".MD", ".TXT", ".RST", ".MIT", ".APACHE", ".0", ".LESSER"].iter().any(|ending| name.ends_with(ending));
    is_text && NOTICE_NAMES.iter().any(|start| name.starts_with(start))
}

pub(super) struct Found {
    pub(super) path: RelativePath,
    size: u64,
    pub(super) executable: bool,
}

pub(super) fn copy_directory(directory: &Path, staged: &Staged) -> Result<Vec<FileRecord>> {
    copy_files(directory, list_files(directory)?, staged)
}

pub(super) fn copy_files(directory: &Path, found: Vec<Found>, staged: &Staged) -> Result<Vec<FileRecord>> {
    let copy = |Found { path, size, executable }: Found| {
        let (file, _) = listing::open_regular(&directory.join(&path), &path)?;
        // Further down, the SDK may well load a file of such a name.
        let role = if !executable && !path.contains('/') && is_notice(&path) { Role::Notice } else { Role::Runtime };
        staged.add(path, role, file, size, executable)
    };
    found.into_iter().map(copy).collect()
}

pub(super) fn list_files(directory: &Path) -> Result<Vec<Found>> {
    let mut found = Vec::new();
    let mut bytes = 0;
    for entry in files::walk(directory).min_depth(1) {
        let entry = entry.map_err(std::io::Error::from)?;
        let shown = entry.path().display();
        let Some(path) = entry.path().strip_prefix(directory).ok().and_then(Path::to_str) else {
            fail!(PathUnsafe, "{shown} is not a UTF-8 path");
        };
        let path: RelativePath = path.parse()?;
        let metadata = fs_err::symlink_metadata(entry.path())?;
        if metadata.is_dir() {
            continue;
        }
        if !metadata.is_file() {
            return Err(Error::new(crate::Code::FileNotRegular, format!("{shown} is a link or a special file"))
                .with_hint("An artifact holds only files. Copy the directory with `cp -RL` first."));
        }
        if manifest::is_reserved(&path) {
            // An artifact's own record is made anew, so that one can be adopted again.
            if crate::verifier::Record::read(directory).is_ok() {
                continue;
            }
            fail!(Usage, "{shown} has a name that an artifact keeps for its own record");
        }
        bytes += metadata.len();
        found.push(Found { path, size: metadata.len(), executable: metadata.mode() & 0o100 != 0 });
        if found.len() > MAX_FILES {
            return Err(Error::over_limit(directory.display(), MAX_FILES as u64, "files"));
        }
        if bytes > MAX_ARTIFACT_BYTES {
            return Err(Error::over_limit(directory.display(), MAX_ARTIFACT_BYTES, "bytes"));
        }
    }
    Ok(found)
}
