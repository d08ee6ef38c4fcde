//! TOML documents that say which format they have.

use super::input;
use crate::{Code, Error, Result};
use serde::de::DeserializeOwned;

/// Parses a document of format 1. Another format is named as such, whatever else it holds.
pub(crate) fn parse_format_1<T: DeserializeOwned>(bytes: &[u8], invalid: Code, format_of: fn(&T) -> i64) -> Result<T> {
    let text = input::utf8(bytes).map_err(|cause| Error::new(invalid, cause))?;
    let parsed = toml::from_str::<T>(text);
    let format = match &parsed {
        Ok(value) => Some(format_of(value)),
        Err(_) => text.parse::<toml::Table>().ok().and_then(|table| table.get("format")?.as_integer()),
    };
    match format {
        Some(1) | None => parsed.map_err(|error| Error::new(invalid, error.to_string().trim_end()).caused_by(error)),
        Some(other) => Err(Error::mismatch(Code::FormatUnknown, "format", 1, other)),
    }
}
