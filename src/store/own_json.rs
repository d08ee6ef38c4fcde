//! The store's own small files of JSON.

use crate::{
    Code, Error, Result, Store,
    base::{error::if_found, input},
};
use serde::{Serialize, de::DeserializeOwned};

/// A damaged file is not passed over: that would forget what protects the store.
pub(crate) fn read<T: DeserializeOwned>(store: &Store, name: &str) -> Result<Option<T>> {
    let path = store.path().join(name);
    let Some(bytes) = if_found(fs_err::read(&path))? else { return Ok(None) };
    serde_json::from_slice(input::without_bom(&bytes)).map(Some).map_err(|error| {
        Error::new(Code::StoreDamaged, format!("{}: {error}", path.display()))
            .with_hint("Remove it, and run `update` with --repo and --key.")
    })
}

pub(crate) fn text(value: &impl Serialize) -> Result<Vec<u8>> {
    let json = serde_json::to_string_pretty(value).map_err(std::io::Error::from)?;
    Ok((json + "\n").into_bytes())
}
