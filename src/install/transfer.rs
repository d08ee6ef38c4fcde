//! Reads a bundle or a delta from a file or a server. What a run has downloaded is kept until it is of no more use.

use crate::{
    Code, ErrorKind, Result, Sha256,
    base::{
        error::fail,
        lock::try_exclusive,
        progress::{self, Progress, Shown},
    },
    outside::{
        download::{self, Download, Version},
        redact,
        token::Token,
    },
    release,
    store::{Cache, Writer},
};
use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write},
    path::PathBuf,
};

/// What becomes of a download that has been read to its end.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Afterwards {
    Remove,
    /// It is one of several, and a later run may need it again. The caller [forgets](forget) it.
    Keep,
}

pub(super) fn forget(writer: &Writer, location: &str) {
    if download::is_remote(location)
        && let Ok(Some(partial)) = Partial::take(writer, location)
    {
        _ = fs_err::remove_file(&partial.path);
    }
}

/// Gives `consume` the whole content, perhaps more than once.
pub(super) fn read<T>(
    writer: &Writer,
    location: &str,
    token: Option<Token>,
    offline: bool,
    afterwards: Afterwards,
    mut consume: impl FnMut(&mut dyn Read) -> Result<T>,
) -> Result<T> {
    let progress = writer.progress();
    if !download::is_remote(location) {
        let file = release::open_file(location.as_ref())?;
        let mut shown = Shown::new(progress, file.metadata()?.len());
        return consume(&mut shown.reading(progress::watched(file, |count| progress.received(count))));
    }
    if offline {
        fail!(Offline, "{} can't be fetched with --offline", redact::urls_in(location));
    }
    let is_checked = true;
    let open = || Download::open(location, token.clone(), is_checked, progress);
    // A store that can't be written can still be asked for what it has.
    let partial = Partial::take(writer, location).ok().flatten();
    let Some(partial) = partial else {
        return download::again_if_changed(|| consume(&mut open()?));
    };
    let outcome = match partial.resume(location, token.clone(), progress, &mut consume) {
        Ok(Some(consumed)) => Ok(consumed),
        Err(error) if is_worth_resuming(&error) => Err(error),
        // What was left may have been damaged, or of another version.
        Ok(None) | Err(_) => download::again_if_changed(|| consume(&mut partial.begin(open()?)?)),
    };
    let serves_next_run = match &outcome {
        Ok(_) => afterwards == Afterwards::Keep,
        Err(error) => is_worth_resuming(error) && !partial.is_empty(),
    };
    if !serves_next_run {
        _ = fs_err::remove_file(&partial.path);
    }
    outcome
}

fn is_worth_resuming(error: &crate::Error) -> bool {
    error.code() == Code::DownloadCut
        || (error.kind() == ErrorKind::Failed && !matches!(error.code(), Code::DownloadChanged | Code::DiskFull))
}

/// A line of JSON with the file's version, and then the bytes so far.
struct Partial {
    file: File,
    path: PathBuf,
}

impl Partial {
    /// `None` while another process downloads the same.
    fn take(writer: &Writer, location: &str) -> Result<Option<Self>> {
        let path = writer.cache(Cache::Downloads)?.join(Sha256::of(redact::without_secrets(location)).to_string());
        let file = File::options().read(true).append(true).create(true).open(&path)?;
        Ok(try_exclusive(&file)?.then_some(Self { file, path }))
    }

    fn is_empty(&self) -> bool {
        self.file.metadata().is_ok_and(|found| found.len() == 0)
    }

    /// `None` if there is nothing to go on from.
    fn resume<T>(
        &self,
        location: &str,
        token: Option<Token>,
        progress: &dyn Progress,
        consume: impl FnOnce(&mut dyn Read) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut line = Vec::new();
        BufReader::new((&self.file).take(4096)).read_until(b'\n', &mut line)?;
        // A server refuses a range that starts at the end.
        let kept = self.file.metadata()?.len().saturating_sub(line.len() as u64 + 1);
        let Some(version) = serde_json::from_slice::<Version>(&line).ok().filter(|_| kept > 0) else { return Ok(None) };
        let download = Download::resume(location, token, &version, kept, progress)?;
        progress.say(&format!("Resuming after {kept} bytes"));
        self.file.set_len(line.len() as u64 + kept)?;
        (&self.file).seek(SeekFrom::Start(line.len() as u64))?;
        consume(&mut (&self.file).take(kept).chain(Kept { download, file: &self.file })).map(Some)
    }

    fn begin<'a>(&'a self, download: Download<'a>) -> Result<Kept<'a>> {
        self.file.set_len(0)?;
        writeln!(&self.file, "{}", serde_json::json!(download.version()))?;
        Ok(Kept { download, file: &self.file })
    }
}

/// A download that is copied to a file as it is read.
struct Kept<'a> {
    download: Download<'a>,
    file: &'a File,
}

impl Read for Kept<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.download.read(buffer)?;
        self.file.write_all(&buffer[..count]).map_err(crate::Error::from)?;
        Ok(count)
    }
}
