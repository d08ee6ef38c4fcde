//! One artifact, run with one configuration.

mod config;
pub(crate) mod home;
mod identity;
mod launch;
mod registry;
pub(crate) mod versions;

pub use crate::base::digest::GenerationId;
pub use config::Config;
pub use launch::Launch;
pub use registry::Registry;

use super::{listing, manifest::MANIFEST, seal, seal::Seal};
use crate::{
    Artifact, Code, Error, Protection, Result,
    base::{platform, supervisor::Supervisor, sys, variables::TOKEN_VARIABLE},
};
use home::Setting;
use launch::Resolved;
use std::{
    ffi::OsString,
    io,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};
use versions::Versions;

/// A lease on a verified artifact with one configuration. Clones share it, and the generation
/// retires with the last of them. A running executor keeps its files from `gc` by itself.
#[derive(Clone, Debug)]
pub struct Generation {
    /// Each lease has its own, so it hashes as deeply as its own request asked.
    artifact: Artifact,
    live: Arc<Live>,
    setting: Setting,
}

#[derive(Debug)]
struct Live {
    id: GenerationId,
    launch: Resolved,
}

impl Artifact {
    /// A generation of this artifact alone. A [`Registry`] shares them between requests.
    pub fn generation(&self, launch: &Launch) -> Generation {
        let manifest = &self.record().manifest;
        let resolved = launch.resolve(manifest);
        let id = identity::derive(manifest, &resolved);
        Generation {
            artifact: self.clone(),
            live: Arc::new(Live { id, launch: resolved }),
            setting: launch.setting.clone(),
        }
    }
}

impl Generation {
    /// The identity, derived from what was verified.
    pub fn id(&self) -> GenerationId {
        self.live.id
    }

    /// The artifact that this generation runs.
    pub fn artifact(&self) -> &Artifact {
        &self.artifact
    }

    /// The folder in which its executors keep their configuration and chats. The first spawn makes it.
    ///
    /// # Errors
    ///
    /// [`Code::Usage`] if the launch names none and the user has no home directory, and [`Code::Io`].
    pub fn home(&self) -> Result<PathBuf> {
        self.setting.locate(self.artifact.path())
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
    /// - [`Code::Revoked`] if its release has been revoked meanwhile.
    /// - [`Code::HomeUnsafe`] if the home is not private, and [`Code::Io`] if it can't be made.
    /// - [`Code::HomeTooNew`] if a much newer version has run on the home.
    /// - [`Code::WrongPlatform`] for another platform's artifact.
    /// - [`Code::SpawnFailed`] if the kernel refuses to start it.
    pub fn spawn(&self, configure: impl FnOnce(&mut Command) -> &mut Command) -> Result<Child> {
        self.while_guarded(&*self.seal()?, self.args(), configure, |mut command, versions| {
            versions.note();
            command.spawn()
        })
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
        self.with_permit(&*self.seal()?, configure, start)
    }

    /// [`spawn_with`](Self::spawn_with) for an event loop: it never hashes, and never waits for a thread that does.
    ///
    /// `None` means that it would have had to. Call [`protection`](Self::protection) on another thread, and try again.
    ///
    /// # Errors
    ///
    /// Those of `spawn_with`.
    pub fn try_spawn_with<T>(
        &self,
        configure: impl FnOnce(&mut Command) -> &mut Command,
        start: impl FnOnce(Command) -> io::Result<T>,
    ) -> Result<Option<T>> {
        platform::check_runs_here(&self.artifact.record().manifest.target)?;
        self.artifact.standing_seal()?.map(|seal| self.with_permit(&seal, configure, start)).transpose()
    }

    fn seal(&self) -> Result<Arc<Seal>> {
        platform::check_runs_here(&self.artifact.record().manifest.target)?;
        self.artifact.seal()
    }

    fn with_permit<T>(
        &self,
        seal: &Seal,
        configure: impl FnOnce(&mut Command) -> &mut Command,
        start: impl FnOnce(Command) -> io::Result<T>,
    ) -> Result<T> {
        self.while_guarded(seal, self.args(), configure, |mut command, versions| {
            versions.note();
            let permit = Permit::default();
            sys::refuse_once_expired(&mut command, permit.has_expired.clone());
            start(command)
        })
    }

    pub(crate) fn args(&self) -> &[OsString] {
        &self.live.launch.args
    }

    /// Starts an executor in a supervisor's care. `args` stand in place of the generation's.
    ///
    /// The caller [notes](Versions::note) its version, once it is known to run.
    pub(crate) fn spawn_supervised(
        &self,
        supervisor: &Supervisor,
        args: &[OsString],
        configure: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Result<(Child, Versions)> {
        let seal = self.seal()?;
        self.while_guarded(&seal, args, configure, |mut command, versions| {
            self.start_directly(supervisor.adopt(&mut command), &seal)?;
            let child = command.spawn()?;
            supervisor.watch(&child);
            Ok((child, versions))
        })
    }

    fn start_directly(&self, command: &mut Command, seal: &Seal) -> io::Result<()> {
        sys::start_directly(command, &self.setting.variables, self.artifact.executable().as_os_str(), seal.descriptor())
    }

    /// Becomes the executor. `announce` is called at the last moment.
    #[cfg(feature = "cli")]
    pub(crate) fn become_executor(
        &self,
        announce: impl FnOnce() -> io::Result<()>,
    ) -> Result<std::convert::Infallible> {
        let seal = self.seal()?;
        let start = |mut command: Command, versions: Versions| {
            // No host stays behind to hold the artifact.
            self.pass_hold(&mut command)?;
            self.start_directly(&mut command, &seal)?;
            versions.note();
            announce()?;
            Err(command.exec())
        };
        self.while_guarded(&seal, self.args(), |command| command, start)
    }

    /// Has the executor inherit a hold. It is on the manifest, because a directory's descriptor would be a
    /// way out of a sandbox.
    fn pass_hold(&self, command: &mut Command) -> Result<()> {
        let (manifest, _) = listing::open_regular(&self.artifact.path().join(MANIFEST), MANIFEST)?;
        // `status` locks it for a moment. Whoever locks it for longer keeps `gc` away too.
        for _ in 0..20 {
            if manifest.try_lock_shared().is_ok() {
                sys::keep_across_exec(command, seal::out_of_the_way(manifest));
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        Ok(())
    }

    /// Hands `start` a command whose executable stays checked and guarded until `start` returns.
    fn while_guarded<T>(
        &self,
        seal: &Seal,
        args: &[OsString],
        configure: impl FnOnce(&mut Command) -> &mut Command,
        start: impl FnOnce(Command, Versions) -> io::Result<T>,
    ) -> Result<T> {
        let Live { id, launch } = &*self.live;
        let artifact = &self.artifact;
        let home = self.setting.prepare(artifact.path())?;
        let versions = Versions::read(&home, &artifact.record().manifest)?;
        if !self.setting.allows_downgrade {
            versions.check()?;
        }
        let executable = artifact.executable();
        let mut command = Command::new(&seal.program);
        self.setting.variables.pass_to(&mut command);
        command.arg0(&executable).args(args).env_remove(TOKEN_VARIABLE);
        configure(&mut command);
        // The kernel knows who runs a binary. A script's interpreter may close it, and leave no trace in the store.
        if seal.protection == Protection::Path {
            self.pass_hold(&mut command)?;
        }
        launch.set_variables(&mut command, *id, &artifact.candidate, &home);
        start(command, versions).map_err(|error| {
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
        Arc::ptr_eq(&self.live, &other.live)
    }
}
