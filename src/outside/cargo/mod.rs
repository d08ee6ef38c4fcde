//! Running cargo so that nothing of the caller's changes the result.
//!
//! Cargo gets a home of its own, and the tree lies inside it: cargo's search for a workspace stops
//! at its home, so a `[workspace]` above the store is never found. It runs at `/`, so it finds no
//! configuration above the store either, and is handed upstream's by name.

mod config;
mod toolchain;

pub(crate) use toolchain::{Toolchain, folders_up};

use super::process;
use crate::{
    Code, Error, Result,
    base::{files::remove_tree, variables::TOKEN_VARIABLE},
};
use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

/// Cargo's downloads, and the locks that guard them.
const SHARED_WITH_CALLER: [&str; 4] = ["registry", "git", ".package-cache", ".package-cache-mutate"];
const CREDENTIALS: [&str; 2] = ["credentials.toml", "credentials"];
/// Where tools and trust roots are. None of them holds a secret.
const PASSED_TO_BUILDS: [&str; 5] = ["PATH", "SSL_CERT_FILE", "SSL_CERT_DIR", "DEVELOPER_DIR", "SDKROOT"];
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
    pub(crate) toolchain: Toolchain,
    pub(crate) home: PathBuf,
    workspace: String,
    registries: toml::Table,
    offline: bool,
}

impl Cargo {
    pub(crate) fn new(access: Access, toolchain: Toolchain, home: PathBuf, workspace: &str) -> Result<Self> {
        fs_err::create_dir_all(&home)?;
        crate::base::files::set_mode(&home, 0o700)?;
        let registries = config::for_registries(access.store)?;
        let cargo = Self { toolchain, home, workspace: workspace.to_owned(), registries, offline: access.offline };
        cargo.hide_secrets()?;
        Ok(cargo)
    }

    /// Uses the crates that the caller's cargo has downloaded, and adds to them.
    pub(crate) fn share_downloads(&self) -> Result<()> {
        let callers = config::callers_home()
            .filter(|home| ["registry", "git"].iter().all(|name| fs_err::create_dir_all(home.join(name)).is_ok()));
        for name in SHARED_WITH_CALLER {
            let link = self.home.join(name);
            let target = callers.as_ref().map(|home| home.join(name));
            if fs_err::read_link(&link).ok() != target {
                remove_tree(&link)?;
                target.map(|target| fs_err::os::unix::fs::symlink(target, link)).transpose()?;
            }
        }
        Ok(())
    }

    pub(crate) fn tree(&self) -> PathBuf {
        self.home.join("src")
    }

    pub(crate) fn manifest_path(&self) -> PathBuf {
        self.tree().join(&self.workspace).join("Cargo.toml")
    }

    pub(crate) fn default_registry(&self) -> String {
        let configured = || self.registries.get("registry")?.get("default")?.as_str().map(String::from);
        env::var("CARGO_REGISTRY_DEFAULT").ok().or_else(configured).unwrap_or_else(|| "crates-io".into())
    }

    /// Outermost first, which is the order in which `--config` must get them.
    fn upstream_configs(&self) -> Vec<PathBuf> {
        let mut files: Vec<PathBuf> = toolchain::folders_up(&self.workspace)
            .filter_map(|folder| config::file_in(&self.tree().join(folder).join(".cargo")))
            .collect();
        files.reverse();
        files
    }

    /// The program that upstream's configuration puts around rustc.
    pub(crate) fn upstream_wrapper(&self) -> Result<Option<PathBuf>> {
        for file in self.upstream_configs().iter().rev() {
            if let Some(program) =
                config::read(file)?.get("build").and_then(|build| build.get("rustc-wrapper")?.as_str())
            {
                let base = file.ancestors().nth(2).filter(|_| program.contains('/')).unwrap_or(Path::new(""));
                return Ok((!program.is_empty()).then(|| base.join(program)));
            }
        }
        Ok(None)
    }

