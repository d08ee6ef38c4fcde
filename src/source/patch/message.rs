//! The words above a patch's first diff.

use super::{Cursor, Patch, landmarks};

#[derive(PartialEq)]
pub(crate) struct Message {
    /// `Name <address>`, from a mail.
    pub(crate) author: Option<String>,
    pub(crate) text: String,
}

impl Patch {
    /// Everything before the first diff, less a diffstat that a new diff would outdate.
    pub(crate) fn preamble(&self) -> &[u8] {
        let mut cursor = Cursor { rest: &self.bytes, number: 1 };
        let is_diff_command = |line: &[u8]| line.starts_with(b"diff -") || line.starts_with(b"Index: ");
        while !landmarks::starts_section(cursor)
            && cursor.peek().is_some_and(|line| line != b"---" && !is_diff_command(line))
        {
            cursor.next();
        }
        &self.bytes[..self.bytes.len() - cursor.rest.len()]
    }

    pub(crate) fn message(&self) -> Message {
        let preamble = String::from_utf8_lossy(self.preamble()).replace('\0', "");
        let mut author = None;
        let mut text = preamble.trim().to_owned();
        if landmarks::starts_mail(preamble.as_bytes()) {
            let (headers, body) = preamble.split_once("\n\n").unwrap_or((&preamble, ""));
            let headers = headers.replace("\n ", " ");
            let header = |name: &str| headers.lines().find_map(|line| line.strip_prefix(name));
            let is_plain =
                |from: &&str| from.matches(['<', '>']).eq(["<", ">"]) && from.contains(" <") && from.ends_with('>');
            author = header("From: ").filter(is_plain).map(String::from);
            let subject = header("Subject: ").unwrap_or_default();
            let subject = subject
                .strip_prefix('[')
                .and_then(|rest| rest.split_once("] "))
                .map_or(subject, |(_, subject)| subject);
            text = format!("{subject}\n\n{body}").trim().to_owned();
        }
        Message { author, text: if text.is_empty() { self.name.clone() } else { text } }
    }
}

impl Message {
    /// With an author, it is a mail that `git am` takes. A line that could pass for part of a diff is indented.
    pub(crate) fn to_preamble(&self) -> Vec<u8> {
        let text = match &self.author {
            Some(author) => {
                let (subject, body) = self.text.split_once('\n').unwrap_or((&self.text, ""));
                let mail = format!(
                    "From {:040} Mon Sep 17 00:00:00 2001\nFrom: {author}\nSubject: [PATCH] {subject}\n\n{}",
                    0,
                    body.trim_start_matches('\n')
                );
                format!("{}\n", mail.trim_end())
            }
            None => format!("{}\n", self.text),
        };
        let mut cursor = Cursor { rest: text.as_bytes(), number: 1 };
        let mut preamble = Vec::new();
        while let Some(line) = cursor.peek() {
            let could_mislead =
                landmarks::starts_section(cursor) || landmarks::unusable(cursor).is_some() || line == b"---";
            preamble.extend([if could_mislead { "    " } else { "" }.as_bytes(), line, b"\n"].concat());
            cursor.next();
        }
        preamble.push(b'\n');
        preamble
    }
}
