//! Reading small files that people save, and naming things in messages.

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

/// The items with commas between them, or "none".
pub(crate) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "none".into() } else { items.join(", ") }
}

/// Parses a TOML document of format 1. Another format is named as such, whatever else it holds.
pub(crate) fn parse_format_1<T: serde::de::DeserializeOwned>(
    bytes: &[u8],
    invalid: crate::Code,
    format_of: fn(&T) -> i64,
) -> Result<T> {
    let text = utf8(bytes).map_err(|cause| Error::new(invalid, cause))?;
    let parsed = toml::from_str::<T>(text);
    let format = match &parsed {
        Ok(value) => Some(format_of(value)),
        Err(_) => text.parse::<toml::Table>().ok().and_then(|table| table.get("format")?.as_integer()),
    };
    match format {
        Some(1) | None => parsed.map_err(|error| Error::new(invalid, error.to_string().trim_end())),
        Some(other) => Err(Error::mismatch(crate::Code::FormatUnknown, "format", 1, other)),
    }
}

/// "1 member", "2 members".
#[cfg(feature = "cli")]
pub(crate) fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
