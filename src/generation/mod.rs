//! One artifact, run with one configuration.

mod config;
pub(crate) mod home;
mod identity;
mod launch;
mod registry;

pub use crate::digest::GenerationId;
pub use config::Config;
pub use launch::Launch;
pub use registry::Registry;

use crate::{Artifact, Code, Error, Protection, Result, platform};
use launch::Resolved;
use std::{
    io,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command},
    sync::Arc,
};

pub(crate) const GENERATION_VARIABLE: &str = "GATEWAY_GENERATION";
pub(crate) const ARTIFACT_VARIABLE: &str = "GATEWAY_ARTIFACT";
/// The bearer token for bundle downloads. No child needs it.
pub(crate) const TOKEN_VARIABLE: &str = "GATEWAY_TOKEN";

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
    pub fn protection(&self) -> Result<Protection> {
        Ok(self.artifact().seal()?.protection)
    }

    /// Starts an executor, after checking that no file has changed since it was hashed.
    ///
    /// `configure` sets pipes, the process group and variables. What it adds is not part of the
    /// identity, and it can't override the generation's own variables.
    pub fn spawn(&self, configure: impl FnOnce(&mut Command) -> &mut Command) -> Result<Child> {
        self.spawn_with(configure, |mut command| command.spawn())
    }

    /// [`spawn`](Self::spawn) for another runtime. `start` must start the command before it returns:
    /// the command names a descriptor that is guarded only that long.
    ///
    /// ```no_run
    /// # fn host(generation: gateway_install::Generation) -> gateway_install::Result<()> {
    /// let child = generation.spawn_with(|command| command, |command| tokio::process::Command::from(command).spawn())?;
    /// # Ok(()) }
    /// ```
    pub fn spawn_with<T>(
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
            let code =
                if error.kind() == io::ErrorKind::ExecutableFileBusy { Code::FileBusy } else { Code::SpawnFailed };
            let cause =
                if code == Code::FileBusy { "another process opened it for writing".into() } else { error.to_string() };
            Error::new(code, format!("{} was not started: {cause}", executable.display()))
        })
    }
}

/// Equal when both are leases on the same live generation.
impl PartialEq for Generation {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
