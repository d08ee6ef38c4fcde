//! Compiling a patched tree, in a directory that later builds reuse.

mod run;
mod stale;
pub(crate) mod wrapper;

use crate::{
    Result, Sha256,
    base::{
        files::{remove_tree, set_mode},
        lock::Lock,
        scratch::Scratch,
    },
    outside::{
        cargo::{Cargo, Toolchain},
        process,
    },
    project::pin::{Build, Pin},
    source::{
        fetch::Fetcher,
        lockfile::{Lockfile, LockfilePath},
        tree::Tree,
    },
    store::Cache,
};
use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    process::Command,
};

pub(crate) struct Builder<'a> {
    pub(crate) fetcher: &'a Fetcher<'a>,
    jobs: Option<u32>,
    pub(crate) pin: &'a Pin,
    pub(crate) tree: &'a Tree,
    pub(crate) cargo: Cargo,
    pub(crate) locked: Lockfile,
    lock: &'a Lock,
    uses_sccache: bool,
}

pub(crate) struct Built {
    /// In the pin's order.
    pub(crate) executables: Vec<PathBuf>,
    pub(crate) target: String,
    pub(crate) compiled: Vec<String>,
    /// `cargo tree` of what was built: each line is a depth, a package, `|` and a licence.
    pub(crate) dependencies: String,
}

impl<'a> Builder<'a> {
    pub(crate) fn incremental(
        fetcher: &'a Fetcher,
        jobs: Option<u32>,
        pin: &'a Pin,
        tree: &'a Tree,
        lock: &'a Lock,
    ) -> Result<Self> {
        let toolchain = toolchain(fetcher, pin, tree)?;
        let home = fetcher.writer.cache(Cache::Builds)?.join(format!(
            "{}@{:.16}",
            pin.name,
            reuse_key(&pin.build, &toolchain, tree)
        ));
        Ok(Self { uses_sccache: pin.build.sccache, ..Self::at(fetcher, jobs, pin, tree, lock, toolchain, home)? })
    }

    pub(crate) fn from_nothing(
        fetcher: &'a Fetcher,
        jobs: Option<u32>,
        pin: &'a Pin,
        tree: &'a Tree,
        lock: &'a Lock,
        scratch: &Scratch,
    ) -> Result<Self> {
        Self::at(fetcher, jobs, pin, tree, lock, toolchain(fetcher, pin, tree)?, scratch.path().join("build"))
    }

    fn at(
        fetcher: &'a Fetcher,
        jobs: Option<u32>,
        pin: &'a Pin,
        tree: &'a Tree,
        lock: &'a Lock,
        toolchain: Toolchain,
        home: PathBuf,
    ) -> Result<Self> {
        let cargo = Cargo::new(fetcher.cargo_access(), toolchain, home, pin.build.workspace())?;
        let locked = Lockfile::parse(&LockfilePath::of(pin.build.workspace())?.read(tree)?)?;
        Ok(Self { fetcher, jobs, pin, tree, cargo, locked, lock, uses_sccache: false })
    }

    pub(crate) fn build(&self) -> Result<Built> {
        let Self { fetcher, pin, cargo, .. } = self;
        fetcher.progress.say(&format!(
            "Building {} {} with Rust {}",
            pin.name,
            pin.version,
            cargo.toolchain.field("release")
        ));
        cargo.share_downloads()?;
        for scratch in ["tmp", "user"].map(|name| cargo.home.join(name)) {
            remove_tree(&scratch)?;
            fs_err::create_dir(scratch)?;
        }
        let stale = stale::sync_tree(self.tree, cargo, &self.target_directory())?;
        self.place_build_files()?;
        let dependencies = self.download()?;
        wrapper::install(&cargo.home, &self.wrapper_settings()?)?;
        stale.clean(&self.locked, |packages| {
            let mut clean = self.command("clean");
            clean.args(packages.iter().flat_map(|name| ["--package", name]));
            process::stdout_of(&mut clean, b"", "cargo clean").map(drop)
        })?;
        if self.uses_sccache {
            // The server gets the caller's variables, with its storage's secrets. Build scripts don't.
            process::output(Command::new("sccache").arg("--start-server"), b"")?;
        }

        let mut build = self.command("build");
        self.select_packages(&mut build).arg("--message-format=json-render-diagnostics");
        build.args(pin.build.executables.iter().flat_map(|executable| ["--bin", &executable.name]));
        let (mut by_name, compiled): (HashMap<String, PathBuf>, _) = self.compile(build)?;
        let missing = |name: &str| {
            crate::Error::new(crate::Code::BuildFailed, format!("cargo did not report the executable {name}"))
        };
        let executables = pin
            .build
            .executables
            .iter()
            .map(|wanted| by_name.remove(&*wanted.name).ok_or_else(|| missing(&wanted.name)));
        let executables: Vec<PathBuf> = executables.collect::<Result<_>>()?;
        Ok(Built { target: self.target_of(&executables[0]), executables, compiled, dependencies })
    }

    fn target_directory(&self) -> PathBuf {
        self.cargo.home.join("target")
    }

    /// Upstream's configuration can choose a target too, and cargo then names a folder after it.
    fn target_of(&self, executable: &Path) -> String {
        let below = executable.strip_prefix(self.target_directory()).unwrap_or(Path::new(""));
        match below.iter().collect::<Vec<_>>()[..] {
            [triple, _profile, _name] => triple.to_string_lossy().into_owned(),
            _ => self.cargo.toolchain.field("host").to_owned(),
        }
    }

