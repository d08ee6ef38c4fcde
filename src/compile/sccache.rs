//! sccache: a server of our own inside the first pass's sandbox, or the caller's where there is no sandbox.

use super::{Builder, Part};
use crate::{Code, Error, Result, outside::process};
use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

impl Builder<'_> {
    /// The program, if the pin asks for it and the build may use a cache.
    pub(super) fn sccache(&self) -> Result<Option<PathBuf>> {
        if !self.request.pin.build.sccache || self.request.from_nothing {
            return Ok(None);
        }
        let missing = |_| Error::new(Code::ToolMissing, "the pin asks for sccache, which is not on PATH");
        which::which("sccache").map(Some).map_err(missing)
    }

    /// A server compiles whatever it is sent, so the first pass starts one inside its sandbox. Gives its cache.
    pub(super) fn use_own_sccache(&self, cargo: &mut Command) -> Result<PathBuf> {
        let named = |name: &str| env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        let user_caches = named("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let callers = named("SCCACHE_DIR").or(user_caches.map(|caches| caches.join("sccache")));
        // The caller's other projects are none of upstream's business.
        let name = format!("gateway-install/{}@{:.16}", self.request.pin.name, self.settings_key());
        let cache = callers.unwrap_or_else(env::temp_dir).join(name);
        fs_err::create_dir_all(&cache)?;
        let cache = fs_err::canonicalize(cache)?;
        cargo.env("SCCACHE_DIR", &cache).env("SCCACHE_SERVER_UDS", self.place.seen(Part::Temporary).join("sccache"));
        cargo.envs(named("SCCACHE_CACHE_SIZE").map(|size| ("SCCACHE_CACHE_SIZE", size)));
        Ok(cache)
    }
}

/// The server gets the caller's variables, with its storage's secrets. Build scripts get only its address.
pub(super) fn use_callers_sccache(program: &Path, cargo: &mut Command) -> Result<()> {
    process::output(Command::new(program).arg("--start-server"), b"")?;
    cargo.envs(
        ["SCCACHE_SERVER_PORT", "SCCACHE_SERVER_UDS"].into_iter().filter_map(|name| Some((name, env::var_os(name)?))),
    );
    Ok(())
}
