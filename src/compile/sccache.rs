//! sccache: a server of our own inside the build's sandbox, or the caller's where there is no sandbox.

use super::{Part, Workshop, key, wrapper};
use crate::{Code, Error, Result, outside::process};
use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    process::Command,
};

pub(super) struct Sccache {
    pub(super) for_wrapper: wrapper::Sccache,
    /// They point cargo's children at the server.
    pub(super) variables: Vec<(&'static str, OsString)>,
    /// `None` unless the server runs in the sandbox.
    pub(super) cache: Option<PathBuf>,
}

impl Sccache {
    /// `None` unless the pin asks for it and the build may use a cache. `dependencies` is the listing of `cargo tree`.
    pub(super) fn set_up(shop: &Workshop, dependencies: &str) -> Result<Option<Self>> {
        if !shop.request.pin.build.sccache || shop.request.from_nothing {
            return Ok(None);
        }
        let missing = |_| Error::new(Code::ToolMissing, "the pin asks for sccache, which is not on PATH");
        let program = which::which("sccache").map_err(missing)?;
        let cache = shop.request.sandbox.is_on().then(|| own_cache(shop)).transpose()?;
        let variables = match &cache {
            // A server compiles whatever it is sent, so the build starts one inside its sandbox.
            Some(cache) => {
                let socket = shop.place.seen(Part::Temporary).join("sccache");
                let own = [("SCCACHE_DIR", cache.into()), ("SCCACHE_SERVER_UDS", socket.into())];
                own.into_iter().chain(callers("SCCACHE_CACHE_SIZE")).collect()
            }
            None => start_callers_server(&program)?,
        };
        let macro_named = |line: &str| {
            let (package, _) = line.split_once(" (proc-macro)")?;
            Some(package.trim_start_matches(|c: char| c.is_ascii_digit()).replacen(" v", "@", 1))
        };
        let users_of_macros = shop.lockfile.with_dependents(dependencies.lines().filter_map(macro_named).collect());
        Ok(Some(Self { for_wrapper: wrapper::Sccache { program, users_of_macros }, variables, cache }))
    }
}

fn callers(name: &'static str) -> Option<(&'static str, OsString)> {
    env::var_os(name).filter(|value| !value.is_empty()).map(|value| (name, value))
}

fn own_cache(shop: &Workshop) -> Result<PathBuf> {
    let folder = |variable| callers(variable).map(|(_, path)| PathBuf::from(path));
    let user_caches = folder("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    let callers = folder("SCCACHE_DIR").or(user_caches.map(|caches| caches.join("sccache")));
    // The caller's other projects are none of upstream's business.
    let name = format!("gateway-install/{}@{:.16}", shop.request.pin.name, key::settings_key(shop));
    let cache = callers.unwrap_or_else(env::temp_dir).join(name);
    fs_err::create_dir_all(&cache)?;
    Ok(fs_err::canonicalize(cache)?)
}

/// The server gets the caller's variables, with its storage's secrets. Build scripts get only its address.
fn start_callers_server(program: &Path) -> Result<Vec<(&'static str, OsString)>> {
    process::output(Command::new(program).arg("--start-server"), b"")?;
    Ok(["SCCACHE_SERVER_PORT", "SCCACHE_SERVER_UDS"].into_iter().filter_map(callers).collect())
}