    /// `cargo tree` downloads just what the build needs, and lists it with its licences.
    fn download(&self) -> Result<String> {
        let output = self.cargo.with_network(|tree| {
            tree.args([
                "tree",
                "--locked",
                "--edges=normal,build",
                "--prefix=depth",
                "--format={p}|{l}",
                "--manifest-path",
            ]);
            tree.arg(self.cargo.manifest_path()).args(self.target_option());
            process::output(self.select_packages(tree), b"")
        })?;
        if !output.status.success() {
            return Err(self.cargo.resolution_failure("getting the locked dependencies", &output.stderr));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    fn target_option(&self) -> Option<String> {
        self.pin.build.target.as_ref().map(|target| format!("--target={target}"))
    }

    fn select_packages<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        let build = &self.pin.build;
        let packages: BTreeSet<&str> = build.executables.iter().map(|executable| &*executable.package).collect();
        command.args(
            packages
                .into_iter()
                .map(|name| format!("--package={}", self.locked.spec_of(name).as_deref().unwrap_or(name))),
        );
        command.args(build.features.iter().map(|feature| format!("--features={feature}")));
        command.args(build.no_default_features.then_some("--no-default-features"))
    }

    fn build_files(&self) -> impl Iterator<Item = (&crate::project::pin::ExtraFile, &str, PathBuf)> {
        self.pin.build.files.iter().filter_map(|file| {
            let variable = file.variable.as_deref()?;
            Some((file, variable, self.cargo.home.join("files").join(variable).join(file.file_name())))
        })
    }

    fn place_build_files(&self) -> Result<()> {
        for (file, _, path) in self.build_files() {
            // Writing it again would make cargo run the build script again.
            if std::fs::File::open(&path).and_then(|found| crate::base::digest::sha256_of_file(&found)).ok()
                != file.sha256
            {
                let (mut content, _) = self.fetcher.extra_file(&file.source, self.pin.label(), file.sha256)?;
                fs_err::create_dir_all(path.parent().unwrap_or(&path))?;
                std::io::copy(&mut content, &mut fs_err::File::create(&path)?)?;
            }
            set_mode(&path, if file.executable { 0o755 } else { 0o644 })?;
        }
        Ok(())
    }

    fn wrapper_settings(&self) -> Result<wrapper::Settings> {
        let toolchain = &self.cargo.toolchain;
        let inner = if self.uses_sccache { Some("sccache".into()) } else { self.cargo.upstream_wrapper()? };
        Ok(wrapper::Settings {
            // Upstream may ask for sccache on behalf of its own developers. Here the pin decides.
            inner: inner.filter(|program: &PathBuf| self.uses_sccache || !program.ends_with("sccache")),
            rustflags: self.pin.build.rustflags.clone(),
            standard_library: (
                toolchain.sysroot.join("lib/rustlib/src/rust"),
                format!("/rustc/{}", toolchain.field("commit-hash")),
            ),
            renames_symbols: has_packages_outside(self.tree, self.pin.build.workspace()),
        })
    }

    /// A cargo command that may compile.
    fn command(&self, subcommand: &str) -> Command {
        let Self { pin, cargo, .. } = self;
        let mut command = cargo.sealed();
        command.args([subcommand, "--locked", "--profile", pin.build.profile()]).args(self.target_option());
        command.arg("--manifest-path").arg(cargo.manifest_path()).arg("--target-dir").arg(self.target_directory());
        command.args(self.jobs.map(|jobs| format!("--jobs={jobs}")).filter(|_| subcommand != "clean"));
        command.env("TMPDIR", cargo.home.join("tmp")).envs(pin.build.env.iter().map(|(name, value)| (&**name, value)));
        command.envs(self.build_files().map(|(_, variable, path)| (variable, path)));
        if self.uses_sccache {
            command.envs(
                ["SCCACHE_SERVER_PORT", "SCCACHE_SERVER_UDS"]
                    .into_iter()
                    .filter_map(|name| Some((name, std::env::var_os(name)?))),
            );
        }
        wrapper::apply(&cargo.home, &mut command);
        command
    }
}

fn toolchain(fetcher: &Fetcher, pin: &Pin, tree: &Tree) -> Result<Toolchain> {
    crate::source::toolchain::for_tree(tree, pin.build.workspace(), pin.build.toolchain.as_deref(), !fetcher.offline)
}

fn has_packages_outside(tree: &Tree, workspace: &str) -> bool {
    tree.paths().any(|path| path.file_name() == b"Cargo.toml" && !AsRef::<Path>::as_ref(path).starts_with(workspace))
}

/// Builds share a directory unless they differ in something that cargo would not notice.
fn reuse_key(build: &Build, toolchain: &Toolchain, tree: &Tree) -> Sha256 {
    // Every field is named, so that a new one does not compile until someone decides on it.
    let Build {
        workspace,
        rustflags,
        env,
        files,
        profile,
        features: _,
        no_default_features: _,
        target,
        toolchain: _,
        sccache: _,
        after: _,
        executables: _,
    } = build;
    let files: Vec<_> =
        files.iter().filter(|file| file.variable.is_some()).map(|file| (&file.variable, file.sha256)).collect();
    let c_compiler = process::output(Command::new("cc").arg("--version").env("LC_ALL", "C"), b"")
        .map(|output| output.stdout)
        .unwrap_or_default();
    let is_config = |path: &[u8]| path.ends_with(b".cargo/config.toml") || path.ends_with(b".cargo/config");
    let configs: Vec<_> =
        tree.iter().filter(|(path, _)| is_config(path.bytes())).map(|(_, entry)| entry.digest).collect();
    // A package is cleaned for one profile and target, so each pair has a directory.
    let layout = (workspace, profile, target, has_packages_outside(tree, build.workspace()), configs);
    let key = (env!("CARGO_PKG_VERSION"), &toolchain.version, c_compiler, layout, rustflags, env, files);
    Sha256::of(serde_json::to_vec(&key).expect("the key is plain data"))
}
