//! Runs the probes and the operator's checks on a staged artifact, before anything is published.

use super::{
    Site,
    build::Builder,
    pin::{Check, LaunchTable},
};
use crate::{
    Code, Error, Expect, Result,
    admin::{Cache, Staged},
    error::fail,
    probe::{self, Capability},
    process::{self, Group},
    text::MIB,
    verify::Record,
};
use std::{
    process::Stdio,
    time::{Duration, Instant},
};

const MAX_OUTPUT_BYTES: u64 = 16 * MIB;

pub(super) fn prove(
    site: &Site,
    staged: &Staged,
    record: &Record,
    launch: &LaunchTable,
    checks: &[Check],
    builder: Option<&Builder>,
) -> Result<()> {
    let manifest = &record.manifest;
    let capabilities: Vec<Capability> =
        manifest.capabilities.iter().filter_map(|name| Capability::named(name)).collect();
    if capabilities.is_empty() && checks.is_empty() {
        return Ok(());
    }
    let subject = launch.subject(staged.path().join(&manifest.executable));
    for capability in capabilities {
        site.context.progress.say(&format!("Probing {}", capability.name()));
        let transcripts = site.admin.cache(Cache::Logs)?.join(format!("{}@{:.12}", manifest.name, manifest.checksum()));
        let options = probe::Options {
            timeout: site.context.probe_timeout,
            transcripts: Some(&transcripts),
            keeps_passing: false,
            control: false,
        };
        probe::probe(capability, &subject, site.admin.scratch()?.path(), &options).map_err(|error| {
            match error.code() {
                // What can't be probed has not shown the capability either.
                Code::ProbeInconclusive => {
                    Error::new(Code::CapabilityFailed, error.to_string()).with_hint(error.hint())
                }
                _ => error,
            }
        })?;
    }
    for (check, number) in checks.iter().zip(1..) {
        let name = check
            .capability
            .as_ref()
            .map_or_else(|| format!("check {number}"), |capability| format!("check {number} ({capability})"));
        site.context.progress.say(&format!("Running {name}"));
        let outcome = match (&check.cargo_test, builder) {
            (None, _) => run_command(site, staged, &subject, check),
            (Some(args), Some(builder)) => builder.test(args).and_then(|passed| match passed == check.passes {
                true => Ok(()),
                false => Err(Error::mismatch(
                    Code::CheckFailed,
                    format!("cargo test {}", args.join(" ")),
                    format!("{} to pass", check.passes),
                    passed,
                )),
            }),
            (Some(_), None) => {
                fail!(CapabilityUnprovable, "{name} runs cargo tests, and an adopted artifact has no source")
            }
        };
        outcome.map_err(|error| error.within(&name))?;
    }
    // They have run its code, so show that what is published is still what was hashed.
    staged
        .verify(Expect::new().manifest_sha256(record.sha256))
        .map_err(|error| error.within("a probe or a check changed the artifact"))
}

fn run_command(site: &Site, staged: &Staged, subject: &probe::Subject, check: &Check) -> Result<()> {
    let (scratch, shown) = (site.admin.scratch()?, check.run.join(" "));
    let [stdout, stderr] = ["stdout", "stderr"].map(|name| scratch.path().join(name));
    let mut command = process::from_words(&check.run, staged.path(), &subject.executable)?;
    subject.isolate(&mut command, scratch.path())?;
    command.stdin(Stdio::null()).stdout(std::fs::File::create(&stdout)?).stderr(std::fs::File::create(&stderr)?);
    let group = Group::new(None)?;
    let mut child =
        process::spawn(group.adopt(&mut command)).map_err(|error| Error::new(Code::CheckFailed, error.to_string()))?;
    let deadline = Instant::now() + site.context.probe_timeout;
    let status = loop {
        if fs_err::metadata(&stdout)?.len().max(fs_err::metadata(&stderr)?.len()) > MAX_OUTPUT_BYTES {
            fail!(CheckFailed, "`{shown}` wrote more than {MAX_OUTPUT_BYTES} bytes");
        }
        match child.try_wait()? {
            Some(status) => break status,
            None if Instant::now() > deadline => {
                fail!(CheckFailed, "`{shown}` did not end in {:?}", site.context.probe_timeout)
            }
            None => std::thread::sleep(Duration::from_millis(2)),
        }
    };
    if !status.success() {
        return Err(process::failure(Code::CheckFailed, &format!("`{shown}` ({status})"), &fs_err::read(stderr)?));
    }
    let (output, expected) = (fs_err::read(stdout)?, check.expect.as_deref().unwrap_or_default());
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
