//! Runs the probes and the operator's checks on a staged artifact, before anything is published.

use crate::{
    Code, Error, Expect, Result,
    base::{error::fail, files, progress::Progress},
    compile::Built,
    outside::sandbox::Sandbox,
    probe::{self, Bench, Capability, Findings, Subject},
    project::pin::Check,
    store::{Cache, Staged, Writer, startable},
    verifier::{Record, manifest::LaunchSettings},
};
use std::{path::Path, time::Duration};

pub(super) struct Prover<'a> {
    pub(super) writer: &'a Writer<'a>,
    pub(super) sandbox: &'a Sandbox,
    pub(super) runner: &'a [String],
    /// For each start of an executable.
    pub(super) timeout: Duration,
    pub(super) progress: &'a dyn Progress,
}

impl Prover<'_> {
    /// `built` runs the checks that are cargo tests.
    pub(super) fn prove(
        &self,
        staged: &Staged,
        record: &Record,
        launch: &LaunchSettings,
        checks: &[Check],
        built: Option<&Built>,
    ) -> Result<()> {
        let manifest = &record.manifest;
        if manifest.capabilities.is_empty() && checks.is_empty() {
            return Ok(());
        }
        // This names the cause better than a probe could.
        if self.runner.is_empty() {
            probe::check_runnable(&manifest.target, self.runner)?;
            startable::check(staged.path(), manifest)?;
        }
        let subject = Subject {
            executable: staged.path().join(&manifest.executable),
            launch: launch.clone(),
            runner: self.runner.to_vec(),
        };
        let readable = [vec![staged.path().to_owned()], subject.runner_files(self.sandbox)?].concat();
        let bench = Bench { sandbox: self.sandbox, readable, timeout: self.timeout };
        let evidence = self.writer.cache(Cache::Logs)?.join(format!("{}@{:.12}", manifest.name, manifest.checksum()));
        let mut findings = Findings::default();
        for capability in manifest.capabilities.iter().filter_map(|name| Capability::named(name)) {
            findings.add(capability.name(), self.probe(capability, &subject, &bench, &evidence))?;
        }
        for (check, number) in checks.iter().zip(1..) {
            let name = match &check.capability {
                Some(capability) => format!("check {number} ({capability})"),
                None => format!("check {number}"),
            };
            self.progress.say(&format!("Running {name}"));
            let outcome = match (&check.cargo_test, built) {
                (None, _) => probe::check::run(check, staged.path(), &subject, &bench, self.writer.scratch()?.path()),
                (Some(args), Some(built)) => run_tests(built, args, check.passes),
                (Some(_), None) => {
                    fail!(CapabilityUnprovable, "{name} runs cargo tests, and an adopted artifact has no source")
                }
            };
            findings.add(&name, outcome.map_err(|error| error.within(&name)))?;
        }
        if findings.has_failures() {
            return findings.finish(&keep_for_study(staged, &evidence)?.join(&manifest.executable));
        }
        // They have run its code, perhaps unconfined, so show that what is published is still what was hashed.
        let verified = staged.verify(Expect::new().manifest_sha256(record.sha256));
        verified.map_err(|error| error.within("a probe or a check changed the artifact"))
    }

    fn probe(&self, capability: Capability, subject: &Subject, bench: &Bench, transcripts: &Path) -> Result<()> {
        self.progress.say(&format!("Probing {}", capability.name()));
        let options = probe::Options { transcripts: Some(transcripts), keeps_all_transcripts: false, control: false };
        match probe::probe(capability, subject, bench, self.writer.scratch()?.path(), &options) {
            Ok(_) => Ok(()),
            // What can't be probed has not shown the capability either.
            Err(error) if error.code() == Code::ProbeInconclusive => {
                let hint = error.hint().to_owned();
                Err(error.with_code(Code::CapabilityFailed).with_hint(hint))
            }
            Err(error) => Err(error),
        }
    }
}

/// Keeps the files until the next `gc`. Without their manifest, nothing takes them for a proven artifact.
fn keep_for_study(staged: &Staged, evidence: &Path) -> Result<std::path::PathBuf> {
    let kept = evidence.join("failed");
    files::remove_tree(&staged.path().join(crate::verifier::manifest::MANIFEST))?;
    files::remove_tree(&kept)?;
    fs_err::create_dir_all(evidence)?;
    fs_err::rename(staged.path(), &kept)?;
    Ok(kept)
}

fn run_tests(built: &Built, args: &[String], expected: u32) -> Result<()> {
    let passed = built.test(args)?;
    if passed != expected {
        let command = format!("cargo test {}", args.join(" "));
        return Err(Error::mismatch(Code::CheckFailed, command, format!("{expected} to pass"), passed));
    }
    Ok(())
}
