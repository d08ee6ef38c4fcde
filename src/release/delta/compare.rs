//! Makes the plan and the blocks for one file and its base.
//!
//! An executable is matched twice. First all addresses are blanked, which shows where things have moved. Then each
//! reference is replaced by its target in the new file, which tells apart functions that differ only in what they call.

use super::{
    copies::{Copied, MAX_COPIES},
    matcher::{Grain, find_copies},
    numbers::put_part,
    plan::Plan,
    predict::{
        NEAR, Prediction,
        frame_table::FrameTable,
        layout::Layout,
        moves::Moves,
        reference::{Form, Reference},
        scan::Window,
    },
    rehearsal,
};
use crate::release::pack::Effort;
use rayon::prelude::*;
use std::io::{self, Read, Write};

/// `open` gives the base for 0 and the new file for 1. Reading them again takes less memory than a copy would.
pub(super) fn compare<R: Read>(
    open: impl Fn(usize) -> io::Result<R>,
    effort: Effort,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut files = Default::default();
    load(&mut files, &open)?;
    let layouts = Layout::of(&files[0]).zip(Layout::of(&files[1]));
    compare_as(layouts.map(Into::into), files, open, effort, out)
}

pub(super) fn compare_as<R: Read>(
    layouts: Option<[Layout; 2]>,
    mut files: [Vec<u8>; 2],
    open: impl Fn(usize) -> io::Result<R>,
    effort: Effort,
    out: &mut impl Write,
) -> io::Result<()> {
    let passes = if layouts.is_some() && effort != Effort::Fast { 2 } else { 1 };
    let layouts = layouts.unwrap_or_default();
    let prediction = Prediction { moves: Moves::of(&[], &layouts), layouts };
    let mut plan = Plan { copies: Vec::new(), prediction, frame_table: FrameTable::of(&files[1]) };
    let table = plan.frame_table.as_ref().map_or(0..0, |it| it.table.clone());
    files[1][table.clone()].fill(0);
    let mut exceptions = Vec::new();
    for pass in 0..passes {
        let Prediction { layouts, moves } = &plan.prediction;
        let [old, new] = &mut files;
        rayon::join(
            || {
                relabel(
                    old,
                    &layouts[0],
                    |target| if pass == 0 { 0 } else { target.wrapping_add(moves.shift_at(target)) },
                )
            },
            || relabel(new, &layouts[1], |target| if pass == 0 { 0 } else { target }),
        );
        plan.copies = find_copies(old, new, if pass + 1 < passes { Grain::Coarse } else { Grain::Fine });
        keep_the_longest(&mut plan.copies);
        load(&mut files, &open)?;
        files[1][table.clone()].fill(0);
        plan.prediction.moves = Moves::of(&plan.copies, &plan.prediction.layouts);
        exceptions = rehearsal::vote(&plan, &files);
        plan.prediction.moves = plan.prediction.moves.except(&exceptions);
    }
    let blocks: Vec<_> =
        (0..plan.copies.len()).into_par_iter().map(|number| rehearsal::block(&plan, number, &files)).collect();
    drop(files);
    plan.write(&exceptions, out)?;
    blocks.iter().flatten().try_for_each(|part| put_part(out, part))
}

fn load<R: Read>(files: &mut [Vec<u8>; 2], open: impl Fn(usize) -> io::Result<R>) -> io::Result<()> {
    for (number, bytes) in files.iter_mut().enumerate() {
        bytes.clear();
        open(number)?.read_to_end(bytes)?;
    }
    Ok(())
}

/// Makes each reference independent of where it lies. A near jump is blanked, and any other names its target's label.
fn relabel(file: &mut [u8], layout: &Layout, label: impl Fn(u32) -> u32) {
    const STEP: usize = 1 << 18;
    let mut found = Vec::new();
    for start in (0..file.len()).step_by(STEP) {
        for (piece, region) in layout.pieces(start..file.len().min(start + STEP)) {
            let address = (piece.start as u32).wrapping_add(region.bias);
            Window::around(file, piece.clone(), address).scan(region.holding, layout, &mut found);
            for Reference { at, form, target } in &found {
                let is_near = form.is_jump() && target.abs_diff(address.wrapping_add(*at)) < NEAR;
                let own = if matches!(form, Form::Relative | Form::Jump) { 4_u32.wrapping_neg() } else { 0 };
                form.rewrite(file, piece.start + *at as usize, own, if is_near { 0 } else { label(*target) });
            }
        }
    }
}

fn keep_the_longest(blocks: &mut [Vec<Copied>]) {
    let mut shortest = 16;
    while blocks.iter().map(Vec::len).sum::<usize>() > MAX_COPIES {
        blocks.iter_mut().for_each(|copies| copies.retain(|copy| copy.length >= shortest));
        shortest *= 2;
    }
}
