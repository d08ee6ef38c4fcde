//! Says why cargo failed, and what would help.

use super::{Part, Workshop};
use crate::{
    Code, Error,
    base::{input::MIB, platform},
    outside::{process, redact, sandbox},
};
use std::{io::Read, path::PathBuf, process::ExitStatus};

/// From each end of an error. A compiler names the cause first, and a build script last.
const LINES_AT_EACH_END: usize = 30;
const LINES_OF_A_PANIC: usize = 4;
const MAX_LOG_BYTES: u64 = 256 * MIB;
const NEARLY_FULL: u64 = 16 * MIB;

/// Where upstream's own code ran, or a file was not found.
const SIGNS_OF_A_DENIAL: [&str; 9] = [
    "failed to run custom build command",
    "macro panicked",
    "derive panicked",
    "attribute panicked",
    "test failed",
    "linking with",
    "No such file or directory",
    "Permission denied",
    "Read-only file system",
];

pub(super) struct Failure {
    pub(super) what: String,
    pub(super) status: ExitStatus,
    pub(super) log_path: PathBuf,
}

pub(super) fn explain(shop: &Workshop, Failure { what, status, log_path }: Failure, code: Code) -> Error {
    let mut log = Vec::new();
    // What can't be read is not shown, and the failure still is.
    _ = std::fs::File::open(&log_path).and_then(|file| file.take(MAX_LOG_BYTES).read_to_end(&mut log));
    let text = String::from_utf8_lossy(&log);
    let shown = cause(&text).map_or_else(|| process::tail(&log), |cause| redact::urls_in(&cause));
    let error =
        Error::new(code, format!("cargo {what} failed ({status}):\n{shown}\nThe full log is {}", log_path.display()));

    // A full disk also keeps cargo's own words out of the log, and the compiler frees a little as it dies.
    let disk = rustix::fs::statvfs(shop.place.real(Part::Tree));
    let is_nearly_full = disk.is_ok_and(|disk| disk.f_bavail * disk.f_frsize < NEARLY_FULL);
    if text.contains("No space left on device") || (is_nearly_full && !text.contains(" --> ")) {
        return error.with_code(Code::DiskFull);
    }
    let mut remedies = Vec::new();
    if !shop.missing_parts.is_empty() {
        let parts = shop.missing_parts.join(" ");
        remedies.push(format!("The toolchain lacks what the build asks for: run `rustup component add {parts}`."));
        if shop.missing_parts.iter().any(|part| text.contains(part.trim_start_matches("rust-std-"))) {
            return error.with_code(Code::ToolchainMissing).with_hint(remedies.concat());
        }
    }
    if let Some(target) = shop.request.target.filter(|target| !platform::runs_here(target) && text.contains("link")) {
        remedies.push(format!(
            "A cross build needs a linker for its target: set `linker` under [target.{target}] in the pin."
        ));
    }
    if shop.request.sandbox.is_on() && SIGNS_OF_A_DENIAL.iter().any(|sign| text.contains(sign)) {
        remedies.push(sandbox::REMEDY.into());
    }
    if !shop.request.pin.patches.is_empty() {
        remedies.push("If a patch is the cause, mend it in a tree from `gateway-install checkout`.".into());
    }
    if remedies.is_empty() { error } else { error.with_hint(remedies.join(" ")) }
}

/// The first error, without a build script's instructions to cargo, and without its middle if it is long.
fn cause(log: &str) -> Option<String> {
    let lines: Vec<&str> = log
        .lines()
        .skip_while(|line| !line.starts_with("error") && !line.starts_with("failures:"))
        .take_while(|line| !line.starts_with("warning: build failed"))
        .filter(|line| {
            !line.trim_start().starts_with("cargo:") || line.contains(":warning=") || line.contains(":error=")
        })
        .collect();
    let panic = lines.iter().position(|line| line.contains("panicked at"));
    let is_shown = |index: usize| {
        let is_of_panic = panic.is_some_and(|start| (start..start + LINES_OF_A_PANIC).contains(&index));
        index < LINES_AT_EACH_END || index + LINES_AT_EACH_END >= lines.len() || is_of_panic
    };
    let mut shown = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        if is_shown(index) {
            shown.push(*line);
        } else if is_shown(index - 1) {
            shown.push("[...]");
        }
    }
    (!shown.is_empty()).then(|| shown.join("\n"))
}
