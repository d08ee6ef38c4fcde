//! One hunk: reading it, and finding where it belongs.

use super::{Cursor, landmarks, lines, text::Text};
use crate::Result;

#[derive(Clone, Default)]
pub(super) struct Hunk {
    /// The first line that it covers in the old file, from 1.
    pub(super) start: usize,
    /// The text before and after, with context.
    pub(super) old: Vec<u8>,
    pub(super) new: Vec<u8>,
    pub(super) has_context: bool,
    pub(super) ends_in_context: bool,
}

pub(super) fn parse_all(cursor: &mut Cursor) -> Result<Vec<Hunk>> {
    let mut hunks = Vec::new();
    while cursor.peek().is_some_and(|line| line.starts_with(b"@@ -")) {
        hunks.push(Hunk::parse(cursor)?);
    }
    if hunks.is_empty() {
        return Err(cursor.invalid("expected a hunk"));
    }
    // git would silently drop the lines that a hand edit added past the header's count.
    let mut ahead = *cursor;
    while ahead.peek().is_some_and(|line| line.is_empty() || line.starts_with(b" ")) {
        ahead.next();
    }
    let is_change =
        ahead.peek().is_some_and(|line| line.starts_with(b"+") || (line.starts_with(b"-") && !is_mail_separator(line)));
    if is_change && !landmarks::starts_section(ahead) {
        return Err(ahead.invalid("the hunk is longer than its header says"));
    }
    Ok(hunks)
}

/// A signature's `-- `, the `---` above a diffstat, or an attachment's boundary.
fn is_mail_separator(line: &[u8]) -> bool {
    matches!(line.trim_ascii_end(), b"--" | b"---") || line.starts_with(b"------------")
}

/// The old or the new text of a hunk, while it is read.
struct Side {
    start: usize,
    text: Vec<u8>,
    lines_left: usize,
    /// A line without a newline is the file's last.
    has_ended: bool,
}

impl Side {
    /// From a word of the header, such as `-12,7`.
    fn announced(word: &str, sign: char) -> Option<Self> {
        let word = word.strip_prefix(sign)?;
        let (start, count) = word.split_once(',').unwrap_or((word, "1"));
        Some(Self { start: start.parse().ok()?, text: Vec::new(), lines_left: count.parse().ok()?, has_ended: false })
    }

    fn push(&mut self, line: &[u8], lacks_newline: bool, here: Cursor) -> Result<()> {
        if self.lines_left == 0 || self.has_ended {
            return Err(here.invalid("the hunk is longer than its header says"));
        }
        self.lines_left -= 1;
        self.text.extend(line);
        if !lacks_newline {
            self.text.push(b'\n');
        }
        self.has_ended = lacks_newline;
        Ok(())
    }
}

impl Hunk {
    fn parse(cursor: &mut Cursor) -> Result<Self> {
        let at_header = *cursor;
        let header = String::from_utf8_lossy(cursor.next().unwrap_or_default());
        let sides = match header.splitn(5, ' ').collect::<Vec<_>>()[..] {
            ["@@", old, new, "@@", ..] => Side::announced(old, '-').zip(Side::announced(new, '+')),
            _ => None,
        };
        let Some((mut old, mut new)) = sides else { return Err(at_header.invalid("the hunk's header can't be read")) };
        let mut hunk = Self::default();
        let mut changes = false;
        while old.lines_left > 0 || new.lines_left > 0 {
            let here = *cursor;
            let line = cursor.next().ok_or_else(|| at_header.invalid("the patch ends inside this hunk"))?;
            // An editor that trims spaces leaves an empty line of context.
            let (&sign, text) = line.split_first().unwrap_or((&b' ', b""));
            let lacks_newline = cursor.eat("\\ ").is_some();
            if !b" +-".contains(&sign) {
                return Err(here.invalid("the hunk is shorter than its header says"));
            }
            if sign != b'+' {
                old.push(text, lacks_newline, here)?;
            }
            if sign != b'-' {
                new.push(text, lacks_newline, here)?;
            }
            hunk.ends_in_context = sign == b' ';
            hunk.has_context |= sign == b' ';
            changes |= sign != b' ';
        }
        if !changes {
            return Err(at_header.invalid("the hunk changes nothing"));
        }
        Ok(Self { start: old.start, old: old.text, new: new.text, ..hunk })
    }

    /// As in git, a hunk from the first line fits only there, and one that has no context after it
    /// fits only at the end. Without any context, only a whole file is certain.
    pub(super) fn fits_at(&self, file: &[u8], offset: usize) -> bool {
        let must_start = self.start <= 1 || !self.has_context;
        let must_end = !self.ends_in_context || !self.old.ends_with(b"\n");
        let starts_well = offset == 0 || (!must_start && file[offset - 1] == b'\n');
        starts_well && if must_end { file[offset..] == self.old } else { file[offset..].starts_with(&self.old) }
    }

    /// The first two offsets at which it fits.
    pub(super) fn places(&self, text: &Text) -> Vec<usize> {
        let file = text.bytes();
        if self.start <= 1 || !self.ends_in_context {
            let only = if self.start <= 1 { Some(0) } else { file.len().checked_sub(self.old.len()) };
            return only.into_iter().filter(|&offset| self.fits_at(file, offset)).collect();
        }
        text.candidates(&self.old).filter(|&offset| self.fits_at(file, offset)).take(2).collect()
    }

    pub(super) fn with_crlf(&self) -> Self {
        let convert = |text: &[u8]| {
            lines(text)
                .flat_map(|line| line.strip_suffix(b"\n").map_or([line, b""], |text| [text, b"\r\n"]))
                .flatten()
                .copied()
                .collect()
        };
        Self { old: convert(&self.old), new: convert(&self.new), ..*self }
    }
}

/// The file with each `(offset, old, new)` replaced. `None` if two of them overlap.
pub(super) fn splice(file: &[u8], mut edits: Vec<(usize, &[u8], &[u8])>) -> Option<Vec<u8>> {
    edits.sort_by_key(|(offset, ..)| *offset);
    let mut result = Vec::with_capacity(file.len());
    let mut done = 0;
    for (offset, old, new) in edits {
        result.extend(file.get(done..offset)?);
        result.extend(new);
        done = offset + old.len();
    }
    result.extend(&file[done..]);
    Some(result)
}
