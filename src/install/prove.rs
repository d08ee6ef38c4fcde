//! Runs the probes and the operator's checks on a staged artifact, before anything is published.

use crate::{
    Code, Error, Expect, Result,
    base::{error::fail, input::MIB, progress::Progress},
    compile::Builder,
    outside::{process, process::Group},
    probe,
    probe::{Capability, Subject},
    project::pin::Check,
    store::{Cache, Staged, Writer},
    verifier::{
        Record,
        manifest::{LaunchSettings, Manifest},
    },
};
use std::{
    process::Stdio,
    time::{Duration, Instant},
};

const MAX_OUTPUT_BYTES: u64 = 16 * MIB;

pub(super) struct Prover<'a> {
    pub(super) writer: &'a Writer<'a>,
    /// For each start of an executable.
    pub(super) timeout: Duration,
    pub(super) progress: &'a dyn Progress,
}

impl Prover<'_> {
    /// `builder` runs the checks that are cargo tests.
    pub(super) fn prove(
        &self,
        staged: &Staged,
        record: &Record,
        launch: &LaunchSettings,
        checks: &[Check],
        builder: Option<&Builder>,
    ) -> Result<()> {
        let manifest = &record.manifest;
        let capabilities: Vec<Capability> =
            manifest.capabilities.iter().filter_map(|name| Capability::named(name)).collect();
        if capabilities.is_empty() && checks.is_empty() {
            return Ok(());
        }
        let subject = Subject { executable: staged.path().join(&manifest.executable), launch: launch.clone() };
        for capability in capabilities {
            self.probe(capability, &subject, manifest)?;
        }
        for (check, number) in checks.iter().zip(1..) {
            let name = match &check.capability {
                Some(capability) => format!("check {number} ({capability})"),
                None => format!("check {number}"),
            };
            self.progress.say(&format!("Running {name}"));
            let outcome = match (&check.cargo_test, builder) {
                (None, _) => self.run_command(staged, &subject, check),
                (Some(args), Some(builder)) => run_tests(builder, args, check.passes),
                (Some(_), None) => {
                    fail!(CapabilityUnprovable, "{name} runs cargo tests, and an adopted artifact has no source")
                }
            };
            outcome.map_err(|error| error.within(&name))?;
        }
        // They have run its code, so show that what is published is still what was hashed.
        let verified = staged.verify(Expect::new().manifest_sha256(record.sha256));
        verified.map_err(|error| error.within("a probe or a check changed the artifact"))
    }

    fn probe(&self, capability: Capability, subject: &Subject, manifest: &Manifest) -> Result<()> {
        self.progress.say(&format!("Probing {}", capability.name()));
        let transcripts =
            self.writer.cache(Cache::Logs)?.join(format!("{}@{:.12}", manifest.name, manifest.checksum()));
        let options = probe::Options {
            timeout: self.timeout,
            transcripts: Some(&transcripts),
            keeps_passing: false,
            control: false,
        };
        match probe::probe(capability, subject, self.writer.scratch()?.path(), &options) {
            Ok(_) => Ok(()),
            // What can't be probed has not shown the capability either.
            Err(error) if error.code() == Code::ProbeInconclusive => {
                let hint = error.hint().to_owned();
                Err(error.with_code(Code::CapabilityFailed).with_hint(hint))
            }
            Err(error) => Err(error),
        }
    }

    fn run_command(&self, staged: &Staged, subject: &Subject, check: &Check) -> Result<()> {
        let scratch = self.writer.scratch()?;
        let shown = check.run.join(" ");
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| scratch.path().join(name));
        let mut command = process::from_words(&check.run, staged.path(), &subject.executable)?;
        subject.isolate(&mut command, scratch.path())?;
        command.stdin(Stdio::null()).stdout(std::fs::File::create(&stdout)?).stderr(std::fs::File::create(&stderr)?);
        let group = Group::new(None)?;
        let mut child = process::spawn(group.adopt(&mut command))
            .map_err(|error| Error::new(Code::CheckFailed, error.to_string()))?;
        let deadline = Instant::now() + self.timeout;
        let status = loop {
            if fs_err::metadata(&stdout)?.len().max(fs_err::metadata(&stderr)?.len()) > MAX_OUTPUT_BYTES {
                fail!(CheckFailed, "`{shown}` wrote more than {MAX_OUTPUT_BYTES} bytes");
            }
            match child.try_wait()? {
                Some(status) => break status,
                None if Instant::now() > deadline => {
                    fail!(CheckFailed, "`{shown}` did not end in {:?}", self.timeout)
                }
                None => std::thread::sleep(Duration::from_millis(2)),
            }
        };
        if !status.success() {
            return Err(process::failure(Code::CheckFailed, &format!("`{shown}` ({status})"), &fs_err::read(stderr)?));
        }
        let output = fs_err::read(stdout)?;
        let expected = check.expect.as_deref().unwrap_or_default();
        if memchr::memmem::find(&output, expected.as_bytes()).is_none() {
            return Err(Error::mismatch(
                Code::CheckFailed,
                format!("the output of `{shown}`"),
                format!("{expected:?}"),
                format!("{:?}", process::tail(&output)),
            ));
        }
        Ok(())
    }
}

fn run_tests(builder: &Builder, args: &[String], expected: u32) -> Result<()> {
    let passed = builder.test(args)?;
    if passed != expected {
        let command = format!("cargo test {}", args.join(" "));
        return Err(Error::mismatch(Code::CheckFailed, command, format!("{expected} to pass"), passed));
    }
    Ok(())
}
