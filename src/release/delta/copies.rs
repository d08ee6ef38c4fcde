//! Where a block takes bytes from the base. What lies between its copies is new.

use super::{BLOCK_BYTES, corrupt, numbers::*};
use std::{io, ops::Range};

/// Of a whole file. It bounds a reader's memory.
pub(super) const MAX_COPIES: usize = 3 << 20;
const MAX_COPIES_OF_A_BLOCK: usize = BLOCK_BYTES / 8;
/// Of this many earlier copies, a later one can continue either the shift or the end.
const REMEMBERED: usize = 16;
/// A jump below this stays in the same neighbourhood of the base.
const SAME_AREA: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Copied {
    /// In the base.
    pub(super) from: u64,
    /// In the block.
    pub(super) to: u32,
    pub(super) length: u32,
}

impl Copied {
    pub(super) fn source(&self) -> Range<usize> {
        self.from as usize..self.from as usize + self.length as usize
    }

    pub(super) fn place(&self) -> Range<usize> {
        self.to as usize..self.to as usize + self.length as usize
    }

    /// `from` is read with a margin, so it must stay clear of the largest offset.
    fn checked(from: u64, to: u64, length: u64, block_size: usize) -> io::Result<Self> {
        if from >= 1 << 62 || to.saturating_add(length) > block_size as u64 {
            return Err(corrupt("a copy is out of bounds").into());
        }
        Ok(Self { from, to: to as u32, length: length as u32 })
    }
}

/// The stretches of a block that no copy makes.
pub(super) fn gaps_between(copies: &[Copied], block_size: usize) -> impl Iterator<Item = Range<usize>> {
    let starts = std::iter::once(0).chain(copies.iter().map(|copy| copy.place().end));
    let ends = copies.iter().map(|copy| copy.place().start).chain([block_size]);
    starts.zip(ends).map(|(start, end)| start..end).filter(|gap| !gap.is_empty())
}

/// The copies of a block that lists its own. `position` is where in the base the last one ended.
pub(super) fn of_one_block(parts: &[Vec<u8>; 3], block_size: usize, position: &mut u64) -> io::Result<Vec<Copied>> {
    let [mut jumps, mut lengths, mut new_lengths] = parts.each_ref().map(|part| &part[..]);
    let (mut copies, mut made) = (Vec::new(), 0);
    while !jumps.is_empty() && copies.len() < MAX_COPIES_OF_A_BLOCK {
        *position = position.wrapping_add_signed(take_signed(&mut jumps)?);
        let length = take_number(&mut lengths)?;
        if length > 0 {
            copies.push(Copied::checked(*position, made, length, block_size)?);
            *position += length;
        }
        made = made.saturating_add(length).saturating_add(take_number(&mut new_lengths)?);
    }
    if made == block_size as u64 { Ok(copies) } else { Err(corrupt("a block has the wrong size").into()) }
}

/// The neighbourhoods of the base that were copied from last, the latest first. A copy starts at a jump from one of them.
#[derive(Default)]
struct Cursors([Cursor; REMEMBERED]);

/// Where a copy ended.
#[derive(Clone, Copy, Default)]
struct Cursor {
    in_base: u64,
    in_file: u64,
}

impl Cursors {
    /// An even choice takes it that as many bytes were replaced as were made since, and an odd one that none were.
    fn origin(&self, choice: usize, place: u64) -> u64 {
        let cursor = self.0[choice / 2 % REMEMBERED];
        if choice.is_multiple_of(2) { cursor.in_base + (place - cursor.in_file) } else { cursor.in_base }
    }

    fn note(&mut self, choice: usize, jump: i64, end: Cursor) {
        let replaced = if jump.unsigned_abs() < SAME_AREA { choice / 2 % REMEMBERED } else { REMEMBERED - 1 };
        self.0[..=replaced].rotate_right(1);
        self.0[0] = end;
    }
}

/// The copies of all of a file's blocks, as five parts.
pub(super) fn write_all(blocks: &[Vec<Copied>]) -> [Vec<u8>; 5] {
    let [mut counts, mut gaps, mut choices, mut jumps, mut lengths] = Default::default();
    let mut cursors = Cursors::default();
    for (copies, start) in blocks.iter().zip((0..).step_by(BLOCK_BYTES)) {
        put_number(&mut counts, copies.len() as u64);
        let mut made = 0;
        for copy in copies {
            let place = start + u64::from(copy.to);
            let jump_for = |choice| copy.from as i64 - cursors.origin(choice, place) as i64;
            // An unusual choice costs bits too.
            let cost = |choice: &usize| {
                2 * (jump_for(*choice).unsigned_abs() * 8 + 1).ilog2() + 5 * (*choice as u32 * 2 + 1).ilog2()
            };
            let choice = (0..2 * REMEMBERED).min_by_key(cost).unwrap_or(0);
            let jump = jump_for(choice);
            put_number(&mut gaps, (copy.to - made).into());
            put_number(&mut choices, choice as u64);
            put_signed(&mut jumps, jump);
            put_number(&mut lengths, copy.length.into());
            made = copy.to + copy.length;
            cursors.note(
                choice,
                jump,
                Cursor { in_base: copy.from + u64::from(copy.length), in_file: start + u64::from(made) },
            );
        }
    }
    [counts, gaps, choices, jumps, lengths]
}

pub(super) fn read_all(parts: &[Vec<u8>; 5], size: u64) -> io::Result<Vec<Vec<Copied>>> {
    let [mut counts, mut gaps, mut choices, mut jumps, mut lengths] = parts.each_ref().map(|part| &part[..]);
    let mut cursors = Cursors::default();
    let mut allowance = MAX_COPIES.min(size as usize);
    let mut blocks = Vec::new();
    for start in (0..size).step_by(BLOCK_BYTES) {
        let count = take_small(&mut counts)? as usize;
        allowance = allowance.checked_sub(count).ok_or_else(|| corrupt("it has too many copies"))?;
        let (mut copies, mut made) = (Vec::with_capacity(count), 0);
        for _ in 0..count {
            let to = made + u64::from(take_small(&mut gaps)?);
            let (choice, jump) = (take_byte(&mut choices)?.into(), take_signed(&mut jumps)?);
            let from = cursors.origin(choice, start + to).wrapping_add_signed(jump);
            let length = take_number(&mut lengths)?;
            copies.push(Copied::checked(from, to, length, BLOCK_BYTES.min((size - start) as usize))?);
            made = to + length;
            cursors.note(choice, jump, Cursor { in_base: from + length, in_file: start + made });
        }
        blocks.push(copies);
    }
    Ok(blocks)
}
