//! One GET, through its redirects.

use super::certificates;
use crate::{
    Code, Error, Result,
    outside::{
        bucket::{self, Object},
        redact,
        token::{ORIGIN_VARIABLE, Token},
    },
};
use reqwest::{
    StatusCode, Url,
    blocking::{Client, Response},
    dns,
    header::{self, HeaderValue},
    redirect,
};
use std::{
    net::ToSocketAddrs,
    sync::{Arc, OnceLock},
    time::{Duration, SystemTime},
};

const MAX_REDIRECTS: usize = 10;

/// How long a server may stay silent before it is asked again.
#[derive(Clone, Copy)]
pub(super) enum Patience {
    Full,
    /// After one stall, so that the two together last as long as a trickle may.
    Short,
}

impl Patience {
    pub(super) const fn lasts(self) -> Duration {
        Duration::from_secs(match self {
            Self::Full => 30,
            Self::Short => 10,
        })
    }
}

pub(super) struct Failure {
    pub(super) cause: String,
    /// `None` if trying again can't help.
    pub(super) retry_after: Option<Duration>,
    /// In place of the one for the download's stage.
    pub(super) code: Option<Code>,
    pub(super) hint: Option<String>,
    /// A bucket answers 403 for a file that it lacks.
    pub(super) may_be_missing: bool,
}

impl Failure {
    pub(super) fn last(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), retry_after: None, code: None, hint: None, may_be_missing: false }
    }

    pub(super) fn passing(cause: impl Into<String>) -> Self {
        Self { retry_after: Some(Duration::ZERO), ..Self::last(cause) }
    }

    fn with_hint(self, hint: &str) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    fn unanswered(error: reqwest::Error) -> Self {
        let error = error.without_url();
        match certificates::remedy(&error) {
            Some(remedy) => Self::last(causes(&error)).with_hint(remedy),
            None => Self::passing(causes(&error)),
        }
    }

    pub(super) fn changed() -> Self {
        Self { code: Some(Code::DownloadChanged), ..Self::last("the file changed on the server") }
    }
}

pub(super) struct Requester {
    pub(super) url: Url,
    token: Option<Token>,
    /// Each request for it gets a signed address of its own.
    object: Option<Object>,
}

impl Requester {
    pub(super) fn new(address: &str, token: Option<Token>) -> Result<Self> {
        let url = Url::parse(address)
            .map_err(|error| Error::new(Code::Usage, format!("{}: {error}", redact::urls_in(address))))?;
        let object = bucket::is_address(address).then(|| Object::at(address)).transpose()?;
        Ok(Self { url, token, object })
    }

    /// From `offset` on, if the file is still the one that `validator` names.
    pub(super) fn get(
        &self,
        offset: u64,
        validator: Option<&HeaderValue>,
        patience: Patience,
    ) -> Result<Response, Failure> {
        let as_failure = |error: Error| Failure::last(error.to_string()).with_hint(error.hint());
        let mut url = self.object.as_ref().map_or(Ok(self.url.clone()), Object::signed_url).map_err(as_failure)?;
        let route = match url.scheme() {
            "http" if self.token.is_some() || self.object.is_some() => Route::PlainWithoutProxy,
            "http" => Route::Plain,
            _ => Route::Secure,
        };
        let client = client(route, patience).map_err(as_failure)?;
        let mut token = self.token.as_ref();
        for _ in 0..=MAX_REDIRECTS {
            // GitHub's API gives an asset's description to any client that would also take something else.
            let is_asset = url.path().contains("/releases/assets/");
            let accepted = if is_asset { "application/octet-stream" } else { "application/octet-stream, */*;q=0.9" };
            let secret = token.and_then(|token| token.for_url(&url));
            if secret.is_some() {
                // A login in the address would go along as a second `Authorization` header.
                _ = url.set_username("");
                _ = url.set_password(None);
            }
            let mut request = client.get(url.clone()).header(header::ACCEPT, accepted);
            match secret {
                Some(secret) => request = request.bearer_auth(secret),
                // Once a redirect has led away, another origin chooses the addresses.
                None => token = None,
            }
            if offset > 0 {
                request = request.header(header::RANGE, format!("bytes={offset}-"));
                if let Some(validator) = validator {
                    request = request.header(header::IF_RANGE, validator);
                }
            }
            let response = request.send().map_err(Failure::unanswered)?;
            let location = response.headers().get(header::LOCATION).filter(|_| response.status().is_redirection());
            let Some(location) = location else { return self.judge(response) };
            url = match url.join(&String::from_utf8_lossy(location.as_bytes())) {
                Ok(next) if next.scheme() == "https" || next.scheme() == url.scheme() => next,
                _ => return Err(Failure::last("it redirects to an invalid or less secure address")),
            };
        }
        Err(Failure::last(format!("it redirects more than {MAX_REDIRECTS} times")))
    }

