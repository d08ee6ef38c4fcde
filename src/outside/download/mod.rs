//! An HTTP body as one stream that retries and resumes by itself, and never joins two versions of a file.

mod certificates;
mod pace;
mod request;

use super::{archive::compression, bucket, redact, token::Token};
use crate::{Code, Error, Result, base::progress::Progress};
use pace::Pace;
use request::{Failure, Requester};
use reqwest::{
    StatusCode,
    blocking::Response,
    header::{self, HeaderValue},
};
use std::{
    io::{self, Read},
    time::{Duration, Instant},
};

/// Tries in a row that bring no new byte.
const MAX_FAILURES: u32 = 5;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(120);
const MAX_VERSIONS: usize = 3;

pub(crate) fn is_url(location: &str) -> bool {
    ["http://", "https://"]
        .iter()
        .any(|scheme| location.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme)))
}

/// A URL, or an object in a bucket.
pub(crate) fn is_remote(location: &str) -> bool {
    is_url(location) || bucket::is_address(location)
}

/// Starts `attempt` over if the file that it downloads is replaced meanwhile.
pub(crate) fn again_if_changed<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    for _ in 1..MAX_VERSIONS {
        match attempt() {
            Err(error) if error.code() == Code::DownloadChanged => {}
            outcome => return outcome,
        }
    }
    attempt()
}

/// A file of at most `most` bytes that is no gzip itself. Upload tools store files gzipped, and buckets send them so.
pub(crate) fn as_uploaded<'a>(body: impl Read + 'a, most: u64) -> io::Result<Box<dyn Read + 'a>> {
    const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
    let (start, body) = compression::peek(body, GZIP_MAGIC.len() as u64)?;
    if start != GZIP_MAGIC {
        return Ok(Box::new(body));
    }
    // gzip can be fed for ever without giving a byte.
    Ok(Box::new(flate2::read::GzDecoder::new(body.take(2 * most + 4096))))
}

/// A file that need not exist.
pub(crate) enum Sought<T> {
    Found(T),
    /// With the error for a caller that does need it.
    Missing(Error),
}

impl<T> Sought<T> {
    pub(crate) fn required(self) -> Result<T> {
        match self {
            Self::Found(found) => Ok(found),
            Self::Missing(error) => Err(error),
        }
    }
}

/// What tells one version of a file from another, as far as its server says.
#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) struct Version {
    validator: Option<String>,
    total: Option<u64>,
}

pub(crate) struct Download<'a> {
    requester: Requester,
    progress: &'a dyn Progress,
    response: Option<Response>,
    /// How much has been handed out.
    offset: u64,
    pub(crate) total: Option<u64>,
    /// What the server calls this version of the file.
    validator: Option<HeaderValue>,
    /// Whether a digest will judge the content, so that it may be resumed without a validator.
    is_checked: bool,
    /// The digest of what has been handed out, where nothing else could tell one version from another.
    so_far: Option<blake3::Hasher>,
    failures: u32,
    /// Whether the last answer could mean that there is no such file.
    may_be_missing: bool,
    pace: Pace,
}

impl<'a> Download<'a> {
    pub(crate) fn open(
        address: &str,
        token: Option<Token>,
        is_checked: bool,
        progress: &'a dyn Progress,
    ) -> Result<Self> {
        let mut download = Self::new(address, token, is_checked, progress)?;
        download.connect(Code::Network)?;
        Ok(download)
    }

    /// For a file that a digest or a signature will judge, and that the server may lack.
    pub(crate) fn open_if_found(
        address: &str,
        token: Option<Token>,
        progress: &'a dyn Progress,
    ) -> Result<Sought<Self>> {
        let mut download = Self::new(address, token, true, progress)?;
        match download.connect(Code::Network) {
            Ok(()) => Ok(Sought::Found(download)),
            Err(error) if download.may_be_missing => Ok(Sought::Missing(error)),
            Err(error) => Err(error),
        }
    }

    /// Goes on from `offset` in a file that a digest will judge. It fails if the file is no longer that version.
    pub(crate) fn resume(
        address: &str,
        token: Option<Token>,
        version: &Version,
        offset: u64,
        progress: &'a dyn Progress,
    ) -> Result<Self> {
        let validator = version.validator.as_ref().and_then(|text| text.parse().ok());
        let mut download =
            Self { offset, validator, total: version.total, ..Self::new(address, token, true, progress)? };
        download.connect(Code::Network)?;
        Ok(download)
    }

    pub(crate) fn version(&self) -> Version {
        Version {
            validator: self.validator.as_ref().and_then(|value| Some(value.to_str().ok()?.to_owned())),
            total: self.total,
        }
    }

    fn new(address: &str, token: Option<Token>, is_checked: bool, progress: &'a dyn Progress) -> Result<Self> {
        Ok(Self {
            requester: Requester::new(address, token)?,
            progress,
            response: None,
            offset: 0,
            total: None,
            validator: None,
            is_checked,
            so_far: None,
            failures: 0,
            may_be_missing: false,
            pace: Pace::default(),
        })
    }

