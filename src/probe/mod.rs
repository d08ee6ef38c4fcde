//! Drives an SDK's `app-server` against a mock provider, to see whether it has a capability.

mod compaction;
mod mock;
mod roles;
mod rpc;
mod stage;
mod transcript;

use crate::{
    Code, Error, Result,
    base::{error::fail, names::Name, wording::list},
    project::pin::Check,
    verifier::manifest::LaunchSettings,
};
use stage::Stage;
use std::{
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::Duration,
};

#[derive(Clone, Copy, PartialEq)]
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
pub(crate) struct Subject {
    pub(crate) executable: PathBuf,
    pub(crate) launch: LaunchSettings,
}

impl Subject {
    /// Gives a command homes of its own below `scratch`, and none of the caller's variables but PATH.
    pub(crate) fn isolate(&self, command: &mut Command, scratch: &Path) -> Result<()> {
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.envs(self.launch.env.iter().map(|(name, value)| (&**name, value)));
        for (variable, folder) in [("HOME", "user"), ("TMPDIR", "tmp"), (&self.launch.home_variable, stage::HOME)] {
            fs_err::create_dir_all(scratch.join(folder))?;
            command.env(variable, scratch.join(folder));
        }
        Ok(())
    }
}

pub(crate) struct Options<'a> {
    /// For each start of the executable.
    pub(crate) timeout: Duration,
    /// Where transcripts are kept. Without it, a failure makes a temporary directory.
    pub(crate) transcripts: Option<&'a Path>,
    pub(crate) keeps_passing: bool,
    /// Runs the same verdicts on a set-up that a stock SDK passes, to show that the probe can pass.
    pub(crate) control: bool,
}

/// Why a scenario did not pass.
enum Failure {
    /// The executable did something else.
    Differs(String),
    /// It never got as far as showing anything.
    Inconclusive(String),
    /// The probe itself could not work.
    Broken(Error),
}

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Broken(error.into())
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

/// Runs a capability's scenarios side by side, and gives their names.
pub(crate) fn probe(
    capability: Capability,
    subject: &Subject,
    scratch: &Path,
    options: &Options,
) -> Result<Vec<String>> {
    let scenarios = match capability {
        Capability::SelectedModelCompaction => compaction::scenarios(options.control),
        Capability::RoleContextLimits => roles::scenarios(options.control),
    };
    let stages: Vec<Stage> = (0..scenarios.len())
        .map(|index| Stage::new(subject, scratch.join(index.to_string()), options.timeout))
        .collect();
    let verdicts: Vec<Verdict> = thread::scope(|scope| {
        let running: Vec<_> =
            scenarios.iter().zip(&stages).map(|(scenario, stage)| scope.spawn(|| (scenario.run)(stage))).collect();
        running.into_iter().map(|thread| thread.join().expect("a scenario does not panic")).collect()
    });
    stage::end_stragglers(scratch);

    let keep = |index: usize| -> Result<PathBuf> {
        let directory = match options.transcripts {
            Some(directory) => directory.to_owned(),
            None => tempfile::Builder::new().prefix("gateway-probe-").tempdir()?.keep(),
        };
        fs_err::create_dir_all(&directory)?;
        let path = directory.join(format!("{}-{}.jsonl", capability.name(), index + 1));
        fs_err::write(&path, stages[index].transcript.text())?;
        Ok(path)
    };
    if options.keeps_passing {
        for index in 0..stages.len() {
            keep(index)?;
        }
    }
    // One scenario that shows a difference settles it, whatever became of the others.
    let failures = verdicts.into_iter().enumerate().filter_map(|(index, verdict)| Some((index, verdict.err()?)));
    let Some((index, failure)) = failures.min_by_key(|(_, failure)| !matches!(failure, Failure::Differs(_))) else {
        return Ok(scenarios.into_iter().map(|scenario| scenario.name).collect());
    };
    let (code, finding) = match failure {
        Failure::Differs(how) => (Code::CapabilityFailed, format!("was not shown: {how}")),
        Failure::Inconclusive(why) => (Code::ProbeInconclusive, format!("could not be probed: {why}")),
        Failure::Broken(error) => return Err(error),
    };
    let scenario = &scenarios[index].name;
    let transcript = keep(index)?;
    Err(Error::new(
        code,
        format!("{} {finding}\nScenario: {scenario}\nTranscript: {}", capability.name(), transcript.display()),
    ))
}
