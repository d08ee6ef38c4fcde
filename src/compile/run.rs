//! Runs cargo's long commands: progress to the terminal, everything else to a log.

use super::{
    Workshop, commands,
    failure::{self, Failure},
    units,
    units::Units,
};
use crate::{
    Code, Result,
    base::{input::MIB, progress::Progress},
    outside::sandbox::{
        Reach,
        watch::{Report, Watch},
    },
    store::Cache,
};
use cargo_metadata::Message;
use std::{
    collections::{BTreeSet, HashMap},
    io::{self, BufRead, BufReader, Read, Write},
    path::PathBuf,
    process::Command,
};

/// A longer line is taken in parts.
const MAX_LINE_BYTES: u64 = 16 * MIB;

/// What the runs of `cargo build` in one build did.
#[derive(Default)]
pub(super) struct Work {
    pub(super) executables: HashMap<String, PathBuf>,
    /// What cargo finished, or found finished.
    pub(super) units: Units,
    pub(super) compiled: BTreeSet<String>,
    pub(super) with_build_script: BTreeSet<String>,
    /// The digests that cargo was given in variables.
    pub(super) digests: Vec<crate::Sha256>,
    /// One for each run, which is `None` where that could not be traced.
    pub(super) reports: Vec<Option<Report>>,
}

impl Work {
    fn note(&mut self, message: Message, progress: &dyn Progress) {
        match message {
            Message::CompilerArtifact(artifact) => {
                for file in &artifact.filenames {
                    self.units.add(&artifact.package_id.repr, file.as_ref());
                }
                let name = artifact.target.name.clone();
                if !artifact.fresh && !artifact.target.is_custom_build() {
                    self.compiled.insert(name.clone());
                    progress.activity(&format!("{} crates compiled, lately {name}", self.compiled.len()));
                }
                if artifact.target.is_bin()
                    && let Some(path) = artifact.executable
                {
                    self.executables.insert(name, path.into());
                }
            }
            Message::BuildScriptExecuted(script) => {
                self.units.add(&script.package_id.repr, script.out_dir.as_ref());
                self.with_build_script.extend(units::package_named(&script.package_id.repr));
            }
            _ => {}
        }
    }
}

/// What becomes of a line of cargo's output.
#[derive(PartialEq)]
enum Line {
    Consumed,
    ForTheLog,
}

/// What it finishes is added to `work`, also if it fails.
pub(super) fn compile(shop: &Workshop, command: &Command, reach: &Reach, watch: Watch, work: &mut Work) -> Result<()> {
    let (failure, report) = run_logged(shop, command, reach, Some(watch), "build", |line| {
        let Ok(message) = serde_json::from_slice(line) else { return Line::ForTheLog };
        work.note(message, shop.request.fetcher.progress);
        Line::Consumed
    })?;
    work.reports.push(report);
    failure.map_or(Ok(()), |failure| Err(failure::explain(shop, failure, Code::BuildFailed)))
}

/// How many tests passed. It fails if any did not.
pub(super) fn test(shop: &Workshop, mut command: Command, args: &[String]) -> Result<u32> {
    let mut reach = commands::reach_for_compiling(shop);
    if let Some((program, target)) = shop.request.runner.first().zip(shop.request.target) {
        command.arg("--config").arg(format!(
            "target.{:?}.runner={}",
            target.as_str(),
            toml::Value::from(shop.request.runner.to_vec())
        ));
        reach.read.extend(shop.request.sandbox.installation_of(program.as_ref()));
    }
    command.args(args);
    let mut passed = 0;
    let (failure, _) = run_logged(shop, &command, &reach, None, "test", |line| {
        let summary = line.strip_prefix(b"test result: ok. ");
        passed +=
            summary.and_then(|rest| str::from_utf8(rest).ok()?.split(' ').next()?.parse::<u32>().ok()).unwrap_or(0);
        Line::ForTheLog
    })?;
    match failure {
        Some(failure) => Err(failure::explain(shop, failure, Code::CheckFailed)),
        None => Ok(passed),
    }
}

fn run_logged(
    shop: &Workshop,
    command: &Command,
    reach: &Reach,
    watch: Option<Watch>,
    what: &str,
    mut consume: impl FnMut(&[u8]) -> Line,
) -> Result<(Option<Failure>, Option<Report>)> {
    let pin = shop.request.pin;
    let fetcher = shop.request.fetcher;
    let log_path =
        fetcher.writer.cache(Cache::Logs)?.join(format!("{}@{}-{what}.log", pin.name, pin.label().as_file_name()));
    let mut log = fs_err::File::create(&log_path)?;
    fetcher.progress.activity("compiling");
    // The sandbox gets a pipe, and never a file of the store.
    let (output, writer) = io::pipe()?;
    let mut running =
        shop.request.sandbox.spawn_watched(command, reach, watch, writer.try_clone()?.into(), writer.into())?;
    let report = running.collect_report()?;
    let mut output = BufReader::new(output);
    let mut line = Vec::new();
    while (&mut output).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
        if consume(&line) == Line::ForTheLog {
            log.write_all(&line)?;
        }
        line.clear();
    }
    let status = running.warden.wait()?;
    Ok(((!status.success()).then(|| Failure { what: what.into(), status, log_path }), report.join().ok().flatten()))
}