    fn judge(&self, response: Response) -> Result<Response, Failure> {
        let status = response.status();
        let answered = format!("the server answered {status}");
        let asked = retry_after(&response);
        let about_token = match self.token {
            _ if self.object.is_some() => "the region and the credentials in the AWS_* variables".to_owned(),
            Some(_) => "the token may read it".to_owned(),
            None => format!(
                "if it is private, set GATEWAY_TOKEN and {ORIGIN_VARIABLE}={}",
                self.url.origin().ascii_serialization()
            ),
        };
        let is_busy =
            status.is_server_error() || matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT);
        let (failure, hint) = match (status, asked) {
            (StatusCode::OK | StatusCode::PARTIAL_CONTENT, _) => return Ok(response),
            (StatusCode::RANGE_NOT_SATISFIABLE, _) => return Err(Failure::changed()),
            (_, Some(pause)) if is_busy || status == StatusCode::FORBIDDEN => {
                let cause = format!("{answered}, and asks for a pause of {} seconds", pause.as_secs());
                (Failure { retry_after: Some(pause), ..Failure::last(cause) }, "Try again after that pause.".to_owned())
            }
            _ if is_busy => (Failure::passing(answered), "The server is busy or broken. Try again later.".to_owned()),
            (StatusCode::NOT_FOUND | StatusCode::GONE, _) => {
                (Failure::last(answered), format!("The file was not found. Check the address, and {about_token}."))
            }
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => {
                (Failure::last(answered), format!("Check the login, and {about_token}."))
            }
            _ if self.object.is_some() => {
                return Err(Failure::last(answered).with_hint(&format!("Check {about_token}.")));
            }
            _ => return Err(Failure::last(answered)),
        };
        let may_be_missing = failure.retry_after.is_none() && status != StatusCode::UNAUTHORIZED;
        Err(Failure { hint: Some(hint), may_be_missing, ..failure })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Route {
    Secure,
    Plain,
    /// A proxy could read a token that goes over plain HTTP.
    PlainWithoutProxy,
}

/// Making one reads the system's certificates, so each kind is made once.
fn client(route: Route, patience: Patience) -> Result<Client> {
    static CLIENTS: [[OnceLock<Result<Client>>; 2]; 3] = [const { [const { OnceLock::new() }; 2] }; 3];
    let make = || {
        _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let builder = || {
            let agent = concat!("gateway-install/", env!("CARGO_PKG_VERSION"));
            let builder = Client::builder()
                .user_agent(agent)
                .http1_only()
                .redirect(redirect::Policy::none())
                .timeout(patience.lasts())
                .dns_resolver(Arc::new(InPlace));
            if route == Route::PlainWithoutProxy { builder.no_proxy() } else { builder }
        };
        let built = match builder().build() {
            // A minimal image has no certificates, and plain HTTP needs none.
            Err(_) if route != Route::Secure => builder().tls_certs_only([]).build(),
            built => built,
        };
        built.map_err(|error| Error::new(Code::Network, causes(&error)).with_hint(certificates::UNKNOWN_AUTHORITY))
    };
    CLIENTS[route as usize][patience as usize].get_or_init(make).clone()
}

/// In seconds or as a date. A date is measured by the server's own clock, where it tells that.
fn retry_after(response: &Response) -> Option<Duration> {
    let text = |name| response.headers().get(name)?.to_str().ok().map(str::trim);
    let asked = text(header::RETRY_AFTER)?;
    if let Ok(seconds) = asked.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let now = text(header::DATE).and_then(|date| httpdate::parse_http_date(date).ok()).unwrap_or_else(SystemTime::now);
    Some(httpdate::parse_http_date(asked).ok()?.duration_since(now).unwrap_or_default())
}

/// Looks names up on the client's own thread. The default starts another, and panics if it can't.
struct InPlace;

impl dns::Resolve for InPlace {
    fn resolve(&self, name: dns::Name) -> dns::Resolving {
        Box::pin(async move { Ok(Box::new((name.as_str(), 0).to_socket_addrs()?) as dns::Addrs) })
    }
}

pub(super) fn causes(error: &dyn std::error::Error) -> String {
    let chain: Vec<String> =
        std::iter::successors(Some(error), |error| (*error).source()).map(ToString::to_string).collect();
    redact::urls_in(&chain.join(": "))
}
