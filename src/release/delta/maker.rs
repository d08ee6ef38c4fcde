//! Makes one file out of its base and its blocks. A few blocks are made at once, each on a thread.

use super::{
    BLOCK_BYTES,
    base::Base,
    copies::{self, Copied, gaps_between},
    corrections::Corrector,
    corrupt,
    numbers::{take_part, take_parts},
    plan::Plan,
    predict::{
        Aimer, Judge,
        fresh::{self, Direction},
        misses::{Guess, Teller},
        reference::Reference,
    },
};
use std::{
    collections::VecDeque,
    fs::File,
    io::{self, Read},
    os::unix::fs::FileExt,
    sync::Arc,
    thread::{self, JoinHandle},
};

const BLOCKS_AT_ONCE: usize = 3;

pub(super) struct FileMaker<S> {
    stream: S,
    shared: Arc<Shared>,
    /// Where in the base the last copy ended, if blocks list their own.
    position: u64,
    next_block: usize,
    in_the_making: VecDeque<JoinHandle<io::Result<Vec<u8>>>>,
    /// How much of the file has been in `made`.
    done: usize,
    made: io::Cursor<Vec<u8>>,
}

struct Shared {
    base: Option<File>,
    plan: Option<Plan>,
    size: u64,
}

struct Block {
    number: usize,
    own_copies: Vec<Copied>,
    corrections: [Vec<u8>; 3],
    new_bytes: Vec<u8>,
    misses: [Vec<u8>; 4],
}

impl<S: Read> FileMaker<S> {
    pub(super) fn new(stream: S, base: Option<File>, plan: Option<Plan>, size: u64) -> Self {
        let shared = Arc::new(Shared { base, plan, size });
        Self {
            stream,
            shared,
            position: 0,
            next_block: 0,
            in_the_making: VecDeque::new(),
            done: 0,
            made: io::Cursor::default(),
        }
    }

    fn take_block(&mut self) -> io::Result<Block> {
        let (number, stream) = (self.next_block, &mut self.stream);
        self.next_block += 1;
        let size = self.shared.size_of(number);
        let has_a_plan = self.shared.plan.is_some();
        // No block that is worth having is larger than this, all parts together.
        let allowance = &mut (4 * size as u64 + 64);
        Ok(Block {
            number,
            own_copies: if has_a_plan {
                Vec::new()
            } else {
                copies::of_one_block(&take_parts(stream, allowance)?, size, &mut self.position)?
            },
            corrections: take_parts(stream, allowance)?,
            new_bytes: take_part(stream, allowance)?,
            misses: if has_a_plan { take_parts(stream, allowance)? } else { Default::default() },
        })
    }

    /// `spare` is a buffer to use again.
    fn next_made(&mut self, mut spare: Vec<u8>) -> io::Result<Vec<u8>> {
        if self.shared.size <= BLOCK_BYTES as u64 {
            let block = self.take_block()?;
            return self.shared.make(&block, spare);
        }
        while self.in_the_making.len() < BLOCKS_AT_ONCE && self.shared.size_of(self.next_block) > 0 {
            let (block, shared, buffer) = (self.take_block()?, self.shared.clone(), std::mem::take(&mut spare));
            self.in_the_making.push_back(thread::Builder::new().spawn(move || shared.make(&block, buffer))?);
        }
        let oldest = self.in_the_making.pop_front().ok_or(io::ErrorKind::UnexpectedEof)?;
        oldest.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    fn refill(&mut self) -> io::Result<()> {
        let spare = std::mem::take(&mut self.made).into_inner();
        let mut made = self.next_made(spare)?;
        let start = self.done;
        let table = self.shared.plan.as_ref().and_then(|plan| plan.frame_table.clone());
        if let Some(table) = table.filter(|table| (start..start + made.len()).contains(&table.held().start)) {
            let held = table.held().start - start..table.held().end - start;
            made.reserve_exact(held.end.next_multiple_of(BLOCK_BYTES).saturating_sub(made.len()));
            let mut next = Vec::new();
            while made.len() < held.end {
                next = self.next_made(next)?;
                made.extend(&next);
            }
            table.fill_in(&mut made[held]);
        }
        self.done += made.len();
        self.made = io::Cursor::new(made);
        Ok(())
    }
}

impl<S: Read> Read for FileMaker<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if (self.done as u64) < self.shared.size && self.made.position() == self.made.get_ref().len() as u64 {
            self.refill().map_err(super::as_damage)?;
        }
        self.made.read(buffer)
    }
}

impl Judge for Teller<'_> {
    #[inline]
    fn target(&mut self, _: &Reference, guess: Guess, _: bool) -> io::Result<u32> {
        Teller::target(self, guess)
    }
}

impl Shared {
    fn size_of(&self, block: usize) -> usize {
        self.size.saturating_sub((block * BLOCK_BYTES) as u64).min(BLOCK_BYTES as u64) as usize
    }

    fn make(&self, block: &Block, mut made: Vec<u8>) -> io::Result<Vec<u8>> {
        made.resize(self.size_of(block.number), 0);
        made.shrink_to_fit();
        let copies = self.plan.as_ref().map_or(&block.own_copies, |plan| &plan.copies[block.number]);
        let mut aimer = self.plan.as_ref().map(|plan| Aimer::new(&plan.prediction, block.number, copies));
        let (mut corrector, mut teller) = (Corrector::new(&block.corrections), Teller::new(&block.misses)?);
        let mut base = self.base.as_ref().map(Base::new).transpose()?;
        for (number, copy) in copies.iter().enumerate() {
            let base = base.as_mut().ok_or_else(|| corrupt("it copies from nowhere"))?;
            let copied = &mut made[copy.place()];
            match &mut aimer {
                Some(aimer) => {
                    let (bytes, start) = base.around(&copies[number..])?;
                    copied.copy_from_slice(&bytes[start..start + copied.len()]);
                    aimer.aim(number, bytes, start, copied, &mut teller)?;
                }
                None => base.file.read_exact_at(copied, copy.from)?,
            }
            corrector.correct(copied)?;
        }
        let mut new_bytes = &block.new_bytes[..];
        for gap in gaps_between(copies, made.len()) {
            new_bytes.read_exact(&mut made[gap.clone()])?;
            if let Some(plan) = &self.plan {
                let offset = block.number * BLOCK_BYTES + gap.start;
                fresh::convert(&mut made[gap], offset, &plan.prediction.layouts[1], Direction::Back);
            }
        }
        Ok(made)
    }
}
