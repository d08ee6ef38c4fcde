//! From a patched tree to executables.
//!
//! A build is one `cargo build` in a fresh copy of the tree, or two if the pin wants an executable's digest compiled into
//! the rest. Its target folder may start with what an earlier build made of outside packages, where all that they read
//! is known to be the same.

mod accounts;
mod commands;
mod downloads;
mod failure;
mod git_directory;
mod kept;
mod key;
mod package;
mod place;
mod reuse;
mod run;
mod sccache;
mod sources;
mod strip;
mod units;
mod workshop;
pub(crate) mod wrapper;

use crate::{
    Result, Sha256,
    base::{error::fail, names::Name, wording::list},
    outside::sandbox::{Reach, Sandbox},
    project::pin::{Executable, Pin},
    source::{
        fetch::{Fetcher, Upstream},
        tree::Tree,
    },
};
use package::Package;
pub(crate) use place::Part;
use reuse::Reuse;
use run::Work;
use sccache::Sccache;
use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    process::Command,
};
pub(crate) use workshop::Workshop;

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

/// A finished build. Its runtime files lie in [`Part::Artifact`].
pub(crate) struct Built<'a> {
    pub(crate) shop: Workshop<'a>,
    pub(crate) target: String,
    pub(crate) compiled: Vec<String>,
    /// The packages whose build script ran, each as `name@version`.
    pub(crate) with_build_script: BTreeSet<String>,
    /// `cargo tree` of what was built: each line is a depth, a package, `|` and a licence.
    pub(crate) dependencies: String,
    digests: Digests<'a>,
}

/// The executables that were finished first.
type Digests<'a> = Vec<(&'a Executable, Sha256)>;

fn pass_digests(digests: &Digests, cargo: &mut Command) {
    let variable = |(executable, sha256): &(&Executable, Sha256)| {
        Some((executable.sha256_variable.as_ref()?.to_string(), sha256.to_string()))
    };
    cargo.envs(digests.iter().filter_map(variable));
}

impl Built<'_> {
    /// Runs `cargo test`, and gives how many tests passed. It fails if any did not.
    pub(crate) fn test(&self, args: &[String]) -> Result<u32> {
        let mut command = commands::compiling(&self.shop, "test")?;
        pass_digests(&self.digests, &mut command);
        run::test(&self.shop, command, args)
    }
}

/// What stripping takes out goes into the folder `symbols`.
pub(crate) fn build<'a>(request: Request<'a>, symbols: &Path) -> Result<Built<'a>> {
    let pin = request.pin;
    let (inside, outside_links) = request.tree.split_off_outside_links();
    let mut shop = Workshop::set_up(request, &inside)?;
    let dependencies = downloads::get_dependencies(&mut shop)?;
    // From here on, nothing outside the sandbox follows a link in the tree.
    if shop.request.sandbox.is_on() {
        outside_links.write_to(&shop.place.real(Part::Tree))?;
    }
    shop.place.clear_way_for_target()?;

    let package = Package::begin(&shop, symbols)?;
    let sccache = Sccache::set_up(&shop, &dependencies)?;
    commands::install_wrapper(&shop, sccache.as_ref().map(|sccache| sccache.for_wrapper.clone()))?;
    let mut reach = commands::reach_for_compiling(&shop);
    reach.write.extend(sccache.as_ref().and_then(|sccache| sccache.cache.clone()));
    let reuse = Reuse::restore(&shop, &reach)?;
    let mut maker = Maker { shop: &shop, package: &package, reach: &reach, sccache, work: Work::default() };
    let made = maker.make_all(&pin.build.executables);
    let work = maker.work;
    let kept = reuse.map(|reuse| reuse.keep(&work, made.is_err())).transpose();
    // The build's own failure says more, also where a full disk is the cause of both.
    let (target, digests) = made?;
    kept?;
    warn_of_overwritten_patches(&shop);

    package.add_templates(&target)?;
    package.run_last_commands()?;
    for (executable, compiled_in) in &digests {
        if package.sha256_of(executable)? != *compiled_in {
            fail!(
                BuildFailed,
                "a command changed {} after its SHA-256 was compiled in; move it to `after_each`",
                executable.path
            );
        }
    }
    let Work { compiled, with_build_script, .. } = work;
    Ok(Built { shop, target, compiled: compiled.into_iter().collect(), with_build_script, dependencies, digests })
}

/// Compiles executables, and puts them into the package.
struct Maker<'a> {
    shop: &'a Workshop<'a>,
    package: &'a Package<'a>,
    reach: &'a Reach,
    sccache: Option<Sccache>,
    work: Work,
}

impl Maker<'_> {
    /// Gives their target too.
    fn make_all<'p>(&mut self, executables: &'p [Executable]) -> Result<(String, Digests<'p>)> {
        let (first, rest): (Vec<&Executable>, Vec<&Executable>) =
            executables.iter().partition(|executable| executable.sha256_variable.is_some());
        let mut digests = Digests::new();
        if !first.is_empty() {
            self.make(&first, &digests)?;
        }
        for executable in first {
            digests.push((executable, self.package.sha256_of(executable)?));
        }
        self.make(&rest, &digests)?;
        Ok((self.target_of(self.output_of(&executables[0])?), digests))
    }

    fn make(&mut self, executables: &[&Executable], digests: &Digests) -> Result<()> {
        let mut cargo = commands::compiling(self.shop, "build")?;
        // All packages are selected each time, so that cargo gives their dependencies the same features.
        cargo.args(commands::selection(self.shop)).arg("--message-format=json-render-diagnostics");
        cargo.args(executables.iter().flat_map(|executable| ["--bin", &executable.name]));
        cargo.envs(self.sccache.iter().flat_map(|sccache| sccache.variables.clone()));
        pass_digests(digests, &mut cargo);
        self.work.digests = digests.iter().map(|(_, sha256)| *sha256).collect();
        run::compile(self.shop, &cargo, self.reach, reuse::watch(self.shop)?, &mut self.work)?;
        for executable in executables {
            let output = self.output_of(executable)?;
            self.package.add_executable(executable, output, &self.target_of(output))?;
        }
        Ok(())
    }

    fn output_of(&self, executable: &Executable) -> Result<&PathBuf> {
        match self.work.executables.get(executable.name.as_str()) {
            Some(path) => Ok(path),
            None => fail!(BuildFailed, "cargo did not report the executable {}", executable.name),
        }
    }

    /// Upstream's configuration can choose a target too, and cargo then names a folder after it.
    fn target_of(&self, output: &Path) -> String {
        let below = output.strip_prefix(self.shop.place.seen_target()).unwrap_or(Path::new(""));
        match below.iter().collect::<Vec<_>>()[..] {
            [triple, _profile, _name] => triple.to_string_lossy().into_owned(),
            _ => self.shop.toolchain.field("host").to_owned(),
        }
    }
}

/// A build script may make a checked-in file anew, as it would in a clone.
fn warn_of_overwritten_patches(shop: &Workshop) {
    let Request { upstream, tree, fetcher, .. } = shop.request;
    let root = shop.place.real(Part::Tree);
    let mut overwritten = upstream.tree.changed_paths(tree);
    overwritten.retain(|path| !tree.is_on_disk(path, &root));
    if !overwritten.is_empty() {
        let files = list(overwritten);
        fetcher
            .progress
            .say(&format!("Warning: the build overwrote what a patch wrote in {files}; patch its input instead"));
    }
}
