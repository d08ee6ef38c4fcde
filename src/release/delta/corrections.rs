//! The bytes in which a block's copies differ from what they should make.

use super::{corrupt, numbers::*};
use std::io;

/// For each run of wrong bytes: the count of copied bytes before it that are right, its length, and what to add to each byte.
#[derive(Default)]
pub(super) struct Recorder {
    pub(super) parts: [Vec<u8>; 3],
    gap: u64,
}

impl Recorder {
    pub(super) fn compare(&mut self, made: &[u8], wanted: &[u8]) {
        let [gaps, lengths, addends] = &mut self.parts;
        let mut done = 0;
        while done < wanted.len() {
            let same = common_length(&made[done..], &wanted[done..]);
            let start = done + same;
            done =
                start + made[start..].iter().zip(&wanted[start..]).take_while(|(made, wanted)| made != wanted).count();
            self.gap += same as u64;
            if done > start {
                put_number(gaps, std::mem::take(&mut self.gap));
                put_number(lengths, (done - start) as u64);
                addends.extend((start..done).map(|at| wanted[at].wrapping_sub(made[at])));
            }
        }
    }
}

/// How many bytes are the same at the start of both.
#[inline]
pub(super) fn common_length(one: &[u8], other: &[u8]) -> usize {
    let mut length = 0;
    for (one, other) in one.as_chunks().0.iter().zip(other.as_chunks().0) {
        match u64::from_le_bytes(*one) ^ u64::from_le_bytes(*other) {
            0 => length += 8,
            differing => return length + differing.trailing_zeros() as usize / 8,
        }
    }
    length + one[length..].iter().zip(&other[length..]).take_while(|(one, other)| one == other).count()
}

pub(super) struct Corrector<'a> {
    parts: [&'a [u8]; 3],
    /// What is left of a gap that began in an earlier copy.
    gap: Option<u64>,
}

impl<'a> Corrector<'a> {
    pub(super) fn new(parts: &'a [Vec<u8>; 3]) -> Self {
        Self { parts: parts.each_ref().map(|part| &part[..]), gap: None }
    }

    pub(super) fn correct(&mut self, mut copied: &mut [u8]) -> io::Result<()> {
        let [gaps, lengths, addends] = &mut self.parts;
        while self.gap.is_some() || !gaps.is_empty() {
            let gap = self.gap.take().map_or_else(|| take_number(gaps), Ok)?;
            if gap >= copied.len() as u64 {
                self.gap = Some(gap - copied.len() as u64);
                break;
            }
            copied = &mut copied[gap as usize..];
            let length = take_small(lengths)? as usize;
            let Some((run, addends)) = copied.split_off_mut(..length).zip(addends.split_off(..length)) else {
                return Err(corrupt("a correction is too long").into());
            };
            run.iter_mut().zip(addends).for_each(|(byte, addend)| *byte = byte.wrapping_add(*addend));
        }
        Ok(())
    }
}
