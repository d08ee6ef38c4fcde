//! A delta gives one artifact's files from another's. It is trusted for nothing: the signed manifest judges the result.
//!
//! It is one xz stream: a line that names the format, the manifest, and for each of its files the path of a base file, a
//! [plan], and blocks. A block makes up to [`BLOCK_BYTES`] of the file out of copies from the base and new bytes.
//! The addresses in a copy are [predicted](predict), and then what is still wrong is [corrected](corrections).

mod base;
mod compare;
mod copies;
mod corrections;
#[cfg(any(fuzzing, test))]
pub(crate) mod in_memory;
mod maker;
mod matcher;
mod numbers;
mod plan;
mod predict;
mod read;
mod rehearsal;
#[cfg(test)]
mod tests;
mod write;

pub(crate) use read::Reader;
pub(crate) use write::write;

use crate::{Code, Error, verifier::manifest::Manifest};
use std::{io, path::Path};

const FIRST_LINE: &[u8] = b"gateway-install delta 2\n";
/// No file in it has a plan.
const FIRST_LINE_OF_FORMAT_1: &[u8] = b"gateway-install delta 1\n";
const BLOCK_BYTES: usize = 8 << 20;
/// Comparing holds both files in memory, and an index.
const MAX_COMPARED_BYTES: u64 = 1 << 30;

/// An artifact's files, where they lie.
#[derive(Clone, Copy)]
pub(crate) struct Files<'a> {
    pub(crate) manifest: &'a Manifest,
    pub(crate) directory: &'a Path,
}

fn corrupt(cause: impl std::fmt::Display) -> Error {
    Error::new(Code::DeltaCorrupt, format!("the delta is damaged: {cause}"))
}

fn as_damage(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => corrupt("it ends early, or reaches past its base"),
        _ => error.into(),
    }
}
