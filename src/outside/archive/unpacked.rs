//! Unpacks an archive of prebuilt files into a folder.

use super::{
    compression,
    members::{self, Member},
};
use crate::{
    Result,
    base::{error::fail, files},
};
use fs_err::os::unix::fs::{OpenOptionsExt, symlink};
use std::{
    ffi::OsStr,
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

/// Gives the archive's root, which lies below `scratch`.
pub(crate) fn unpack(archive: impl io::Read, scratch: &Path) -> Result<PathBuf> {
    let root = scratch.join("unpacked");
    fs_err::create_dir(&root)?;
    let place = |name: &[u8]| -> Result<PathBuf> {
        let path = root.join(OsStr::from_bytes(name));
        fs_err::create_dir_all(path.parent().unwrap_or(&root))?;
        if path.symlink_metadata().is_ok() {
            fail!(FileRepeated, "it holds {} twice", String::from_utf8_lossy(name));
        }
        Ok(path)
    };
    let mut links = Vec::new();
    members::walk(archive, scratch, |name, member| {
        match member {
            Member::Directory => {}
            Member::File { executable, size, content } => {
                let (start, mut content) = compression::peek(content, 4)?;
                if !members::is_macos_metadata(&name, &start) {
                    let mode = if executable { 0o755 } else { 0o644 };
                    let mut file =
                        fs_err::OpenOptions::new().write(true).create_new(true).mode(mode).open(place(&name)?)?;
                    if io::copy(&mut content, &mut file)? != size {
                        fail!(ArchiveInvalid, "it ends inside {}", String::from_utf8_lossy(&name));
                    }
                }
            }
            Member::HardLink { original } => fs_err::hard_link(root.join(OsStr::from_bytes(&original)), place(&name)?)?,
            Member::Link { target } => links.push((place(&name)?, target)),
        }
        Ok(())
    })?;
    // Every directory stands by now, so nothing is ever made through a link.
    for (path, target) in links {
        if path.symlink_metadata().is_ok() {
            fail!(
                PathUnsafe,
                "{} is both a link and something else",
                path.strip_prefix(&root).unwrap_or(&path).display()
            );
        }
        symlink(OsStr::from_bytes(&target), path)?;
    }
    Ok(root)
}

/// The top folder, if `root` holds nothing else.
pub(crate) fn only_folder_in(root: &Path) -> Result<Option<PathBuf>> {
    Ok(match &files::entries(root)?[..] {
        [top] if top.symlink_metadata()?.is_dir() => Some(top.clone()),
        _ => None,
    })
}
