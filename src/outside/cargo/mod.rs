//! Cargo outside the sandbox: it reads manifests, resolves and downloads, and runs nothing of upstream's.
//!
//! Cargo gets a home of its own, and the tree lies inside it: cargo's search for a workspace stops
//! at its home, so no `[workspace]` above is found. It runs at `/`, so it finds no configuration but
//! the one that is written here. That holds the caller's logins, so the home is never in a store.

pub(crate) mod config;
pub(crate) mod index;
mod toolchain;

pub(crate) use toolchain::{Toolchain, folders_up};

use super::process::{self, Janitor};
use crate::{
    Code, Error, Result,
    base::{scratch::Scratch, variables::TOKEN_VARIABLE},
};
use fs_err::os::unix::fs::symlink;
use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

/// Cargo's downloads, the record of their last use, and the locks that guard them. Git checkouts are
/// not among them: people edit those, so they are made anew from the commits.
const SHARED_WITH_CALLER: [&str; 5] =
    ["registry", "git/db", ".global-cache", ".package-cache", ".package-cache-mutate"];
const CREDENTIALS: [&str; 2] = ["credentials.toml", "credentials"];
const PASSED_TO_DOWNLOADS: [&str; 5] =
    ["CARGO_HTTP_", "CARGO_NET_", "CARGO_REGISTRIES_", "CARGO_REGISTRY_", "CARGO_CREDENTIAL_"];

/// How cargo may reach registries.
#[derive(Clone, Copy)]
pub(crate) struct Access<'a> {
    /// Cargo configurations above this directory may name mirrors.
    pub(crate) store: &'a Path,
    pub(crate) offline: bool,
}

pub(crate) struct Cargo {
    toolchain: Toolchain,
    /// The caller's configuration, as far as it says where crates come from.
    pub(crate) callers: toml::Table,
    offline: bool,
    _janitor: Janitor,
    home: Scratch,
}

impl Cargo {
    pub(crate) fn new(access: Access, toolchain: Toolchain) -> Result<Self> {
        let home = Scratch::temporary()?;
        let janitor = Janitor::new(home.path(), None)?;
        let callers = config::of_caller(access.store)?;
        if let Some(callers_home) = config::callers_home() {
            for name in CREDENTIALS.iter().filter(|name| callers_home.join(name).exists()) {
                symlink(callers_home.join(name), home.path().join(name))?;
            }
        }
        let cargo = Self { toolchain, callers, offline: access.offline, _janitor: janitor, home };
        cargo.follow(&config::Upstream::default())?;
        Ok(cargo)
    }

    /// Uses the crates that the caller's cargo has downloaded, and adds to them.
    pub(crate) fn share_downloads(&self) -> Result<()> {
        let is_usable =
            |home: &PathBuf| ["registry", "git/db"].iter().all(|name| fs_err::create_dir_all(home.join(name)).is_ok());
        let Some(callers_home) = config::callers_home().filter(is_usable) else { return Ok(()) };
        fs_err::create_dir_all(self.home().join("git"))?;
        for name in SHARED_WITH_CALLER {
            let link = self.home().join(name);
            if !link.is_symlink() {
                crate::base::files::remove_tree(&link)?;
                symlink(callers_home.join(name), link)?;
            }
        }
        Ok(())
    }

    /// Takes from upstream's configuration what decides which packages a workspace needs.
    pub(crate) fn follow(&self, upstream: &config::Upstream) -> Result<()> {
        Ok(fs_err::write(self.home().join("config.toml"), config::for_downloads(&self.callers, upstream).to_string())?)
    }

    pub(crate) fn home(&self) -> &Path {
        self.home.path()
    }

    /// Where a source tree belongs.
    pub(crate) fn tree(&self) -> PathBuf {
        self.home().join("src")
    }

    pub(crate) fn default_registry(&self) -> String {
        let configured = || self.callers.get("registry")?.get("default")?.as_str().map(String::from);
        env::var("CARGO_REGISTRY_DEFAULT").ok().or_else(configured).unwrap_or_else(|| "crates-io".into())
    }

    /// A command with the caller's proxies, certificates and logins. It must not compile.
    pub(crate) fn command(&self, subcommand: &str) -> Command {
        let mut cargo = self.toolchain.cargo();
        for (name, _) in env::vars_os() {
            let text = name.to_string_lossy();
            let steers_cargo = text.starts_with("CARGO_") || (text.starts_with("RUST") && !text.starts_with("RUSTUP_"));
            if steers_cargo && text != "RUSTC" && !PASSED_TO_DOWNLOADS.iter().any(|prefix| text.starts_with(prefix)) {
                cargo.env_remove(name);
            }
        }
        cargo.env("CARGO_HOME", self.home()).env_remove(TOKEN_VARIABLE);
        // What to remove from the caller's cache is for the caller's own cargo to decide.
        cargo.env("CARGO_CACHE_AUTO_CLEAN_FREQUENCY", "never");
        if self.offline {
            cargo.arg("--offline");
        }
        cargo.arg(subcommand);
        cargo
    }

    /// Like `command`, for the workspace in that folder of the tree.
    pub(crate) fn in_workspace(&self, subcommand: &str, workspace: &str) -> Command {
        let mut cargo = self.command(subcommand);
        cargo.arg("--manifest-path").arg(self.tree().join(workspace).join("Cargo.toml"));
        cargo
    }

    /// The stdout of a command that resolves or downloads.
    pub(crate) fn run(&self, command: &mut Command, what: &str) -> Result<Vec<u8>> {
        let output = process::output(command, b"")?;
        if !output.status.success() {
            return Err(resolution_failure(what, &output.stderr, self.offline));
        }
        Ok(output.stdout)
    }
}

/// Names the cause when cargo could not get, or resolve, what a workspace needs.
pub(crate) fn resolution_failure(what: &str, stderr: &[u8], offline: bool) -> Error {
    let said = String::from_utf8_lossy(stderr);
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
    if mentions(&["failed to verify the checksum"]) {
        return process::failure(Code::ToolFailed, what, stderr)
            .with_hint("Remove that crate from `registry/cache` in your cargo home.");
    }
    let code = if mentions(&["--locked was passed"]) {
        Code::LockStale
    } else if offline && mentions(&["offline"]) {
        Code::Offline
    } else if mentions(&["object not found", "not our ref", "revspec"])
        || (mentions(&["revision "]) && mentions(&[" not found"]))
    {
        Code::GitCommitGone
    } else if mentions(&["failed to download", "network failure", "spurious network error", "download of "]) {
        Code::Network
    } else {
        Code::ToolFailed
    };
    process::failure(code, what, stderr)
}