    fn connect(&mut self, code: Code) -> Result<()> {
        while self.response.is_none() {
            let resumes = self.offset > 0 && self.so_far.is_none();
            let requested = self.request(if resumes { self.offset } else { 0 });
            match requested.and_then(|response| self.accept(response)) {
                Ok(response) => self.response = Some(response),
                Err(failure) => self.back_off(failure, code)?,
            }
        }
        Ok(())
    }

    fn request(&mut self, offset: u64) -> Result<Response, Failure> {
        let started = Instant::now();
        let requested = self.requester.get(offset, self.validator.as_ref(), self.pace.patience());
        if requested.is_err()
            && let Some(too_slow) = self.pace.note(0, started.elapsed())
        {
            return Err(Failure { code: Some(Code::Network), ..Failure::last(too_slow) });
        }
        requested
    }

    fn back_off(&mut self, failure: Failure, code: Code) -> Result<()> {
        self.failures += 1;
        self.may_be_missing = failure.may_be_missing;
        let address = redact::urls_in(self.requester.url.as_str());
        let error = Error::new(failure.code.unwrap_or(code), format!("{address}: {}", failure.cause));
        let pause = failure.retry_after.map(|asked| asked.max(Duration::from_millis(50 << self.failures)));
        match pause {
            Some(pause) if self.failures < MAX_FAILURES && pause <= MAX_RETRY_AFTER => {
                self.progress.say(&format!("Retrying {error}"));
                std::thread::sleep(pause);
                Ok(())
            }
            _ => Err(if let Some(hint) = failure.hint { error.with_hint(hint) } else { error }),
        }
    }

    /// Takes a response whose body then goes on from `offset`.
    fn accept(&mut self, mut response: Response) -> Result<Response, Failure> {
        let headers = response.headers();
        // A weak tag does not promise the same bytes.
        let tag = headers.get(header::ETAG).filter(|tag| !tag.as_bytes().starts_with(b"W/"));
        let validator = tag.or(headers.get(header::LAST_MODIFIED)).cloned();
        let range = headers.get(header::CONTENT_RANGE).and_then(|range| range.to_str().ok()).unwrap_or_default();
        let is_partial = response.status() == StatusCode::PARTIAL_CONTENT;
        if is_partial && !range.starts_with(&format!("bytes {}-", self.offset)) {
            return Err(Failure::last("the server sent another range than was asked for"));
        }
        let total = if is_partial {
            range.rsplit('/').next().and_then(|total| total.parse().ok())
        } else {
            response.content_length()
        };
        if self.offset == 0 {
            self.so_far = (validator.is_none() && !self.is_checked).then(blake3::Hasher::new);
            self.validator = validator;
            self.total = total;
            return Ok(response);
        }
        let has_other_name = validator != self.validator && (validator.is_some() || !is_partial);
        if has_other_name || total.zip(self.total).is_some_and(|(new, old)| new != old) {
            return Err(Failure::changed());
        }
        if !is_partial {
            self.skip_known_part(&mut response)?;
        }
        Ok(response)
    }

    fn skip_known_part(&mut self, response: &mut Response) -> Result<(), Failure> {
        let mut again = blake3::Hasher::new();
        let mut block = vec![0; 64 << 10];
        while again.count() < self.offset {
            let wanted = (self.offset - again.count()).min(block.len() as u64) as usize;
            match read_paced(response, &mut block[..wanted], &mut self.pace)? {
                0 => return Err(Failure::passing("the body was cut again")),
                count => {
                    self.progress.received(count as u64);
                    again.update(&block[..count]);
                }
            }
        }
        if self.so_far.as_ref().is_some_and(|known| known.finalize() != again.finalize()) {
            return Err(Failure::changed());
        }
        Ok(())
    }
}

fn read_paced(response: &mut Response, buffer: &mut [u8], pace: &mut Pace) -> Result<usize, Failure> {
    let started = Instant::now();
    let read = response.read(buffer);
    if let Some(too_slow) = pace.note(*read.as_ref().unwrap_or(&0), started.elapsed()) {
        return Err(Failure { code: Some(Code::Network), ..Failure::last(too_slow) });
    }
    read.map_err(|error| Failure::passing(request::causes(&error)))
}

impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let Some(response) = &mut self.response else { return Err(io::ErrorKind::NotConnected.into()) };
            let failure = match read_paced(response, buffer, &mut self.pace) {
                Ok(0) if !buffer.is_empty() && self.total.is_some_and(|total| self.offset < total) => {
                    Failure::passing("it ended early")
                }
                Ok(count) => {
                    self.offset += count as u64;
                    self.failures = 0;
                    if let Some(so_far) = &mut self.so_far {
                        so_far.update(&buffer[..count]);
                    }
                    self.progress.received(count as u64);
                    self.progress.transferred(self.offset, self.total);
                    return Ok(count);
                }
                Err(failure) => failure,
            };
            self.response = None;
            let cause = format!("cut after {} bytes: {}", self.offset, failure.cause);
            let started = Instant::now();
            self.back_off(Failure { cause, ..failure }, Code::DownloadCut)?;
            // A server that cuts every answer after a few bytes trickles too.
            self.pace.add_delay(started.elapsed());
            self.connect(Code::DownloadCut)?;
        }
    }
}
