//! Runs one of the pin's own commands against an artifact.

use super::{Bench, Subject};
use crate::{
    Code, Error, Result,
    base::{error::fail, input::MIB},
    outside::{binary::Binary, process, sandbox},
    project::pin::Check,
};
use std::{
    fs::File,
    io::{Read, Seek},
    path::Path,
    time::{Duration, Instant},
};

const MAX_OUTPUT_BYTES: u64 = 16 * MIB;

/// `artifact` is the folder that it runs in.
pub(crate) fn run(check: &Check, artifact: &Path, subject: &Subject, bench: &Bench, scratch: &Path) -> Result<()> {
    let shown = check.run.join(" ");
    let mut command = process::from_words(&check.run, artifact, artifact, &subject.executable)?;
    let program = Path::new(command.get_program());
    if program.starts_with(artifact) && !Binary::read(program)?.platforms().is_empty() {
        let mut wrapped = subject.command_for(program);
        wrapped.args(command.get_args()).current_dir(artifact);
        command = wrapped;
    }
    subject.isolate(&mut command, scratch)?;
    let mut reach = bench.reach(scratch);
    reach.read.extend(bench.sandbox.installation_of(check.run[0].as_ref()));
    // They have no names, which the command could turn into links.
    let stdout = tempfile::tempfile_in(scratch)?;
    let stderr = tempfile::tempfile_in(scratch)?;
    let mut running = bench.sandbox.spawn(&command, &reach, stdout.try_clone()?.into(), stderr.try_clone()?.into())?;

    let deadline = Instant::now() + bench.timeout;
    let status = loop {
        let status = running.warden.try_wait()?;
        if stdout.metadata()?.len().max(stderr.metadata()?.len()) > MAX_OUTPUT_BYTES {
            fail!(CheckFailed, "`{shown}` wrote more than {MAX_OUTPUT_BYTES} bytes");
        }
        match status {
            Some(status) => break status,
            None if Instant::now() > deadline => fail!(CheckFailed, "`{shown}` did not end in {:?}", bench.timeout),
            None => std::thread::sleep(Duration::from_millis(2)),
        }
    };
    if !status.success() {
        let error = process::failure(Code::CheckFailed, &format!("`{shown}` ({status})"), &content(stderr)?);
        let hint = format!("{} {}", error.hint(), if bench.sandbox.is_on() { sandbox::REMEDY } else { "" });
        return Err(error.with_hint(hint.trim_end()));
    }
    let output = content(stdout)?;
    let expected = check.expect.as_deref().unwrap_or_default();
    if memchr::memmem::find(&output, expected.as_bytes()).is_none() {
        let found = format!("{:?}", process::tail(&output));
        return Err(Error::mismatch(
            Code::CheckFailed,
            format!("the output of `{shown}`"),
            format!("{expected:?}"),
            found,
        ));
    }
    Ok(())
}

fn content(mut file: File) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}
