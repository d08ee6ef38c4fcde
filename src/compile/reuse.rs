//! The first pass of a build: packages from registries and git, which later builds may reuse.

use super::{Builder, Part, Request, commands::PASSED_TO_BUILDS, units::Kept};
use crate::{Code, Error, Result, Sha256, base::files, outside::process, project::pin::Build, store::Cache};
use std::{
    collections::BTreeSet,
    env,
    path::{Path, PathBuf},
    process::Command,
};

impl Builder<'_> {
    pub(super) fn build_outside_packages(&self, compiled: &mut BTreeSet<String>) -> Result<()> {
        let Request { pin, tree, fetcher, from_nothing, .. } = self.request;
        if self.lockfile.outside_packages().next().is_none() {
            return Ok(());
        }
        if let Some(obstacle) = self.obstacle() {
            fetcher.progress.say(&format!("Compiling every package anew, because {obstacle}"));
            return Ok(());
        }
        let target = self.place.real(Part::Target);
        let kept = Kept::at(fetcher.writer.cache(Cache::Builds)?.join(format!("{}@{:.16}", pin.name, self.key())));
        let (outline, _) = tree.outline().split_off_outside_links();
        outline.write_to(&self.place.real(Part::Outline))?;
        files::reset_directory(&target)?;
        if !from_nothing {
            kept.restore(&self.lockfile, &target)?;
        }

        let mut command = self.build_command(Part::Outline)?;
        command.arg("--keep-going");
        let mut reach = self.reach(Part::Outline);
        let sccache = self.sccache()?;
        if sccache.is_some() {
            reach.write.push(self.use_own_sccache(&mut command)?);
        }
        self.install_wrapper(sccache)?;
        let sources = [Part::Registry, Part::Git].map(|part| self.place.real(part));
        let stamp_sources = || files::stamp(sources.iter().map(PathBuf::as_path), |_| false);
        let before = stamp_sources();
        // This always fails, at the tree's own packages. Any other failure comes again in the second pass.
        let units = self.compile(&command, &reach, "outside", compiled)?.units;

        // From here on, a build that reused something can't be told from one that did not.
        units.remove_all_else(&target)?;
        for part in [Part::Temporary, Part::User] {
            files::reset_directory(&self.place.real(part))?;
        }
        if stamp_sources() != before {
            fetcher.progress.say("Keeping nothing for the next build, because a package wrote into its own source");
            return Ok(());
        }
        kept.save(&units, &self.lockfile, &target)
    }

    /// Why no key could cover all that shapes the outside packages.
    fn obstacle(&self) -> Option<&'static str> {
        let Request { pin, sandbox, .. } = self.request;
        let root = self.place.root().to_string_lossy();
        let settings =
            format!("{:?} {:?} {:?} {}", pin.build.env, pin.build.rustflags, pin.build.linker, self.config.merged);
        if !sandbox.is_on() {
            Some("without the sandbox they can read any file")
        } else if sandbox.allows_network() {
            Some("the pin grants them the network")
        } else if self.config.exposes_tree || settings.contains(&*root) {
            Some("a setting points into the tree")
        } else {
            None
        }
    }

    /// All that the first pass can see, but for what cargo itself puts into the name of each unit.
    fn key(&self) -> Sha256 {
        let sandbox = self.request.sandbox;
        let machine =
            (sandbox.stamp(&self.machine_folders()), sandbox.search_path(), PASSED_TO_BUILDS.map(env::var_os));
        Sha256::of(serde_json::to_vec(&(self.settings_key(), machine)).expect("the key is plain data"))
    }

    /// The part of the key that is the same on every machine.
    fn settings_key(&self) -> Sha256 {
        let Request { pin, tree, .. } = self.request;
        // Every field is named, so that a new one does not compile until someone decides on it.
        let Build {
            workspace,
            profile,
            target: _,
            linker,
            strip: _,
            rustflags,
            env,
            files,
            sandbox: grants,
            features: _,
            no_default_features: _,
            toolchain: _,
            sccache: _,
            after: _,
            executables: _,
        } = &pin.build;
        let files: Vec<_> = files
            .iter()
            .filter_map(|file| {
                Some((file.name_for_build()?, file.sha256, &file.member, file.decompress, file.executable))
            })
            .collect();
        let configs: Vec<_> =
            self.config.files.iter().map(|file| tree.read(file.as_os_str().as_encoded_bytes()).ok()).collect();
        let settings = (workspace, profile, self.target_option(), linker, rustflags, env, files, grants, configs);
        let key = (env!("CARGO_PKG_VERSION"), &self.toolchain.version, settings);
        Sha256::of(serde_json::to_vec(&key).expect("the key is plain data"))
    }

    /// The program, if the pin asks for it and the build may use a cache.
    pub(super) fn sccache(&self) -> Result<Option<PathBuf>> {
        if !self.request.pin.build.sccache || self.request.from_nothing {
            return Ok(None);
        }
        let missing = |_| Error::new(Code::ToolMissing, "the pin asks for sccache, which is not on PATH");
        which::which("sccache").map(Some).map_err(missing)
    }

    /// A server compiles whatever it is sent, so the first pass starts one inside its sandbox. Gives its cache.
    fn use_own_sccache(&self, cargo: &mut Command) -> Result<PathBuf> {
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
