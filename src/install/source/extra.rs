//! Single files that a pin names by SHA-256.

use super::{fetch_failure, from_archive::MAX_ARCHIVE_BYTES, open};
use crate::{Code, Error, Result, Sha256, admin::Cache, digest, install::Site, names::Revision, redact};
use std::{
    fs::File,
    io::{Read, Seek, Write},
};

/// The file, open at its start, from the cache or its source. Without `expected`, any content will do.
pub(crate) fn extra_file(
    site: &Site,
    location: &str,
    label: &Revision,
    expected: Option<Sha256>,
) -> Result<(File, Sha256)> {
    let cache = site.admin.cache(Cache::Files)?;
    if let Some(expected) = expected
        && let Ok(mut file) = File::open(cache.join(expected.to_string()))
        && digest::copy_hashing(&file, file.metadata()?.len(), |_| Ok(()))?.sha256 == expected
    {
        file.rewind()?;
        return Ok((file, expected));
    }
    let shown = redact::urls_in(location);
    let fetch = || {
        site.context.progress.say(&format!("Fetching {shown}"));
        let (reader, size) = open(site, location, label)?;
        let too_large = || Error::over_limit("the file", MAX_ARCHIVE_BYTES, "bytes");
        if size.is_some_and(|size| size > MAX_ARCHIVE_BYTES) {
            return Err(too_large());
        }
        let scratch = site.admin.scratch()?;
        let draft = scratch.path().join("file");
        let mut writer = fs_err::File::create(&draft)?;
        let hashed =
            digest::copy_hashing(reader.take(MAX_ARCHIVE_BYTES + 1), size.unwrap_or(MAX_ARCHIVE_BYTES), |block| {
                writer.write_all(block)
            })?;
        if hashed.size > MAX_ARCHIVE_BYTES {
            return Err(too_large());
        }
        if let Some(expected) = expected.filter(|expected| *expected != hashed.sha256) {
            return Err(Error::mismatch(Code::ExtraFileMismatch, "SHA-256", expected, hashed.sha256));
        }
        let file = File::open(&draft)?;
        fs_err::rename(draft, cache.join(hashed.sha256.to_string()))?;
        Ok((file, hashed.sha256))
    };
    fetch().map_err(|error| fetch_failure(error, &shown))
}
