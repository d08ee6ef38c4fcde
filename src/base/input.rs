//! Reading small files that people save, within a limit.

use crate::{Error, Result};
use std::{fmt::Display, io::Read, path::Path};

pub(crate) const MIB: u64 = 1 << 20;

pub(crate) fn read_limited(reader: impl Read, limit: u64, what: impl Display) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(limit.min(8192) as usize);
    reader.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(Error::over_limit(what, limit, "bytes"));
    }
    Ok(bytes)
}

pub(crate) fn read_file(path: &Path, limit: u64) -> Result<Vec<u8>> {
    read_limited(fs_err::File::open(path)?, limit, path.display())
}

pub(crate) fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes)
}

pub(crate) fn utf8(bytes: &[u8]) -> Result<&str, String> {
    str::from_utf8(without_bom(bytes)).map_err(|error| format!("it is not UTF-8 text ({error})"))
}
