//! Drives an SDK's `app-server` against a mock provider, to see whether it has a capability.

pub(crate) mod check;
mod compaction;
pub(crate) mod driver;
mod findings;
mod mock;
mod pipes;
mod roles;
mod rpc;
mod stage;
mod transcript;

pub(crate) use findings::Findings;

use crate::{
    Code, Error, Result,
    base::{error::fail, names::Name, platform, wording::list},
    outside::sandbox::{Reach, Sandbox},
    project::pin::Check,
    verifier::manifest::LaunchSettings,
};
use serde::{Deserialize, Serialize};
use stage::Stage;
use std::{
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Capability {
    SelectedModelCompaction,
    RoleContextLimits,
}

impl Capability {
    const ALL: [Self; 2] = [Self::SelectedModelCompaction, Self::RoleContextLimits];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::SelectedModelCompaction => "selected-model-compaction",
            Self::RoleContextLimits => "role-context-limits",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|capability| capability.name() == name)
    }

    pub(crate) fn names() -> String {
        list(Self::ALL.map(Self::name))
    }
}

/// Refuses a capability that has neither a probe nor a check.
pub(crate) fn check_provable<'a>(capabilities: impl IntoIterator<Item = &'a Name>, checks: &[Check]) -> Result<()> {
    let has_check = |name: &Name| checks.iter().any(|check| check.capability.as_ref() == Some(name));
    match capabilities.into_iter().find(|name| Capability::named(name).is_none() && !has_check(name)) {
        Some(name) => {
            fail!(CapabilityUnprovable, "nothing can prove {name}; the built-in probes are {}", Capability::names())
        }
        None => Ok(()),
    }
}

/// The executable to probe, and how it is started.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Subject {
    pub(crate) executable: PathBuf,
    pub(crate) launch: LaunchSettings,
    /// The command that runs another platform's executable. Without one, it runs by itself.
    pub(crate) runner: Vec<String>,
}

impl Subject {
    fn command_for(&self, program: &Path) -> Command {
        let Some((runner, args)) = self.runner.split_first() else { return Command::new(program) };
        let mut command = Command::new(runner);
        command.args(args).arg(program);
        command
    }

    /// What the runner needs to read.
    pub(crate) fn runner_files(&self, sandbox: &Sandbox) -> Result<Vec<PathBuf>> {
        let Some(runner) = self.runner.first() else { return Ok(Vec::new()) };
        let missing = |_| Error::new(Code::ToolMissing, format!("the runner {runner} is not on PATH"));
        Ok(sandbox.installation_of(&which::which(runner).map_err(missing)?))
    }

    /// Gives a command the launch variables, and homes of its own below `scratch`.
    fn isolate(&self, command: &mut Command, scratch: &Path) -> Result<()> {
        command.envs(self.launch.env.iter().map(|(name, value)| (name.as_str(), value)));
        for (variable, folder) in [("HOME", "user"), ("TMPDIR", "tmp"), (&self.launch.home_variable, stage::HOME)] {
            fs_err::create_dir_all(scratch.join(folder))?;
            command.env(variable, scratch.join(folder));
        }
        Ok(())
    }
}

/// Where an executable is tried.
pub(crate) struct Bench<'a> {
    pub(crate) sandbox: &'a Sandbox,
    /// The executable and its companions.
    pub(crate) readable: Vec<PathBuf>,
    /// For each start of the executable.
    pub(crate) timeout: Duration,
}

impl Bench<'_> {
    fn reach(&self, scratch: &Path) -> Reach {
        Reach { read: self.readable.clone(), write: vec![scratch.to_owned()], moved: None }
    }
}

pub(crate) struct Options<'a> {
    /// Where transcripts are kept. Without it, a failure makes a temporary directory.
    pub(crate) transcripts: Option<&'a Path>,
    pub(crate) keeps_all_transcripts: bool,
    /// Runs the same verdicts on a set-up that a stock SDK passes, to show that the probe can pass.
    pub(crate) control: bool,
}

impl Options<'_> {
    fn keep_transcript(&self, capability: Capability, scenario: usize, text: &str) -> Result<PathBuf> {
        let directory = match self.transcripts {
            Some(directory) => directory.to_owned(),
            None => tempfile::Builder::new().prefix("gateway-probe-").tempdir()?.keep(),
        };
        fs_err::create_dir_all(&directory)?;
        let path = directory.join(format!("{}-{}.jsonl", capability.name(), scenario + 1));
        fs_err::write(&path, text)?;
        Ok(path)
    }
}

/// Why a scenario did not pass.
#[derive(Serialize, Deserialize)]
enum Failure {
    /// The executable did something else.
    Differs(String),
    /// It never got as far as showing anything.
    Inconclusive(String),
    /// The probe itself could not work.
    Broken { cause: String, is_disk_full: bool },
}

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error = error.into();
        Self::Broken { cause: error.to_string(), is_disk_full: error.code() == Code::DiskFull }
    }
}

type Verdict<T = ()> = Result<T, Failure>;

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(Failure::Differs(otherwise())) }
}

struct Scenario {
    name: String,
    run: Box<dyn Fn(&Stage) -> Verdict + Sync>,
}

/// Runs a capability's scenarios in `scratch`, and gives their names.
pub(crate) fn probe(
    capability: Capability,
    subject: &Subject,
    bench: &Bench,
    scratch: &Path,
    options: &Options,
) -> Result<Vec<String>> {
    let task = driver::Task {
        capability,
        control: options.control,
        subject: subject.clone(),
        scratch: scratch.into(),
        timeout: bench.timeout,
    };
    let outcomes = driver::run_confined(&task, bench)?;
    let keep = |index: usize| options.keep_transcript(capability, index, &outcomes[index].transcript);
    if options.keeps_all_transcripts {
        for index in 0..outcomes.len() {
            keep(index)?;
        }
    }
    // One scenario that shows a difference settles it, whatever became of the others.
    let mut failures =
        outcomes.iter().enumerate().filter_map(|(index, outcome)| Some((index, outcome.verdict.as_ref().err()?)));
    let difference = failures.clone().find(|(_, failure)| matches!(failure, Failure::Differs(_)));
    let Some((index, failure)) = difference.or_else(|| failures.next()) else {
        return Ok(outcomes.into_iter().map(|outcome| outcome.scenario).collect());
    };
    let (code, finding) = match failure {
        Failure::Differs(how) => (Code::CapabilityFailed, format!("was not shown: {how}")),
        Failure::Inconclusive(why) => (Code::ProbeInconclusive, format!("could not be probed: {why}")),
        Failure::Broken { cause, is_disk_full } => {
            return Err(Error::new(if *is_disk_full { Code::DiskFull } else { Code::Io }, cause));
        }
    };
    let scenario = &outcomes[index].scenario;
    let transcript = keep(index)?;
    Err(Error::new(
        code,
        format!("{} {finding}\nScenario: {scenario}\nTranscript: {}", capability.name(), transcript.display()),
    ))
}

/// Refuses to go on where something must be shown of an executable that can't be run.
pub(crate) fn check_runnable(target: &str, runner: &[String]) -> Result<()> {
    if !platform::runs_here(target) && runner.is_empty() {
        fail!(RunnerMissing, "this machine can't run an executable for {target}, so nothing can be shown of it");
    }
    Ok(())
}
