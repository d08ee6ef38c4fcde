//! Where a repository is, as a user writes it.

use crate::{
    Result,
    base::error::fail,
    outside::{download, redact},
};
use std::path::PathBuf;

/// A URL, an `s3://` address, or a folder's absolute path. An unknown scheme is never taken for a folder.
pub(crate) fn resolve(text: &str) -> Result<String> {
    let text = text.trim();
    if download::is_remote(text) {
        return Ok(text.into());
    }
    let folder = match scheme_of(text).map(str::to_ascii_lowercase).as_deref() {
        None => Some(PathBuf::from(text)),
        Some("file") => reqwest::Url::parse(text).ok().and_then(|url| url.to_file_path().ok()),
        Some(_) => None,
    };
    match folder.filter(|folder| !folder.as_os_str().is_empty()) {
        Some(folder) => Ok(std::path::absolute(folder)?.to_string_lossy().into_owned()),
        None => fail!(Usage, "{:?} is no folder, s3://BUCKET/PREFIX or http(s) URL", redact::urls_in(text)),
    }
}

/// Also of an address that has lost a slash or two.
fn scheme_of(text: &str) -> Option<&str> {
    let (scheme, rest) = text.split_once(':')?;
    let is_word =
        scheme.starts_with(char::is_alphabetic) && scheme.chars().all(|c| c.is_alphanumeric() || "+-.".contains(c));
    (is_word && (rest.starts_with('/') || scheme.eq_ignore_ascii_case("s3"))).then_some(scheme)
}
