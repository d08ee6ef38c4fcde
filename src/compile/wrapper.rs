//! Stands between cargo and the compilers, to keep this machine's paths out of what they write.
//!
//! `RUSTFLAGS` would replace upstream's own flags, and could not give each registry crate a name
//! that is the same behind every mirror. So this program is linked into the build directory under
//! the compilers' names, and adds its flags to whatever cargo or a build script passes.

use crate::{
    Result,
    base::{digest::Fields, files::remove_tree},
};
use serde::{Deserialize, Serialize};
use std::{
    env,
    ffi::{OsStr, OsString},
    fs::File,
    io,
    os::{
        fd::OwnedFd,
        unix::{ffi::OsStrExt, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::Command,
};

const TOOLS: &str = "tools";
const RUSTC_WRAPPER: &str = "rustc-wrapper";
const C_COMPILERS: [&str; 2] = ["cc", "c++"];
const SETTINGS: &str = "settings.json";
/// Through this descriptor, every build directory on Linux has one name.
const ALIAS_DESCRIPTOR: i32 = 200;
const ALIAS: &str = "/proc/self/fd/200";
const HOME_VARIABLE: &str = "GATEWAY_BUILD_DIRECTORY";

#[derive(Serialize, Deserialize)]
pub(super) struct Settings {
    /// A further wrapper around rustc.
    pub(super) inner: Option<PathBuf>,
    pub(super) rustflags: Vec<String>,
    /// Where the standard library's source is if it is installed, and its name if it is not.
    pub(super) standard_library: (PathBuf, String),
    /// Cargo puts the absolute path of a package outside the workspace folder into symbol names.
    pub(super) renames_symbols: bool,
}

pub(super) fn install(home: &Path, settings: &Settings) -> Result<()> {
    let tools = home.join(TOOLS);
    remove_tree(&tools)?;
    fs_err::create_dir(&tools)?;
    for name in C_COMPILERS.into_iter().filter(|name| which::which(name).is_ok()).chain([RUSTC_WRAPPER]) {
        fs_err::os::unix::fs::symlink(env::current_exe()?, tools.join(name))?;
    }
    Ok(fs_err::write(tools.join(SETTINGS), serde_json::to_vec(settings).map_err(io::Error::from)?)?)
}

pub(super) fn apply(home: &Path, cargo: &mut Command) {
    let tools = home.join(TOOLS);
    let mut path = tools.clone().into_os_string();
    path.extend([":".into(), env::var_os("PATH").unwrap_or_default()]);
    cargo.env("RUSTC_WRAPPER", tools.join(RUSTC_WRAPPER)).env("PATH", path).env(HOME_VARIABLE, home);
}

/// Processes that start while the result lives inherit the alias.
pub(super) fn open_alias(home: &Path) -> io::Result<OwnedFd> {
    let alias = rustix::io::fcntl_dupfd_cloexec(File::open(home)?, ALIAS_DESCRIPTOR)?;
    rustix::io::fcntl_setfd(&alias, rustix::io::FdFlags::empty())?;
    Ok(alias)
}

/// Becomes the compiler if this process was started under one's name, and otherwise returns `None`.
pub(crate) fn take_over() -> Option<io::Error> {
    let mut args = env::args_os();
    let called = PathBuf::from(args.next()?);
    let name = called.file_name()?.to_str().filter(|name| *name == RUSTC_WRAPPER || C_COMPILERS.contains(name))?;
    let compiler = || {
        // A build script may clear the environment, but then it has found this link by its path.
        let home = env::var_os(HOME_VARIABLE)
            .map(PathBuf::from)
            .or_else(|| Some(which::which(&called).ok()?.parent()?.parent()?.to_owned()));
        let home = home.ok_or_else(|| io::Error::other("it was called outside a build"))?;
        if name == RUSTC_WRAPPER { rustc(&home, args.collect()) } else { c_compiler(&home, name, args) }
    };
    Some(compiler().map_or_else(|error| error, |mut command| command.exec()))
}

fn rustc(home: &Path, mut args: Vec<OsString>) -> io::Result<Command> {
    let settings: Settings = serde_json::from_slice(&fs_err::read(home.join(TOOLS).join(SETTINGS))?)?;
    // A further wrapper may compile in a server, which does not have the descriptor.
    let aliased = if settings.inner.is_none() { aliased_variables(home, &args) } else { Vec::new() };
    if args.iter().any(|arg| arg == "--crate-name") {
        if settings.renames_symbols {
            rename_symbols(home, &mut args);
        }
        args.extend(settings.rustflags.iter().map(Into::into));
        // Paths that upstream remaps itself keep its names, since the last match wins.
        let first_remap =
            args.iter().position(|arg| arg.as_bytes().starts_with(b"--remap-path-prefix")).unwrap_or(args.len());
        let remaps = [settings.standard_library].into_iter().chain(remaps(home));
        args.splice(first_remap..first_remap, remaps.map(|remap| flag("--remap-path-prefix=", remap)));
    }
    let mut words = settings.inner.map(OsString::from).into_iter().chain(args);
    let mut command = Command::new(words.next().ok_or_else(|| io::Error::other("it was given no compiler"))?);
    command.args(words).envs(aliased);
    Ok(command)
}

fn through_alias(home: &Path, path: &Path) -> Option<PathBuf> {
    Some(Path::new(ALIAS).join(path.strip_prefix(home).ok()?).components().collect())
}

/// No flag remaps what `env!("CARGO_MANIFEST_DIR")` and its like expand to, so the tree's own crates
/// get those paths by the alias. Build scripts and tests keep the real ones, to hand to other programs.
fn aliased_variables(home: &Path, args: &[OsString]) -> Vec<(OsString, PathBuf)> {
    let is_in_tree =
        env::var_os("CARGO_MANIFEST_DIR").is_some_and(|folder| Path::new(&folder).starts_with(home.join("src")));
    let is_shipped = !args.iter().any(|arg| arg == "--test" || arg.as_bytes().starts_with(b"build_script_"));
    if !(is_in_tree && is_shipped && std::fs::read_link(ALIAS).is_ok_and(|target| target == home)) {
        return Vec::new();
    }
    let is_list = |name: &OsStr| name == "PATH" || name == "LD_LIBRARY_PATH";
    let paths = env::vars_os().filter(|(name, _)| !is_list(name) && name != HOME_VARIABLE);
    paths.filter_map(|(name, value)| Some((name, through_alias(home, value.as_ref())?))).collect()
}

fn c_compiler(home: &Path, name: &str, args: env::ArgsOs) -> io::Result<Command> {
    // Wrappers such as ccache search PATH for the next compiler, and must not come back here.
    let path = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths(env::split_paths(&path).filter(|folder| !folder.join(RUSTC_WRAPPER).exists()))
        .map_err(io::Error::other)?;
    let mut command = Command::new(name);
    command.env("PATH", path).args(remaps(home).into_iter().map(|remap| flag("-ffile-prefix-map=", remap))).args(args);
    Ok(command)
}

fn flag(option: &str, (from, to): (PathBuf, String)) -> OsString {
    [OsStr::new(option), from.as_os_str(), OsStr::new("="), OsStr::new(&to)].into_iter().collect()
}

fn package() -> String {
    ["CARGO_PKG_NAME", "CARGO_PKG_VERSION"].map(|name| env::var(name).unwrap_or_default()).join("-")
}

/// From general to particular, because the last match wins.
fn remaps(home: &Path) -> Vec<(PathBuf, String)> {
    let mut remaps = Vec::new();
    let mut add = |from: PathBuf, to: String| {
        // Downloads lie behind a link, and a compiler's working directory is the real path.
        remaps.extend(from.canonicalize().ok().filter(|real| *real != from).map(|real| (real, to.clone())));
        remaps.extend(through_alias(home, &from).map(|alias| (alias, to.clone())));
        remaps.push((from, to));
    };
    add(home.to_owned(), "/build".into());
    add(home.join("git"), "/build/git".into());
    if let Some(folder) =
        env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from).filter(|folder| !folder.starts_with(home.join("src")))
    {
        add(folder, format!("/deps/{}", package()));
    }
    if let Some(folder) = env::var_os("OUT_DIR") {
        add(folder.into(), format!("/out/{}", package()));
    }
    remaps
}

/// Replaces cargo's `-C metadata` with a value that tells the same crates apart without a path.
fn rename_symbols(home: &Path, args: &mut [OsString]) {
    let folder = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default());
    let place = folder.strip_prefix(home).ok().filter(|place| !place.starts_with("registry")).unwrap_or(Path::new(""));
    let mut fields = Fields::default();
    fields.field(package()).field(place.as_os_str().as_bytes());
    for pair in args.windows(2) {
        let is_setting = pair[0] == "-C"
            && ["opt-level", "debug", "panic", "overflow-checks", "lto"]
                .iter()
                .any(|name| pair[1].as_bytes().starts_with(name.as_bytes()));
        if is_setting || ["--crate-name", "--crate-type", "--cfg", "--target"].iter().any(|option| pair[0] == *option) {
            fields.field(pair[1].as_bytes());
        }
    }
    if let Some(metadata) = args.iter_mut().find(|arg| arg.as_bytes().starts_with(b"metadata=")) {
        *metadata = format!("metadata={:.16}", fields.finish()).into();
    }
}
