//! A tree that is laid out for cargo, and what every command in it gets: its variables and its reach.

use super::{Part, Request, git_directory, package, place::Place};
use crate::{
    Result,
    base::names::Name,
    outside::{
        cargo::{Toolchain, config},
        sandbox::Reach,
    },
    project::pin::{Pin, pointers},
    source::{
        lockfile::{Lockfile, LockfilePath},
        toolchain::Wanted,
        tree::Tree,
    },
};
use std::{env, io, path::PathBuf, process::Command};

/// Where Apple's tools are. Neither holds a secret.
pub(super) const PASSED_TO_BUILDS: [&str; 2] = ["DEVELOPER_DIR", "SDKROOT"];

/// Its directory goes when this is dropped.
pub(crate) struct Workshop<'a> {
    pub(crate) request: Request<'a>,
    pub(crate) toolchain: Toolchain,
    pub(crate) lockfile: Lockfile,
    pub(crate) place: Place,
    /// The targets and components that the source asks for and the toolchain lacks.
    pub(super) missing_parts: Vec<String>,
    pub(super) config: config::Upstream,
    /// Folders of the caller's that stand in for a registry.
    pub(super) vendored: Vec<PathBuf>,
}

impl<'a> Workshop<'a> {
    /// `inside` is the request's tree without the links that leave it.
    pub(super) fn set_up(request: Request<'a>, inside: &Tree) -> Result<Self> {
        let Request { pin, tree, fetcher, sandbox, .. } = request;
        pin.build.check_pointers()?;
        let (toolchain, missing_parts) = toolchain(pin, request.target, tree, !fetcher.offline)?;
        let release = toolchain.field("release");
        fetcher.progress.say(&format!("Building {} {} with Rust {release}", pin.name, pin.version));
        let mut place = Place::take(&pin.name, sandbox, fetcher.writer, fetcher.progress)?;
        inside.write_to(&place.real(Part::Tree))?;
        let config = config::Upstream::read(&place.real(Part::Tree), pin.build.workspace())?;
        place.choose_target_folder(pin.build.workspace(), config.target_folder())?;
        git_directory::write(&place.real(Part::Tree), request.upstream, tree, fetcher)?;
        package::lay_out_for_the_build(pin, fetcher, &place.real(Part::Files))?;
        let lockfile = LockfilePath::of(pin.build.workspace())?.parse(tree)?;
        Ok(Self { request, toolchain, lockfile, place, missing_parts, config, vendored: Vec::new() })
    }

    /// The same variables on every machine, but for where the tools are.
    pub(super) fn set_variables(&self, command: &mut Command) -> Result<()> {
        // rustup's proxies would need its home, so the toolchain's own programs come first.
        // Among the system's folders it is found anyway, and keeps its place behind the caller's tools.
        let own = self.toolchain.sysroot.join("bin");
        let callers = self.request.sandbox.search_path();
        let folders = [&own].into_iter().filter(|own| !callers.contains(own)).chain(callers);
        command.env("PATH", env::join_paths(folders).map_err(io::Error::other)?);
        command.envs(PASSED_TO_BUILDS.iter().filter_map(|name| Some((name, env::var_os(name)?))));
        command.envs([
            ("LC_ALL", "C"),
            ("TZ", "UTC"),
            ("SOURCE_DATE_EPOCH", "315532800"),
            ("ZERO_AR_DATE", "1"),
            ("CARGO_INCREMENTAL", "0"),
        ]);
        command.env("HOME", self.place.seen(Part::User)).env("TMPDIR", self.place.seen(Part::Temporary));
        if cfg!(target_os = "macos") {
            // xcrun ignores TMPDIR. The caller's own cache names programs to run, so upstream must not write it.
            command.env("xcrun_db", self.place.seen(Part::Temporary).join("xcrun_db"));
        }
        // A build script that asks git must not find a repository above the tree, or the machine's settings.
        command
            .env("GIT_CEILING_DIRECTORIES", self.place.root())
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_ATTR_NOSYSTEM", "1");
        Ok(())
    }

    /// The variable of each pinned file or folder that the build gets, and where it sees that.
    pub(super) fn pinned_paths(&self) -> impl Iterator<Item = (&str, PathBuf)> {
        let files = self.request.pin.build.files.iter();
        files.filter_map(|file| {
            Some((file.variable.as_deref()?, self.place.seen(Part::Files).join(file.name_for_build()?)))
        })
    }

    /// A setting of the pin's, with a path for each of its [`pointers`].
    pub(super) fn fill_in(&self, setting: &str) -> String {
        let fill = |text: String, (variable, path): (&str, PathBuf)| {
            text.replace(&pointers::to(variable), &path.to_string_lossy())
        };
        self.pinned_paths().fold(setting.to_owned(), fill)
    }

    /// The target that cargo is told. Telling it the one that it would take anyway would give other bytes.
    pub(crate) fn named_target(&self) -> Option<&Name> {
        let is_needed = |target: &&Name| {
            self.request.pin.build.target.is_some()
                || self.config.chooses_target()
                || target.as_str() != self.toolchain.field("host")
        };
        self.request.target.filter(is_needed)
    }

    pub(super) fn target_option(&self) -> Option<String> {
        self.named_target().map(|target| format!("--target={target}"))
    }

    /// What a build reads of the machine, beyond what every command in the sandbox does.
    pub(super) fn machine_folders(&self) -> Vec<PathBuf> {
        // Xcode's tools load the frameworks that lie beside its `Developer` folder.
        let with_frameworks = |folder: PathBuf| match folder.parent() {
            Some(contents) if folder.ends_with("Contents/Developer") => contents.to_owned(),
            _ => folder,
        };
        let named = PASSED_TO_BUILDS.iter().filter_map(env::var_os).map(PathBuf::from).map(with_frameworks);
        let Request { pin, sandbox, .. } = self.request;
        let linker = pin.build.linker.iter().flat_map(|program| sandbox.installation_of(program.as_ref()));
        self.toolchain.folders().into_iter().chain(named).chain(linker).chain(self.vendored.iter().cloned()).collect()
    }

    /// These parts, and the machine's tools.
    pub(super) fn reach(&self, read: &[Part], write: &[Part]) -> Reach {
        let mut reach = self.place.reach(read, write);
        reach.read.extend(self.machine_folders());
        reach
    }
}

/// The toolchain, and the parts that it still lacks.
fn toolchain(pin: &Pin, target: Option<&Name>, tree: &Tree, may_install: bool) -> Result<(Toolchain, Vec<String>)> {
    let mut wanted = Wanted::of(tree, pin.build.workspace(), pin.build.toolchain.as_ref())?;
    wanted.targets.extend(target.cloned());
    let toolchain = Toolchain::find(wanted.channel.as_deref(), may_install)?;
    let missing = || wanted.parts().filter(|part| !toolchain.has(part)).collect::<Vec<_>>();
    if may_install {
        toolchain.add(&missing())?;
    }
    let missing = missing();
    Ok((toolchain, missing))
}
