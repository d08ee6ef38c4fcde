//! The words above a patch's first diff.

use super::{Cursor, Patch, landmarks};

#[derive(PartialEq)]
pub(crate) struct Message {
    /// `Name <address>`, from a mail.
    pub(crate) author: Option<String>,
    pub(crate) text: String,
}

fn ends_preamble(cursor: Cursor) -> bool {
    let line = cursor.peek().unwrap_or_default();
    landmarks::starts_section(cursor) || line == b"---" || line.starts_with(b"diff -") || line.starts_with(b"Index: ")
}

/// A mail's header, with the words decoded that `git format-patch` encodes if they are not ASCII.
fn header(headers: &str, name: &str) -> Option<String> {
    let line = headers.lines().find(|line| line.starts_with(name))?;
    let (header, _) = mailparse::parse_header(line.as_bytes()).ok()?;
    Some(header.get_value().replace(['\0', '\n'], ""))
}

impl Patch {
    /// Everything before the first diff, less a diffstat that a new diff would outdate.
    pub(crate) fn preamble(&self) -> &[u8] {
        let mut cursor = Cursor { rest: &self.bytes, number: 1 };
        while cursor.peek().is_some() && !ends_preamble(cursor) {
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
            let is_plain =
                |from: &String| from.matches(['<', '>']).eq(["<", ">"]) && from.contains(" <") && from.ends_with('>');
            author = header(&headers, "From: ").filter(is_plain);
            let subject = header(&headers, "Subject: ").unwrap_or_default();
            let subject = subject
                .strip_prefix('[')
                .and_then(|rest| rest.split_once("] "))
                .map_or(&*subject, |(_, subject)| subject);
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
            let could_mislead = ends_preamble(cursor) || landmarks::unusable(cursor).is_some();
            preamble.extend([if could_mislead { "    " } else { "" }.as_bytes(), line, b"\n"].concat());
            cursor.next();
        }
        preamble.push(b'\n');
        preamble
    }
}
