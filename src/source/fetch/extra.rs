//! Single files that a pin names by SHA-256.

use super::{
    Fetcher, Stream, fetch_failure,
    inside::{decompress, extract},
};
use crate::{
    Code, Error, Result, Sha256,
    base::{digest, draft::Draft, names::Revision},
    outside::{archive::compression::MAX_ARCHIVE_BYTES, download, redact},
    store::Cache,
};
use std::{
    fs::File,
    io::{Read, Seek, Write},
};

/// Where in its download a file is.
pub(crate) enum Inside {
    Whole,
    Compressed,
    Member(String),
}

impl Fetcher<'_> {
    /// The file, open at its start, and the digest of its download. Without `expected`, any content will do.
    pub(crate) fn extra_file(
        &self,
        location: &str,
        label: &Revision,
        expected: Option<Sha256>,
        inside: &Inside,
    ) -> Result<(File, Sha256)> {
        let (download, sha256) = self.cached_download(location, label, expected)?;
        let unpacked = match inside {
            Inside::Whole => return Ok((download, sha256)),
            Inside::Compressed => decompress(download, self.writer.scratch()?.path()),
            Inside::Member(name) => extract(&download, name, self.writer.scratch()?.path()),
        };
        Ok((unpacked.map_err(|error| error.within(redact::urls_in(location)))?, sha256))
    }

    fn cached_download(&self, location: &str, label: &Revision, expected: Option<Sha256>) -> Result<(File, Sha256)> {
        if let Some(expected) = expected
            && let Ok(mut file) = File::open(self.writer.cache(Cache::Files)?.join(expected.to_string()))
            && digest::sha256_of_file(&file)? == expected
        {
            file.rewind()?;
            return Ok((file, expected));
        }
        let shown = redact::urls_in(location);
        self.progress.say(&format!("Fetching {shown}"));
        let fetched =
            download::again_if_changed(|| self.cache_file(self.open(location, label, expected.is_some())?, expected));
        fetched.map_err(|error| fetch_failure(error, &shown))
    }

    fn cache_file(&self, Stream { reader, size }: Stream, expected: Option<Sha256>) -> Result<(File, Sha256)> {
        let too_large = || Error::over_limit("the file", MAX_ARCHIVE_BYTES, "bytes");
        if size.is_some_and(|size| size > MAX_ARCHIVE_BYTES) {
            return Err(too_large());
        }
        let scratch = self.writer.scratch()?;
        let mut draft = Draft::create(scratch.path().join("file"))?;
        let limited = reader.take(MAX_ARCHIVE_BYTES + 1);
        let hashed = digest::copy_hashing(limited, size.unwrap_or(MAX_ARCHIVE_BYTES), |block| draft.write_all(block))?;
        if hashed.size > MAX_ARCHIVE_BYTES {
            return Err(too_large());
        }
        if let Some(expected) = expected.filter(|expected| *expected != hashed.sha256) {
            return Err(Error::mismatch(Code::ExtraFileMismatch, "SHA-256", expected, hashed.sha256));
        }
        let mut file = draft.file().try_clone()?;
        file.rewind()?;
        draft.rename(&self.writer.cache(Cache::Files)?.join(hashed.sha256.to_string()))?;
        Ok((file, hashed.sha256))
    }
}
