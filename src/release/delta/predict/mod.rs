//! Predicts the addresses in copied bytes. Most of what differs between two builds is addresses that have moved.
//!
//! The copies themselves say where each part of the base has gone. A reference that is copied is aimed at the place to
//! which its target has gone, and only the wrong guesses are told.

pub(super) mod frame_table;
pub(super) mod fresh;
pub(super) mod layout;
pub(super) mod misses;
pub(super) mod moves;
pub(super) mod reference;
pub(super) mod scan;

use super::{BLOCK_BYTES, copies::Copied};
use layout::{Holding, Layout};
use misses::Guess;
use moves::{Move, Moves};
use reference::Reference;
use scan::Window;
use std::{io, ops::Range};

/// A jump over less than this probably stays in its function.
pub(super) const NEAR: u32 = 1 << 16;
/// A function that was changed is made of several copies. This many on each side are asked where a jump leads.
const NEIGHBOURS: usize = 12;

/// What the copies of one file share.
pub(super) struct Prediction {
    /// The base's and the new file's.
    pub(super) layouts: [Layout; 2],
    pub(super) moves: Moves,
}

/// Knows the true targets. The writer looks them up, and the reader is told.
pub(super) trait Judge {
    /// The references that follow lie in that stretch of the block.
    fn begin(&mut self, _stretch: Range<usize>, _holding: Holding) {}

    /// `is_local` says that a neighbouring copy has made the guess, and not [`Moves`].
    fn target(&mut self, reference: &Reference, guess: Guess, is_local: bool) -> io::Result<u32>;
}

/// Aims the references of one block's copies, in their order.
pub(super) struct Aimer<'a> {
    prediction: &'a Prediction,
    block: usize,
    copies: &'a [Copied],
    nearby: Vec<Move>,
    found: Vec<Reference>,
    /// A copy that calls another function than its original did tends to do so again. Each has the old and the new target.
    lessons: [(u32, u32); 256],
}

impl<'a> Aimer<'a> {
    pub(super) fn new(prediction: &'a Prediction, block: usize, copies: &'a [Copied]) -> Self {
        let nearby = copies.iter().map(|copy| Move::of(copy, block, &prediction.layouts)).collect();
        Self { prediction, block, copies, nearby, found: Vec::new(), lessons: [(0, 0); 256] }
    }

    /// `made` has the bytes of the copy with that number. `base` has them too, from `start` on, between their margins.
    pub(super) fn aim(
        &mut self,
        number: usize,
        base: &[u8],
        start: usize,
        made: &mut [u8],
        judge: &mut impl Judge,
    ) -> io::Result<()> {
        let [old, new] = &self.prediction.layouts;
        let copy = self.copies[number];
        for (piece, region) in old.pieces(copy.source()) {
            let in_copy = piece.start - copy.source().start..piece.end - copy.source().start;
            let in_block = copy.place().start + in_copy.start..copy.place().start + in_copy.end;
            let old_address = (piece.start as u32).wrapping_add(region.bias);
            let new_address = new.address_of(self.block * BLOCK_BYTES + in_block.start);
            Window::around(base, start + in_copy.start..start + in_copy.end, old_address).scan(
                region.holding,
                old,
                &mut self.found,
            );
            judge.begin(in_block, region.holding);
            for reference in &self.found {
                let is_near = reference.form.is_jump()
                    && reference.target.abs_diff(old_address.wrapping_add(reference.at)) < NEAR;
                let local = if is_near { shift_nearby(&self.nearby, number, reference.target) } else { None };
                let lesson = &mut self.lessons[(reference.target.wrapping_mul(0x9e37_79b1) >> 24) as usize];
                let target = match local {
                    _ if lesson.0 == reference.target => lesson.1,
                    Some(shift) => reference.target.wrapping_add(shift),
                    None => reference.target.wrapping_add(self.prediction.moves.shift_at(reference.target)),
                };
                let guess = Guess { address: new_address.wrapping_add(reference.at), target };
                let target = judge.target(reference, guess, local.is_some())?;
                if target != guess.target {
                    *lesson = (reference.target, target);
                }
                reference.form.rewrite(made, in_copy.start + reference.at as usize, guess.address, target);
            }
        }
        Ok(())
    }
}

/// That of the nearest copy which has `target`.
#[inline]
fn shift_nearby(copies: &[Move], own: usize, target: u32) -> Option<u32> {
    let has_it = |copy: &&Move| target.wrapping_sub(copy.start) < copy.length;
    let nearest = match target < copies[own].start {
        true => copies[..own].iter().rev().take(NEIGHBOURS).find(has_it),
        false => copies[own..].iter().take(1 + NEIGHBOURS).find(has_it),
    };
    nearest.map(|copy| copy.shift)
}
