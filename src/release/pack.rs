//! Writes a bundle as two zstd frames: what vouches for the files, and then the files.
//!
//! Any reader takes them as one stream. A bundle can be signed again without compressing its files again.

use super::{signer::Signer, statement};
use crate::{
    Code, Error, Result,
    verifier::{
        Record,
        manifest::{MANIFEST, PROVENANCE},
        signature::{self, MAX_SIGNATURES},
    },
};
use std::io::{self, Read, Write};
use tar::{Builder, EntryType, Header};
use zstd::zstd_safe::CParameter;

/// Some unpackers warn of the epoch itself.
const MODIFIED: u64 = 315_532_800;

/// Bundles and deltas are made once and fetched often.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effort {
    Smallest,
    Fast,
}

/// The first frame. `source` is where the source is fetched from, if that is known.
pub(super) fn write_head(
    out: &mut impl Write,
    manifest: &[u8],
    record: &Record,
    source: Option<&str>,
    keys: &[Signer],
) -> Result<()> {
    if keys.len() > MAX_SIGNATURES {
        return Err(Error::over_limit("the bundle", MAX_SIGNATURES as u64, "signatures"));
    }
    let mut head = vec![(MANIFEST.to_owned(), manifest.to_vec())];
    for (name, key) in signature::file_names().zip(keys) {
        head.push((name, key.sign_to_base64(manifest)?.into_bytes()));
    }
    head.push((PROVENANCE.to_owned(), statement::signed_provenance(record, source, keys)?));
    let mut tar = Builder::new(Vec::new());
    for (name, bytes) in &head {
        append(&mut tar, name, EntryType::Regular, 0o444, bytes.len() as u64, &bytes[..])?;
    }
    // The tar goes on in the next frame, so it gets no ending here.
    let mut encoder = zstd::Encoder::new(out, zstd::DEFAULT_COMPRESSION_LEVEL)?;
    encoder.include_checksum(true)?;
    encoder.write_all(tar.get_ref())?;
    Ok(encoder.finish().map(drop)?)
}

/// The second frame, with what `fill` appends.
pub(super) fn write_files<W: Write>(
    out: W,
    effort: Effort,
    fill: impl FnOnce(&mut Builder<zstd::Encoder<W>>) -> Result<()>,
) -> Result<()> {
    let write = || -> Result<()> {
        let mut encoder = zstd::Encoder::new(out, if effort == Effort::Fast { 1 } else { 19 })?;
        encoder.include_checksum(true)?;
        if effort == Effort::Smallest {
            // Fewer and longer matches: hosts unpack it faster, for a little more size.
            encoder.set_parameter(CParameter::MinMatch(4))?;
        }
        // zstd's output is the same for any number of workers but none.
        encoder.multithread(std::thread::available_parallelism().map_or(1, |cores| cores.get().min(16) as u32))?;
        let mut tar = Builder::new(encoder);
        fill(&mut tar)?;
        Ok(tar.into_inner()?.finish().map(drop)?)
    };
    write().map_err(|error| match error.to_string().as_str() {
        // zstd has one error for both.
        "out of memory" => Error::new(Code::Io, "the compressor can't get memory, or can't start its threads")
            .with_hint("Raise the limit on processes and threads (`ulimit -u`, or the container's), or on memory."),
        _ => error,
    })
}

pub(super) fn append(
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
