//! Takes one file or folder out of a download.

use crate::{
    Code, Error, Result,
    base::{error::fail, wording::list},
    outside::archive::{
        self, Labelled,
        compression::{self, MAX_ARCHIVE_BYTES},
        members::{self, Member},
        unpacked,
    },
};
use std::{
    fs::File,
    io::{self, Read, Seek},
    path::{Path, PathBuf},
};

const MAX_LINKS: usize = 8;

fn copied(content: impl Read, scratch: &Path) -> Result<File> {
    let mut file = tempfile::tempfile_in(scratch)?;
    if io::copy(&mut content.take(MAX_ARCHIVE_BYTES + 1), &mut file)? > MAX_ARCHIVE_BYTES {
        return Err(Error::over_limit("the unpacked file", MAX_ARCHIVE_BYTES, "bytes"));
    }
    file.rewind()?;
    Ok(file)
}

pub(super) fn decompress(download: File, scratch: &Path) -> Result<File> {
    let damaged = |error: io::Error| Error::new(Code::ArchiveInvalid, format!("it can't be decompressed: {error}"));
    let (start, download) = compression::peek(download, 16)?;
    let (content_start, content) =
        compression::peek(Labelled { reader: compression::decompressed(download)?, damaged }, 16)?;
    if content_start == start {
        fail!(ArchiveInvalid, "it is not in gzip, xz or zstd");
    }
    copied(content, scratch)
}

/// Gives where the folder lies below `scratch`. `name` may leave off the archive's top folder.
pub(super) fn extract_folder(archive: File, name: Option<&str>, scratch: &Path) -> Result<PathBuf> {
    let root = unpacked::unpack(archive, scratch)?;
    let top = unpacked::only_folder_in(&root)?;
    let Some(name) = name else { return Ok(top.unwrap_or(root)) };
    let real_root = fs_err::canonicalize(&root)?;
    let mut candidates = [root].into_iter().chain(top).filter_map(|start| start.join(name).canonicalize().ok());
    match candidates.find(|path| path.is_dir() && path.starts_with(&real_root)) {
        Some(folder) => Ok(folder),
        None => fail!(FileMissing, "it has no folder {name}"),
    }
}

enum Found {
    File(File),
    LinkTo(Vec<u8>),
}

/// `name` may leave off the archive's top folder, which often holds a version.
pub(super) fn extract(mut archive: &File, name: &str, scratch: &Path) -> Result<File> {
    let mut wanted = archive::clean_path(name.as_bytes())?.unwrap_or_default();
    for _ in 0..MAX_LINKS {
        let mut names = Vec::new();
        let mut fitting: Vec<(Vec<u8>, Found)> = Vec::new();
        archive.rewind()?;
        members::walk(archive, scratch, |path, member| {
            let fits = path == wanted || path.splitn(2, |byte| *byte == b'/').nth(1) == Some(&wanted);
            match member {
                Member::Directory => return Ok(()),
                Member::File { content, .. } if fits => {
                    fitting.push((path.clone(), Found::File(copied(content, scratch)?)))
                }
                Member::HardLink { original } if fits => fitting.push((path.clone(), Found::LinkTo(original))),
                Member::Link { target } if fits => fitting.push((path.clone(), Found::LinkTo(beside(&path, &target)))),
                _ => {}
            }
            if names.len() < 20 {
                names.push(String::from_utf8_lossy(&path).into_owned());
            }
            Ok(())
        })?;
        if fitting.iter().any(|(path, _)| *path == wanted) {
            fitting.retain(|(path, _)| *path == wanted);
        }
        match (fitting.pop(), fitting.len()) {
            (Some((_, Found::File(file))), 0) => return Ok(file),
            (Some((_, Found::LinkTo(target))), 0) => wanted = target,
            (Some(_), _) => {
                fail!(FileRepeated, "several of its files are named {name}; give the whole path as `member`")
            }
            (None, _) => {
                fail!(FileMissing, "it has no file {}; it holds: {}", String::from_utf8_lossy(&wanted), list(names))
            }
        }
    }
    fail!(FileNotRegular, "{name} is a loop of links")
}

/// The path in an archive that a link at `path` leads to.
fn beside(path: &[u8], target: &[u8]) -> Vec<u8> {
    let mut parts: Vec<&[u8]> = path.split(|byte| *byte == b'/').collect();
    parts.pop();
    for part in target.split(|byte| *byte == b'/') {
        match part {
            b"." => {}
            b".." if parts.pop().is_some() => {}
            _ => parts.push(part),
        }
    }
    parts.join(&b'/')
}
