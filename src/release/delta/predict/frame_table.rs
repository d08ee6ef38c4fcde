//! The sorted table in `.eh_frame_hdr`. It is all addresses, and it can be made again from `.eh_frame`.

use super::reference::word_at;
use crate::release::delta::{corrupt, numbers::*};
use object::{Object, ObjectSection};
use std::{io, ops::Range};

/// A reader holds the file from the table to the end of the frames.
const MAX_HELD_BYTES: usize = 64 << 20;
/// The section's bytes before the table. Entries count from the section's start.
const HEAD_BYTES: usize = 12;

/// Both are stretches of the file, in one segment.
#[derive(Clone, Debug)]
pub(crate) struct FrameTable {
    pub(crate) table: Range<usize>,
    frames: Range<usize>,
}

impl FrameTable {
    /// `None` unless making it again gives the file's own bytes.
    pub(crate) fn of(bytes: &[u8]) -> Option<Self> {
        let file = object::File::parse(bytes).ok()?;
        let stretch = |name| {
            let (start, size) = file.section_by_name(name)?.file_range()?;
            Some(start as usize..start.checked_add(size)? as usize)
        };
        let (section, frames) = (stretch(".eh_frame_hdr")?, stretch(".eh_frame")?);
        let found = Self { table: section.start.checked_add(HEAD_BYTES)?..section.end, frames };
        let is_same = found.fits(bytes.len())
            && found.entries(&bytes[found.frames.clone()]).eq(bytes[found.table.clone()].iter().copied());
        is_same.then_some(found)
    }

    fn fits(&self, size: usize) -> bool {
        let Self { table, frames } = self;
        [HEAD_BYTES, table.start, table.end, frames.start, frames.end, size].is_sorted()
            && self.held().len() <= MAX_HELD_BYTES
    }

    pub(crate) fn held(&self) -> Range<usize> {
        self.table.start..self.frames.end
    }

    /// Each function's address and its record's, by the first.
    fn entries(&self, frames: &[u8]) -> impl Iterator<Item = u8> + use<> {
        let origin = (self.frames.start - self.table.start + HEAD_BYTES) as i32;
        let mut entries: Vec<[i32; 2]> = Vec::new();
        let mut at = 0;
        while let length @ 1.. = word_at(frames, at) {
            let record = origin + at as i32;
            // The others are common records.
            if word_at(frames, at + 4) != 0 {
                entries.push([(record + 8).wrapping_add_unsigned(word_at(frames, at + 8)), record]);
            }
            at += 4 + (length as usize).max(12);
        }
        entries.sort();
        entries.dedup_by_key(|[function, _]| *function);
        entries.into_iter().flatten().flat_map(i32::to_le_bytes)
    }

    /// `bytes` are those that are [held](Self::held).
    pub(crate) fn fill_in(&self, bytes: &mut [u8]) {
        let entries = self.entries(&bytes[self.frames.start - self.table.start..]);
        bytes[..self.table.len()].iter_mut().zip(entries).for_each(|(byte, made)| *byte = made);
    }

    pub(crate) fn write(&self, part: &mut Vec<u8>) {
        for offset in [self.table.start, self.table.end, self.frames.start, self.frames.end] {
            put_number(part, offset as u64);
        }
    }

    pub(crate) fn read(part: &mut &[u8], size: u64) -> io::Result<Self> {
        let mut next = || take_small(part).map(|offset| offset as usize);
        let found = Self { table: next()?..next()?, frames: next()?..next()? };
        if found.fits(size as usize) { Ok(found) } else { Err(corrupt("a table is out of bounds").into()) }
    }
}
