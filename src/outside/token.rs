//! `GATEWAY_TOKEN`, and the origins that may see it.

use crate::{
    Code, Error, Result,
    base::{error::fail, variables::TOKEN_VARIABLE},
};
use reqwest::Url;
use std::{env, process::Command};

/// The origins that the token is for, with commas or spaces between them.
pub(crate) const ORIGIN_VARIABLE: &str = "GATEWAY_TOKEN_ORIGIN";

/// A token that is meant for one origin.
#[derive(Clone)]
pub(crate) struct Token {
    secret: String,
    origin: Url,
}

impl Token {
    /// For a bundle's address, which the user typed beside the token. Unless they named its origins, it is meant.
    pub(crate) fn for_bundle(address: &str) -> Result<Option<Self>> {
        Self::find(address, true)
    }

    /// For an address that a pin or upstream may have chosen, or a further mirror.
    pub(crate) fn for_source(address: &str) -> Result<Option<Self>> {
        Self::find(address, false)
    }

    fn find(address: &str, is_meant_by_default: bool) -> Result<Option<Self>> {
        let secret = env::var(TOKEN_VARIABLE).unwrap_or_default().trim().to_owned();
        let Some(url) = Url::parse(address).ok().filter(|url| !secret.is_empty() && url.scheme().starts_with("http"))
        else {
            return Ok(None);
        };
        let named = named_origins()?;
        let is_meant = if named.is_empty() {
            is_meant_by_default
        } else {
            named.iter().any(|origin| origin.origin() == url.origin())
        };
        if !is_meant {
            return Ok(None);
        }
        if url.scheme() == "http" && !is_loopback(&url) {
            fail!(Usage, "a token is not sent over plain HTTP; use https:// for {address}");
        }
        if secret.contains(char::is_control) {
            fail!(Usage, "{TOKEN_VARIABLE} holds a line break or another control character");
        }
        Ok(Some(Self { secret, origin: url }))
    }

    /// The secret, if it may go to `url`.
    pub(crate) fn for_url(&self, url: &Url) -> Option<&str> {
        (url.origin() == self.origin.origin()).then_some(&self.secret)
    }

    /// Makes the token git's password for this origin, and for none that it redirects to.
    pub(crate) fn offer_to_git(&self, git: &mut Command) {
        let origin = self.origin.origin().ascii_serialization();
        let helper =
            format!("!f() {{ echo username=x-access-token; printf 'password=%s\\n' \"${TOKEN_VARIABLE}\"; }}; f");
        // The empty value keeps the user's own helpers from storing it.
        git.args([
            "-c",
            &format!("credential.{origin}.helper="),
            "-c",
            &format!("credential.{origin}.helper={helper}"),
        ]);
        if self.origin.scheme() == "http" {
            git.args(["-c", &format!("http.{origin}.proxy=")]);
        }
        git.env(TOKEN_VARIABLE, &self.secret);
    }
}

/// A bare host stands for its https origin.
fn named_origins() -> Result<Vec<Url>> {
    let parse = |word: &str| {
        let address = if word.contains("://") { word.to_owned() } else { format!("https://{word}") };
        Url::parse(&address)
            .map_err(|error| Error::new(Code::Usage, format!("{ORIGIN_VARIABLE} is no list of origins: {error}")))
    };
    let listed = env::var(ORIGIN_VARIABLE).unwrap_or_default();
    listed.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty()).map(parse).collect()
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}
