//! Writes a signed bundle. One artifact with the same source and keys always give the same bytes.

use super::{keys::PrivateKey, statement};
use crate::{
    Artifact, Code, Error, Result, Sha256,
    base::{error::fail, files},
    store::write_atomically,
    verifier::{
        listing,
        manifest::{MANIFEST, MAX_MANIFEST_BYTES, PROVENANCE},
        signature,
        signature::MAX_SIGNATURES,
    },
};
use std::{
    collections::BTreeSet,
    io::{self, Read},
    path::Path,
};
use tar::{Builder, EntryType, Header};

const LEVEL: i32 = 9;
/// Some unpackers warn of the epoch itself.
const MODIFIED: u64 = 315_532_800;

/// `artifact` was verified by both digests.
pub(crate) fn export(artifact: &Artifact, source: Option<&str>, keys: &[PrivateKey], out: &Path) -> Result<()> {
    if keys.len() > MAX_SIGNATURES {
        return Err(Error::over_limit("the bundle", MAX_SIGNATURES as u64, "signatures"));
    }
    let record = artifact.record();
    let seal = artifact.seal()?;
    let Some(manifest) = listing::read_small(artifact.path(), MANIFEST, MAX_MANIFEST_BYTES)?
        .filter(|bytes| Sha256::of(bytes) == record.sha256)
    else {
        fail!(ManifestMismatch, "the manifest changed after it was verified");
    };
    let mut head = vec![(MANIFEST.to_owned(), manifest.clone())];
    head.extend(signature::file_names().zip(keys).map(|(name, key)| (name, key.sign(&manifest).into_bytes())));
    head.push((PROVENANCE.to_owned(), statement::signed_provenance(record, source, keys)));

    write_atomically(out, |file| {
        let mut encoder = zstd::Encoder::new(file, LEVEL)?;
        encoder.include_checksum(true)?;
        // Fewer and longer matches in a window that stays in the cache: hosts unpack it much faster.
        encoder.set_parameter(zstd::zstd_safe::CParameter::MinMatch(7))?;
        encoder.window_log(20)?;
        // zstd's output is the same for any number of workers but none.
        encoder.multithread(std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32))?;
        let mut tar = Builder::new(encoder);
        for (name, bytes) in &head {
            append(&mut tar, name, EntryType::Regular, 0o444, bytes.len() as u64, &bytes[..])?;
        }
        for directory in record.manifest.directories().into_iter().collect::<BTreeSet<_>>() {
            append(&mut tar, &format!("{directory}/"), EntryType::Directory, 0o755, 0, io::empty())?;
        }
        for file in &record.manifest.files {
            let (content, _) = listing::open_regular(&artifact.path().join(&file.path), &file.path)?;
            let content = io::BufReader::with_capacity(1 << 20, content.take(file.size));
            append(
                &mut tar,
                &file.path,
                EntryType::Regular,
                if file.executable { 0o555 } else { 0o444 },
                file.size,
                content,
            )?;
        }
        tar.into_inner()?.finish()?;
        if !seal.is_unbroken() {
            fail!(FileChanged, "{} changed while it was exported", artifact.path().display());
        }
        Ok(())
    })
    .map_err(|error| match error.to_string().as_str() {
        // zstd has one error for both.
        "out of memory" => Error::new(Code::Io, "the compressor can't get memory, or can't start its threads")
            .with_hint("Raise the limit on processes and threads (`ulimit -u`, or the container's), or on memory."),
        _ => error,
    })
}

/// Writes the symbols that were stripped from an artifact as a `.tar.zst`.
pub(crate) fn export_symbols(folder: &Path, out: &Path) -> Result<()> {
    write_atomically(out, |file| {
        let mut tar = Builder::new(zstd::Encoder::new(file, zstd::DEFAULT_COMPRESSION_LEVEL)?);
        for entry in files::walk(folder).sort_by_file_name() {
            let entry = entry.map_err(io::Error::from)?;
            if entry.file_type().is_file() {
                let name = entry.path().strip_prefix(folder).expect("it lies below").to_string_lossy();
                let content = fs_err::File::open(entry.path())?;
                append(&mut tar, &name, EntryType::Regular, 0o444, content.metadata()?.len(), content)?;
            }
        }
        Ok(tar.into_inner()?.finish().map(drop)?)
    })
}

fn append(
    tar: &mut Builder<impl io::Write>,
    path: &str,
    kind: EntryType,
    mode: u32,
    size: u64,
    content: impl Read,
) -> io::Result<()> {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header.set_mtime(MODIFIED);
    header.set_uid(0);
    header.set_gid(0);
    tar.append_data(&mut header, path, content)
}
