//! Binary patches. diffy decodes them; the sizes and both blob ids are checked here.

use super::Cursor;
use crate::{Code, Error, Result, install::tree::MAX_FILE_BYTES};
use diffy::binary::{BinaryBlock, BinaryBlockKind, BinaryData, BinaryPatch};
use sha2::Digest;

pub(super) struct Binary<'a> {
    kind: BinaryBlockKind,
    data: BinaryData<'a>,
    old_id: &'a str,
    new_id: &'a str,
}

impl<'a> Binary<'a> {
    pub(super) fn parse(cursor: &mut Cursor<'a>, blob_ids: Option<(&'a str, &'a str)>) -> Result<Self> {
        let whole_ids = blob_ids.filter(|(old, new)| matches!(old.len(), 40 | 64) && old.len() == new.len());
        let (old_id, new_id) =
            whole_ids.ok_or_else(|| cursor.invalid("a binary patch needs whole blob ids in its index line"))?;
        let (kind, data) = block(cursor).ok_or_else(|| cursor.invalid("expected a literal or a delta"))?;
        // The reverse is not needed.
        block(cursor);
        Ok(Self { kind, data, old_id, new_id })
    }

    pub(super) fn apply(&self, old: &[u8]) -> Result<Vec<u8>> {
        check_id("the binary file before the patch", old, self.old_id)?;
        let decode = |kind: BinaryBlockKind| {
            let block = BinaryBlock { kind, data: self.data.clone() };
            let decoded = BinaryPatch::Full { forward: block.clone(), reverse: block }.apply(old);
            decoded.map_err(|error| Error::new(Code::PatchInvalid, error.to_string()))
        };
        check_size(self.data.size)?;
        let mut new = decode(BinaryBlockKind::Literal)?;
        if self.kind == BinaryBlockKind::Delta {
            check_size(delta_result_size(&new))?;
            new = decode(BinaryBlockKind::Delta)?;
        }
        check_id("the binary file after the patch", &new, self.new_id)?;
        Ok(new)
    }
}

fn block<'a>(cursor: &mut Cursor<'a>) -> Option<(BinaryBlockKind, BinaryData<'a>)> {
    let literal = cursor.eat("literal ").map(|size| (BinaryBlockKind::Literal, size));
    let (kind, size) = literal.or_else(|| Some((BinaryBlockKind::Delta, cursor.eat("delta ")?)))?;
    let text = cursor.rest;
    let length: usize = cursor.take_while(|line| !line.is_empty()).map(|line| line.len() + 1).sum();
    Some((
        kind,
        BinaryData { size: str::from_utf8(size).ok()?.trim().parse().ok()?, data: &text[..length.saturating_sub(1)] },
    ))
}

/// A delta starts with two numbers, seven bits a byte: the sizes before and after.
fn delta_result_size(delta: &[u8]) -> u64 {
    let second = delta.split_inclusive(|byte| byte & 0x80 == 0).nth(1).unwrap_or_default();
    second.iter().rev().fold(0, |size: u64, byte| size.saturating_mul(128).saturating_add(u64::from(byte & 0x7f)))
}

fn check_size(size: u64) -> Result<()> {
    if size > MAX_FILE_BYTES { Err(Error::over_limit("the binary file", MAX_FILE_BYTES, "bytes")) } else { Ok(()) }
}

fn check_id(thing: &str, content: &[u8], expected: &str) -> Result<()> {
    let found = blob_id(content, expected.len());
    let stands_for_no_file = content.is_empty() && expected.bytes().all(|digit| digit == b'0');
    if stands_for_no_file || found.eq_ignore_ascii_case(expected) {
        return Ok(());
    }
    Err(Error::mismatch(Code::PatchFailed, thing, format!("git blob {expected}"), found))
}

pub(super) fn blob_id(content: &[u8], digits: usize) -> String {
    fn id<D: Digest>(content: &[u8]) -> String {
        hex::encode(D::new().chain_update(format!("blob {}\0", content.len())).chain_update(content).finalize())
    }
    if digits == 40 { id::<sha1::Sha1>(content) } else { id::<sha2::Sha256>(content) }
}
