//! Files and folders that a pin names by SHA-256.

use super::{
    Fetcher, Stream, fetch_failure,
    inside::{decompress, extract, extract_folder},
};
use crate::{
    Code, Error, Result, Sha256,
    base::{digest, draft::Draft, names::Revision, scratch::Scratch},
    outside::{archive::compression::MAX_ARCHIVE_BYTES, download, redact},
    store::Cache,
};
use std::{
    fs::File,
    io::{Read, Seek, Write},
    path::PathBuf,
};

/// Where in its download a file is.
pub(crate) enum Inside {
    Whole,
    Compressed,
    Member(String),
    /// Without a name it is all of the archive, or its one top folder.
    Folder(Option<String>),
}

pub(crate) struct Extra {
    pub(crate) content: Content,
    pub(crate) download_sha256: Sha256,
}

pub(crate) enum Content {
    /// Open at its start.
    File(File),
    Folder {
        path: PathBuf,
        _scratch: Scratch,
    },
}

impl Fetcher<'_> {
    /// Without `expected`, any download will do.
    pub(crate) fn extra_file(
        &self,
        location: &str,
        label: &Revision,
        expected: Option<Sha256>,
        inside: &Inside,
    ) -> Result<Extra> {
        let (download, download_sha256) = self.cached_download(location, label, expected)?;
        let content = self.take_out(download, inside).map_err(|error| error.within(redact::urls_in(location)))?;
        Ok(Extra { content, download_sha256 })
    }

    fn take_out(&self, download: File, inside: &Inside) -> Result<Content> {
        Ok(match inside {
            Inside::Whole => Content::File(download),
            Inside::Compressed => Content::File(decompress(download, self.writer.scratch()?.path())?),
            Inside::Member(name) => Content::File(extract(&download, name, self.writer.scratch()?.path())?),
            Inside::Folder(name) => {
                let scratch = self.writer.scratch()?;
                Content::Folder { path: extract_folder(download, name.as_deref(), scratch.path())?, _scratch: scratch }
            }
        })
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
