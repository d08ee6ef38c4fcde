//! The members of a zip, or of a tar in any compression. The content says which it is, and never the name.

use super::{
    Labelled, MAX_ENTRIES, clean_path,
    compression::{self, MAX_ARCHIVE_BYTES},
};
use crate::{
    Code, Error, Result,
    base::{
        error::fail,
        input::{self, MIB},
    },
};
use std::{
    io::{self, BufReader, Read},
    path::Path,
};
use tar::EntryType;

const MAX_LINK_BYTES: u64 = 4096;
/// The holes of sparse files take no room in an archive, so its limit on expansion does not see them.
const MAX_HOLE_BYTES: u64 = 256 * MIB;
const APPLE_DOUBLE: [u8; 4] = [0, 5, 0x16, 7];

pub(crate) enum Member<'a> {
    Directory,
    File {
        executable: bool,
        size: u64,
        content: &'a mut dyn Read,
    },
    Link {
        target: Vec<u8>,
    },
    /// Another name for an earlier member.
    HardLink {
        original: Vec<u8>,
    },
}

/// Calls `visit` with each member's path. Gives the archive's comment, where `git archive` names its commit.
///
/// A zip has its index at its end, so it is first copied into `scratch`.
pub(crate) fn walk(
    reader: impl Read,
    scratch: &Path,
    visit: impl FnMut(Vec<u8>, Member) -> Result<()>,
) -> Result<String> {
    let (start, reader) = compression::peek(reader, 16)?;
    if input::without_bom(&start).trim_ascii_start().starts_with(b"<") {
        return Err(damaged(io::Error::other("it is a web page")));
    }
    if start.starts_with(b"PK\x03\x04") { walk_zip(reader, scratch, visit) } else { walk_tar(reader, visit) }
}

/// Whether macOS added this file to keep another's attributes. `start` is the first of its bytes.
pub(crate) fn is_macos_metadata(path: &[u8], start: &[u8]) -> bool {
    let name = path.rsplit(|byte| *byte == b'/').next().unwrap_or(path);
    (name.starts_with(b"._") && start.starts_with(&APPLE_DOUBLE)) || path == b".DS_Store"
}

fn damaged(error: io::Error) -> Error {
    Error::new(Code::ArchiveInvalid, format!("it is not a whole .zip, or .tar in gzip, xz or zstd: {error}"))
        .caused_by(error)
}

fn walk_tar(reader: impl Read, mut visit: impl FnMut(Vec<u8>, Member) -> Result<()>) -> Result<String> {
    let mut comment = String::new();
    let mut holes: u64 = 0;
    _ = super::walk(compression::decompressed(reader)?, damaged, |entry| {
        let kind = entry.header().entry_type();
        if kind == EntryType::XGlobalHeader {
            let records = input::read_limited(entry, MIB, "an archive header")?;
            comment = String::from_utf8_lossy(&records)
                .split(" comment=")
                .nth(1)
                .and_then(|rest| rest.lines().next())
                .unwrap_or_default()
                .into();
            return Ok(super::GO_ON);
        }
        if kind == EntryType::GNUSparse {
            let stored = entry.header().entry_size().map_err(damaged)?;
            holes = holes.saturating_add(entry.size().saturating_sub(stored));
            if holes > MAX_HOLE_BYTES {
                return Err(Error::over_limit(
                    "the empty space in the archive's sparse files",
                    MAX_HOLE_BYTES,
                    "bytes",
                ));
            }
        }
        let is_old_style_directory = kind.is_file() && entry.path_bytes().ends_with(b"/");
        if let Some(path) = clean_path(&entry.path_bytes())? {
            let shown = String::from_utf8_lossy(&path).into_owned();
            let mut records = entry.pax_extensions().map_err(damaged)?.into_iter().flatten().flatten();
            if records.any(|record| record.key_bytes().starts_with(b"GNU.sparse")) {
                fail!(ArchiveInvalid, "{shown} is a sparse file in pax form; make the archive without --sparse");
            }
            let target = entry.link_name_bytes().unwrap_or_default().into_owned();
            let member = match kind {
                _ if kind.is_dir() || is_old_style_directory => Member::Directory,
                EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                    let executable = entry.header().mode().map_err(damaged)? & 0o100 != 0;
                    Member::File { executable, size: entry.size(), content: entry }
                }
                EntryType::Symlink => Member::Link { target },
                EntryType::Link => Member::HardLink { original: clean_path(&target)?.unwrap_or_default() },
                _ => fail!(FileNotRegular, "{shown} is a device, a pipe or another special file"),
            };
            visit(path, member)?;
        }
        io::copy(entry, &mut io::sink())?;
        Ok(super::GO_ON)
    })?;
    Ok(comment)
}

fn walk_zip(reader: impl Read, scratch: &Path, mut visit: impl FnMut(Vec<u8>, Member) -> Result<()>) -> Result<String> {
    let mut copy = tempfile::tempfile_in(scratch)?;
    let compressed = io::copy(&mut reader.take(MAX_ARCHIVE_BYTES + 1), &mut copy)?;
    if compressed > MAX_ARCHIVE_BYTES {
        return Err(compression::too_large());
    }
    let mut archive = zip::ZipArchive::new(BufReader::new(copy)).map_err(|error| damaged(error.into()))?;
    if archive.len() as u64 > MAX_ENTRIES {
        return Err(Error::over_limit("the archive", MAX_ENTRIES, "entries"));
    }
    let mut expanded: u64 = 0;
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(|error| damaged(error.into()))?;
        let mut name = entry.name_raw().to_vec();
        // Some of Windows's own tools part folders by backslashes.
        if !name.contains(&b'/') {
            name = name.split(|byte| *byte == b'\\').collect::<Vec<_>>().join(&b'/');
        }
        let Some(path) = clean_path(&name)? else { continue };
        let size = entry.size();
        expanded = expanded.saturating_add(size);
        compression::check_expansion(compressed, expanded)?;
        let executable = entry.unix_mode().is_some_and(|mode| mode & 0o100 != 0);
        let is_link = entry.is_symlink();
        let mut content = Labelled { reader: entry, damaged };
        if name.ends_with(b"/") {
            visit(path, Member::Directory)?;
        } else if is_link {
            visit(
                path,
                Member::Link { target: input::read_limited(content, MAX_LINK_BYTES, "the target of a link")? },
            )?;
        } else {
            let mut stated = (&mut content).take(size);
            visit(path, Member::File { executable, size, content: &mut stated })?;
            io::copy(&mut stated, &mut io::sink())?;
            // Its checksum is compared at its end.
            if content.read(&mut [0])? > 0 {
                return Err(damaged(io::Error::other("a member is longer than it says")));
            }
        }
    }
    Ok(String::from_utf8_lossy(archive.comment()).into_owned())
}
