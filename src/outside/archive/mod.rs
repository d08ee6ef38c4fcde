//! Walks a tar stream for sources and bundles. The walk hands out entries and writes nothing itself.

#[cfg(feature = "cli")]
pub(crate) mod compression;
#[cfg(feature = "cli")]
pub(crate) mod members;
#[cfg(feature = "cli")]
pub(crate) mod unpacked;

use crate::{
    Error, Result,
    base::{input::MIB, names::check_relative},
};
use std::{
    cell::Cell,
    io::{self, Read},
    ops::ControlFlow,
};

pub(crate) const GO_ON: ControlFlow<()> = ControlFlow::Continue(());
pub(crate) const MAX_ENTRIES: u64 = 500_000;
/// The `tar` crate reads long names and pax records whole, so their size is capped from outside.
const MAX_HEADER_BYTES: u64 = MIB;
/// Room for the padding that a large blocking factor leaves.
const MAX_TRAILER_BYTES: u64 = 16 * MIB;

/// A reader that fails once it has used up an allowance, which its owner renews.
pub(crate) struct Metered<'a, R> {
    pub(crate) inner: R,
    pub(crate) allowance: &'a Cell<u64>,
    pub(crate) excess: fn() -> Error,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.allowance.set(self.allowance.get().checked_sub(count as u64).ok_or_else(self.excess)?);
        Ok(count)
    }
}

/// Calls `visit` with each entry, then reads to the end so that the compressor's checksum counts.
/// `damaged` names the errors that come from the stream itself.
pub(crate) fn walk<R: Read>(
    reader: R,
    damaged: fn(io::Error) -> Error,
    mut visit: impl FnMut(&mut tar::Entry<'_, Metered<'_, Labelled<R>>>) -> Result<ControlFlow<()>>,
) -> Result<ControlFlow<()>> {
    let allowance = Cell::new(MAX_HEADER_BYTES);
    let excess = || Error::over_limit("an archive header", MAX_HEADER_BYTES, "bytes");
    let mut archive = tar::Archive::new(Metered { inner: Labelled { reader, damaged }, allowance: &allowance, excess });
    for (entry, count) in archive.entries()?.zip(1..) {
        let mut entry = entry.map_err(|error| label(error, damaged))?;
        if count > MAX_ENTRIES {
            return Err(Error::over_limit("the archive", MAX_ENTRIES, "entries"));
        }
        allowance.set(entry.size().saturating_add(1));
        if visit(&mut entry)?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
        // What the visitor left unread counts against the next header.
        allowance.set(MAX_HEADER_BYTES);
    }
    if io::copy(&mut archive.into_inner().inner.take(MAX_TRAILER_BYTES + 1), &mut io::sink())? > MAX_TRAILER_BYTES {
        return Err(Error::over_limit("the data after the archive's end", MAX_TRAILER_BYTES, "bytes"));
    }
    Ok(GO_ON)
}

/// Tells a reader's errors from those of whatever its bytes are written to.
pub(crate) struct Labelled<R> {
    pub(crate) reader: R,
    pub(crate) damaged: fn(io::Error) -> Error,
}

impl<R: Read> Read for Labelled<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reader.read(buffer).map_err(|error| label(error, self.damaged).into())
    }
}

fn label(error: io::Error, damaged: fn(io::Error) -> Error) -> Error {
    if error.get_ref().is_some_and(|inner| inner.is::<Error>()) || error.raw_os_error().is_some() {
        error.into()
    } else {
        damaged(error)
    }
}

/// An entry's name without `./` and doubled slashes. `None` is the archive's root.
pub(crate) fn clean_path(name: &[u8]) -> Result<Option<Vec<u8>>> {
    let parts: Vec<&[u8]> = name.split(|&byte| byte == b'/').filter(|part| !matches!(*part, b"" | b".")).collect();
    let path = if name.starts_with(b"/") { name.to_vec() } else { parts.join(&b'/') };
    if path.is_empty() {
        return Ok(None);
    }
    check_relative(&path)?;
    Ok(Some(path))
}
