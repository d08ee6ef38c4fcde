//! One file's plan and blocks without the stream around them, for tests and the fuzzer.

use super::{
    compare::{compare, compare_as},
    maker::FileMaker,
    plan::Plan,
    predict::layout::Layout,
};
use crate::release::pack::Effort;
use std::io::{self, Read, Write};

pub(crate) fn compared(old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut delta = Vec::new();
    compare(|number| Ok([old, new][number]), Effort::Smallest, &mut delta).unwrap();
    delta
}

/// As if both were executables that are all one region, of the kind with that number.
pub(crate) fn compared_as(kind: u8, old: &[u8], new: &[u8]) -> Vec<u8> {
    let layouts = [old, new].map(|file| Layout::of_one_region(kind, file.len() as u32));
    let mut delta = Vec::new();
    compare_as(Some(layouts), [old.into(), new.into()], |number| Ok([old, new][number]), Effort::Smallest, &mut delta)
        .unwrap();
    delta
}

pub(crate) fn applied(old: &[u8], mut delta: &[u8], size: usize, has_plans: bool) -> io::Result<Vec<u8>> {
    let mut base = tempfile::tempfile()?;
    base.write_all(old)?;
    let plan = if has_plans { Plan::read(&mut delta, size as u64)? } else { None };
    let mut new = Vec::new();
    FileMaker::new(delta, Some(base), plan, size as u64).read_to_end(&mut new).map(|_| new)
}
