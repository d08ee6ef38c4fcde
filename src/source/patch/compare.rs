//! Comparing two patches by what they change, whatever their form and their line numbers.

use super::{Action, Body, Patch, parse, text::Text, three_way};
use crate::{Result, source::tree::Kind};

const CONTEXT: usize = 3;

impl Patch {
    /// How `newer` differs from this patch, as `git range-diff` shows it. It is empty if they do the same.
    pub(crate) fn difference(&self, newer: &Self) -> Result<String> {
        let [old, new] = [self, newer].map(Self::without_positions);
        Ok(String::from_utf8_lossy(&compared(&old?, &new?)).into_owned())
    }

    /// The message, and each file's hunks in one form.
    fn without_positions(&self) -> Result<Vec<u8>> {
        let message = self.message().text;
        let mut text = if message == self.name { Vec::new() } else { format!("{message}\n\n").into_bytes() };
        for section in parse::parse(&self.bytes)?.into_iter().flatten() {
            let heading = match &section.action {
                Action::Edit(path) => path.to_string(),
                Action::Create(path) => format!("{path} (new)"),
                Action::Delete(path) => format!("{path} (deleted)"),
                Action::Rename { from, to } => format!("{from} => {to}"),
                Action::Copy { from, to } => format!("{from} => {to} (copy)"),
                Action::Plain { names: super::PlainNames { stripped: name, .. }, creates, deletes } => {
                    format!(
                        "{name}{}",
                        if *creates {
                            " (new)"
                        } else if *deletes {
                            " (deleted)"
                        } else {
                            ""
                        }
                    )
                }
            };
            let mode = section.new_kind.filter(|new| *new != section.old_kind.unwrap_or(Kind::File));
            text.extend(
                format!(
                    "## {heading}{} ##\n",
                    mode.map(|kind| format!(" (mode {})", kind.git_mode())).unwrap_or_default()
                )
                .bytes(),
            );
            match &section.body {
                Body::Hunks(hunks) => hunks.iter().for_each(|hunk| text.extend(compared(&hunk.old, &hunk.new))),
                Body::Binary(binary) => text.extend(format!("binary content {}\n", binary.new_id).bytes()),
            }
        }
        Ok(text)
    }
}

/// A unified diff without line numbers.
fn compared(old: &[u8], new: &[u8]) -> Vec<u8> {
    let [old, new] = [old, new].map(Text::new);
    let mut shown = Vec::new();
    let mut show = |mark: &[u8], part: &[u8]| {
        for line in super::lines(part) {
            shown.extend(
                [mark, line, if line.ends_with(b"\n") { b"" } else { b"\n\\ No newline at end of file\n" }].concat(),
            );
        }
    };
    for group in three_way::changes(&old, &new).chunk_by(|one, next| next.old.start - one.old.end <= 2 * CONTEXT) {
        show(b"", b"@@\n");
        let mut done = group[0].old.start.saturating_sub(CONTEXT);
        for change in group {
            show(b" ", old.lines(done..change.old.start));
            show(b"-", old.lines(change.old.clone()));
            show(b"+", new.lines(change.new.clone()));
            done = change.old.end;
        }
        show(b" ", old.lines(done..(done + CONTEXT).min(old.line_count())));
    }
    shown
}
