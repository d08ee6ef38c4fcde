//! Makes a patch's change to one file in upstream's newer version of that file.
//!
//! The hunks are placed by their context, widened until it is unique in the old file. What can't be
//! placed that way is merged three ways, unless it fits in several places.

use super::{
    hunk::{self, Hunk},
    lines,
};
use crate::{
    Result,
    source::tree::{Entry, Kind},
};
use serde::Serialize;

const CONTEXT: usize = 3;
/// Long enough not to be taken for a line of the file.
const MARKER: usize = 23;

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
    let merged = diffy::MergeOptions::new().set_conflict_marker_length(MARKER).merge_bytes(base, upstream, patched);
    if merged.as_deref() == Ok(upstream) {
        return Ok((upstream.to_vec(), Outcome::AlreadyUpstream));
    }
    let base_offsets = hunk::line_offsets(base);
    let upstream_offsets = hunk::line_offsets(upstream);
    let line_of = |offset: usize| upstream_offsets.partition_point(|&start| start <= offset).max(1);
    let hunks = hunks_between(base, patched);
    let mut edits = Vec::new();
    let mut outcome = Outcome::Clean;
    let mut conflicts = Vec::new();
    for hunk in &hunks {
        let (wide, lead) = widen(hunk, base, &base_offsets);
        let wide_places = wide.places(upstream);
        let places = hunk.places(upstream);
        match wide_places[..] {
            [offset] => {
                edits.push((offset + lead, &hunk.old[..], &hunk.new[..]));
                outcome = outcome.max(if line_of(offset + lead) == hunk.start.max(1) {
                    Outcome::Clean
                } else {
                    Outcome::Moved
                });
            }
            _ if places.len() > 1 => {
                let text =
                    format!("{}(it also fits at line {})\n", String::from_utf8_lossy(&hunk.old), line_of(places[1]));
                conflicts.push(Conflict {
                    text,
                    ..conflict(Some(line_of(places[0])), "the hunk fits in more than one place")
                });
            }
            _ => {}
        }
    }
    let placed = (edits.len() == hunks.len()).then(|| hunk::splice(upstream, edits)).flatten();
    match (placed, merged) {
        // A hunk that fits only where the merge does not put it has met a twin of its old place.
        (Some(placed), Ok(merged)) if placed != merged => {
            conflicts.push(conflict(None, "the hunks fit in more than one way"))
        }
        (Some(placed), Ok(_)) => return Ok((placed, outcome)),
        (None, Ok(merged)) if conflicts.is_empty() => return Ok((merged, Outcome::Merged)),
        (None, Ok(_)) => {}
        (Some(placed), Err(marked)) if was_only_moved(&marked) => return Ok((placed, Outcome::Moved)),
        (_, Err(marked)) => conflicts.extend(marked_conflicts(&marked)),
    }
    Err(conflicts)
}

/// Upstream left nothing where the patched lines were. Had it edited them, a hunk that fits
/// elsewhere would be fitting a copy.
fn was_only_moved(marked: &[u8]) -> bool {
    let opens = [b'<'; MARKER];
    let parts = [b'|'; MARKER];
    lines(marked).zip(lines(marked).skip(1)).all(|(line, next)| !line.starts_with(&opens) || next.starts_with(&parts))
}

fn hunks_between(base: &[u8], patched: &[u8]) -> Vec<Hunk> {
    use diffy::Line;
    let diff = diffy::DiffOptions::new().set_context_len(CONTEXT).create_patch_bytes(base, patched);
    let convert = |found: &diffy::Hunk<[u8]>| {
        let mut hunk = Hunk { start: found.old_range().start(), ..Hunk::default() };
        for line in found.lines() {
            if let Line::Context(text) | Line::Delete(text) = line {
                hunk.old.extend(*text);
            }
            if let Line::Context(text) | Line::Insert(text) = line {
                hunk.new.extend(*text);
            }
            hunk.ends_in_context = matches!(line, Line::Context(_));
            hunk.has_context |= hunk.ends_in_context;
        }
        hunk
    };
    diff.hunks().iter().map(convert).collect()
}

/// The hunk with enough context to fit `base` once, and the bytes that this put before it.
fn widen(hunk: &Hunk, base: &[u8], offsets: &[usize]) -> (Hunk, usize) {
    let first = hunk.start.saturating_sub(1);
    let end = first + lines(&hunk.old).count();
    let mut wide = hunk.clone();
    let mut lead = 0;
    let mut extra = 1;
    while wide.places(base).len() > 1 {
        let from = first.saturating_sub(extra);
        let to = (end + extra).min(offsets.len() - 1);
        (wide.start, wide.old, lead) =
            (from + 1, base[offsets[from]..offsets[to]].to_vec(), offsets[first] - offsets[from]);
        extra *= 2;
    }
    (wide, lead)
}

fn marked_conflicts(marked: &[u8]) -> Vec<Conflict> {
    let mut conflicts = Vec::<Conflict>::new();
    let mut upstream_line = 1;
    let mut side = b'>';
    for line in lines(marked) {
        let marker = b"<|=>".iter().find(|&&mark| line.starts_with(&[mark; MARKER]));
        side = marker.copied().unwrap_or(side);
        if marker == Some(&b'<') {
            conflicts.push(conflict(Some(upstream_line), "upstream and the patch change the same lines"));
        }
        upstream_line += usize::from(marker.is_none() && b"<>".contains(&side));
        let shown = match marker {
            Some(b'<') => "<<<<<<< new upstream\n".into(),
            Some(b'|') => "||||||| old upstream\n".into(),
            Some(b'=') => "=======\n".into(),
            Some(_) => ">>>>>>> patch\n".into(),
            None if side == b'>' => continue,
            None => String::from_utf8_lossy(line),
        };
        if let Some(open) = conflicts.last_mut() {
            open.text += &shown;
        }
    }
    conflicts
}
