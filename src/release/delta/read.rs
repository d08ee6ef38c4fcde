//! Reads a delta, one file at a time.

use super::{
    FIRST_LINE, FIRST_LINE_OF_FORMAT_1, Files, as_damage, corrupt, maker::FileMaker, numbers::take_part, plan::Plan,
};
use crate::{
    Result,
    base::names::{MAX_PATH_BYTES, RelativePath},
    outside::archive::Labelled,
    verifier::{listing, manifest::MAX_MANIFEST_BYTES},
};
use liblzma::{read::XzDecoder, stream::Stream};
use std::{
    collections::HashMap,
    io::{self, BufReader, Read},
    path::Path,
};

const MAX_DECODER_BYTES: u64 = 80 << 20;

pub(crate) struct Reader<'a, R: Read> {
    directory: &'a Path,
    bases: HashMap<&'a [u8], &'a RelativePath>,
    stream: BufReader<Labelled<XzDecoder<R>>>,
    has_plans: bool,
}

impl<'a, R: Read> Reader<'a, R> {
    /// Gives the manifest's bytes too, which the caller must judge before it reads a file.
    pub(crate) fn open(delta: R, old: Files<'a>) -> Result<(Self, Vec<u8>)> {
        let decoder =
            XzDecoder::new_stream(delta, Stream::new_stream_decoder(MAX_DECODER_BYTES, 0).map_err(io::Error::from)?);
        let mut stream = BufReader::with_capacity(128 << 10, Labelled { reader: decoder, damaged: corrupt });
        let mut line = [0; FIRST_LINE.len()];
        stream.read_exact(&mut line).map_err(as_damage)?;
        if line != FIRST_LINE && line != FIRST_LINE_OF_FORMAT_1 {
            return Err(corrupt("it is of an unknown format"));
        }
        let mut allowance = MAX_MANIFEST_BYTES;
        let manifest = take_part(&mut stream, &mut allowance).map_err(as_damage)?;
        let bases = old.manifest.files.iter().map(|file| (file.path.as_bytes(), &file.path)).collect();
        Ok((Self { directory: old.directory, bases, stream, has_plans: line == FIRST_LINE }, manifest))
    }

    /// The manifest's next file, which has `size` bytes. It must be read to its end.
    pub(crate) fn next_file(&mut self, size: u64) -> Result<impl Read> {
        let path = take_part(&mut self.stream, &mut (MAX_PATH_BYTES as u64)).map_err(as_damage)?;
        let base = match self.bases.get(&path[..]) {
            Some(path) => Some(listing::open_regular(&self.directory.join(path), path)?.0),
            None => None,
        };
        let plan = if self.has_plans { Plan::read(&mut self.stream, size).map_err(as_damage)? } else { None };
        Ok(FileMaker::new(&mut self.stream, base, plan, size))
    }
}
