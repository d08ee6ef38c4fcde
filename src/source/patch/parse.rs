//! Cuts a patch into mails and their sections, and refuses what would otherwise be passed over.

use super::{
    Cursor, Section, header,
    landmarks::{starts_mail, starts_section, unusable},
};
use crate::Result;

/// The sections of each mail. A patch that is no mail is one group.
pub(super) fn parse(bytes: &[u8]) -> Result<Vec<Vec<Section<'_>>>> {
    let mut cursor = Cursor { rest: bytes, number: 1 };
    let mut mails = vec![Vec::new()];
    let mut is_in_message = false;
    while let Some(line) = cursor.peek() {
        if starts_section(cursor) {
            let start = cursor;
            let section = if line.starts_with(b"diff --git ") {
                header::git_section(&mut cursor)
            } else {
                header::plain_section(&mut cursor)
            };
            let section = section.map_err(|error| {
                if error.code() == crate::Code::PatchInvalid {
                    error
                } else {
                    error.within(format!("line {}", start.number))
                }
            })?;
            mails.last_mut().expect("there is always one").push(section);
            is_in_message = false;
            continue;
        }
        if starts_mail(line) {
            mails.push(Vec::new());
            is_in_message = true;
        } else if !is_in_message && let Some(cause) = unusable(cursor) {
            return Err(cursor.invalid(cause));
        }
        cursor.next();
    }
    if mails.iter().all(Vec::is_empty) {
        let cause = if bytes.contains(&0) {
            "it is not UTF-8 or plain text"
        } else {
            "it holds no unified diff, so it changes nothing"
        };
        return Err(crate::Error::new(crate::Code::PatchInvalid, cause));
    }
    Ok(mails)
}
