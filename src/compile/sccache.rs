//! sccache: a server of our own inside the build's sandbox, or the caller's where there is no sandbox.

use super::{Builder, Part, wrapper::Sccache};
use crate::{Code, Error, Result, outside::process};
use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

fn named(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}

impl Builder<'_> {
    /// Points cargo at a server. `dependencies` is the listing of `cargo tree`.
    pub(super) fn use_sccache(&self, cargo: &mut Command, dependencies: &str) -> Result<Option<Sccache>> {
        let Some(program) = self.sccache()? else { return Ok(None) };
        match self.own_sccache_folder()? {
            // A server compiles whatever it is sent, so the build starts one inside its sandbox.
            Some(cache) => {
                cargo
                    .env("SCCACHE_DIR", &cache)
                    .env("SCCACHE_SERVER_UDS", self.place.seen(Part::Temporary).join("sccache"));
                cargo.envs(named("SCCACHE_CACHE_SIZE").map(|size| ("SCCACHE_CACHE_SIZE", size)));
            }
            None => use_callers_sccache(&program, cargo)?,
        }
        let macro_named = |line: &str| {
            let (package, _) = line.split_once(" (proc-macro)")?;
            Some(package.trim_start_matches(|c: char| c.is_ascii_digit()).replacen(" v", "@", 1))
        };
        let users_of_macros = self.lockfile.with_dependents(dependencies.lines().filter_map(macro_named).collect());
        Ok(Some(Sccache { program, users_of_macros }))
    }

    /// The program, if the pin asks for it and the build may use a cache.
    fn sccache(&self) -> Result<Option<PathBuf>> {
        if !self.request.pin.build.sccache || self.request.from_nothing {
            return Ok(None);
        }
        let missing = |_| Error::new(Code::ToolMissing, "the pin asks for sccache, which is not on PATH");
        which::which("sccache").map(Some).map_err(missing)
    }

    /// `None` unless a server runs in the sandbox.
    pub(super) fn own_sccache_folder(&self) -> Result<Option<PathBuf>> {
        if self.sccache()?.is_none() || !self.request.sandbox.is_on() {
            return Ok(None);
        }
        let user_caches = named("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let callers = named("SCCACHE_DIR").or(user_caches.map(|caches| caches.join("sccache")));
        // The caller's other projects are none of upstream's business.
        let name = format!("gateway-install/{}@{:.16}", self.request.pin.name, self.settings_key());
        let cache = callers.unwrap_or_else(env::temp_dir).join(name);
        fs_err::create_dir_all(&cache)?;
        Ok(Some(fs_err::canonicalize(cache)?))
    }
}

/// The server gets the caller's variables, with its storage's secrets. Build scripts get only its address.
fn use_callers_sccache(program: &Path, cargo: &mut Command) -> Result<()> {
    process::output(Command::new(program).arg("--start-server"), b"")?;
    cargo.envs(
        ["SCCACHE_SERVER_PORT", "SCCACHE_SERVER_UDS"].into_iter().filter_map(|name| Some((name, env::var_os(name)?))),
    );
    Ok(())
}
