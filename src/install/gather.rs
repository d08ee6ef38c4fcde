//! Copies a directory's files into a staged artifact.

use crate::{
    Result,
    base::error::fail,
    outside::archive::compression,
    release::keys,
    store::{
        Staged,
        loose::{self, Found},
    },
    verifier::{
        Record,
        manifest::{self, FileRecord, Role},
    },
};
use std::path::Path;

/// How much of each file is searched for a key.
const MAX_KEY_FILE_BYTES: u64 = 256 << 10;
const NOTICE_NAMES: [&str; 7] = ["LICENSE", "LICENCE", "UNLICENSE", "COPYING", "COPYRIGHT", "NOTICE", "THIRD_PARTY"];

pub(super) fn is_notice(file_name: &str) -> bool {
    let name = file_name.to_ascii_uppercase();
    let is_text = !name.contains('.')
        || [".MD", ".TXT", ".RST", ".MIT", ".APACHE", ".0", ".LESSER"].iter().any(|ending| name.ends_with(ending));
    is_text && NOTICE_NAMES.iter().any(|start| name.starts_with(start))
}

pub(super) fn list_files(directory: &Path) -> Result<Vec<Found>> {
    let (reserved, others): (Vec<Found>, _) =
        loose::list_files(directory)?.into_iter().partition(|found| manifest::is_reserved(&found.path));
    // An artifact's own record is made anew, so that one can be adopted again.
    match reserved.first() {
        Some(found) if Record::read(directory).is_err() => {
            fail!(
                Usage,
                "{} has a name that an artifact keeps for its own record",
                directory.join(&found.path).display()
            )
        }
        _ => Ok(others),
    }
}

pub(super) fn copy_directory(directory: &Path, staged: &Staged) -> Result<Vec<FileRecord>> {
    copy_files(list_files(directory)?, staged)
}

pub(super) fn copy_files(found: Vec<Found>, staged: &Staged) -> Result<Vec<FileRecord>> {
    let copy = |found: Found| {
        let file = found.open()?;
        let Found { path, size, executable, .. } = found;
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
