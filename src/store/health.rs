//! The operator's own check of an artifact, which a store remembers.

use super::{Writer, own_json};
use crate::{
    Code, Result, Store,
    base::{
        error::{fail, if_found},
        stderr::Stderr,
        variables::{ARTIFACT_VARIABLE, TOKEN_VARIABLE},
    },
    outside::process,
    verifier::Candidate,
};
use serde::{Deserialize, Serialize};
use std::{
    io,
    path::PathBuf,
    process::{Command, Stdio},
    time::Duration,
};

const FILE: &str = "health.json";
const OUTPUT_KEPT: usize = 2048;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Health {
    pub(crate) command: String,
    /// Where it was given, so that a relative path means the same from a timer.
    pub(crate) directory: PathBuf,
}

impl Health {
    pub(crate) fn read(store: &Store) -> Result<Option<Self>> {
        own_json::read(store, FILE)
    }

    pub(crate) fn is_set(store: &Store) -> bool {
        store.path().join(FILE).exists()
    }

    /// `None` forgets it.
    pub(crate) fn write(health: Option<&Self>, writer: &Writer) -> Result<()> {
        match health {
            // A command may hold a secret.
            Some(health) => writer.replace_file_with_mode(FILE, &own_json::text(health)?, 0o600),
            None => Ok(if_found(fs_err::remove_file(writer.store.path().join(FILE))).map(drop)?),
        }
    }

    pub(super) fn check(&self, artifact: &Candidate, patience: Duration) -> Result<()> {
        let (output, sink) = io::pipe()?;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &self.command]).stdin(Stdio::null()).stdout(sink.try_clone()?).stderr(sink);
        shell.env_remove(TOKEN_VARIABLE).env(ARTIFACT_VARIABLE, &artifact.directory);
        shell.env("GATEWAY_EXECUTABLE", artifact.directory.join(&artifact.record.manifest.executable));
        if self.directory.is_dir() {
            shell.current_dir(&self.directory);
        }
        let (mut child, supervisor) = process::spawn_supervised(&mut shell)?;
        drop(shell);
        let output = Stderr::drain(Some(output), OUTPUT_KEPT);
        let status = process::wait_at_most(&mut child, patience)?;
        _ = child.kill();
        child.wait()?;
        drop(supervisor);
        match status {
            Some(status) if status.success() => Ok(()),
            Some(status) => Err(process::failure(
                Code::Unhealthy,
                &format!("the health check ({status})"),
                output.last().as_bytes(),
            )),
            None => fail!(Unhealthy, "the health check did not end in {patience:?}, which --probe-timeout sets"),
        }
    }
}
