//! Talking to a git server. Its address may hold a login, so no repository's configuration ever gets it.

use crate::{
    Result,
    outside::{git::Repository, process, token::Token},
};
use std::process::{Command, Output};

const NAME: &str = "source";

pub(super) struct Remote<'a> {
    url: &'a str,
    token: Option<Token>,
}

impl<'a> Remote<'a> {
    pub(super) fn at(url: &'a str) -> Result<Self> {
        Ok(Self { url, token: Token::for_source(url)? })
    }

    pub(super) fn command(&self, repository: &Repository, subcommand: &[&str]) -> Command {
        let mut git = repository.command();
        git.args(["-c", "protocol.ext.allow=never", "-c", "maintenance.auto=false", "-c", "fetch.unpackLimit=1"]);
        // A server that trickles is given up, as in our own downloads.
        git.args(["-c", "http.lowSpeedLimit=1000", "-c", "http.lowSpeedTime=60"]);
        git.args(["-c", "fetch.negotiationAlgorithm=noop", "-c", &format!("remote.{NAME}.url={}", self.url)]);
        if let Some(token) = &self.token {
            token.offer_to_git(&mut git);
        }
        git.args(subcommand).arg("--quiet");
        if subcommand[0] == "fetch" {
            git.args(["--no-tags", "--no-recurse-submodules"]);
        }
        git.args(["--", NAME]);
        git
    }

    pub(super) fn run(&self, repository: &Repository, subcommand: &[&str], refs: &[&str]) -> Result<Output> {
        process::output(self.command(repository, subcommand).args(refs), b"")
    }
}
