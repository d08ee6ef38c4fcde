//! A file by its lines, in which a run of lines is found without reading the whole file each time.

use super::lines;
use std::{
    cell::OnceCell,
    hash::{DefaultHasher, Hash, Hasher},
    ops::Range,
};

/// Runs of 1, 2, 4 and so on up to 64 lines are indexed.
const LEVELS: usize = 7;

pub(super) struct Text<'a> {
    bytes: &'a [u8],
    /// Of each line, and then of the end.
    offsets: Vec<usize>,
    /// For each level that was needed, the hash of each run and the line on which it starts, sorted.
    runs: [OnceCell<Vec<(u64, usize)>>; LEVELS],
}

impl<'a> Text<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        let mut offsets: Vec<usize> =
            std::iter::once(0).chain(memchr::memchr_iter(b'\n', bytes).map(|newline| newline + 1)).collect();
        if offsets.last() != Some(&bytes.len()) {
            offsets.push(bytes.len());
        }
        Self { bytes, offsets, runs: Default::default() }
    }

    pub(super) fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    pub(super) fn line_count(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Lines count from 0 here.
    pub(super) fn offset_of(&self, line: usize) -> Option<usize> {
        self.offsets.get(line).copied()
    }

    pub(super) fn lines(&self, range: Range<usize>) -> &'a [u8] {
        &self.bytes[self.offsets[range.start]..self.offsets[range.end]]
    }

    /// The number by which people know the line, which counts from 1.
    pub(super) fn line_at(&self, offset: usize) -> usize {
        self.offsets.partition_point(|start| *start <= offset).max(1)
    }

    /// The offsets at which `wanted` may stand, in order. It stands at no other.
    pub(super) fn candidates(&self, wanted: &[u8]) -> impl Iterator<Item = usize> {
        let level = (lines(wanted).count().max(1).ilog2() as usize).min(LEVELS - 1);
        let runs = self.runs[level].get_or_init(|| {
            let mut runs: Vec<(u64, usize)> = hashes_of_runs(self.bytes, level).into_iter().zip(0..).collect();
            runs.sort_unstable();
            runs
        });
        let with_hash =
            |hash: u64| &runs[runs.partition_point(|run| run.0 < hash)..runs.partition_point(|run| run.0 <= hash)];
        // The rarest of its runs leaves the fewest places to compare.
        let rarest =
            hashes_of_runs(wanted, level).into_iter().map(with_hash).enumerate().min_by_key(|(_, found)| found.len());
        let (lead, found) = rarest.unwrap_or((0, &[]));
        found.iter().filter_map(move |(_, line)| self.offset_of(line.checked_sub(lead)?))
    }
}

/// One for each line that starts a run of `2^level` lines.
fn hashes_of_runs(text: &[u8], level: usize) -> Vec<u64> {
    let hash = |line: &[u8]| {
        let mut hasher = DefaultHasher::new();
        line.hash(&mut hasher);
        hasher.finish()
    };
    let mut hashes: Vec<u64> = lines(text).map(hash).collect();
    for half in (0..level).map(|step| 1 << step) {
        let joined =
            |(first, second): (&u64, &u64)| (first.rotate_left(23) ^ second).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        hashes = hashes.iter().zip(hashes.iter().skip(half)).map(joined).collect();
    }
    hashes
}

#[test]
fn every_place_of_a_run_is_a_candidate() {
    proptest::proptest!(crate::seeded(500), |(file in "([ab]\n){0,200}a?", wanted in "([ab]\n){1,9}a?")| {
        let text = Text::new(file.as_bytes());
        let stands_at = |offset: &usize| file[*offset..].starts_with(&wanted) && (wanted.ends_with('\n') || file[*offset..] == wanted);
        let everywhere: Vec<usize> = text.offsets.iter().copied().filter(stands_at).collect();
        assert_eq!(text.candidates(wanted.as_bytes()).filter(stands_at).collect::<Vec<_>>(), everywhere);
    });
}
