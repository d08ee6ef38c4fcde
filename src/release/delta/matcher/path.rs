//! Chooses among proposals as Viterbi's algorithm does: for each lag that is in the running, it keeps the cheapest way to
//! make the block so far that ends with that lag. Costs are rough counts of half bits after compression.

use super::proposals::Proposal;
use crate::release::delta::{copies::Copied, corrections::common_length};

const NEW_BYTE: u32 = 9;
const NEW_STRETCH: u32 = 12;
const FIRST_WRONG_BYTE: u32 = 22;
const NEXT_WRONG_BYTE: u32 = 12;
const COPY: u32 = 40;
/// Besides the bits of its distance.
const JUMP: u32 = 14;
/// A way that is this far behind could as well start anew.
const HOPELESS: u32 = 120;
const UNREACHED: u32 = u32::MAX / 2;

/// After shorter copies, a way often returns to the lag that it had before.
const LONG_COPY: u32 = 64;
const MAX_RIVALS: usize = 16;
/// An exact run of this length is crossed in one step.
const LONG_RUN: usize = 24;
const NO_STRETCH: u32 = u32::MAX;

/// A stretch that is copied with one lag, or is new. It ends where the next on its way starts.
#[derive(Clone, Copy)]
struct Stretch {
    start: u32,
    lag: Option<i32>,
    before: u32,
}

#[derive(Clone, Copy)]
struct Way {
    cost: u32,
    last: Stretch,
    /// Where `last` is kept, once another way has branched from it.
    kept: u32,
    /// The lags of its last copy and of its last long one before `last`, and where that one ended.
    recent: [i32; 2],
    long_end: u32,
    /// It stays in the running at least up to here.
    until: u32,
    was_wrong: bool,
}

impl Way {
    /// Makes `rival` continue this way from `at` on.
    fn branch(&mut self, at: u32, rival: &mut Way, cost: u32, kept: &mut Vec<Stretch>) {
        if self.kept == NO_STRETCH {
            self.kept = kept.len() as u32;
            kept.push(self.last);
        }
        let (recent, long_end) = self.recent_at(at);
        let last = Stretch { start: at, lag: rival.last.lag, before: self.kept };
        *rival = Way { cost, last, kept: NO_STRETCH, recent, long_end, until: rival.until, was_wrong: false };
    }

    #[inline]
    fn recent_at(&self, at: u32) -> ([i32; 2], u32) {
        match self.last.lag {
            Some(lag) if at - self.last.start >= LONG_COPY => ([lag; 2], at),
            Some(lag) => ([lag, self.recent[1]], self.long_end),
            None => (self.recent, self.long_end),
        }
    }

    #[inline]
    fn cost_of_going_on_with(&self, lag: i32, at: u32) -> u32 {
        let ([last, long], long_end) = self.recent_at(at);
        let after_an_insertion = long.wrapping_sub((at - long_end) as i32);
        let jump = lag.abs_diff(last).min(lag.abs_diff(long)).min(lag.abs_diff(after_an_insertion));
        self.cost + COPY + if jump == 0 { 0 } else { JUMP + 2 * jump.ilog2() }
    }
}

pub(super) fn cheapest(base: &[u8], block: &[u8], proposals: &[Proposal]) -> Vec<Copied> {
    let mut kept = Vec::new();
    let first = Stretch { start: 0, lag: None, before: NO_STRETCH };
    // The first is the way that ends with new bytes.
    let mut ways = vec![Way {
        cost: 0,
        last: first,
        kept: NO_STRETCH,
        recent: [0; 2],
        long_end: 0,
        until: u32::MAX,
        was_wrong: false,
    }];
    let mut proposals = proposals.iter().peekable();
    let source = |lag: i32, at: usize| base.get(at.wrapping_add_signed(lag as isize)..).unwrap_or_default();
    let (mut at, mut best) = (0, 0);
    while at < block.len() {
        while let Some(proposal) = proposals.next_if(|proposal| proposal.start as usize <= at) {
            if proposal.end as usize > at {
                admit(&mut ways, proposal, best);
            }
        }
        let run = ways[best]
            .last
            .lag
            .filter(|_| !ways[best].was_wrong)
            .map_or(0, |lag| common_length(&block[at..], source(lag, at)));
        if run >= LONG_RUN {
            let (made, own) = (&block[at..at + run], ways[best].last.lag);
            for way in ways.iter_mut().filter(|way| way.cost < UNREACHED && way.last.lag != own) {
                if way.last.lag.is_none_or(|lag| !source(lag, at).starts_with(made)) {
                    way.cost = UNREACHED;
                }
            }
            at += run;
            continue;
        }
        let mut leader = ways[best];
        for way in &mut ways {
            let Some(lag) = way.last.lag else {
                let cost = leader.cost + NEW_STRETCH;
                if cost < way.cost {
                    leader.branch(at as u32, way, cost, &mut kept);
                }
                way.cost += NEW_BYTE;
                continue;
            };
            match source(lag, at).first() {
                Some(byte) if *byte == block[at] => {
                    if leader.cost + COPY < way.cost {
                        let cost = leader.cost_of_going_on_with(lag, at as u32);
                        if cost < way.cost {
                            leader.branch(at as u32, way, cost, &mut kept);
                        }
                    }
                    way.was_wrong = false;
                }
                Some(_) => {
                    way.cost += if way.was_wrong { NEXT_WRONG_BYTE } else { FIRST_WRONG_BYTE };
                    way.was_wrong = true;
                }
                None => way.cost = UNREACHED,
            }
        }
        ways[best].kept = leader.kept;
        at += 1;
        let least = ways.iter().map(|way| way.cost).min().unwrap_or(0);
        ways.retain(|way| at as u32 <= way.until || way.cost <= least + HOPELESS);
        best = ways.iter().position(|way| way.cost == least).unwrap_or(0);
    }
    copies_on(ways[best].last, &kept, block.len() as u32)
}

fn admit(ways: &mut Vec<Way>, proposal: &Proposal, best: usize) {
    if let Some(way) = ways.iter_mut().find(|way| way.last.lag == Some(proposal.lag)) {
        way.until = way.until.max(proposal.end);
        return;
    }
    let last = Stretch { lag: Some(proposal.lag), ..ways[0].last };
    let way = Way { cost: UNREACHED, last, until: proposal.end, ..ways[0] };
    if ways.len() <= MAX_RIVALS {
        return ways.push(way);
    }
    let weakest = (1..ways.len()).filter(|number| *number != best).min_by_key(|number| ways[*number].until);
    if let Some(weakest) = weakest.filter(|weakest| ways[*weakest].until < way.until) {
        ways[weakest] = way;
    }
}

fn copies_on(last: Stretch, kept: &[Stretch], mut end: u32) -> Vec<Copied> {
    let mut copies = Vec::new();
    for stretch in std::iter::successors(Some(last), |stretch| kept.get(stretch.before as usize).copied()) {
        if let Some(lag) = stretch.lag {
            copies.push(Copied {
                from: stretch.start.wrapping_add_signed(lag).into(),
                to: stretch.start,
                length: end - stretch.start,
            });
        }
        end = stretch.start;
    }
    copies.reverse();
    copies
}
