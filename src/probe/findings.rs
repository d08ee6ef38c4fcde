//! The failures of several probes and checks, reported as one.

use crate::{Code, Error, ErrorKind, Result, base::wording::list};
use std::path::Path;

#[derive(Default)]
pub(crate) struct Findings {
    failures: Vec<Error>,
    shown: Vec<String>,
}

impl Findings {
    /// A failure of ours, such as a full disk, is no finding and ends the run.
    pub(crate) fn add(&mut self, name: &str, outcome: Result<()>) -> Result<()> {
        match outcome {
            Ok(()) => self.shown.push(name.to_owned()),
            Err(error)
                if matches!(error.code(), Code::CapabilityFailed | Code::ProbeInconclusive | Code::CheckFailed) =>
            {
                self.failures.push(error)
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    pub(crate) fn has_failures(&self) -> bool {
        !self.failures.is_empty()
    }

    /// A refusal decides the code, because it says more than a probe that could not run.
    pub(crate) fn finish(self, executable: &Path) -> Result<()> {
        let refusal = self.failures.iter().find(|error| error.kind() == ErrorKind::Refused);
        let Some(decisive) = refusal.or(self.failures.first()) else {
            return Ok(());
        };
        let mut lines: Vec<String> = self.failures.iter().map(Error::to_string).collect();
        if !self.shown.is_empty() {
            lines.push(format!("Passed: {}", list(&self.shown)));
        }
        lines.push(format!("Executable: {}", executable.display()));
        Err(Error::new(decisive.code(), lines.join("\n")).with_hint(decisive.hint()))
    }
}
