//! Which submodules a commit declares, and where each is to be found.

use super::from_git::{Address, Found};
use crate::{Result, outside::process};
use std::{collections::BTreeMap, ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

#[derive(Default)]
pub(super) struct Submodule {
    pub(super) path: Vec<u8>,
    url: String,
    is_left_out: bool,
}

/// Those that `git clone --recurse-submodules` would fetch.
pub(super) fn declared(found: &Found) -> Result<Vec<Submodule>> {
    let mut git = found.repository.command();
    let listed =
        process::output(git.args(["config", "-z", "--list", "--blob", &format!("{}:.gitmodules", found.commit)]), b"")?
            .stdout;
    let mut by_name: BTreeMap<String, Submodule> = BTreeMap::new();
    for setting in listed.split(|byte| *byte == 0) {
        let Some(end) = memchr::memchr(b'\n', setting) else { continue };
        let key = String::from_utf8_lossy(&setting[..end]);
        let value = &setting[end + 1..];
        let Some((name, key)) = key.strip_prefix("submodule.").and_then(|rest| rest.rsplit_once('.')) else { continue };
        let submodule = by_name.entry(name.into()).or_default();
        match key {
            "path" => submodule.path = value.into(),
            "url" => submodule.url = String::from_utf8_lossy(value).into(),
            "update" => submodule.is_left_out = value == b"none",
            _ => {}
        }
    }
    Ok(by_name.into_values().filter(|submodule| !submodule.is_left_out && !submodule.url.is_empty()).collect())
}

impl Submodule {
    /// In the order to try them. Only a local repository may name another on this machine.
    pub(super) fn addresses(&self, parent: &Found) -> Result<Vec<Address>> {
        let folder = match parent.address {
            Address::Local(folder) => folder,
            Address::Remote(url) => {
                let address = Address::of(&resolve(&self.url, url), "/".as_ref());
                return Ok(if matches!(address, Address::Remote(_)) { vec![address] } else { Vec::new() });
            }
        };
        let mut addresses = Vec::new();
        let checked_out = folder.join(Path::new(OsStr::from_bytes(&self.path)));
        if checked_out.join(".git").exists() {
            addresses.push(Address::Local(checked_out));
        }
        // A relative address starts where the repository was cloned from.
        let origin = process::output(parent.repository.command().args(["config", "remote.origin.url"]), b"")?.stdout;
        let origin = String::from_utf8_lossy(origin.trim_ascii());
        let base = if origin.is_empty() { folder.to_string_lossy() } else { origin };
        addresses.push(Address::of(&resolve(&self.url, &base), folder));
        Ok(addresses)
    }
}

/// A submodule's address, which may be relative to its parent's.
fn resolve(url: &str, parent: &str) -> String {
    if !url.starts_with("./") && !url.starts_with("../") {
        return url.into();
    }
    let mut base = format!("{}/", parent.trim_end_matches('/').trim_end_matches("/.git"));
    let mut rest = url;
    while let Some((step @ ("." | ".."), below)) = rest.split_once('/') {
        // In `host:path`, the colon parts as a slash does.
        let without_slash = &base[..base.len() - 1];
        if let Some(end) = without_slash.rfind('/').or(without_slash.rfind(':')).filter(|_| step == "..") {
            base.truncate(end + 1);
        }
        rest = below;
    }
    base + rest
}

#[test]
fn a_relative_address_starts_at_its_parent() {
    for (url, parent, expected) in [
        ("../b.git", "https://example.invalid/x/a.git/", "https://example.invalid/x/b.git"),
        ("../../y/b", "git@example.invalid:x/a", "git@example.invalid:y/b"),
        ("./b", "/x/a/.git", "/x/a/b"),
        ("ssh://example.invalid/b", "/x/a", "ssh://example.invalid/b"),
    ] {
        assert_eq!(resolve(url, parent), expected);
    }
}
