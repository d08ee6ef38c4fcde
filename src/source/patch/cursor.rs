//! Reading a patch line by line.

use crate::{Code, Error};

/// A patch's unread text, and the number of its next line.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    pub(super) rest: &'a [u8],
    pub(super) number: usize,
}

impl<'a> Cursor<'a> {
    pub(super) fn peek(mut self) -> Option<&'a [u8]> {
        self.next()
    }

    /// Takes the next line if it starts with `prefix`, and gives the rest of it.
    pub(super) fn eat(&mut self, prefix: &str) -> Option<&'a [u8]> {
        let value = self.peek()?.strip_prefix(prefix.as_bytes())?;
        self.next();
        Some(value)
    }

    pub(super) fn invalid(self, cause: impl std::fmt::Display) -> Error {
        Error::new(Code::PatchInvalid, format!("line {}: {cause}", self.number))
    }
}

impl<'a> Iterator for Cursor<'a> {
    /// A line without its newline.
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let (line, rest) = self.rest.split_at(memchr::memchr(b'\n', self.rest)?);
        (self.rest, self.number) = (&rest[1..], self.number + 1);
        Some(line)
    }
}
