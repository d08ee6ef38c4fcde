//! Runs cargo's long commands: progress to the terminal, everything else to a log.

use super::{Builder, wrapper};
use crate::{
    Code, Error, Result,
    outside::{process, process::Group},
    store::Cache,
};
use cargo_metadata::Message;
use std::{
    collections::{BTreeSet, HashMap},
    io::{BufRead, BufReader, Write},
    path::PathBuf,
    process::{Command, Stdio},
};

const ERROR_LINES: usize = 60;
const NEARLY_FULL: u64 = 16 << 20;

impl Builder<'_> {
    /// The executables by name, and the crates that were not fresh.
    pub(super) fn compile(&self, command: Command) -> Result<(HashMap<String, PathBuf>, Vec<String>)> {
        let mut executables = HashMap::new();
        let mut compiled = BTreeSet::new();
        self.run_logged(command, "build", Code::BuildFailed, |line| {
            let Ok(Message::CompilerArtifact(artifact)) = serde_json::from_slice(line) else {
                return line.starts_with(b"{");
            };
            if !artifact.fresh && !artifact.target.is_custom_build() {
                compiled.insert(artifact.target.name.clone());
                self.fetcher.progress.activity(&format!(
                    "{} crates compiled, lately {}",
                    compiled.len(),
                    artifact.target.name
                ));
            }
            if let Some(path) = artifact.executable.filter(|_| artifact.target.is_bin()) {
                executables.insert(artifact.target.name, path.into());
            }
            true
        })?;
        Ok((executables, compiled.into_iter().collect()))
    }

    /// How many tests passed. It fails if any did not.
    pub(crate) fn test(&self, args: &[String]) -> Result<u32> {
        if !self.fetcher.offline {
            // Tests have dependencies that the build did not.
            let output = self.cargo.with_network(|cargo| {
                cargo.args([
                    "fetch",
                    "--locked",
                    "--target",
                    self.pin.build.target.as_deref().unwrap_or(self.cargo.toolchain.field("host")),
                ]);
                process::output(cargo.arg("--manifest-path").arg(self.cargo.manifest_path()), b"")
            })?;
            if !output.status.success() {
                return Err(self.cargo.resolution_failure("cargo fetch", &output.stderr));
            }
        }
        let mut command = self.command("test");
        let mut passed = 0;
        command.args(args);
        self.run_logged(command, "test", Code::CheckFailed, |line| {
            let count = line
                .strip_prefix(b"test result: ok. ")
                .and_then(|rest| str::from_utf8(rest).ok()?.split(' ').next()?.parse::<u32>().ok());
            passed += count.unwrap_or(0);
            false
        })?;
        Ok(passed)
    }

    /// Lines of stdout for which `consume` is false go to the log.
    fn run_logged(
        &self,
        mut command: Command,
        what: &str,
        code: Code,
        mut consume: impl FnMut(&[u8]) -> bool,
    ) -> Result<()> {
        let path = self.fetcher.writer.cache(Cache::Logs)?.join(format!(
            "{}@{}-{what}.log",
            self.pin.name,
            self.pin.label().as_file_name()
        ));
        let mut log = fs_err::File::create(&path)?;
        self.fetcher.progress.activity("compiling");
        let group = Group::new(Some(self.lock.share()?))?;
        let _alias = wrapper::open_alias(&self.cargo.home)?;
        let mut child = process::spawn(
            group.adopt(&mut command).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(log.file().try_clone()?),
        )?;
        for line in BufReader::new(child.stdout.take().expect("it is piped")).split(b'\n') {
            let line = line?;
            if !consume(&line) {
                log.write_all(&[&line[..], b"\n"].concat())?;
            }
        }
        let status = child.wait()?;
        if status.success() {
            return Ok(());
        }
        let output = fs_err::read(&path)?;
        let text = String::from_utf8_lossy(&output);
        let from_error: Vec<&str> = text
            .lines()
            .skip_while(|line| !line.starts_with("error") && !line.starts_with("failures:"))
            .take(ERROR_LINES)
            .collect();
        let shown = if from_error.is_empty() {
            process::tail(&output)
        } else {
            crate::outside::redact::urls_in(&from_error.join("\n"))
        };
        // A full disk also keeps cargo's own words out of the log, and the compiler frees a little as it dies.
        let is_nearly_full = rustix::fs::statvfs(&path).is_ok_and(|disk| disk.f_bavail * disk.f_frsize < NEARLY_FULL);
        let is_full = text.contains("No space left on device") || (is_nearly_full && !text.contains(" --> "));
        let message = format!("cargo {what} failed ({status}):\n{shown}\nThe full log is {}", path.display());
        Err(Error::new(if is_full { Code::DiskFull } else { code }, message))
    }
}
