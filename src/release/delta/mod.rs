//! A delta gives one artifact's files from another's. It is trusted for nothing: the signed manifest judges the result.
//!
//! It is one xz stream: a line that names the format, the manifest, and for each of its files the path of
//! a base file and then blocks. A block makes up to [`BLOCK_BYTES`] of the file out of *spans*. A span copies
//! bytes of the base, with corrections, and then takes new bytes.

#[cfg(any(fuzzing, test))]
pub(crate) mod in_memory;
mod read;
mod write;

pub(crate) use read::Reader;
pub(crate) use write::write;

use crate::{Code, Error, verifier::manifest::Manifest};
use std::{
    io::{self, Read},
    path::Path,
};

const FIRST_LINE: &[u8] = b"gateway-install delta 1\n";
const BLOCK_BYTES: usize = 8 << 20;

/// An artifact's files, where they lie.
#[derive(Clone, Copy)]
pub(crate) struct Files<'a> {
    pub(crate) manifest: &'a Manifest,
    pub(crate) directory: &'a Path,
}

/// Like things compress better together, so a block keeps each kind in a stream of its own.
#[derive(Default)]
struct Block {
    /// For each span, how far its copy starts from where the last one ended.
    jumps: Vec<u8>,
    copy_lengths: Vec<u8>,
    new_lengths: Vec<u8>,
    /// For each run of corrections, the count of copied bytes before it that need none, and its length.
    gaps: Vec<u8>,
    run_lengths: Vec<u8>,
    /// What to add to each byte of a run.
    corrections: Vec<u8>,
    new_bytes: Vec<u8>,
}

impl Block {
    fn streams(&mut self) -> [&mut Vec<u8>; 7] {
        let Self { jumps, copy_lengths, new_lengths, gaps, run_lengths, corrections, new_bytes } = self;
        [jumps, copy_lengths, new_lengths, gaps, run_lengths, corrections, new_bytes]
    }
}

fn corrupt(cause: impl std::fmt::Display) -> Error {
    Error::new(Code::DeltaCorrupt, format!("the delta is damaged: {cause}"))
}

/// Makes a jump of either sign a small number: 0, -1, 1, -2 become 0, 1, 2, 3.
fn zigzag(jump: i64) -> u64 {
    ((jump << 1) ^ (jump >> 63)) as u64
}

fn unzigzag(number: u64) -> i64 {
    (number >> 1) as i64 ^ -((number & 1) as i64)
}

/// Seven bits a byte, lowest first.
fn put_number(stream: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        stream.push(number as u8 | 0x80);
        number >>= 7;
    }
    stream.push(number as u8);
}

fn take_number(stream: &mut impl Read) -> io::Result<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let mut byte = [0];
        stream.read_exact(&mut byte)?;
        number |= u64::from(byte[0] & 0x7f) << shift;
        if byte[0] < 0x80 {
            return Ok(number);
        }
    }
    Err(corrupt("a number does not end").into())
}

#[cfg(test)]
mod tests;
