//! Reads what several of a block's next copies need with one call. A mapped file that shrinks would end the process.

use super::{copies::Copied, predict::scan::MARGIN};
use std::{fs::File, io, ops::Range, os::unix::fs::FileExt};

const KEPT_STRETCHES: usize = 4;
const COPIES_AHEAD: usize = 16;
/// Reading this many bytes in vain is quicker than another call.
const WIDEST_GAP: usize = 2048;
/// What is read ahead should still be in the core's cache when it is used.
const LONGEST_STRETCH: usize = 128 << 10;

pub(super) struct Base<'a> {
    pub(super) file: &'a File,
    size: usize,
    /// The one that was used last comes first.
    stretches: [(Range<usize>, Vec<u8>); KEPT_STRETCHES],
}

impl<'a> Base<'a> {
    pub(super) fn new(file: &'a File) -> io::Result<Self> {
        Ok(Self { file, size: file.metadata()?.len() as usize, stretches: Default::default() })
    }

    /// Bytes that have the first of `copies` between its margins, and where that starts in them.
    pub(super) fn around(&mut self, copies: &[Copied]) -> io::Result<(&[u8], usize)> {
        let with_margins =
            |copy: &Copied| copy.source().start.saturating_sub(MARGIN)..self.size.min(copy.source().end + MARGIN);
        if copies[0].source().end > self.size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut wanted = with_margins(&copies[0]);
        let known = self.stretches.iter().position(|(had, _)| had.start <= wanted.start && wanted.end <= had.end);
        self.stretches[..=known.unwrap_or(KEPT_STRETCHES - 1)].rotate_right(1);
        let (stretch, bytes) = &mut self.stretches[0];
        if known.is_none() {
            for next in copies[1..].iter().take(COPIES_AHEAD).map(with_margins) {
                if (wanted.start..wanted.end + WIDEST_GAP).contains(&next.start)
                    && next.end < wanted.start + LONGEST_STRETCH
                {
                    wanted.end = wanted.end.max(next.end);
                }
            }
            bytes.resize(bytes.len().max(wanted.len()), 0);
            self.file.read_exact_at(&mut bytes[..wanted.len()], wanted.start as u64)?;
            *stretch = wanted;
        }
        Ok((&bytes[..stretch.len()], copies[0].source().start - stretch.start))
    }
}
