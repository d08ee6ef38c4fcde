//! Finds the copies that make a file most cheaply. A copy may have wrong bytes, which corrections mend.
//!
//! Exact matches from an [index] each propose a lag between the two files. A [path] through those then takes, for each
//! byte, one of the lags or none.

mod index;
mod path;
mod proposals;

use super::{BLOCK_BYTES, copies::Copied};
use rayon::prelude::*;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Grain {
    /// Only long matches, which are found quickly.
    Coarse,
    Fine,
}

/// The copies of each block of `new`.
pub(super) fn find_copies(old: &[u8], new: &[u8], grain: Grain) -> Vec<Vec<Copied>> {
    let index = index::Index::of(old, grain);
    let copies_of =
        |(number, block)| path::cheapest(old, block, &proposals::gather(&index, block, number * BLOCK_BYTES, grain));
    new.par_chunks(BLOCK_BYTES).with_max_len(1).enumerate().map(copies_of).collect()
}
