//! Makes a plan's blocks as a reader will, to see what it would get wrong.

use super::{
    BLOCK_BYTES,
    copies::gaps_between,
    corrections,
    plan::Plan,
    predict::{
        Aimer, Judge,
        fresh::{self, Direction},
        layout::{Holding, Layout},
        misses::{self, Guess},
        moves::{MAX_EXCEPTIONS, Move},
        reference::{Form, Reference},
        scan::Window,
    },
};
use rayon::prelude::*;
use std::{io, ops::Range};

/// Telling a move costs about as much as telling this many misses.
const LEAST_GAIN: usize = 3;

/// One guess, beside the truth.
struct Outcome<'a> {
    reference: &'a Reference,
    guess: Guess,
    is_local: bool,
    /// `None` where the new file has no such reference. Corrections mend those bytes.
    target: Option<u32>,
}

/// Looks the true targets up in the new file.
struct Witness<'a, F> {
    file: &'a [u8],
    block_start: usize,
    layout: &'a Layout,
    /// Those of the present stretch that have not been passed, the next last.
    found: Vec<Reference>,
    observe: F,
}

impl<F: FnMut(Outcome)> Judge for Witness<'_, F> {
    fn begin(&mut self, stretch: Range<usize>, holding: Holding) {
        let stretch = self.block_start + stretch.start..self.block_start + stretch.end;
        let address = self.layout.address_of(stretch.start);
        Window::around(self.file, stretch, address).scan(holding, self.layout, &mut self.found);
        self.found.reverse();
    }

    fn target(&mut self, reference: &Reference, guess: Guess, is_local: bool) -> io::Result<u32> {
        while self.found.pop_if(|own| own.at < reference.at).is_some() {}
        let own = self.found.pop_if(|own| own.at == reference.at).filter(|own| own.form == reference.form);
        // A page whose offset was not seen is right with any.
        let is_as_good = |target: &u32| {
            let lacks_offset = target & 0xfff == 0 || reference.target & 0xfff == 0;
            reference.form == Form::ArmPage && lacks_offset && target >> 12 == guess.target >> 12
        };
        let target = own.map(|own| own.target).filter(|target| !is_as_good(target));
        (self.observe)(Outcome { reference, guess, is_local, target });
        Ok(target.unwrap_or(guess.target))
    }
}

/// `compare` gets each copy of the block beside what it should be.
fn rehearse(
    plan: &Plan,
    number: usize,
    [old, new]: &[Vec<u8>; 2],
    observe: impl FnMut(Outcome),
    mut compare: impl FnMut(&[u8], &[u8]),
) {
    let block_start = number * BLOCK_BYTES;
    let mut witness =
        Witness { file: new, block_start, layout: &plan.prediction.layouts[1], found: Vec::new(), observe };
    let mut aimer = Aimer::new(&plan.prediction, number, &plan.copies[number]);
    let mut made = Vec::new();
    for (index, copy) in plan.copies[number].iter().enumerate() {
        old[copy.source()].clone_into(&mut made);
        aimer.aim(index, old, copy.source().start, &mut made, &mut witness).expect("a witness does not fail");
        compare(&made, &new[block_start..][copy.place()]);
    }
}

/// Where the references themselves agree on another move than the copies give.
pub(super) fn vote(plan: &Plan, files: &[Vec<u8>; 2]) -> Vec<Move> {
    let votes_of = |number| {
        let mut votes = Vec::new();
        let observe = |Outcome { reference, target, is_local, .. }: Outcome| {
            if let Some(target) = target.filter(|_| !is_local && reference.form != Form::ArmPage) {
                votes.push((reference.target, target.wrapping_sub(reference.target)));
            }
        };
        rehearse(plan, number, files, observe, |_, _| ());
        votes
    };
    let mut votes: Vec<(u32, u32)> = (0..plan.copies.len()).into_par_iter().flat_map_iter(votes_of).collect();
    votes.par_sort_unstable();
    let mut runs: Vec<Run> = Vec::new();
    let mut is_in_a_run = false;
    for of_target in votes.chunk_by(|one, next| one.0 == next.0) {
        let target = of_target[0].0;
        let last_shift = runs.last().filter(|_| is_in_a_run).map(|run| run.moved.shift);
        let by_shift = of_target.chunk_by(|one, next| one.1 == next.1);
        let Some(majority) = by_shift.max_by_key(|votes| (votes.len(), Some(votes[0].1) == last_shift)) else {
            continue;
        };
        let (shift, own) = (majority[0].1, plan.prediction.moves.shift_at(target));
        let gain = majority.len() - of_target.iter().filter(|vote| vote.1 == own).count();
        is_in_a_run = Some(shift) == last_shift;
        if gain > 0 && !is_in_a_run {
            runs.push(Run { moved: Move { start: target, length: 0, shift }, gain: 0 });
            is_in_a_run = true;
        }
        if let Some(run) = runs.last_mut().filter(|_| gain > 0) {
            run.moved.length = (target - run.moved.start).saturating_add(1);
            run.gain += gain;
        }
    }
    runs.into_iter().filter(|run| run.gain >= LEAST_GAIN).map(|run| run.moved).take(MAX_EXCEPTIONS).collect()
}

/// Targets in a row that agree on one shift, from the first to the last that gains by it.
struct Run {
    moved: Move,
    /// How many more references it gets right.
    gain: usize,
}

/// The parts of the block with that number.
pub(super) fn block(plan: &Plan, number: usize, files: &[Vec<u8>; 2]) -> Vec<Vec<u8>> {
    let (mut corrections, mut misses) = (corrections::Recorder::default(), misses::Recorder::default());
    let observe = |Outcome { guess, target, .. }: Outcome| misses.note(guess, target.unwrap_or(guess.target));
    rehearse(plan, number, files, observe, |made, wanted| corrections.compare(made, wanted));
    let start = number * BLOCK_BYTES;
    let block = &files[1][start..files[1].len().min(start + BLOCK_BYTES)];
    let mut new_bytes = Vec::new();
    for gap in gaps_between(&plan.copies[number], block.len()) {
        let from = new_bytes.len();
        new_bytes.extend(&block[gap.clone()]);
        fresh::convert(&mut new_bytes[from..], start + gap.start, &plan.prediction.layouts[1], Direction::ToAbsolute);
    }
    corrections.parts.into_iter().chain([new_bytes]).chain(misses.parts).collect()
}
