//! Other programs and other machines: child processes, the sandbox, HTTP, archives, executables, git and cargo.

pub(crate) mod archive;
#[cfg(feature = "cli")]
pub(crate) mod binary;
#[cfg(feature = "cli")]
pub(crate) mod bucket;
#[cfg(feature = "cli")]
pub(crate) mod cargo;
#[cfg(feature = "cli")]
pub(crate) mod download;
#[cfg(feature = "cli")]
pub(crate) mod git;
#[cfg(feature = "cli")]
pub(crate) mod process;
#[cfg(feature = "cli")]
pub(crate) mod redact;
#[cfg(feature = "cli")]
pub(crate) mod sandbox;
#[cfg(feature = "cli")]
pub(crate) mod token;