    /// Offline, with a cleared environment. Build scripts run only under this.
    pub(crate) fn sealed(&self) -> Command {
        let mut cargo = Command::new("cargo");
        self.seal(&mut cargo);
        let names_index = |name: &str| {
            name.starts_with("CARGO_REGISTRIES_") && (name.ends_with("_INDEX") || name.ends_with("_PROTOCOL"))
        };
        cargo.envs(env::vars_os().filter(|(name, _)| name.to_str().is_some_and(names_index)));
        self.configure(&mut cargo).arg("--offline");
        cargo
    }

    /// Gives a command the same environment on every machine.
    pub(crate) fn seal<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env_clear().envs(PASSED_TO_BUILDS.iter().filter_map(|name| Some((name, env::var_os(name)?))));
        command.envs(
            env::var_os("RUSTUP_HOME")
                .or_else(|| Some(env::home_dir()?.join(".rustup").into()))
                .map(|home| ("RUSTUP_HOME", home)),
        );
        command.envs([
            ("LC_ALL", "C"),
            ("TZ", "UTC"),
            ("SOURCE_DATE_EPOCH", "315532800"),
            ("ZERO_AR_DATE", "1"),
            ("CARGO_INCREMENTAL", "0"),
        ]);
        // A build script that asks git for a commit must not find a repository above the store.
        command.env("GIT_CEILING_DIRECTORIES", &self.home).env("HOME", self.home.join("user"))
    }

    /// Runs a cargo command that compiles nothing, with the caller's proxies, certificates and logins.
    pub(crate) fn with_network<T>(&self, run: impl FnOnce(&mut Command) -> Result<T>) -> Result<T> {
        let mut cargo = Command::new("cargo");
        for (name, _) in env::vars_os() {
            let text = name.to_string_lossy();
            let steers_cargo = text.starts_with("CARGO_") || (text.starts_with("RUST") && !text.starts_with("RUSTUP_"));
            if steers_cargo && !PASSED_TO_DOWNLOADS.iter().any(|prefix| text.starts_with(prefix)) {
                cargo.env_remove(name);
            }
        }
        self.configure(&mut cargo).args(self.offline.then_some("--offline")).env_remove(TOKEN_VARIABLE);
        // Upstream's wrappers would run with the caller's variables.
        cargo.env("RUSTC_WRAPPER", "").env("RUSTC_WORKSPACE_WRAPPER", "");
        self.write_config(&self.registries)?;
        if let Some(callers) = config::callers_home() {
            for name in CREDENTIALS.iter().filter(|name| callers.join(name).exists()) {
                fs_err::os::unix::fs::symlink(callers.join(name), self.home.join(name))?;
            }
        }
        let outcome = run(&mut cargo);
        self.hide_secrets()?;
        outcome
    }

    fn hide_secrets(&self) -> Result<()> {
        CREDENTIALS.iter().try_for_each(|name| remove_tree(&self.home.join(name)))?;
        self.write_config(&config::without_secrets(&self.registries))
    }

    fn write_config(&self, config: &toml::Table) -> Result<()> {
        Ok(fs_err::write(self.home.join("config.toml"), config.to_string())?)
    }

    fn configure<'a>(&self, cargo: &'a mut Command) -> &'a mut Command {
        let sysroot = &self.toolchain.sysroot;
        cargo.current_dir("/").env("CARGO_HOME", &self.home).env("RUSTUP_TOOLCHAIN", sysroot).arg("--color=never");
        cargo.envs(Some(sysroot.join("bin/rustc")).filter(|rustc| rustc.exists()).map(|rustc| ("RUSTC", rustc)));
        for file in self.upstream_configs() {
            cargo.arg("--config").arg(file);
        }
        cargo
    }

    /// Names the cause when cargo could not get, or resolve, what a workspace needs.
    pub(crate) fn resolution_failure(&self, what: &str, stderr: &[u8]) -> Error {
        let said = String::from_utf8_lossy(stderr);
        let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
        let code = if mentions(&["--locked was passed"]) {
            Code::LockStale
        } else if self.offline && mentions(&["offline"]) {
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
}
