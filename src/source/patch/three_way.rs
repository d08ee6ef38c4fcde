//! Comparing files by their lines, and merging two changes to one file as `diff3` does.

use super::{lines, text::Text};
use imara_diff::{Algorithm, Diff, InternedInput};
use std::ops::Range;

/// Lines of the old file, and the lines of the new one that stand in their place.
pub(super) struct Change {
    pub(super) old: Range<usize>,
    pub(super) new: Range<usize>,
}

pub(super) fn changes(old: &Text, new: &Text) -> Vec<Change> {
    let mut input = InternedInput::default();
    input.update_before(lines(old.bytes()));
    input.update_after(lines(new.bytes()));
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    // Among equal lines, a change then lies at the same end in every comparison.
    diff.postprocess_no_heuristic(&input);
    let widened = |range: Range<u32>| range.start as usize..range.end as usize;
    diff.hunks().map(|hunk| Change { old: widened(hunk.before), new: widened(hunk.after) }).collect()
}

/// Lines that both sides changed, each in its own way.
pub(super) struct Clash<'a> {
    /// In upstream's file, from 1.
    pub(super) line: usize,
    pub(super) base: &'a [u8],
    pub(super) upstream: &'a [u8],
    pub(super) patched: &'a [u8],
}

/// One side's changes, read in order.
struct Side<'a, 'c> {
    text: &'c Text<'a>,
    changes: &'c [Change],
    /// A line of the base and this side's line for it, after the changes that have been taken.
    aligned: (usize, usize),
}

impl Side<'_, '_> {
    fn own_line(&self, base_line: usize) -> usize {
        base_line - self.aligned.0 + self.aligned.1
    }

    /// Takes the next change if it overlaps or touches what ends at `end`, and gives where it ends itself.
    fn take_up_to(&mut self, end: usize) -> Option<usize> {
        let (change, rest) = self.changes.split_first().filter(|(change, _)| change.old.start <= end)?;
        self.changes = rest;
        self.aligned = (change.old.end, change.new.end);
        Some(change.old.end)
    }
}

/// `patch` holds the changes from `base` to `patched`.
pub(super) fn merge<'a>(
    base: &Text<'a>,
    upstream: &Text<'a>,
    patched: &Text<'a>,
    patch: &[Change],
) -> Result<Vec<u8>, Vec<Clash<'a>>> {
    let upstreams = changes(base, upstream);
    let mut theirs = Side { text: upstream, changes: &upstreams, aligned: (0, 0) };
    let mut ours = Side { text: patched, changes: patch, aligned: (0, 0) };
    let mut merged = Vec::new();
    let mut clashes = Vec::new();
    let mut done = 0;
    while let Some(start) =
        [theirs.changes, ours.changes].iter().filter_map(|changes| Some(changes.first()?.old.start)).min()
    {
        let their_start = theirs.own_line(start);
        let our_start = ours.own_line(start);
        let mut end = start;
        while let Some(further) = theirs.take_up_to(end).or_else(|| ours.take_up_to(end)) {
            end = end.max(further);
        }
        let clash = Clash {
            line: their_start + 1,
            base: base.lines(start..end),
            upstream: theirs.text.lines(their_start..theirs.own_line(end)),
            patched: ours.text.lines(our_start..ours.own_line(end)),
        };
        merged.extend(base.lines(done..start));
        done = end;
        if clash.patched == clash.base || clash.patched == clash.upstream {
            merged.extend(clash.upstream);
        } else if clash.upstream == clash.base {
            merged.extend(clash.patched);
        } else {
            clashes.push(clash);
        }
    }
    merged.extend(base.lines(done..base.line_count()));
    if clashes.is_empty() { Ok(merged) } else { Err(clashes) }
}

#[test]
fn where_no_line_repeats_it_merges_as_another_diff3_does() {
    use proptest::{collection::vec, proptest};
    proptest!(crate::seeded(500), |(theirs in vec(0..12u8, 20), ours in vec(0..12u8, 20))| {
        let edited = |edits: &[u8]| -> Vec<u8> {
            let line = |(edit, number): (&u8, u8)| match edit {
                0 => String::new(),
                1 | 2 => format!("{number} as {edit}\n"),
                3 => format!("{number}\nafter {number}\n"),
                _ => format!("{number}\n"),
            };
            edits.iter().zip(0..).map(line).collect::<String>().into()
        };
        let files = [edited(&[9; 20]), edited(&theirs), edited(&ours)];
        let [base, upstream, patched] = files.each_ref().map(|bytes| Text::new(bytes));
        let merged = merge(&base, &upstream, &patched, &changes(&base, &patched));
        assert_eq!(merged.ok(), diffy::merge_bytes(&files[0], &files[1], &files[2]).ok());
    });
}
