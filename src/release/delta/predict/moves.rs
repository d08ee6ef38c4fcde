//! Where each address of the base has moved to.

use super::layout::Layout;
use crate::release::delta::{BLOCK_BYTES, copies::Copied, corrupt, numbers::*};
use std::{collections::BinaryHeap, io, ops::Range};

/// It bounds a reader's memory.
pub(crate) const MAX_EXCEPTIONS: usize = 1 << 20;

/// A stretch of addresses that have all moved by the same amount.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Move {
    pub(crate) start: u32,
    pub(crate) length: u32,
    pub(crate) shift: u32,
}

/// From `start` on, until the next one.
#[derive(Clone, Copy)]
struct ShiftFrom {
    start: u32,
    shift: u32,
}

pub(crate) struct Moves {
    /// In order, and the first starts at 0.
    steps: Vec<ShiftFrom>,
    /// For each so many addresses, the step that holds at the first. It has a few entries for each step.
    index: Vec<u32>,
    index_bits: u32,
}

impl Move {
    /// `block` is the number of the block that has the copy.
    pub(crate) fn of(copy: &Copied, block: usize, layouts: &[Layout; 2]) -> Self {
        let start = layouts[0].address_of(copy.from as usize);
        let shift = layouts[1].address_of(block * BLOCK_BYTES + copy.to as usize).wrapping_sub(start);
        Self { start, length: copy.length, shift }
    }

    pub(crate) fn addresses(&self) -> Range<u32> {
        self.start..self.start.saturating_add(self.length)
    }
}

impl Moves {
    /// Of several copies of one address, the longest counts. What none has copied moves with what lies before it.
    pub(crate) fn of(blocks: &[Vec<Copied>], layouts: &[Layout; 2]) -> Self {
        let numbered = blocks.iter().enumerate();
        let mut moves: Vec<Move> = numbered
            .flat_map(|(block, copies)| copies.iter().map(move |copy| Move::of(copy, block, layouts)))
            .collect();
        moves.sort_unstable_by_key(|it| it.start);
        let mut steps = vec![ShiftFrom { start: 0, shift: 0 }];
        let mut begun = BinaryHeap::new();
        let mut moves = moves.into_iter().peekable();
        let mut at = 0;
        loop {
            while let Some(next) = moves.next_if(|next| next.start <= at) {
                begun.push((next.length, next.addresses().end, next.shift));
            }
            while begun.peek().is_some_and(|(_, end, _)| *end <= at) {
                begun.pop();
            }
            if let Some((_, _, shift)) = begun.peek() {
                add_step(&mut steps, at, *shift);
            }
            let changes = [begun.peek().map(|(_, end, _)| *end), moves.peek().map(|next| next.start)];
            let Some(next) = changes.into_iter().flatten().min() else { return Self::indexed(steps) };
            at = next;
        }
    }

    fn indexed(steps: Vec<ShiftFrom>) -> Self {
        let index_bits = (steps[steps.len() - 1].start / steps.len() as u32).max(2).ilog2();
        let mut index = Vec::new();
        for (number, next) in steps[1..].iter().enumerate() {
            index.resize(next.start.div_ceil(1 << index_bits) as usize, number as u32);
        }
        index.push(steps.len() as u32 - 1);
        Self { steps, index, index_bits }
    }

    /// `exceptions` are in order, and do not overlap.
    pub(crate) fn except(&self, exceptions: &[Move]) -> Self {
        let mut steps = Vec::with_capacity(self.steps.len() + 2 * exceptions.len());
        let mut own = self.steps.iter().peekable();
        for exception in exceptions {
            let Range { start, end } = exception.addresses();
            while let Some(step) = own.next_if(|step| step.start < start) {
                add_step(&mut steps, step.start, step.shift);
            }
            add_step(&mut steps, start, exception.shift);
            add_step(&mut steps, end, self.shift_at(end));
            while own.next_if(|step| step.start <= end).is_some() {}
        }
        own.for_each(|step| add_step(&mut steps, step.start, step.shift));
        Self::indexed(steps)
    }

    #[inline]
    pub(crate) fn shift_at(&self, address: u32) -> u32 {
        let entry = |number: u32| self.index[(number as usize).min(self.index.len() - 1)] as usize;
        let nearby = &self.steps[entry(address >> self.index_bits)..=entry((address >> self.index_bits) + 1)];
        nearby[nearby.partition_point(|step| step.start <= address) - 1].shift
    }

    /// As three parts. A shift is told as a change of the one before it, or of what these moves say.
    pub(crate) fn write_exceptions(&self, exceptions: &[Move]) -> [Vec<u8>; 3] {
        let [mut gaps, mut lengths, mut shifts] = Default::default();
        let mut last = Move::default();
        for exception in exceptions {
            let [from_last, from_own] =
                [last.shift, self.shift_at(exception.start)].map(|it| distance(it, exception.shift));
            let is_from_last = from_last.abs() < from_own.abs();
            put_number(&mut gaps, (exception.start - last.addresses().end).into());
            put_number(&mut lengths, u64::from(exception.length) << 1 | u64::from(is_from_last));
            put_signed(&mut shifts, if is_from_last { from_last } else { from_own });
            last = *exception;
        }
        [gaps, lengths, shifts]
    }

    pub(crate) fn read_exceptions(&self, parts: &[Vec<u8>; 3]) -> io::Result<Vec<Move>> {
        let [mut gaps, mut lengths, mut shifts] = parts.each_ref().map(|part| &part[..]);
        let mut exceptions = Vec::new();
        let mut last = Move::default();
        while !gaps.is_empty() {
            if exceptions.len() == MAX_EXCEPTIONS {
                return Err(corrupt("it has too many moves").into());
            }
            let start = last.addresses().end.saturating_add(take_small(&mut gaps)?);
            let length_and_origin = take_number(&mut lengths)?;
            let origin = if length_and_origin & 1 == 1 { last.shift } else { self.shift_at(start) };
            last = Move {
                start,
                length: (length_and_origin >> 1) as u32,
                shift: origin.wrapping_add(take_signed(&mut shifts)? as u32),
            };
            exceptions.push(last);
        }
        Ok(exceptions)
    }
}

fn add_step(steps: &mut Vec<ShiftFrom>, start: u32, shift: u32) {
    steps.pop_if(|last| last.start == start);
    if steps.last().is_none_or(|last| last.shift != shift) {
        steps.push(ShiftFrom { start, shift });
    }
}
