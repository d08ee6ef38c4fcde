//! git's binary patches: zlib in base 85, holding the new content or a delta from the old.
//!
//! It is read within bounds: a cut stream ends, and the output has a limit.

use super::Cursor;
use crate::{Code, Error, Result, source::tree::MAX_FILE_BYTES};
use sha2::Digest;
use std::io::Read;

const DIGITS: &[u8; 85] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

pub(super) struct Binary<'a> {
    block: Block,
    old_id: &'a str,
    pub(super) new_id: &'a str,
}

struct Block {
    is_delta: bool,
    size: u64,
    compressed: Vec<u8>,
}

impl<'a> Binary<'a> {
    pub(super) fn parse(cursor: &mut Cursor<'a>, blob_ids: Option<(&'a str, &'a str)>) -> Result<Self> {
        let whole_ids = blob_ids.filter(|(old, new)| matches!(old.len(), 40 | 64) && old.len() == new.len());
        let (old_id, new_id) =
            whole_ids.ok_or_else(|| cursor.invalid("a binary patch needs whole blob ids in its index line"))?;
        let start = *cursor;
        let block = Block::parse(cursor).ok_or_else(|| start.invalid("expected a literal or a delta in base 85"))?;
        // The reverse is not needed.
        Block::parse(cursor);
        Ok(Self { block, old_id, new_id })
    }

    pub(super) fn apply(&self, old: &[u8]) -> Result<Vec<u8>> {
        let Block { is_delta, size, compressed } = &self.block;
        check_id("the binary file before the patch", old, self.old_id)?;
        if *size > MAX_FILE_BYTES {
            return Err(Error::over_limit("the binary file", MAX_FILE_BYTES, "bytes"));
        }
        let mut data = Vec::new();
        let inflated = flate2::read::ZlibDecoder::new(&compressed[..]).take(size + 1).read_to_end(&mut data);
        let data = inflated.is_ok_and(|length| length as u64 == *size).then_some(data);
        let new = if *is_delta { data.and_then(|delta| apply_delta(old, &delta)) } else { data };
        let new = new.ok_or_else(|| {
            Error::new(Code::PatchInvalid, "the binary data is damaged, or makes a file past the limit")
        })?;
        check_id("the binary file after the patch", &new, self.new_id)?;
        Ok(new)
    }
}

impl Block {
    fn parse(cursor: &mut Cursor) -> Option<Self> {
        let (is_delta, size) =
            cursor.eat("literal ").map(|size| (false, size)).or_else(|| Some((true, cursor.eat("delta ")?)))?;
        let mut compressed = Vec::new();
        while let Some((letter, digits)) = cursor.next().and_then(|line| line.trim_ascii().split_first()) {
            // A line starts with a letter for its length: A is 1 byte, and z is 52.
            let end = compressed.len() + 1 + memchr::memchr(*letter, &DIGITS[10..62])?;
            for group in digits.as_chunks::<5>().0 {
                let add =
                    |value: u32, digit: &u8| value.checked_mul(85)?.checked_add(memchr::memchr(*digit, DIGITS)? as u32);
                compressed.extend(group.iter().try_fold(0, add)?.to_be_bytes());
            }
            compressed.truncate(end);
        }
        Some(Self { is_delta, size: str::from_utf8(size).ok()?.trim().parse().ok()?, compressed })
    }
}

/// The sizes before and after, seven bits a byte; then pieces to copy from `old`, and new bytes.
fn apply_delta(old: &[u8], mut delta: &[u8]) -> Option<Vec<u8>> {
    let mut number = || {
        let digits = delta.split_off(..=delta.iter().position(|byte| byte & 0x80 == 0)?)?;
        digits.iter().rev().try_fold(0u64, |sum, byte| sum.checked_mul(128).map(|sum| sum + u64::from(byte & 0x7f)))
    };
    let _old_size = number()?;
    let size = number().filter(|size| *size <= MAX_FILE_BYTES)?;
    let mut new = Vec::new();
    while let Some(&command) = delta.split_off_first() {
        let piece = if command & 0x80 == 0 {
            delta.split_off(..usize::from(command))?
        } else {
            // Each bit of the command says whether one byte of the offset or the length follows.
            let mut fields = [0; 8];
            for bit in (0..7).filter(|bit| command >> bit & 1 == 1) {
                fields[bit] = *delta.split_off_first()?;
            }
            let fields = u64::from_le_bytes(fields);
            let offset = fields as u32 as usize;
            let length = (fields >> 32) as usize;
            old.get(offset..)?.get(..if length == 0 { 0x10000 } else { length })?
        };
        if (new.len() + piece.len()) as u64 > size {
            return None;
        }
        new.extend(piece);
    }
    Some(new)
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
