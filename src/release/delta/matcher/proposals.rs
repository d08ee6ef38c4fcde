//! Looks for exact matches wherever those that are known come to an end.

use super::{
    Grain,
    index::{BATCH, Index, NOWHERE, hash},
};
use crate::release::delta::corrections::common_length;

/// A lag that is worth trying from `start` on. It matches exactly up to `end`.
#[derive(Clone, Copy)]
pub(super) struct Proposal {
    pub(super) start: u32,
    pub(super) end: u32,
    /// What to add to a place in the block to get one in the base.
    pub(super) lag: i32,
}

const LOCAL_WINDOW: usize = 8;
const LOCAL_BITS: u32 = 14;
const LOCAL_REACH: usize = 1024;
const LONG_MATCH: usize = 48;

struct Search<'a> {
    base: &'a [u8],
    block: &'a [u8],
    proposals: Vec<Proposal>,
    /// The latest for each of some lags.
    known: [Option<Proposal>; 1024],
    /// How far any of them reaches.
    horizon: usize,
    /// The lag of the last long match. A changed function goes on near there.
    home: i32,
    local: Vec<u32>,
    locally_indexed: std::ops::Range<usize>,
}

/// By their starts.
pub(super) fn gather(index: &Index, block: &[u8], offset: usize, grain: Grain) -> Vec<Proposal> {
    let mut search = Search {
        base: index.base,
        block,
        proposals: Vec::new(),
        known: [None; 1024],
        horizon: 0,
        home: offset as i32,
        local: vec![0; 1 << LOCAL_BITS],
        locally_indexed: 0..0,
    };
    let mut at = 0;
    let shortest = if grain == Grain::Fine { 12 } else { 32 };
    while at + LOCAL_WINDOW <= block.len() {
        let before = search.horizon;
        let candidates = index.candidates(&block[at..]);
        for (number, at) in (at..=block.len() - LOCAL_WINDOW).take(BATCH).enumerate() {
            if at + LOCAL_WINDOW > search.horizon {
                let home = at.wrapping_add_signed(search.home as isize);
                search.consider(at, home, LOCAL_WINDOW);
                if grain == Grain::Fine {
                    let near = search.find_locally(at, home);
                    search.consider(at, near, LOCAL_WINDOW);
                }
            }
            for places in &candidates {
                // In a run of one byte, each window finds the same place.
                let is_as_before = number > 0 && places[number] == places[number - 1];
                if places[number] != NOWHERE && !is_as_before {
                    search.consider(at, places[number] as usize, shortest);
                }
            }
        }
        // A new match gets one more batch, in which a better one can turn up.
        let has_a_new_match = search.horizon > before && before <= at + LOCAL_WINDOW;
        at += BATCH;
        if !has_a_new_match {
            at = at.max(search.horizon.saturating_sub(LOCAL_WINDOW));
        }
    }
    search.proposals.sort_by_key(|proposal| proposal.start);
    search.proposals
}

impl Search<'_> {
    #[inline]
    fn consider(&mut self, at: usize, place: usize, shortest: usize) {
        let lag = place.wrapping_sub(at) as i32;
        let known = &mut self.known[((lag as u32).wrapping_mul(0x9e37_79b1) >> 22) as usize];
        let earlier = known.filter(|known| known.lag == lag);
        if earlier.is_some_and(|earlier| at < earlier.end as usize) || place >= self.base.len() {
            return;
        }
        let end = at + common_length(&self.block[at..], &self.base[place..]);
        if end - at < shortest || end <= self.horizon {
            return;
        }
        let floor = earlier.map_or(0, |earlier| earlier.end as usize);
        let start = at - likeness_before(&self.block[floor..at], &self.base[..place]);
        let proposal = Proposal { start: start as u32, end: end as u32, lag };
        *known = Some(proposal);
        self.proposals.push(proposal);
        if end > self.horizon {
            self.horizon = end;
            if end - start >= LONG_MATCH {
                self.home = lag;
            }
        }
    }

    /// A small table has every window around `home`, where even a short match is worth its jump.
    fn find_locally(&mut self, at: usize, home: usize) -> usize {
        let slot = |window: &[u8]| (hash(&window[..LOCAL_WINDOW]) >> (64 - LOCAL_BITS)) as usize;
        let end = home.saturating_add(LOCAL_REACH).min(self.base.len().saturating_sub(LOCAL_WINDOW));
        let start = home.saturating_sub(LOCAL_REACH / 2);
        if !self.locally_indexed.contains(&start) {
            self.locally_indexed = start..start;
        }
        for place in self.locally_indexed.end..end {
            // Of several, the first from `home` on stays.
            let entry = &mut self.local[slot(&self.base[place..])];
            if !(home..place).contains(&(*entry as usize)) {
                *entry = place as u32;
            }
        }
        self.locally_indexed.end = self.locally_indexed.end.max(end);
        self.local[slot(&self.block[at..])] as usize
    }
}

/// For how many bytes before their ends both are mostly the same.
fn likeness_before(one: &[u8], other: &[u8]) -> usize {
    let (mut score, mut best, mut length) = (0, 0, 0);
    for (count, (one, other)) in (1..=2048).zip(one.iter().rev().zip(other.iter().rev())) {
        score += if one == other { 1 } else { -2 };
        if score > best {
            (best, length) = (score, count);
        } else if score < best - 16 {
            break;
        }
    }
    length
}
