//! Applies a delta, one block at a time.

use super::{BLOCK_BYTES, Block, FIRST_LINE, Files, corrupt, take_number, unzigzag};
use crate::{
    Result,
    base::names::MAX_PATH_BYTES,
    outside::archive::Labelled,
    verifier::{listing, manifest::MAX_MANIFEST_BYTES},
};
use liblzma::{read::XzDecoder, stream::Stream};
use std::{
    fs::File,
    io::{self, BufReader, Read},
    os::unix::fs::FileExt,
};

const MAX_DECODER_BYTES: u64 = 80 << 20;

pub(crate) struct Reader<R: Read> {
    stream: BufReader<Labelled<XzDecoder<R>>>,
}

impl<R: Read> Reader<R> {
    /// Gives the manifest's bytes too, which the caller must judge before it reads a file.
    pub(crate) fn open(delta: R) -> Result<(Self, Vec<u8>)> {
        let decoder =
            XzDecoder::new_stream(delta, Stream::new_stream_decoder(MAX_DECODER_BYTES, 0).map_err(io::Error::from)?);
        let mut stream = BufReader::with_capacity(128 << 10, Labelled { reader: decoder, damaged: corrupt });
        let mut line = [0; FIRST_LINE.len()];
        stream.read_exact(&mut line).map_err(as_damage)?;
        if line != FIRST_LINE {
            return Err(corrupt("it is of an unknown format"));
        }
        let mut manifest = Vec::new();
        take_part(&mut stream, MAX_MANIFEST_BYTES, &mut manifest).map_err(as_damage)?;
        Ok((Self { stream }, manifest))
    }

    /// The manifest's next file, which has `size` bytes. It must be read to its end.
    pub(crate) fn next_file(&mut self, size: u64, old: Files) -> Result<impl Read> {
        let mut path = Vec::new();
        take_part(&mut self.stream, MAX_PATH_BYTES as u64, &mut path).map_err(as_damage)?;
        let base = match old.manifest.files.iter().find(|file| file.path.as_bytes() == path) {
            Some(file) => Some(listing::open_regular(&old.directory.join(&file.path), &file.path)?.0),
            None => None,
        };
        Ok(Content::new(&mut self.stream, base, size))
    }
}

fn as_damage(error: io::Error) -> crate::Error {
    if error.kind() == io::ErrorKind::UnexpectedEof {
        corrupt("it ends early, or reaches past its base")
    } else {
        error.into()
    }
}

fn take_part(stream: &mut impl Read, most: u64, part: &mut Vec<u8>) -> io::Result<()> {
    let length = take_number(stream)?;
    if length > most {
        return Err(corrupt("a part is too long").into());
    }
    part.resize(length as usize, 0);
    stream.read_exact(part)
}

/// One file, as its blocks give it.
pub(super) struct Content<S> {
    stream: S,
    base: Option<File>,
    /// Where in the base the last copy ended.
    position: u64,
    /// The bytes that blocks have yet to make.
    left: u64,
    block: Block,
    made: io::Cursor<Vec<u8>>,
}

impl<S: Read> Content<S> {
    pub(super) fn new(stream: S, base: Option<File>, size: u64) -> Self {
        Self { stream, base, position: 0, left: size, block: Block::default(), made: io::Cursor::default() }
    }

    fn make_block(&mut self) -> io::Result<()> {
        let size = self.left.min(BLOCK_BYTES as u64) as usize;
        // No block that is worth having is larger than this, all streams together.
        let mut allowed = 4 * size as u64 + 64;
        for stream in self.block.streams() {
            take_part(&mut self.stream, allowed, stream)?;
            allowed -= stream.len() as u64;
        }
        let [mut jumps, mut copy_lengths, mut new_lengths, gaps, run_lengths, corrections, mut new_bytes] =
            self.block.streams().map(|stream| &stream[..]);
        let mut corrector = Corrector { gaps, run_lengths, corrections, gap: None };
        self.made.set_position(0);
        self.made.get_mut().resize(size, 0);
        let mut rest = &mut self.made.get_mut()[..];
        while !jumps.is_empty() {
            let jump = take_number(&mut jumps)?;
            self.position = self.position.wrapping_add_signed(unzigzag(jump));
            let copied = cut(&mut rest, take_number(&mut copy_lengths)?)?;
            if !copied.is_empty() {
                let base = self
                    .base
                    .as_ref()
                    .filter(|_| self.position < 1 << 62)
                    .ok_or_else(|| corrupt("it copies from nowhere"))?;
                base.read_exact_at(copied, self.position)?;
                self.position += copied.len() as u64;
                corrector.correct(copied)?;
            }
            new_bytes.read_exact(cut(&mut rest, take_number(&mut new_lengths)?)?)?;
        }
        self.left -= size as u64;
        if rest.is_empty() { Ok(()) } else { Err(corrupt("a block is too short").into()) }
    }
}

impl<S: Read> Read for Content<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.left > 0 && self.made.position() == self.made.get_ref().len() as u64 {
            self.make_block().map_err(as_damage)?;
        }
        self.made.read(buffer)
    }
}

fn cut<'a>(rest: &mut &'a mut [u8], length: u64) -> io::Result<&'a mut [u8]> {
    let part = usize::try_from(length).ok().and_then(|length| rest.split_off_mut(..length));
    part.ok_or_else(|| corrupt("a span is too long").into())
}

struct Corrector<'a> {
    gaps: &'a [u8],
    run_lengths: &'a [u8],
    corrections: &'a [u8],
    /// What is left of a gap that began in an earlier span.
    gap: Option<u64>,
}

impl Corrector<'_> {
    fn correct(&mut self, mut copied: &mut [u8]) -> io::Result<()> {
        while self.gap.is_some() || !self.gaps.is_empty() {
            let gap = self.gap.take().map_or_else(|| take_number(&mut self.gaps), Ok)?;
            if gap >= copied.len() as u64 {
                self.gap = Some(gap - copied.len() as u64);
                break;
            }
            cut(&mut copied, gap)?;
            let run = cut(&mut copied, take_number(&mut self.run_lengths)?)?;
            let corrections = self.corrections.split_off(..run.len()).ok_or(io::ErrorKind::UnexpectedEof)?;
            run.iter_mut().zip(corrections).for_each(|(byte, correction)| *byte = byte.wrapping_add(*correction));
        }
        Ok(())
    }
}
