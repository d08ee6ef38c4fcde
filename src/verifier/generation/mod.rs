//! One artifact, run with one configuration.

mod config;
pub(crate) mod home;
mod identity;
mod launch;
mod registry;

pub use crate::base::digest::GenerationId;
pub use config::Config;
pub use launch::Launch;
pub use registry::Registry;

use crate::{
    Artifact, Code, Error, Protection, Result,
    base::{
        platform, sys,
        variables::{ARTIFACT_VARIABLE, GENERATION_VARIABLE, TOKEN_VARIABLE},
    },
};
use launch::Resolved;
use std::{
    io,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

/// A lease on a verified artifact with one configuration. Clones share it, and the generation
/// retires with the last of them. A running executor keeps its files from `gc` by itself.
#[derive(Clone, Debug)]
pub struct Generation(Arc<Live>);

#[derive(Debug)]
struct Live {
    id: GenerationId,
    artifact: Artifact,
    launch: Resolved,
    home: Option<PathBuf>,
}

impl Artifact {
    /// A generation of this artifact alone. A [`Registry`] shares them between requests.
    pub fn generation(&self, launch: &Launch) -> Generation {
        let manifest = &self.record().manifest;
        let resolved = launch.resolve(manifest);
        let id = identity::derive(manifest, &resolved);
        Generation(Arc::new(Live { id, artifact: self.clone(), launch: resolved, home: launch.home.clone() }))
    }
}

impl Generation {
    /// The identity, derived from what was verified.
    pub fn id(&self) -> GenerationId {
        self.0.id
    }

    /// The artifact that this generation runs.
    pub fn artifact(&self) -> &Artifact {
        &self.0.artifact
    }

    /// How firmly the next spawn is tied to the hashed bytes, or why it would be refused.
    ///
    /// # Errors
    ///
    /// The refusal that a spawn would meet, if a file has changed.
    pub fn protection(&self) -> Result<Protection> {
        Ok(self.artifact().seal()?.protection)
    }

    /// Starts an executor, after checking that no file has changed since it was hashed.
    ///
    /// `configure` sets pipes, the process group and variables. What it adds is not part of the
    /// identity, and it can't override the generation's own variables.
    ///
    /// # Errors
    ///
    /// - A refusal such as [`Code::FileChanged`] or [`Code::FileBusy`], if a file has changed or is
    ///   being written. The generation works again once the artifact is restored.
    /// - [`Code::HomeUnsafe`] if the home is not private, and [`Code::Io`] if it can't be made.
    /// - [`Code::WrongPlatform`] for another platform's artifact.
    /// - [`Code::SpawnFailed`] if the kernel refuses to start it.
    pub fn spawn(&self, configure: impl FnOnce(&mut Command) -> &mut Command) -> Result<Child> {
        self.while_guarded(configure, |mut command| command.spawn())
    }

    /// [`spawn`](Self::spawn) for another runtime. `start` must start the command before it returns.
    /// The executable is guarded only that long, so a command that is kept refuses to start later.
    ///
    /// ```
    /// fn start(generation: &gateway_install::Generation) -> gateway_install::Result<tokio::process::Child> {
    ///     generation.spawn_with(|command| command, |command| tokio::process::Command::from(command).spawn())
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// Those of `spawn`. An error from `start` is [`Code::SpawnFailed`].
    pub fn spawn_with<T>(
        &self,
        configure: impl FnOnce(&mut Command) -> &mut Command,
        start: impl FnOnce(Command) -> io::Result<T>,
    ) -> Result<T> {
        self.while_guarded(configure, |mut command| {
            let permit = Permit::default();
            sys::refuse_once_expired(&mut command, permit.has_expired.clone());
            start(command)
        })
    }

    /// Hands `start` a command whose executable stays checked and guarded until `start` returns.
    fn while_guarded<T>(
        &self,
        configure: impl FnOnce(&mut Command) -> &mut Command,
        start: impl FnOnce(Command) -> io::Result<T>,
    ) -> Result<T> {
        let Live { id, artifact, launch, home } = &*self.0;
        platform::check_runs_here(&artifact.record().manifest.target)?;
        let home = home::prepare(home.as_deref(), artifact.path())?;
        let executable = artifact.executable();
        let seal = artifact.seal()?;
        let mut command = Command::new(&seal.program);
        command.arg0(&executable).args(&launch.args).env_remove(TOKEN_VARIABLE);
        configure(&mut command);
        command
            .envs(&launch.env)
            .env(&*launch.home_variable, home)
            .env(GENERATION_VARIABLE, id.to_string())
            .env(ARTIFACT_VARIABLE, artifact.path())
            .env("GATEWAY_SDK_SHA256", artifact.sha256().to_string())
            .env("GATEWAY_CAPABILITIES", artifact.capabilities().join(","));
        start(command).map_err(|error| {
            let (code, cause) = match error.kind() {
                io::ErrorKind::ExecutableFileBusy => (Code::FileBusy, "another process opened it for writing".into()),
                _ => (Code::SpawnFailed, error.to_string()),
            };
            Error::new(code, format!("{} was not started: {cause}", executable.display())).caused_by(error)
        })
    }
}

/// Lets a command start until it is dropped, which a panic does too.
#[derive(Default)]
struct Permit {
    has_expired: Arc<AtomicBool>,
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.has_expired.store(true, Ordering::SeqCst);
    }
}

/// Equal when both are leases on the same live generation.
impl PartialEq for Generation {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
