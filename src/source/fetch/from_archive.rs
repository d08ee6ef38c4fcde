//! A .tar.gz, as `git archive`, GNU tar, bsdtar and `cargo package` write it.

use super::{Fetched, Stream};
use crate::{
    Code, Error, Result,
    base::{error::fail, input::MIB, names::Revision},
    outside::archive,
    source::tree::{Kind, PackWriter, Tree, TreePath, is_in_git_directory},
};
use flate2::bufread::GzDecoder;
use std::{
    collections::HashSet,
    io::{self, BufRead, BufReader, Read},
};
use tar::EntryType;

pub(super) const MAX_ARCHIVE_BYTES: u64 = 4 << 30;
/// Source code shrinks about fivefold.
const MAX_EXPANSION: u64 = 200;
const EXPANSION_ALWAYS_ALLOWED: u64 = 256 * MIB;

pub(super) fn unpack(Stream { reader, size }: Stream, wanted: &Revision, pack: &mut PackWriter) -> Result<Fetched> {
    if size.is_some_and(|size| size > MAX_ARCHIVE_BYTES) {
        return Err(too_large());
    }
    let mut tree = Tree::default();
    let mut directories = HashSet::new();
    let mut revision = wanted.clone();
    let damaged = |error: io::Error| Error::new(Code::ArchiveInvalid, format!("it is not a whole .tar.gz: {error}"));
    archive::walk(Gunzip::new(reader), damaged, |entry| {
        let kind = entry.header().entry_type();
        if kind == EntryType::XGlobalHeader {
            // `git archive` names its commit here.
            let text = crate::base::input::read_limited(entry, MIB, "an archive header")?;
            let commit = String::from_utf8_lossy(&text)
                .split_once(" comment=")
                .and_then(|(_, rest)| rest.lines().next()?.parse::<Revision>().ok());
            revision = commit.filter(|commit| commit.is_abbreviated_by(wanted)).unwrap_or_else(|| wanted.clone());
            return Ok(());
        }
        let is_old_style_directory = kind.is_file() && entry.path_bytes().ends_with(b"/");
        let name = archive::clean_path(&entry.path_bytes())?.filter(|name| !is_in_git_directory(name));
        let Some(name) = name else {
            return Ok(io::copy(entry, &mut io::sink()).map(drop)?);
        };
        let path = TreePath::new(&name)?;
        if entry
            .pax_extensions()
            .map_err(damaged)?
            .into_iter()
            .flatten()
            .flatten()
            .any(|record| record.key_bytes().starts_with(b"GNU.sparse"))
        {
            fail!(ArchiveInvalid, "{path} is a sparse file in pax form; make the archive without --sparse");
        }
        let target = entry.link_name_bytes().unwrap_or_default().into_owned();
        let added = match kind {
            _ if kind.is_dir() || is_old_style_directory => {
                directories.insert(name);
                return Ok(());
            }
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let kind = Kind::of_permissions(entry.header().mode().map_err(damaged)?);
                pack.add(&path, kind, entry.size(), entry)?
            }
            EntryType::Symlink => pack.add(&path, Kind::Link, target.len() as u64, &target[..])?,
            EntryType::Link => match archive::clean_path(&target)?.and_then(|target| tree.lookup(target)) {
                Some(original) => original.clone(),
                None => fail!(PathUnsafe, "{path} is a hard link to a file that is not in the archive"),
            },
            _ => fail!(FileNotRegular, "{path} is a device, a pipe or another special file"),
        };
        match tree.insert(path.clone(), added.clone()) {
            Some(earlier) if earlier != added => fail!(FileRepeated, "it holds {path} twice, with different content"),
            _ => Ok(()),
        }
    })?;
    if tree.is_empty() {
        fail!(ArchiveInvalid, "it holds no files");
    }
    pack.flush()?;
    refuse_submodules(&tree, &directories)?;
    Ok(match without_top_folder(&tree)? {
        Some(inner) => Fetched { wrapped: Some(tree), ..Fetched::new(revision, inner) },
        None => Fetched::new(revision, tree),
    })
}

fn too_large() -> Error {
    Error::over_limit("the archive", MAX_ARCHIVE_BYTES, "bytes")
}

fn without_top_folder(tree: &Tree) -> Result<Option<Tree>> {
    let top = tree.paths().next().and_then(|path| path.parents().next());
    let Some(top) = top.filter(|top| tree.paths().all(|path| path.parents().next() == Some(top))) else {
        return Ok(None);
    };
    let entries = tree.iter().map(|(path, entry)| Ok((TreePath::new(&path.bytes()[top.len() + 1..])?, entry.clone())));
    entries.collect::<Result<_>>().map(Some)
}

/// `git archive` leaves an empty directory where a submodule belongs.
fn refuse_submodules(tree: &Tree, directories: &HashSet<Vec<u8>>) -> Result<()> {
    for (path, entry) in tree.iter().filter(|(path, _)| path.file_name() == b".gitmodules") {
        let prefix = &path.bytes()[..path.bytes().len() - path.file_name().len()];
        for line in String::from_utf8_lossy(&entry.read()?).lines() {
            let Some((_, name)) = line.split_once('=').filter(|(key, _)| key.trim() == "path") else { continue };
            let name = name.trim().trim_matches('"');
            let directory = [prefix, name.as_bytes()].concat();
            if directories.contains(&directory)
                && !tree.paths().any(|path| path.parents().any(|parent| parent == directory))
            {
                fail!(Submodule, "{name} is a submodule, whose files are not part of this source");
            }
        }
    }
    Ok(())
}

/// Reads gzip members up to the zeros with which bsdtar pads its output, within the limits.
struct Gunzip<R> {
    member: Option<GzDecoder<BufReader<io::Take<R>>>>,
    expanded: u64,
}

impl<R: Read> Gunzip<R> {
    fn new(reader: R) -> Self {
        Self {
            member: Some(GzDecoder::new(BufReader::with_capacity(128 << 10, reader.take(MAX_ARCHIVE_BYTES + 1)))),
            expanded: 0,
        }
    }
}

impl<R: Read> Read for Gunzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.member {
            let read = member.read(buffer);
            let compressed = MAX_ARCHIVE_BYTES + 1 - member.get_ref().get_ref().limit();
            if compressed > MAX_ARCHIVE_BYTES {
                return Err(too_large().into());
            }
            let count = read?;
            self.expanded += count as u64;
            if self.expanded > EXPANSION_ALWAYS_ALLOWED.max(compressed * MAX_EXPANSION) {
                return Err(Error::over_limit("the archive's expansion", MAX_EXPANSION, "times").into());
            }
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let has_more = member.get_mut().fill_buf()?.first().is_some_and(|&byte| byte != 0);
            self.member = self.member.take().filter(|_| has_more).map(|member| GzDecoder::new(member.into_inner()));
        }
        Ok(0)
    }
}
