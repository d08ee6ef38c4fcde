//! The commands that run in the sandbox, and what each may reach.

use super::{Builder, Part, wrapper};
use crate::{
    Code, Result,
    base::{names::Name, platform},
    outside::{
        process,
        sandbox::{self, Reach},
    },
};
use std::{
    collections::BTreeSet,
    env, io,
    path::{Path, PathBuf},
    process::Command,
};

/// Where Apple's tools are. Neither holds a secret.
pub(super) const PASSED_TO_BUILDS: [&str; 2] = ["DEVELOPER_DIR", "SDKROOT"];

impl Builder<'_> {
    pub(super) fn cargo_command(&self, subcommand: &str) -> Result<Command> {
        let place = &self.place;
        let build = &self.request.pin.build;
        let mut cargo = self.toolchain.cargo();
        self.set_variables(&mut cargo)?;
        cargo.envs(build.env.iter().map(|(name, value)| (name.as_str(), value)));
        for file in &build.files {
            if let Some((variable, name)) = file.variable.as_ref().zip(file.name_for_build()) {
                cargo.env(variable.as_str(), place.seen(Part::Files).join(name));
            }
        }
        cargo
            .env("CARGO_HOME", place.root())
            .env("CARGO_NET_OFFLINE", "true")
            .env("RUSTC_WRAPPER", wrapper::path(place.root()));
        for file in &self.config.files {
            cargo.arg("--config").arg(place.seen(Part::Tree).join(file));
        }
        // Cargo reads this in its home too, but there upstream's mirrors would win.
        if place.real(Part::Config).exists() {
            cargo.arg("--config").arg(place.seen(Part::Config));
        }
        self.choose_linker(&mut cargo);
        cargo.args([subcommand, "--locked"]).args(self.target_option());
        cargo.arg("--manifest-path").arg(place.seen(Part::Tree).join(build.workspace()).join("Cargo.toml"));
        Ok(cargo)
    }

    /// Like `cargo_command`, for a subcommand that compiles.
    pub(super) fn compiling_command(&self, subcommand: &str) -> Result<Command> {
        let mut cargo = self.cargo_command(subcommand)?;
        let target = self.place.seen_target();
        cargo.env("CARGO_BUILD_BUILD_DIR", &target).arg("--target-dir").arg(target);
        cargo
            .args(["--profile", self.request.pin.build.profile()])
            .args(self.request.jobs.map(|jobs| format!("--jobs={jobs}")));
        Ok(cargo)
    }

    pub(super) fn build_command(&self) -> Result<Command> {
        let mut cargo = self.compiling_command("build")?;
        cargo.args(self.selection()).arg("--message-format=json-render-diagnostics");
        cargo.args(self.request.pin.build.executables.iter().flat_map(|executable| ["--bin", &executable.name]));
        Ok(cargo)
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
        // A build script that asks git must not find a repository above the tree, or the machine's settings.
        command
            .env("GIT_CEILING_DIRECTORIES", self.place.root())
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_ATTR_NOSYSTEM", "1");
        Ok(())
    }

    /// The target that cargo is told. Telling it the one that it would take anyway would give other bytes.
    fn named_target(&self) -> Option<&Name> {
        let is_needed = |target: &&Name| {
            self.request.pin.build.target.is_some()
                || self.config.chooses_target()
                || target.as_str() != self.toolchain.field("host")
        };
        self.request.target.filter(is_needed)
    }

    pub(crate) fn target_option(&self) -> Option<String> {
        self.named_target().map(|target| format!("--target={target}"))
    }

    fn choose_linker(&self, cargo: &mut Command) {
        let target = self.request.target.map_or(self.toolchain.field("host"), Name::as_str);
        if let Some(linker) = &self.request.pin.build.linker {
            cargo.arg("--config").arg(format!("target.{target:?}.linker={}", toml::Value::from(linker.as_str())));
        } else if !platform::runs_here(target) {
            // Rust would call `cc`. This is the cross compiler that Linux distributions package.
            let usual = format!("{}-gcc", target.replace("-unknown", ""));
            let variable = format!("CARGO_TARGET_{}_LINKER", target.replace(['-', '.'], "_").to_uppercase());
            if which::which(&usual).is_ok() && !self.request.pin.build.env.keys().any(|name| **name == variable) {
                cargo.env(variable, usual);
            }
        }
    }

    /// The options that choose packages and features.
    pub(super) fn selection(&self) -> Vec<String> {
        let build = &self.request.pin.build;
        let packages: BTreeSet<&str> = build.executables.iter().map(|executable| executable.package.as_str()).collect();
        let spec = |name: &str| self.lockfile.spec_of(name).unwrap_or_else(|| name.to_owned());
        let mut options: Vec<String> = packages.into_iter().map(|name| format!("--package={}", spec(name))).collect();
        options.extend(build.features.iter().map(|feature| format!("--features={feature}")));
        if build.no_default_features {
            options.push("--no-default-features".into());
        }
        options
    }

    /// What a build reads of the machine, beyond what every command in the sandbox does.
    pub(super) fn machine_folders(&self) -> Vec<PathBuf> {
        // Xcode's tools load the frameworks that lie beside its `Developer` folder.
        let with_frameworks = |folder: PathBuf| match folder.parent() {
            Some(contents) if folder.ends_with("Contents/Developer") => contents.to_owned(),
            _ => folder,
        };
        let named = PASSED_TO_BUILDS.iter().filter_map(env::var_os).map(PathBuf::from).map(with_frameworks);
        let linker = self
            .request
            .pin
            .build
            .linker
            .iter()
            .flat_map(|program| self.request.sandbox.installation_of(program.as_ref()));
        self.toolchain.folders().into_iter().chain(named).chain(linker).chain(self.vendored.iter().cloned()).collect()
    }

    /// A build can write its tree, as it can a clone.
    pub(super) fn reach(&self, writes_tree: bool) -> Reach {
        let mut read = vec![Part::Config, Part::Crates, Part::Files, Part::Tools];
        let mut write = vec![Part::Registry, Part::Git, Part::Temporary, Part::User];
        if writes_tree { &mut write } else { &mut read }.push(Part::Tree);
        let mut reach = self.place.reach(&read, &write);
        reach.read.extend(self.machine_folders());
        reach
    }

    pub(super) fn build_reach(&self) -> Result<Reach> {
        let mut reach = self.reach(true);
        reach.write.extend(self.own_sccache_folder()?);
        Ok(reach)
    }

    pub(super) fn install_wrapper(&self, sccache: Option<wrapper::Sccache>) -> Result<()> {
        let build = &self.request.pin.build;
        let toolchain = &self.toolchain;
        // Upstream may ask for sccache on behalf of its own developers. Here the pin decides.
        let upstreams = self.config.wrapper.as_ref().filter(|program| !Path::new(program).ends_with("sccache"));
        let settings = wrapper::Settings {
            inner: upstreams.map(|program| {
                if program.contains('/') { self.place.seen(Part::Tree).join(program) } else { program.into() }
            }),
            sccache,
            rustflags: build.rustflags.clone(),
            has_target: self.named_target().is_some() || self.config.chooses_target(),
            standard_library: (
                toolchain.sysroot.join("lib/rustlib/src/rust"),
                format!("/rustc/{}", toolchain.field("commit-hash")),
            ),
        };
        wrapper::install(&self.place.real(Part::Tools), &settings)
    }

    /// Runs one of the pin's `after` commands in the folder [`Part::Artifact`].
    pub(crate) fn run_after(&self, words: &[String]) -> Result<()> {
        let place = &self.place;
        let sandbox = self.request.sandbox;
        let main = &self.request.pin.build.executables[0].path;
        let mut command =
            process::from_words(words, &place.real(Part::Artifact), &place.seen(Part::Artifact), main.as_ref())?;
        self.set_variables(&mut command)?;
        if !sandbox.is_on() {
            // Code signing needs the caller's keychain, which lies in their home.
            command.envs(env::home_dir().map(|home| ("HOME", home)));
        }
        let mut reach = place.reach(&[Part::Tree, Part::Files], &[Part::Artifact, Part::Temporary, Part::User]);
        reach.read.extend(self.machine_folders());
        reach.read.extend(sandbox.installation_of(words[0].as_ref()));
        let (status, said) = sandbox.run(&command, &reach)?;
        if status.success() {
            return Ok(());
        }
        let error = process::failure(Code::ToolFailed, &words[0], &said);
        Err(if sandbox.is_on() && error.code() == Code::ToolFailed { error.with_hint(sandbox::REMEDY) } else { error })
    }
}
