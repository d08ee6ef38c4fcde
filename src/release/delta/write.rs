//! Makes a delta. bidiff finds the spans.

use super::{BLOCK_BYTES, Block, FIRST_LINE, Files, put_number, zigzag};
use crate::{
    Result,
    base::progress::Progress,
    release::pack::Effort,
    verifier::manifest::{FileRecord, Manifest},
};
use liblzma::write::XzEncoder;
use std::io::{self, Read, Write};

/// Matching holds both files in memory, and four bytes more for each of the base's.
const MAX_MATCHED_BYTES: u64 = 1 << 30;
const MAX_MATCHED_BYTES_WHEN_FAST: u64 = 16 << 20;

/// `manifest` is the bytes of the new manifest.
pub(crate) fn write(
    old: Files,
    new: Files,
    manifest: &[u8],
    effort: Effort,
    out: impl Write,
    progress: &dyn Progress,
) -> Result<()> {
    let mut out = XzEncoder::new(out, if effort == Effort::Fast { 0 } else { 7 });
    out.write_all(FIRST_LINE)?;
    put_part(&mut out, manifest)?;
    let most = if effort == Effort::Fast { MAX_MATCHED_BYTES_WHEN_FAST } else { MAX_MATCHED_BYTES };
    for file in &new.manifest.files {
        progress.activity(&format!("comparing {}", file.path));
        let base = base_for(file, old.manifest)
            .filter(|base| base.sha256 == file.sha256 || (base.size > 0 && base.size.max(file.size) <= most));
        put_part(&mut out, base.map_or("", |base| &base.path).as_bytes())?;
        let mut blocks = Blocks::to(&mut out);
        match base {
            Some(base) if base.sha256 == file.sha256 => blocks.copy_unchanged(file.size)?,
            Some(base) => blocks.compare(
                &fs_err::read(old.directory.join(&base.path))?,
                &fs_err::read(new.directory.join(&file.path))?,
            )?,
            None => blocks.take_all(fs_err::File::open(new.directory.join(&file.path))?)?,
        }
        blocks.flush()?;
    }
    Ok(out.finish().map(drop)?)
}

/// The same content, else the same place, else the same name but for its digits, as a library's version makes it.
fn base_for<'a>(file: &FileRecord, old: &'a Manifest) -> Option<&'a FileRecord> {
    let letters =
        |file: &FileRecord| file.path.rsplit('/').next().unwrap_or_default().replace(|c: char| c.is_ascii_digit(), "");
    let find = |fits: &dyn Fn(&FileRecord) -> bool| old.files.iter().find(|base| fits(base));
    find(&|base| base.sha256 == file.sha256)
        .or_else(|| find(&|base| base.path == file.path))
        .or_else(|| find(&|base| letters(base) == letters(file)))
}

fn put_part(out: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    let mut length = Vec::new();
    put_number(&mut length, bytes.len() as u64);
    out.write_all(&length).and_then(|()| out.write_all(bytes))
}

/// Cuts one file's spans into blocks.
pub(super) struct Blocks<W> {
    out: W,
    block: Block,
    /// How many bytes the block makes so far.
    filled: usize,
    /// Where in the base the last copy ended.
    position: u64,
    /// Copied bytes since the last correction.
    gap: u64,
}

impl<W: Write> Blocks<W> {
    pub(super) fn to(out: W) -> Self {
        Self { out, block: Block::default(), filled: 0, position: 0, gap: 0 }
    }

    pub(super) fn compare(&mut self, old: &[u8], new: &[u8]) -> io::Result<()> {
        let settings = bidiff::DiffParams::new(1, Some(4 << 20)).map_err(io::Error::other)?;
        bidiff::diff(old, new, &settings, |found| {
            let mut start = found.add_old_start;
            let mut copied = &new[found.add_new_start..found.copy_start()];
            let mut fresh = &new[found.copy_start()..found.copy_end];
            while !copied.is_empty() || !fresh.is_empty() {
                let room = BLOCK_BYTES - self.filled;
                let now_copied = copied.split_off(..copied.len().min(room)).unwrap_or_default();
                let now_fresh = fresh.split_off(..fresh.len().min(room - now_copied.len())).unwrap_or_default();
                self.correct(&old[start..start + now_copied.len()], now_copied);
                self.span(start as u64, now_copied.len(), now_fresh)?;
                start += now_copied.len();
            }
            Ok(())
        })
    }

    fn copy_unchanged(&mut self, size: u64) -> io::Result<()> {
        (0..size)
            .step_by(BLOCK_BYTES)
            .try_for_each(|start| self.span(start, (size - start).min(BLOCK_BYTES as u64) as usize, &[]))
    }

    fn take_all(&mut self, mut content: impl Read) -> io::Result<()> {
        let mut bytes = Vec::new();
        while (&mut content).take(BLOCK_BYTES as u64).read_to_end(&mut bytes)? > 0 {
            self.span(0, 0, &bytes)?;
            bytes.clear();
        }
        Ok(())
    }

    fn correct(&mut self, old: &[u8], new: &[u8]) {
        let mut done = 0;
        while done < new.len() {
            let count = |from: usize, equal: bool| {
                old[from..].iter().zip(&new[from..]).take_while(|(old, new)| (old == new) == equal).count()
            };
            let same = count(done, true);
            let run = done + same..done + same + count(done + same, false);
            self.gap += same as u64;
            done = run.end;
            if !run.is_empty() {
                put_number(&mut self.block.gaps, std::mem::take(&mut self.gap));
                put_number(&mut self.block.run_lengths, run.len() as u64);
                self.block.corrections.extend(run.map(|at| new[at].wrapping_sub(old[at])));
            }
        }
    }

    fn span(&mut self, start: u64, copied: usize, fresh: &[u8]) -> io::Result<()> {
        let jump = start.wrapping_sub(self.position) as i64;
        put_number(&mut self.block.jumps, zigzag(jump));
        put_number(&mut self.block.copy_lengths, copied as u64);
        put_number(&mut self.block.new_lengths, fresh.len() as u64);
        self.block.new_bytes.extend(fresh);
        self.position = start + copied as u64;
        self.filled += copied + fresh.len();
        if self.filled == BLOCK_BYTES { self.flush() } else { Ok(()) }
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.filled) > 0 {
            std::mem::take(&mut self.block)
                .streams()
                .into_iter()
                .try_for_each(|stream| put_part(&mut self.out, stream))?;
        }
        self.gap = 0;
        Ok(())
    }
}
