//! Rust target triples: whether one runs on this machine, and whether two mean the same.

use crate::{Code, Error, Result};
use std::env::consts::{ARCH, OS};

/// This machine's triple, without the C library: that is the loader's business.
pub(crate) fn host() -> String {
    format!("{ARCH}-{}", if OS == "macos" { "apple-darwin".into() } else { format!("unknown-{OS}") })
}

/// What cargo builds for on a machine like this one, unless it is told otherwise.
#[cfg(feature = "cli")]
pub(crate) fn usual_target() -> String {
    match OS {
        "linux" if std::path::Path::new(&format!("/lib/libc.musl-{ARCH}.so.1")).exists() => host() + "-musl",
        "linux" => host() + "-gnu",
        _ => host(),
    }
}

/// A triple without its C library, as an executable's headers give it.
pub(crate) fn of(target: &str) -> String {
    let processor = target.split('-').next().unwrap_or(target).replace("riscv64gc", "riscv64");
    let has = |system: &str| target.split('-').skip(1).any(|part| part == system);
    if has("linux") && !target.contains("android") {
        format!("{processor}-unknown-linux")
    } else if has("darwin") {
        format!("{processor}-apple-darwin")
    } else {
        target.to_owned()
    }
}

/// Whether cargo could take it. An adopted artifact's target lacks the C library.
pub(crate) fn is_whole(target: &str) -> bool {
    target.contains('-') && !target.ends_with("-linux")
}

/// Whether they are the same, as far as both say.
pub(crate) fn fits(one: &str, other: &str) -> bool {
    one == other || (!(is_whole(one) && is_whole(other)) && of(one) == of(other))
}

pub(crate) fn runs_here(target: &str) -> bool {
    of(target) == host()
}

pub(crate) fn check_runs_here(target: &str) -> Result<()> {
    if runs_here(target) {
        Ok(())
    } else {
        Err(Error::mismatch(Code::WrongPlatform, "the artifact's platform", host(), target))
    }
}
