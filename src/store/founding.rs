//! Making a directory a store. One that holds other things never becomes one.

use super::LOCKS;
use crate::{
    Code, Error, Result, Store,
    base::{files::set_mode, wording::list},
    verifier::{
        generation::home::HOME,
        store::{self, ARTIFACTS, MARKER, STAGING},
    },
};
use std::{io::Write, os::unix::fs::MetadataExt};

/// What file systems and file managers put into any directory.
const HARMLESS: [&str; 3] = ["lost+found", ".DS_Store", ".snapshot"];

pub(super) fn mark(store: &Store) -> Result<()> {
    let root = store.path();
    let others = other_things(store)?;
    // Another command may have made it a store meanwhile, or one has lost only its marker.
    if !others.is_empty() && !store.is_marked()? && store.installed()?.is_empty() {
        let message =
            format!("{} is not a store, and holds other things: {}", root.display(), list(others.iter().take(5)));
        return Err(Error::new(Code::AlreadyExists, message).with_hint("Name a new or empty directory with --store."));
    }
    if others.is_empty() {
        // `mkdir` under a umask of 002 makes a directory that verification would refuse.
        _ = set_mode(root, fs_err::metadata(root)?.mode() & 0o7755);
    }
    // The marker comes before all else. While it is empty, it counts as missing.
    let mut marker = fs_err::OpenOptions::new().write(true).create(true).truncate(false).open(root.join(MARKER))?;
    marker.write_all(b"1\n")?;
    Ok(marker.sync_all()?)
}

fn other_things(store: &Store) -> Result<Vec<String>> {
    // A user who runs another's store keeps the gateway home where their own store would be.
    let is_default = store::data_directory(&Default::default())
        .is_ok_and(|default| default.canonicalize().is_ok_and(|real| real == store.path()));
    let mut names = Vec::new();
    for entry in fs_err::read_dir(store.path())? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_empty_part = [ARTIFACTS, STAGING, LOCKS].contains(&name.as_str())
            && std::fs::read_dir(entry.path()).is_ok_and(|mut inside| inside.next().is_none());
        if !(name == MARKER || HARMLESS.contains(&name.as_str()) || is_empty_part || (is_default && name == HOME)) {
            names.push(name);
        }
    }
    names.sort();
    Ok(names)
}
