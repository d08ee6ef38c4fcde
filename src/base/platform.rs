//! Whether a Rust target triple runs on this machine.

use crate::{Code, Error, Result};
use std::env::consts::{ARCH, OS};

/// This machine's triple, without the C library: that is the loader's business.
pub(crate) fn host() -> String {
    format!("{ARCH}-{}", if OS == "macos" { "apple-darwin".into() } else { format!("unknown-{OS}") })
}

pub(crate) fn check_runs_here(target: &str) -> Result<()> {
    let os = if OS == "macos" { "darwin" } else { OS };
    let mut parts = target.split('-');
    let same_processor = parts.next().is_some_and(|arch| arch == ARCH || (arch, ARCH) == ("riscv64gc", "riscv64"));
    if same_processor && parts.any(|part| part == os) && !target.contains("android") {
        return Ok(());
    }
    Err(Error::mismatch(Code::WrongPlatform, "the artifact's platform", host(), target))
}
