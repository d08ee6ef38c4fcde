//! Stands between cargo and rustc. This program is linked into the build directory under another name.
//!
//! `RUSTFLAGS` would replace upstream's own flags, so the pin's are added here. Paths get short names
//! that say nothing of the machine.

use super::Part;
use crate::{Result, base::files};
use serde::{Deserialize, Serialize};
use std::{
    collections::HashSet,
    env,
    ffi::{OsStr, OsString},
    io,
    os::unix::{ffi::OsStrExt, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
};

/// A process that is started under this name is the wrapper.
pub(crate) const NAME: &str = "rustc-wrapper";
const SETTINGS: &str = "settings.json";

#[derive(Serialize, Deserialize)]
pub(super) struct Settings {
    /// Upstream's own wrapper.
    pub(super) inner: Option<PathBuf>,
    pub(super) sccache: Option<Sccache>,
    pub(super) rustflags: Vec<String>,
    /// With a target, cargo keeps flags away from build scripts and macros.
    pub(super) has_target: bool,
    /// Where the standard library's source is if it is installed, and its name if it is not.
    pub(super) standard_library: (PathBuf, String),
}

/// It serves only outside packages that use no macro, since it can't know every file that a macro reads.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Sccache {
    pub(super) program: PathBuf,
    /// Each as `name@version`.
    pub(super) users_of_macros: HashSet<String>,
}

pub(super) fn install(tools: &Path, settings: &Settings) -> Result<()> {
    files::reset_directory(tools)?;
    fs_err::os::unix::fs::symlink(env::current_exe()?, tools.join(NAME))?;
    Ok(fs_err::write(tools.join(SETTINGS), serde_json::to_vec(settings).map_err(io::Error::from)?)?)
}

pub(super) fn path(root: &Path) -> PathBuf {
    root.join(Part::Tools.name()).join(NAME)
}

/// Becomes the compiler, or says why not.
pub(crate) fn run() -> io::Error {
    compiler().map_or_else(|error| error, |mut command| command.exec())
}

fn compiler() -> io::Result<Command> {
    let mut args: Vec<OsString> = env::args_os().collect();
    let called = PathBuf::from(args.remove(0));
    let root = called.ancestors().nth(2).ok_or_else(|| io::Error::other("it was called outside a build"))?;
    let settings: Settings = serde_json::from_slice(&fs_err::read(called.with_file_name(SETTINGS))?)?;
    let package = env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from);
    let lies_in = |part: Part| package.as_ref().is_some_and(|folder| folder.starts_with(root.join(part.name())));
    let outside_package = package.as_deref().filter(|_| !lies_in(Part::Tree));

    if args.iter().any(|arg| arg == "--crate-name") {
        let is_for_target = args.iter().any(|arg| arg == "--target" || arg.as_bytes().starts_with(b"--target="));
        if is_for_target || !settings.has_target {
            args.extend(settings.rustflags.iter().map(Into::into));
        }
        if cfg!(target_os = "macos") && !args.iter().any(|arg| arg.as_bytes().starts_with(b"wasm")) {
            // Apple's linker records the path of each object file.
            args.push(format!("-Clink-arg=-Wl,-oso_prefix,{}/", root.display()).into());
        }
        // Paths that upstream remaps itself keep its names, since the last match wins.
        let first_remap =
            args.iter().position(|arg| arg.as_bytes().starts_with(b"--remap-path-prefix")).unwrap_or(args.len());
        let remaps = [settings.standard_library].into_iter().chain(remaps(root, outside_package));
        args.splice(first_remap..first_remap, remaps.map(remap_flag));
    }
    // A native library may go into the output, and the server would read it unseen.
    let has_native_folder =
        args.windows(2).any(|pair| pair[0] == "-L" && !pair[1].as_bytes().starts_with(b"dependency="));
    let is_served = |sccache: &Sccache| {
        outside_package.is_some() && !has_native_folder && !sccache.users_of_macros.contains(&package_name("@"))
    };
    let sccache = settings.sccache.filter(is_served).map(|sccache| sccache.program);
    let mut words = settings.inner.or(sccache).map(OsString::from).into_iter().chain(args);
    let mut command = Command::new(words.next().ok_or_else(|| io::Error::other("it was given no compiler"))?);
    command.args(words);
    Ok(command)
}

fn package_name(before_version: &str) -> String {
    ["CARGO_PKG_NAME", "CARGO_PKG_VERSION"].map(|name| env::var(name).unwrap_or_default()).join(before_version)
}

fn remap_flag((from, to): (PathBuf, String)) -> OsString {
    [OsStr::new("--remap-path-prefix="), from.as_os_str(), OsStr::new("="), OsStr::new(&to)].into_iter().collect()
}

/// From general to particular, because the last match wins.
fn remaps(root: &Path, outside_package: Option<&Path>) -> Vec<(PathBuf, String)> {
    let name = package_name("-");
    let mut remaps = vec![(root.to_owned(), "/build".to_owned())];
    if let Some(folder) = outside_package {
        remaps.push((folder.to_owned(), format!("/deps/{name}")));
    }
    if let Some(folder) = env::var_os("OUT_DIR") {
        remaps.push((folder.into(), format!("/out/{name}")));
    }
    remaps
}
