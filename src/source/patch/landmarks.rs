//! Telling what a line of a patch begins: a mail, a section, or something that can't be applied.

use super::Cursor;

pub(super) fn starts_section(cursor: Cursor) -> bool {
    let starts = |offset: usize, prefix: &[u8]| {
        let mut ahead = cursor;
        ahead.nth(offset).is_some_and(|line| line.starts_with(prefix))
    };
    starts(0, b"diff --git ") || (starts(0, b"--- ") && starts(1, b"+++ ") && starts(2, b"@@ -"))
}

pub(super) fn starts_mail(line: &[u8]) -> bool {
    line.strip_prefix(b"From ").and_then(|rest| rest.get(..40)).is_some_and(|id| id.iter().all(u8::is_ascii_hexdigit))
}

/// Why a line outside any section describes a change that can't be made.
pub(super) fn unusable(mut cursor: Cursor) -> Option<&'static str> {
    let line = String::from_utf8_lossy(cursor.next()?);
    let next_starts = |prefix: &[u8]| cursor.peek().is_some_and(|next| next.starts_with(prefix));
    let is_range = line.starts_with(|c: char| c.is_ascii_digit()) && line.chars().all(|c| "0123456789,acd".contains(c));
    Some(match &*line {
        line if line.starts_with("@@ -") => {
            "a hunk has no file header, or the hunk before it is longer than its header says"
        }
        line if line.starts_with("diff --cc ") || line.starts_with("diff --combined ") => {
            "a merge's combined diff can't be applied"
        }
        line if line.starts_with("Only in ") && line.contains(": ") => {
            "the diff leaves out a file's content; write it with `diff -ruN`"
        }
        line if line.ends_with(" differ")
            && ["Binary files ", "Files ", "Symbolic links "].iter().any(|start| line.starts_with(start)) =>
        {
            "the diff says that files differ and not how; write it with `git diff --binary`"
        }
        line if line.starts_with("File ") && line.contains(" while file ") => {
            "the diff can't change a file's type; write it with `git diff`"
        }
        line if line.starts_with("Submodule ") && line.contains("..") => "a submodule can't be patched",
        line if line.starts_with("\x1b[") => "the diff has colour codes; write it with --no-color",
        line if line.trim_start().starts_with("diff --git ") && !line.starts_with("    ") => "the diff is indented",
        line if line.starts_with("--- ") && next_starts(b"+++ ") => "a file header has no hunk",
        line if line.starts_with("***************") && next_starts(b"*** ") => {
            "this is a context diff; write it with `diff -u`"
        }
        _ if is_range && (next_starts(b"< ") || next_starts(b"> ")) => {
            "this diff has no context; write it with `diff -u`"
        }
        _ => return None,
    })
}
