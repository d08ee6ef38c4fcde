//! Runs a capability's scenarios inside the sandbox, where the mock is one of its own loopback servers.
//!
//! The driver is this program, started with [`ARGUMENT`] and its task.

use super::{Bench, Capability, Subject, Verdict, compaction, roles, stage::Stage};
use crate::{
    Code, Result,
    base::input::{self, MIB},
    outside::process,
};
use serde::{Deserialize, Serialize};
use std::{
    env, io,
    path::PathBuf,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

pub(crate) const ARGUMENT: &str = "--drive-probe";
/// Launch variables can be secrets, which a command line would show to everyone.
const TASK_VARIABLE: &str = "GATEWAY_PROBE_TASK";
const MAX_REPORT_BYTES: u64 = 256 * MIB;

#[derive(Serialize, Deserialize)]
pub(super) struct Task {
    pub(super) capability: Capability,
    pub(super) control: bool,
    pub(super) subject: Subject,
    pub(super) scratch: PathBuf,
    pub(super) timeout: Duration,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Outcome {
    pub(super) scenario: String,
    pub(super) verdict: Verdict,
    pub(super) transcript: String,
}

pub(super) fn run_confined(task: &Task, bench: &Bench) -> Result<Vec<Outcome>> {
    let mut driver = Command::new(env::current_exe()?);
    driver.arg(ARGUMENT).env(TASK_VARIABLE, serde_json::to_string(task).map_err(io::Error::from)?);
    let (output, writer) = io::pipe()?;
    let running =
        bench.sandbox.spawn(&driver, &bench.reach(&task.scratch), writer.try_clone()?.into(), Stdio::from(writer))?;
    let report = input::read_limited(output, MAX_REPORT_BYTES, "the probe's report")?;
    drop(running);
    serde_json::from_slice(&report).map_err(|_| process::failure(Code::ProbeInconclusive, "the probe", &report))
}

/// Runs the scenarios side by side, and gives the report.
pub(crate) fn run() -> io::Result<String> {
    let task: Task = serde_json::from_str(&env::var(TASK_VARIABLE).map_err(io::Error::other)?)?;
    let scenarios = match task.capability {
        Capability::SelectedModelCompaction => compaction::scenarios(task.control),
        Capability::RoleContextLimits => roles::scenarios(task.control),
    };
    let outcomes: io::Result<Vec<Outcome>> = thread::scope(|scope| {
        let mut running = Vec::new();
        for (index, scenario) in scenarios.iter().enumerate() {
            let stage = Stage::new(&task.subject, task.scratch.join(index.to_string()), task.timeout);
            let play = move || Outcome {
                scenario: scenario.name.clone(),
                verdict: (scenario.run)(&stage),
                transcript: stage.transcript.text(),
            };
            running.push(thread::Builder::new().spawn_scoped(scope, play)?);
        }
        Ok(running.into_iter().map(|thread| thread.join().expect("a scenario does not panic")).collect())
    });
    Ok(serde_json::to_string(&outcomes?)?)
}
