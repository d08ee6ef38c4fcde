//! Makes a delta, one file at a time.

use super::{
    BLOCK_BYTES, FIRST_LINE, Files, MAX_COMPARED_BYTES,
    compare::compare,
    numbers::{put_number, put_part},
};
use crate::{
    Result, Sha256,
    base::progress::Progress,
    release::pack::Effort,
    verifier::manifest::{FileRecord, Manifest},
};
use liblzma::{
    stream::{Check, Filters, LzmaOptions, MtStreamBuilder},
    write::XzEncoder,
};
use std::{
    collections::HashMap,
    io::{self, Read, Write},
};

/// Each thread compresses this much at a time.
const XZ_BLOCK_BYTES: u32 = 4 << 20;
/// Each takes about 60 MB.
const MAX_XZ_THREADS: usize = 4;

/// `manifest` is the bytes of the new manifest.
pub(crate) fn write(
    old: Files,
    new: Files,
    manifest: &[u8],
    effort: Effort,
    out: impl Write,
    progress: &dyn Progress,
) -> Result<()> {
    let mut out = compressing(out, effort)?;
    out.write_all(FIRST_LINE)?;
    put_part(&mut out, manifest)?;
    let bases = Bases::of(old.manifest);
    for file in &new.manifest.files {
        progress.activity(&format!("comparing {}", file.path));
        let can_compare = |base: &FileRecord| base.size > 0 && base.size.max(file.size) <= MAX_COMPARED_BYTES;
        let base = bases.best_for(file).filter(|base| base.sha256 == file.sha256 || can_compare(base));
        put_part(&mut out, base.map_or("", |base| &base.path).as_bytes())?;
        let path = new.directory.join(&file.path);
        match base {
            Some(base) if base.sha256 == file.sha256 => put_unchanged(&mut out, file.size)?,
            Some(base) => {
                let paths = [old.directory.join(&base.path), path];
                compare(|number| std::fs::File::open(&paths[number]), effort, &mut out)?;
            }
            None => put_whole(&mut out, fs_err::File::open(path)?)?,
        }
    }
    Ok(out.finish().map(drop)?)
}

fn compressing<W: Write>(out: W, effort: Effort) -> io::Result<XzEncoder<W>> {
    let mut options = LzmaOptions::new_preset(if effort == Effort::Fast { 0 } else { 6 })?;
    // Nothing in the streams is aligned, and a byte says little of the next.
    options.position_bits(0).literal_context_bits(1).dict_size(XZ_BLOCK_BYTES);
    let mut filters = Filters::new();
    filters.lzma2(&options);
    let threads = rayon::current_num_threads().min(MAX_XZ_THREADS) as u32;
    let mut builder = MtStreamBuilder::new();
    builder.filters(filters).threads(threads).block_size(XZ_BLOCK_BYTES.into()).check(Check::Crc32);
    Ok(XzEncoder::new_stream(out, builder.encoder()?))
}

/// The old files, by what a new one can have in common with them.
struct Bases<'a> {
    by_content: HashMap<Sha256, &'a FileRecord>,
    by_path: HashMap<&'a str, &'a FileRecord>,
    by_letters: HashMap<String, &'a FileRecord>,
}

/// A file's name but for its digits, which a library's version changes.
fn letters(file: &FileRecord) -> String {
    file.path.rsplit('/').next().unwrap_or_default().replace(|c: char| c.is_ascii_digit(), "")
}

impl<'a> Bases<'a> {
    fn of(old: &'a Manifest) -> Self {
        Self {
            by_content: old.files.iter().map(|file| (file.sha256, file)).collect(),
            by_path: old.files.iter().map(|file| (file.path.as_str(), file)).collect(),
            by_letters: old.files.iter().map(|file| (letters(file), file)).collect(),
        }
    }

    fn best_for(&self, file: &FileRecord) -> Option<&'a FileRecord> {
        let same = self.by_content.get(&file.sha256).or_else(|| self.by_path.get(file.path.as_str()));
        same.or_else(|| self.by_letters.get(&letters(file))).copied()
    }
}

/// No plan, and one copy in each block.
fn put_unchanged(out: &mut impl Write, size: u64) -> io::Result<()> {
    put_part(out, &[])?;
    (0..size)
        .step_by(BLOCK_BYTES)
        .try_for_each(|start| put_plain_block(out, (size - start).min(BLOCK_BYTES as u64), &[]))
}

fn put_whole(out: &mut impl Write, mut content: impl Read) -> io::Result<()> {
    put_part(out, &[])?;
    let mut bytes = Vec::new();
    while (&mut content).take(BLOCK_BYTES as u64).read_to_end(&mut bytes)? > 0 {
        put_plain_block(out, 0, &bytes)?;
        bytes.clear();
    }
    Ok(())
}

fn put_plain_block(out: &mut impl Write, copied: u64, new_bytes: &[u8]) -> io::Result<()> {
    for number in [0, copied, new_bytes.len() as u64] {
        let mut part = Vec::new();
        put_number(&mut part, number);
        put_part(out, &part)?;
    }
    [&[], &[], &[], new_bytes].into_iter().try_for_each(|part| put_part(out, part))
}
