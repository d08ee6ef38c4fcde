//! A registry's index, as cargo keeps it in `registry/index/<registry>`.

use crate::Sha256;
use serde_json::Value;
use std::path::{Path, PathBuf};

/// The folders in which an index keeps a crate.
fn prefix(name: &str) -> String {
    let letters = |from: usize, count: usize| name.chars().skip(from).take(count).collect::<String>();
    match name.len() {
        length @ (1 | 2) => length.to_string(),
        3 => format!("3/{}", letters(0, 1)),
        _ => format!("{}/{}", letters(0, 2), letters(2, 2)),
    }
}

pub(crate) fn path_of(name: &str) -> PathBuf {
    format!("{}/{name}", prefix(name)).to_ascii_lowercase().into()
}

/// Cargo's copy of an index file has a zero after each version and after each row.
pub(crate) fn cached_row(index: &Path, name: &str, version: &str) -> Option<Vec<u8>> {
    let bytes = std::fs::read(index.join(".cache").join(path_of(name))).ok()?;
    let parts = || bytes.split(|byte| *byte == 0);
    let is_wanted = |(own, row): &(&[u8], &[u8])| *own == version.as_bytes() && row.starts_with(b"{");
    parts().zip(parts().skip(1)).find(is_wanted).map(|(_, row)| row.to_vec())
}

/// Every version of a crate that is not yanked.
pub(crate) fn versions(index: &Path, name: &str) -> Vec<String> {
    let bytes = std::fs::read(index.join(".cache").join(path_of(name))).unwrap_or_default();
    let rows = bytes.split(|byte| *byte == 0).filter_map(|row| serde_json::from_slice::<Value>(row).ok());
    rows.filter(|row| row["yanked"] != true).filter_map(|row| Some(row["vers"].as_str()?.to_owned())).collect()
}

/// The address and the checksum of a crate's archive.
pub(crate) fn archive_of(index: &Path, name: &str, version: &str) -> Option<(String, Sha256)> {
    let row: Value = serde_json::from_slice(&cached_row(index, name, version)?).ok()?;
    let config: Value = serde_json::from_slice(&std::fs::read(index.join("config.json")).ok()?).ok()?;
    let name = row["name"].as_str()?;
    let checksum = row["cksum"].as_str()?;
    let mut address = config["dl"].as_str()?.to_owned();
    if !address.contains('{') {
        address += "/{crate}/{version}/download";
    }
    let prefix = prefix(name);
    let lower = prefix.to_ascii_lowercase();
    for (marker, value) in [
        ("crate", name),
        ("version", version),
        ("prefix", &prefix),
        ("lowerprefix", &lower),
        ("sha256-checksum", checksum),
    ] {
        address = address.replace(&format!("{{{marker}}}"), value);
    }
    Some((address, checksum.parse().ok()?))
}
