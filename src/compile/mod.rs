//! From a patched tree to executables.
//!
//! A build is one `cargo build` in a fresh copy of the tree. Its target folder may start with what an earlier build
//! made of outside packages, where all that they read is known to be the same.

mod accounts;
mod commands;
mod downloads;
mod failure;
mod git_directory;
mod kept;
mod key;
mod place;
mod reuse;
mod run;
mod sccache;
mod sources;
mod strip;
mod units;
pub(crate) mod wrapper;

use crate::{
    Code, Error, Result,
    base::{files, names::Name, wording::list},
    outside::{
        cargo::{Toolchain, config},
        sandbox::Sandbox,
    },
    project::pin::Pin,
    source::{
        fetch::{Fetcher, Upstream},
        lockfile::{Lockfile, LockfilePath},
        toolchain::Wanted,
        tree::Tree,
    },
};
pub(crate) use place::Part;
use place::Place;
use run::Pass;
use std::{
    collections::{BTreeSet, HashMap},
    fs::File,
    io,
    path::{Path, PathBuf},
};

/// What to build, and under which conditions.
pub(crate) struct Request<'a> {
    /// With its target's settings folded in.
    pub(crate) pin: &'a Pin,
    /// `None` leaves the choice to cargo.
    pub(crate) target: Option<&'a Name>,
    /// What runs the target's executables, if this machine can't.
    pub(crate) runner: &'a [String],
    pub(crate) upstream: &'a Upstream,
    /// Upstream's tree with the patches and the lock repair.
    pub(crate) tree: &'a Tree,
    pub(crate) fetcher: &'a Fetcher<'a>,
    pub(crate) sandbox: &'a Sandbox,
    pub(crate) jobs: Option<u32>,
    /// Takes nothing from an earlier build.
    pub(crate) from_nothing: bool,
}

/// A tree that is laid out for cargo. Its directory goes when this is dropped.
pub(crate) struct Builder<'a> {
    pub(crate) request: Request<'a>,
    pub(crate) toolchain: Toolchain,
    pub(crate) lockfile: Lockfile,
    /// The targets and components that the source asks for and the toolchain lacks.
    missing_parts: Vec<String>,
    config: config::Upstream,
    /// They are written once nothing outside the sandbox will read the tree.
    outside_links: Tree,
    /// Folders of the caller's that stand in for a registry.
    vendored: Vec<PathBuf>,
    pub(crate) place: Place,
}

pub(crate) struct Built {
    /// In the pin's order.
    pub(crate) executables: Vec<File>,
    pub(crate) target: String,
    pub(crate) compiled: Vec<String>,
    /// The packages whose build script ran, each as `name@version`.
    pub(crate) with_build_script: BTreeSet<String>,
    /// Where cargo put each executable.
    paths: Vec<PathBuf>,
    /// `cargo tree` of what was built: each line is a depth, a package, `|` and a licence.
    pub(crate) dependencies: String,
}

impl<'a> Builder<'a> {
    pub(crate) fn prepare(request: Request<'a>) -> Result<Self> {
        let Request { pin, tree, fetcher, sandbox, .. } = request;
        let (toolchain, missing_parts) = toolchain(pin, request.target, tree, !fetcher.offline)?;
        fetcher.progress.say(&format!(
            "Building {} {} with Rust {}",
            pin.name,
            pin.version,
            toolchain.field("release")
        ));
        let mut place = Place::take(&pin.name, sandbox, fetcher.writer, fetcher.progress)?;
        let (inside, outside_links) = tree.split_off_outside_links();
        inside.write_to(&place.real(Part::Tree))?;
        place.put_target_in(pin.build.workspace())?;
        git_directory::write(&place.real(Part::Tree), request.upstream, tree, fetcher)?;
        place_pinned_files(pin, fetcher, &place)?;
        let config = config::Upstream::read(&place.real(Part::Tree), pin.build.workspace())?;
        let lockfile = LockfilePath::of(pin.build.workspace())?.parse(tree)?;
        Ok(Self { request, toolchain, lockfile, missing_parts, config, outside_links, vendored: Vec::new(), place })
    }

    pub(crate) fn build(&mut self) -> Result<Built> {
        let dependencies = self.get_dependencies()?;
        if self.request.sandbox.is_on() {
            self.outside_links.write_to(&self.place.real(Part::Tree))?;
        }
        self.place.clear_way_for_target()?;
        let Pass { executables, compiled, with_build_script, .. } = self.run_cargo(&dependencies)?;
        let paths = self.in_pins_order(&executables)?;
        self.warn_of_overwritten_patches();
        Ok(Built {
            executables: paths.iter().map(|path| self.place.open_output(path)).collect::<Result<_>>()?,
            target: self.target_of(&paths[0]),
            compiled: compiled.into_iter().collect(),
            dependencies,
            with_build_script,
            paths,
        })
    }

    fn run_cargo(&self, dependencies: &str) -> Result<Pass> {
        let mut command = self.build_command()?;
        self.install_wrapper(self.use_sccache(&mut command, dependencies)?)?;
        let reuse = self.restore()?;
        let mut pass = self.compile(&command)?;
        if let Some(reuse) = reuse {
            let kept = self.keep(reuse, &pass);
            // The build's own failure says more, also where a full disk is the cause of both.
            if pass.failure.is_none() {
                kept?;
            }
        }
        match pass.failure.take() {
            Some(failed) => Err(self.explain(failed, Code::BuildFailed)),
            None => Ok(pass),
        }
    }

    fn in_pins_order(&self, executables: &HashMap<String, PathBuf>) -> Result<Vec<PathBuf>> {
        let path_of = |name: &str| {
            let missing = || Error::new(Code::BuildFailed, format!("cargo did not report the executable {name}"));
            executables.get(name).cloned().ok_or_else(missing)
        };
        self.request.pin.build.executables.iter().map(|wanted| path_of(&wanted.name)).collect()
    }

    /// A build script may make a checked-in file anew, as it would in a clone.
    fn warn_of_overwritten_patches(&self) {
        let Request { upstream, tree, fetcher, .. } = self.request;
        let root = self.place.real(Part::Tree);
        let mut overwritten = upstream.tree.changed_paths(tree);
        overwritten.retain(|path| !tree.is_on_disk(path, &root));
        if !overwritten.is_empty() {
            let files = list(overwritten);
            fetcher
                .progress
                .say(&format!("Warning: the build overwrote what a patch wrote in {files}; patch its input instead"));
        }
    }

    /// Upstream's configuration can choose a target too, and cargo then names a folder after it.
    fn target_of(&self, executable: &Path) -> String {
        let below = executable.strip_prefix(self.place.seen_target()).unwrap_or(Path::new(""));
        match below.iter().collect::<Vec<_>>()[..] {
            [triple, _profile, _name] => triple.to_string_lossy().into_owned(),
            _ => self.toolchain.field("host").to_owned(),
        }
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

/// Copies in the extra files that build scripts get by a variable.
fn place_pinned_files(pin: &Pin, fetcher: &Fetcher, place: &Place) -> Result<()> {
    for file in &pin.build.files {
        let Some(name) = file.name_for_build() else { continue };
        let path = place.real(Part::Files).join(name);
        let (mut content, _) = file.open(fetcher, pin.label())?;
        fs_err::create_dir_all(path.parent().unwrap_or(&path))?;
        io::copy(&mut content, &mut fs_err::File::create(&path)?)?;
        files::set_mode(&path, if file.executable { 0o755 } else { 0o644 })?;
    }
    Ok(())
}
