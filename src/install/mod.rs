//! The pipelines that end in a current artifact: a build, `adopt`, a bundle and `update`.

pub(crate) mod adopt;
mod assemble;
pub(crate) mod build;
pub(crate) mod bundle;
mod chain;
pub(crate) mod connection;
mod from_repository;
mod gather;
mod ingredients;
mod prebuilt;
mod prove;
pub(crate) mod rebuild;
mod sbom;
mod transfer;
pub(crate) mod update;

use crate::{
    Result, Store,
    base::progress::Progress,
    outside::sandbox::{Grants, Private, Sandbox},
    project::Project,
    source::fetch::Fetcher,
    store::{Chooser, Gate, Sound, Writer, journal::Journal},
    verifier::{Record, manifest::SandboxRecord},
};
use std::{path::PathBuf, time::Duration};

/// The options that every command takes. Each pipeline hands its stages what they use of them.
pub(crate) struct Context<'a> {
    pub(crate) store: Store,
    pub(crate) offline: bool,
    pub(crate) no_sandbox: bool,
    pub(crate) jobs: Option<u32>,
    pub(crate) probe_timeout: Duration,
    pub(crate) gate: Gate,
    pub(crate) progress: &'a dyn Progress,
}

impl<'a> Context<'a> {
    /// Makes the store if need be.
    pub(crate) fn writer(&self) -> Result<Writer<'a>> {
        Writer::open(&self.store, self.progress)
    }

    /// `source` is what the journal says of its changes.
    pub(crate) fn chooser(&self, writer: &'a Writer, source: impl Into<String>) -> Chooser<'a> {
        Chooser { writer, journal: Journal::new(writer, source), gate: self.gate }
    }

    pub(crate) fn fetcher(&self, writer: &'a Writer, project: &'a Project) -> Fetcher<'a> {
        Fetcher { writer, base: project.root(), offline: self.offline, progress: self.progress }
    }

    pub(crate) fn sandbox(&self, project: &Project, grants: &Grants) -> Result<Sandbox> {
        if self.no_sandbox {
            return Ok(Sandbox::off());
        }
        let folders = [self.store.path(), project.root(), ".".as_ref()];
        Sandbox::find(&Private::with(folders.map(PathBuf::from)), grants)
    }

    fn prover(&self, writer: &'a Writer, sandbox: &'a Sandbox, runner: &'a [String]) -> prove::Prover<'a> {
        prove::Prover { writer, sandbox, runner, timeout: self.probe_timeout, progress: self.progress }
    }
}

pub(crate) struct Installed {
    pub(crate) record: Record,
    pub(crate) directory: PathBuf,
    /// The packages that cargo compiled. `None` if nothing was built.
    pub(crate) compiled: Option<Vec<String>>,
    /// The repository's release that it came as.
    pub(crate) release: Option<u64>,
}

impl Installed {
    /// An artifact that was not built in this run.
    fn of(artifact: &Sound) -> Self {
        Self {
            record: Record::clone(&artifact.record),
            directory: artifact.directory.clone(),
            compiled: None,
            release: None,
        }
    }
}

fn sandbox_record(sandbox: &Sandbox, Grants { network, read }: &Grants) -> SandboxRecord {
    SandboxRecord { used: sandbox.is_on(), network: *network, read: read.clone() }
}
