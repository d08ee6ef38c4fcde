//! An HTTP body as one stream that retries and resumes by itself.

use super::redact;
use crate::{
    Code, Error, Result,
    base::{error::fail, progress::Progress},
};
use reqwest::{
    StatusCode, Url,
    blocking::{Client, Response},
    header, redirect,
};
use std::{
    io::{self, Read},
    time::Duration,
};

const MAX_REDIRECTS: usize = 10;
/// Tries in a row that bring no new byte.
const MAX_FAILURES: u32 = 5;
const STALL: Duration = Duration::from_secs(30);

pub(crate) fn is_url(location: &str) -> bool {
    ["http://", "https://"]
        .iter()
        .any(|scheme| location.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme)))
}

pub(crate) struct Download<'a> {
    client: Client,
    url: Url,
    token: Option<String>,
    progress: &'a dyn Progress,
    response: Option<Response>,
    offset: u64,
    pub(crate) total: Option<u64>,
    failures: u32,
}

enum Failure {
    Passing(String),
    Final(String),
}

impl<'a> Download<'a> {
    /// `token` goes as a bearer token to the address's own origin, and never past a redirect away.
    pub(crate) fn open(address: &str, token: Option<String>, progress: &'a dyn Progress) -> Result<Self> {
        let url = Url::parse(address)
            .map_err(|error| Error::new(Code::Usage, format!("{}: {error}", redact::urls_in(address))))?;
        if token.is_some() && url.scheme() == "http" && !is_loopback(&url) {
            fail!(Usage, "a token is not sent over plain HTTP; use https:// for {}", redact::urls_in(address));
        }
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange; what is fetched is trusted by its digest")]
        let provider = rustls::crypto::ring::default_provider();
        _ = provider.install_default();
        // A proxy could read a token that goes over plain HTTP.
        let builder =
            if token.is_some() && url.scheme() == "http" { Client::builder().no_proxy() } else { Client::builder() };
        let client = builder
            .user_agent(concat!("gateway-install/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .timeout(STALL)
            .build()
            .map_err(|error| Error::new(Code::Network, causes(&error)))?;
        let mut download = Self { client, url, token, progress, response: None, offset: 0, total: None, failures: 0 };
        download.connect(Code::Network)?;
        Ok(download)
    }

    fn connect(&mut self, code: Code) -> Result<()> {
        loop {
            match self.request() {
                Ok(response) => {
                    self.response = Some(response);
                    return Ok(());
                }
                Err(failure) => self.back_off(failure, code)?,
            }
        }
    }

    fn back_off(&mut self, failure: Failure, code: Code) -> Result<()> {
        self.failures += 1;
        let address = redact::urls_in(self.url.as_str());
        match failure {
            Failure::Passing(cause) if self.failures < MAX_FAILURES => {
                self.progress.say(&format!("Retrying {address}: {cause}"));
                std::thread::sleep(Duration::from_millis(50 << self.failures));
                Ok(())
            }
            Failure::Passing(cause) | Failure::Final(cause) => Err(Error::new(code, format!("{address}: {cause}"))),
        }
    }

    fn request(&mut self) -> Result<Response, Failure> {
        let mut url = self.url.clone();
        let mut token = self.token.as_deref();
        for _ in 0..=MAX_REDIRECTS {
            token = token.filter(|_| url.origin() == self.url.origin());
            let mut request = self.client.get(url.clone());
            if let Some(token) = token {
                request = request.bearer_auth(token);
            }
            if self.offset > 0 {
                request = request.header(header::RANGE, format!("bytes={}-", self.offset));
            }
            let response = request.send().map_err(|error| Failure::Passing(causes(&error.without_url())))?;
            let location = response.headers().get(header::LOCATION).filter(|_| response.status().is_redirection());
            let Some(location) = location else { return self.accept(response) };
            url = match url.join(&String::from_utf8_lossy(location.as_bytes())) {
                Ok(next) if next.scheme() == "https" || next.scheme() == url.scheme() => next,
                _ => return Err(Failure::Final("it redirects to an invalid or less secure address".into())),
            };
        }
        Err(Failure::Final(format!("it redirects more than {MAX_REDIRECTS} times")))
    }

    fn accept(&mut self, mut response: Response) -> Result<Response, Failure> {
        let status = response.status();
        let range = response.headers().get(header::CONTENT_RANGE).map(|range| range.as_bytes());
        if status == StatusCode::PARTIAL_CONTENT
            && range.is_some_and(|range| range.starts_with(format!("bytes {}-", self.offset).as_bytes()))
        {
            return Ok(response);
        }
        if status != StatusCode::OK {
            let passing = status.is_server_error()
                || matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT);
            return Err(if passing { Failure::Passing } else { Failure::Final }(format!(
                "the server answered {status}"
            )));
        }
        self.total = response.content_length();
        // This server ignores ranges. If the file has changed meanwhile, the digests will say so.
        match io::copy(&mut (&mut response).take(self.offset), &mut io::sink()) {
            Ok(skipped) if skipped == self.offset => Ok(response),
            _ => Err(Failure::Passing("the body was cut again".into())),
        }
    }
}

impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let Some(response) = &mut self.response else { return Err(io::ErrorKind::NotConnected.into()) };
            let cause = match response.read(buffer) {
                Ok(0) if !buffer.is_empty() && self.total.is_some_and(|total| self.offset < total) => {
                    "it ended early".into()
                }
                Ok(count) => {
                    self.offset += count as u64;
                    self.failures = 0;
                    self.progress.transferred(self.offset, self.total);
                    return Ok(count);
                }
                Err(error) => causes(&error),
            };
            self.response = None;
            self.back_off(Failure::Passing(format!("cut after {} bytes: {cause}", self.offset)), Code::DownloadCut)?;
            self.connect(Code::DownloadCut)?;
        }
    }
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn causes(error: &dyn std::error::Error) -> String {
    let chain: Vec<String> =
        std::iter::successors(Some(error), |error| (*error).source()).map(ToString::to_string).collect();
    redact::urls_in(&chain.join(": "))
}
