//! The references whose targets were predicted wrongly, and what they are instead.

use crate::release::delta::{corrupt, numbers::*};
use std::io::{self, Read};

/// A target is told by its distance from one of these, or else in full.
const ORIGINS: usize = 5;
const FURTHEST: i64 = 1 << 13;

/// One reference of a copy.
#[derive(Clone, Copy)]
pub(crate) struct Guess {
    /// Its own, in the new file.
    pub(crate) address: u32,
    pub(crate) target: u32,
}

/// What the last misses have taught.
#[derive(Default)]
struct Memory {
    error: u32,
    /// New functions lie together, and so do new constants.
    targets: [u32; 2],
}

impl Memory {
    fn origins(&self, guess: Guess) -> [u32; ORIGINS] {
        [guess.target.wrapping_add(self.error), guess.target, guess.address, self.targets[0], self.targets[1]]
    }

    fn learn(&mut self, guess: Guess, target: u32, choice: usize) {
        self.error = target.wrapping_sub(guess.target);
        match choice {
            0..3 => {}
            3 => self.targets[0] = target,
            _ => self.targets = [target, self.targets[0]],
        }
    }
}

/// For each miss: the count of right guesses before it, its origin, and its distance from that or its four bytes.
#[derive(Default)]
pub(crate) struct Recorder {
    pub(crate) parts: [Vec<u8>; 4],
    hits: u64,
    memory: Memory,
}

impl Recorder {
    pub(crate) fn note(&mut self, guess: Guess, target: u32) {
        if target == guess.target {
            self.hits += 1;
            return;
        }
        let [gaps, choices, distances, targets] = &mut self.parts;
        put_number(gaps, std::mem::take(&mut self.hits));
        let from_each = self.memory.origins(guess).map(|origin| distance(origin, target));
        let nearest = from_each.into_iter().enumerate().min_by_key(|(_, distance)| distance.abs());
        let choice = match nearest.filter(|(_, distance)| distance.abs() < FURTHEST) {
            Some((choice, distance)) => {
                put_signed(distances, distance);
                choice
            }
            None => {
                targets.extend(target.to_be_bytes());
                ORIGINS
            }
        };
        choices.push(choice as u8);
        self.memory.learn(guess, target, choice);
    }
}

pub(crate) struct Teller<'a> {
    parts: [&'a [u8]; 4],
    /// How many guesses are right before the next miss.
    hits: u64,
    memory: Memory,
}

impl<'a> Teller<'a> {
    pub(crate) fn new(parts: &'a [Vec<u8>; 4]) -> io::Result<Self> {
        let mut teller = Self { parts: parts.each_ref().map(|part| &part[..]), hits: 0, memory: Memory::default() };
        teller.take_gap().map(|()| teller)
    }

    fn take_gap(&mut self) -> io::Result<()> {
        let gaps = &mut self.parts[0];
        self.hits = if gaps.is_empty() { u64::MAX } else { take_number(gaps)? };
        Ok(())
    }

    #[inline]
    pub(crate) fn target(&mut self, guess: Guess) -> io::Result<u32> {
        if self.hits > 0 {
            self.hits -= 1;
            return Ok(guess.target);
        }
        self.take_miss(guess)
    }

    fn take_miss(&mut self, guess: Guess) -> io::Result<u32> {
        let [_, choices, distances, targets] = &mut self.parts;
        let choice = usize::from(take_byte(choices)?);
        let target = match self.memory.origins(guess).get(choice) {
            Some(origin) => origin.wrapping_add(take_signed(distances)? as u32),
            None if choice == ORIGINS => {
                let mut target = [0; 4];
                targets.read_exact(&mut target)?;
                u32::from_be_bytes(target)
            }
            None => return Err(corrupt("an address has an unknown origin").into()),
        };
        self.memory.learn(guess, target, choice);
        self.take_gap().map(|()| target)
    }
}
