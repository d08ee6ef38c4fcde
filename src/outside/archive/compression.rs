//! Undoes gzip, xz and zstd, each known by its first bytes, within the limits.

use crate::{Error, Result, base::input::MIB};
use flate2::bufread::GzDecoder;
use std::{
    cell::Cell,
    io::{self, BufRead, BufReader, Read},
    rc::Rc,
};

pub(crate) const MAX_ARCHIVE_BYTES: u64 = 4 << 30;
/// Source code shrinks about fivefold.
const MAX_EXPANSION: u64 = 200;
const EXPANSION_ALWAYS_ALLOWED: u64 = 256 * MIB;
/// What a decoder may ask for as its window.
const MAX_WINDOW_BYTES: u64 = 1 << 30;
const BUFFER: usize = 128 << 10;

pub(crate) fn too_large() -> Error {
    Error::over_limit("the archive", MAX_ARCHIVE_BYTES, "bytes")
}

pub(super) fn check_expansion(compressed: u64, expanded: u64) -> Result<()> {
    if expanded > EXPANSION_ALWAYS_ALLOWED.max(compressed.saturating_mul(MAX_EXPANSION)) {
        return Err(Error::over_limit("the archive's expansion", MAX_EXPANSION, "times"));
    }
    Ok(())
}

/// The first `count` bytes, and a reader that still gives them.
pub(crate) fn peek<'a>(mut reader: impl Read + 'a, count: u64) -> io::Result<(Vec<u8>, impl Read + 'a)> {
    let mut start = Vec::new();
    (&mut reader).take(count).read_to_end(&mut start)?;
    Ok((start.clone(), io::Cursor::new(start).chain(reader)))
}

/// The content, which is the stream itself if that is not compressed.
pub(crate) fn decompressed<'a>(reader: impl Read + 'a) -> Result<impl Read + 'a> {
    let (start, reader) = peek(reader, 6)?;
    let compressed = Rc::new(Cell::new(0));
    let input = BufReader::with_capacity(BUFFER, Counted { reader, count: compressed.clone() });
    let decoder: Box<dyn Read> = match start[..] {
        [0x1f, 0x8b, ..] => Box::new(Gunzip { member: Some(GzDecoder::new(input)) }),
        [0xfd, b'7', b'z', b'X', b'Z', 0] => {
            let stream = liblzma::stream::Stream::new_stream_decoder(MAX_WINDOW_BYTES, liblzma::stream::CONCATENATED);
            Box::new(liblzma::bufread::XzDecoder::new_stream(input, stream.map_err(io::Error::from)?))
        }
        // The second is a frame to skip, with which pzstd starts.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            let mut decoder = zstd::Decoder::with_buffer(input)?;
            decoder.window_log_max(MAX_WINDOW_BYTES.ilog2())?;
            Box::new(decoder)
        }
        _ => Box::new(input),
    };
    Ok(Expanded { decoder, compressed, expanded: 0 })
}

struct Counted<R> {
    reader: R,
    count: Rc<Cell<u64>>,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.count.set(self.count.get() + count as u64);
        if self.count.get() > MAX_ARCHIVE_BYTES { Err(too_large().into()) } else { Ok(count) }
    }
}

struct Expanded<'a> {
    decoder: Box<dyn Read + 'a>,
    compressed: Rc<Cell<u64>>,
    expanded: u64,
}

impl Read for Expanded<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.decoder.read(buffer)?;
        self.expanded += count as u64;
        check_expansion(self.compressed.get(), self.expanded)?;
        Ok(count)
    }
}

/// Reads gzip members up to the zeros with which bsdtar pads its output.
struct Gunzip<R> {
    member: Option<GzDecoder<R>>,
}

impl<R: BufRead> Read for Gunzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.member {
            let count = member.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let has_more = member.get_mut().fill_buf()?.first().is_some_and(|&byte| byte != 0);
            self.member = self.member.take().filter(|_| has_more).map(|member| GzDecoder::new(member.into_inner()));
        }
        Ok(0)
    }
}
