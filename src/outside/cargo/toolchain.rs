//! Finding an installed Rust.

use crate::{Code, Error, Result, outside::process};
use std::{path::PathBuf, process::Command, sync::LazyLock, thread};

/// The one that is in effect without a channel, if that is installed.
static CALLERS: LazyLock<Option<Toolchain>> = LazyLock::new(|| Toolchain::ask(None, false).ok());

#[derive(Clone)]
pub(crate) struct Toolchain {
    pub(crate) sysroot: PathBuf,
    /// What `rustc -vV` prints.
    pub(crate) version: String,
}

impl Toolchain {
    pub(crate) fn callers() -> Result<Self> {
        Self::find(None, true)
    }

    /// Starts the search for the caller's own, which then goes on beside other work.
    pub(crate) fn expect_callers() {
        _ = thread::Builder::new().spawn(|| LazyLock::force(&CALLERS));
    }

    /// rustc answers only one of the two questions in a run, and takes a while to load.
    fn ask(channel: Option<&str>, may_install: bool) -> Result<Self> {
        let ask = |args: &[&str]| ask_rustc(channel, may_install, args).map_err(|error| missing(channel, &error));
        let sysroot = || ask(&["--print", "sysroot"]);
        thread::scope(|scope| {
            // Two must not install it at once.
            let early = (!may_install).then(|| thread::Builder::new().spawn_scoped(scope, sysroot).ok()).flatten();
            let version = ask(&["-vV"])?;
            Ok(Self { version, sysroot: early.and_then(|thread| thread.join().ok()).unwrap_or_else(sysroot)?.into() })
        })
    }

    pub(crate) fn find(channel: Option<&str>, may_install: bool) -> Result<Self> {
        require_on_path()?;
        let known = channel.is_none().then(|| CALLERS.clone()).flatten();
        let toolchain = known.map_or_else(|| Self::ask(channel, may_install), Ok)?;
        // Without rustup, nothing else looks at the channel.
        let release = toolchain.field("release");
        if let Some(wanted) = channel.filter(|wanted| !release_fits(release, wanted)) {
            return Err(missing(channel, &Error::mismatch(Code::ToolchainMissing, "rustc", wanted, release)));
        }
        Ok(toolchain)
    }

    /// This toolchain's own cargo where it has one. It runs at `/`, where it finds no configuration.
    pub(crate) fn cargo(&self) -> Command {
        let program = |name: &str| {
            let own = self.sysroot.join("bin").join(name);
            if own.exists() { own } else { which::which(name).unwrap_or_else(|_| name.into()) }
        };
        let mut cargo = Command::new(program("cargo"));
        cargo
            .current_dir("/")
            .env("RUSTUP_TOOLCHAIN", &self.sysroot)
            .env("RUSTC", program("rustc"))
            .arg("--color=never");
        cargo
    }

    /// The folders that compiling reads.
    pub(crate) fn folders(&self) -> Vec<PathBuf> {
        ["bin", "lib", "lib64", "libexec"]
            .iter()
            .map(|name| self.sysroot.join(name))
            .filter(|path| path.exists())
            .collect()
    }

    /// Whether it has a component, as rustup names them. A target's is `rust-std-TARGET`.
    pub(crate) fn has(&self, component: &str) -> bool {
        let folder = self.sysroot.join("lib/rustlib");
        if let Some(target) = component.strip_prefix("rust-std-") {
            return folder.join(target).join("lib").exists();
        }
        let installed = std::fs::read_to_string(folder.join("components")).unwrap_or_default();
        installed
            .lines()
            .any(|line| line.strip_prefix(component).is_some_and(|rest| rest.is_empty() || rest.starts_with('-')))
    }

    /// Has rustup add components, where it would do so by itself in a clone.
    pub(crate) fn add(&self, components: &[String]) -> Result<()> {
        let is_rustups = self.sysroot.parent().is_some_and(|parent| parent.ends_with("toolchains"));
        let is_forbidden = std::env::var_os("RUSTUP_AUTO_INSTALL").is_some_and(|allowed| allowed == "0");
        if components.is_empty() || !is_rustups || is_forbidden {
            return Ok(());
        }
        let mut rustup = Command::new("rustup");
        rustup
            .args(["component", "add", "--toolchain"])
            .arg(self.sysroot.file_name().unwrap_or_default())
            .args(components);
        process::stdout_of(rustup.current_dir("/"), b"", "rustup").map(drop).map_err(|error| {
            let needed = components.join(" ");
            Error::new(Code::ToolchainMissing, format!("the source needs {needed}: {error}"))
                .with_hint(format!("Run `rustup component add {needed}`, or set `toolchain` under [build] in the pin."))
        })
    }

    /// A line of `rustc -vV`, such as `host`.
    pub(crate) fn field(&self, name: &str) -> &str {
        self.version.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap_or_default()
    }
}

fn require_on_path() -> Result<()> {
    match ["cargo", "rustc"].into_iter().find(|tool| which::which(tool).is_err()) {
        Some(tool) => Err(Error::new(Code::ToolMissing, format!("{tool} is not on PATH"))
            .with_hint("Install Rust with rustup, or install a built bundle with --from, which needs no compiler.")),
        None => Ok(()),
    }
}

fn ask_rustc(channel: Option<&str>, may_install: bool, args: &[&str]) -> Result<String> {
    let mut rustc = Command::new("rustc");
    // At the root, no toolchain file of the caller's has a say.
    rustc.args(args).current_dir("/").env("RUST_BACKTRACE", "0");
    if let Some(channel) = channel {
        rustc.env("RUSTUP_TOOLCHAIN", channel);
    }
    if !may_install {
        rustc.env("RUSTUP_AUTO_INSTALL", "0");
    }
    Ok(String::from_utf8_lossy(&process::stdout_of(&mut rustc, b"", "rustc")?).trim().to_owned())
}

fn missing(channel: Option<&str>, cause: &Error) -> Error {
    match channel {
        Some(channel) => Error::new(Code::ToolchainMissing, format!("the source needs Rust {channel}: {cause}"))
            .with_hint(format!(
                "Run `rustup toolchain install {channel}`, or set `toolchain` under [build] in the pin."
            )),
        None => Error::new(Code::ToolchainMissing, cause.to_string()).with_hint("Run `rustup default stable`."),
    }
}

/// A channel that is a name, such as `stable`, fits any release.
fn release_fits(release: &str, channel: &str) -> bool {
    let numbers = |text: &str| -> Vec<String> {
        text.split('-').take(1).flat_map(|version| version.split('.')).map(String::from).collect()
    };
    !channel.starts_with("1.") || numbers(release).starts_with(&numbers(channel))
}

/// The workspace's folder and those above it in the tree, innermost first.
pub(crate) fn folders_up(workspace: &str) -> impl Iterator<Item = &str> {
    std::path::Path::new(workspace).ancestors().filter_map(|folder| folder.to_str())
}

#[test]
fn a_numbered_channel_fits_only_its_own_releases() {
    let channels = ["1.95", "1.95.0", "1.95-x86_64-unknown-linux-gnu", "stable", "1.9", "1.95.1"];
    assert_eq!(channels.map(|channel| release_fits("1.95.0-nightly", channel)), [true, true, true, true, false, false]);
}
