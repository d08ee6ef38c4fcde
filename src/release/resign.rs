//! Signs a bundle again, with no rebuild.

use super::{
    pack::{self, Effort},
    signer::Signer,
    statement,
    unpack::Unpacked,
};
use crate::{
    Result,
    verifier::manifest::{self, MAX_MANIFEST_BYTES},
};
use std::{
    io::{self, BufReader, Read, Seek, Write},
    path::Path,
    slice,
};

/// Writes the bundle at `path`, which gave `unpacked`, with `key` as its only signer.
pub(super) fn resign(
    path: &Path,
    unpacked: &Unpacked,
    key: &Signer,
    effort: Effort,
    out: &mut impl Write,
) -> Result<()> {
    let source = unpacked.provenance.as_deref().and_then(statement::source_in);
    pack::write_head(out, &unpacked.manifest, &unpacked.record, source.as_deref(), slice::from_ref(key))?;
    let mut bundle = BufReader::new(fs_err::File::open(path)?);
    if skip_head(&mut bundle)? {
        return Ok(io::copy(&mut bundle, out).map(drop)?);
    }
    bundle.rewind()?;
    pack::write_files(out, effort, |tar| {
        for entry in tar::Archive::new(zstd::Decoder::with_buffer(bundle)?).entries()? {
            let entry = entry?;
            if !is_of_head(&entry) {
                let header = entry.header();
                let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
                pack::append(tar, &path, header.entry_type(), header.mode()?, entry.size(), entry)?;
            }
        }
        Ok(())
    })
}

fn is_of_head(entry: &tar::Entry<impl Read>) -> bool {
    manifest::is_reserved(String::from_utf8_lossy(&entry.path_bytes()).trim_start_matches("./"))
}

/// Whether the first frame is just what [`pack::write_head`] writes. The reader then stands after it.
fn skip_head(bundle: &mut BufReader<fs_err::File>) -> Result<bool> {
    let mut frame = Vec::new();
    zstd::Decoder::with_buffer(bundle)?.single_frame().take(3 * MAX_MANIFEST_BYTES).read_to_end(&mut frame)?;
    let mut end = 0;
    for entry in tar::Archive::new(&frame[..]).entries()? {
        let Some(entry) = entry.ok().filter(is_of_head) else { return Ok(false) };
        end = (entry.raw_file_position() + entry.size()).next_multiple_of(512);
    }
    Ok(end == frame.len() as u64)
}
