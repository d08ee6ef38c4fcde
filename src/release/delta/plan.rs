//! What comes before the blocks of a file that was compared with its base: all its copies, and what prediction needs.

use super::{
    MAX_COMPARED_BYTES,
    copies::{self, Copied},
    corrupt,
    numbers::{put_part, take_part, take_parts},
    predict::{
        Prediction,
        frame_table::FrameTable,
        layout::Layout,
        moves::{Move, Moves},
    },
};
use std::io::{self, Read, Write};

const MAX_BYTES: u64 = 64 << 20;

pub(super) struct Plan {
    /// For each block.
    pub(super) copies: Vec<Vec<Copied>>,
    pub(super) prediction: Prediction,
    pub(super) frame_table: Option<FrameTable>,
}

impl Plan {
    /// `exceptions` are the moves that the copies do not give.
    pub(super) fn write(&self, exceptions: &[Move], out: &mut impl Write) -> io::Result<()> {
        let mut head = Vec::new();
        self.prediction.layouts.iter().for_each(|layout| layout.write(&mut head));
        self.frame_table.iter().for_each(|table| table.write(&mut head));
        let exceptions = Moves::of(&self.copies, &self.prediction.layouts).write_exceptions(exceptions);
        let mut parts = [head].into_iter().chain(copies::write_all(&self.copies)).chain(exceptions);
        parts.try_for_each(|part| put_part(out, &part))
    }

    /// `None` for a file whose blocks list their own copies.
    pub(super) fn read(stream: &mut impl Read, size: u64) -> io::Result<Option<Self>> {
        let mut allowance = MAX_BYTES;
        let head = take_part(stream, &mut allowance)?;
        if head.is_empty() {
            return Ok(None);
        }
        if size > MAX_COMPARED_BYTES {
            return Err(corrupt("it has a plan for too large a file").into());
        }
        let head = &mut &head[..];
        let layouts = [Layout::read(head)?, Layout::read(head)?];
        let frame_table = (!head.is_empty()).then(|| FrameTable::read(head, size)).transpose()?;
        let copies = copies::read_all(&take_parts(stream, &mut allowance)?, size)?;
        let moves = Moves::of(&copies, &layouts);
        let moves = moves.except(&moves.read_exceptions(&take_parts(stream, &mut allowance)?)?);
        Ok(Some(Self { copies, prediction: Prediction { layouts, moves }, frame_table }))
    }
}
