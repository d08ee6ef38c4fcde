//! One file's blocks without the stream around them, for tests and the fuzzer.

use super::{read::Content, write::Blocks};
use std::io::{Read, Write};

pub(crate) fn blocks(old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut blocks = Blocks::to(&mut bytes);
    blocks.compare(old, new).and_then(|()| blocks.flush()).unwrap();
    bytes
}

pub(crate) fn applied(old: &[u8], blocks: &[u8], size: usize) -> std::io::Result<Vec<u8>> {
    let mut base = tempfile::tempfile()?;
    base.write_all(old)?;
    let mut new = Vec::new();
    Content::new(blocks, Some(base), size as u64).read_to_end(&mut new).map(|_| new)
}
