//! Makes a patch's change to one file in upstream's newer version of that file.
//!
//! The hunks are placed by their context, widened until it is unique in the old file. What can't be
//! placed that way is merged three ways, unless it fits in several places.

use super::{
    hunk::{self, Hunk},
    lines,
    text::Text,
    three_way::{self, Change, Clash},
};
use crate::{
    Result,
    source::tree::{Entry, Kind},
};
use serde::Serialize;

const CONTEXT: usize = 3;

/// In rising order of the attention that it needs.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Eq, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Outcome {
    AlreadyUpstream,
    Clean,
    Moved,
    Merged,
    Conflict,
}

#[derive(Debug, Serialize)]
pub(crate) struct Conflict {
    pub(crate) file: String,
    /// In the new revision's file, where that can be told.
    pub(crate) line: Option<usize>,
    pub(crate) cause: &'static str,
    pub(crate) text: String,
}

/// The result and how it came about, or else the conflicts.
pub(super) type Merged<T> = Result<(T, Outcome), Vec<Conflict>>;

pub(super) fn conflict(line: Option<usize>, cause: &'static str) -> Conflict {
    Conflict { file: String::new(), line, cause, text: String::new() }
}

pub(super) fn merge_entry(
    base: Option<&Entry>,
    patched: Option<&Entry>,
    upstream: Option<&Entry>,
) -> Result<Merged<Option<Entry>>> {
    if upstream == base || upstream == patched {
        return Ok(Ok((patched.cloned(), Outcome::Clean)));
    }
    let (base, patched, upstream) = match (base, patched, upstream) {
        (Some(base), Some(patched), Some(upstream)) => (base, patched, upstream),
        (None, ..) => return Ok(Err(vec![conflict(None, "upstream has added another file of this name")])),
        (_, None, _) => return Ok(Err(vec![conflict(None, "the patch deletes a file that upstream has changed")])),
        (.., None) => return Ok(Err(vec![conflict(None, "upstream has removed the file")])),
    };
    let kind = if patched.kind == base.kind { upstream.kind } else { patched.kind };
    let has_link = [base, patched, upstream].iter().any(|entry| entry.kind == Kind::Link);
    if base == patched || (!has_link && [base.digest, upstream.digest].contains(&patched.digest)) {
        return Ok(Ok((Some(upstream.with_kind(kind)), Outcome::Clean)));
    }
    if !has_link && upstream.digest == base.digest {
        return Ok(Ok((Some(patched.with_kind(kind)), Outcome::Clean)));
    }
    let base = base.read()?;
    let patched = patched.read()?;
    let upstream = upstream.read()?;
    if has_link || [&base, &patched, &upstream].iter().any(|bytes| bytes.contains(&0)) {
        return Ok(Err(vec![conflict(None, "both have changed a link or a binary file")]));
    }
    Ok(merge_text(&base, &patched, &upstream).map(|(bytes, outcome)| (Some(Entry::new(kind, bytes)), outcome)))
}

fn merge_text(base: &[u8], patched: &[u8], upstream: &[u8]) -> Merged<Vec<u8>> {
    let [base, patched, upstream] = [base, patched, upstream].map(Text::new);
    let changes = three_way::changes(&base, &patched);
    let merged = three_way::merge(&base, &upstream, &patched, &changes);
    if merged.as_ref().is_ok_and(|merged| merged == upstream.bytes()) {
        return Ok((upstream.bytes().to_vec(), Outcome::AlreadyUpstream));
    }
    let hunks = with_context(&changes, &base, &patched);
    let mut edits = Vec::new();
    let mut outcome = Outcome::Clean;
    let mut conflicts = Vec::new();
    for hunk in &hunks {
        let (wide, lead) = widen(hunk, &base);
        if let [offset] = wide.places(&upstream)[..] {
            edits.push((offset + lead, &hunk.old[..], &hunk.new[..]));
            if upstream.line_at(offset + lead) != hunk.start {
                outcome = Outcome::Moved;
            }
        } else if let [first, second] = hunk.places(&upstream)[..] {
            let text =
                format!("{}(it also fits at line {})\n", String::from_utf8_lossy(&hunk.old), upstream.line_at(second));
            conflicts.push(Conflict {
                text,
                ..conflict(Some(upstream.line_at(first)), "the hunk fits in more than one place")
            });
        }
    }
    let placed = if edits.len() == hunks.len() { hunk::splice(upstream.bytes(), edits) } else { None };
    match (placed, merged) {
        // A hunk that fits only where the merge does not put it has met a twin of its old place.
        (Some(placed), Ok(merged)) if placed != merged => {
            conflicts.push(conflict(None, "the hunks fit in more than one way"))
        }
        (Some(placed), Ok(_)) => return Ok((placed, outcome)),
        (None, Ok(merged)) if conflicts.is_empty() => return Ok((merged, Outcome::Merged)),
        (None, Ok(_)) => {}
        // Upstream left nothing where the patched lines were, so it moved them. Had it edited them,
        // a hunk that fits elsewhere would be fitting a copy.
        (Some(placed), Err(clashes)) if clashes.iter().all(|clash| clash.upstream.is_empty()) => {
            return Ok((placed, Outcome::Moved));
        }
        (_, Err(clashes)) => conflicts.extend(clashes.iter().map(shown)),
    }
    Err(conflicts)
}

/// Changes whose contexts would meet share a hunk.
fn with_context(changes: &[Change], base: &Text, patched: &Text) -> Vec<Hunk> {
    let hunk = |group: &[Change]| {
        let first = &group[0];
        let last = &group[group.len() - 1];
        let before = first.old.start.min(CONTEXT);
        let after = (base.line_count() - last.old.end).min(CONTEXT);
        Hunk {
            start: first.old.start - before + 1,
            old: base.lines(first.old.start - before..last.old.end + after).to_vec(),
            new: patched.lines(first.new.start - before..last.new.end + after).to_vec(),
            has_context: before + after > 0 || group.len() > 1,
            ends_in_context: after > 0,
        }
    };
    changes.chunk_by(|one, next| next.old.start - one.old.end <= 2 * CONTEXT).map(hunk).collect()
}

/// The hunk with enough context to fit `base` once, and the bytes that this put before it.
fn widen(hunk: &Hunk, base: &Text) -> (Hunk, usize) {
    let first = hunk.start - 1;
    let end = first + lines(&hunk.old).count();
    let mut wide = hunk.clone();
    let mut lead = 0;
    let mut extra = 1;
    while wide.places(base).len() > 1 {
        let from = first.saturating_sub(extra);
        wide.start = from + 1;
        wide.old = base.lines(from..(end + extra).min(base.line_count())).to_vec();
        lead = base.lines(from..first).len();
        extra *= 2;
    }
    (wide, lead)
}

fn shown(clash: &Clash) -> Conflict {
    let [upstream, base, patched] = [clash.upstream, clash.base, clash.patched].map(|part| {
        let ending = if part.is_empty() || part.ends_with(b"\n") { "" } else { "\n" };
        format!("{}{ending}", String::from_utf8_lossy(part))
    });
    let text = format!("<<<<<<< new upstream\n{upstream}||||||| old upstream\n{base}=======\n{patched}>>>>>>> patch\n");
    Conflict { text, ..conflict(Some(clash.line), "upstream and the patch change the same lines") }
}
