//! Runs only the bytes that were verified.
//!
//! A host says what it [`Expect`]s of a [`Store`]. It gets a verified artifact, [`Lookup::Absent`],
//! or an [`Error`] with a stable [`Code`]. Only verification makes an [`Artifact`] or a
//! [`Generation`], and only those list capabilities or spawn.
//!
//! ```no_run
//! use gateway_install::{Expect, Launch, Lookup, Registry, Store};
//! use std::process::Stdio;
//!
//! let registry = Registry::new(Store::from_env()?);
//! let expect = Expect::new().require("selected-model-compaction");
//! match registry.acquire(&expect, &Launch::new().args(["app-server"]))? {
//!     Lookup::Verified(generation) => {
//!         let child = generation.spawn(|command| command.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
//!     }
//!     Lookup::Absent => { /* take the host's older path */ }
//! }
//! # Ok::<(), gateway_install::Error>(())
//! ```
//!
//! With `default-features = false` the crate is this verifier alone. The default `cli` feature adds
//! the command line and `verify_bundle`.

#![deny(unsafe_code)]
#![warn(missing_docs)]

#[cfg(not(unix))]
compile_error!("gateway-install supports Linux and macOS");

mod code;
mod digest;
mod error;
mod generation;
mod lease;
mod manifest;
mod names;
mod platform;
mod signature;
mod store;
#[allow(unsafe_code)]
mod sys;
mod text;
mod verify;

#[cfg(feature = "cli")]
mod admin;
#[cfg(feature = "cli")]
mod archive;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "cli")]
mod context;
#[cfg(feature = "cli")]
mod download;
#[cfg(fuzzing)]
#[allow(missing_docs)]
pub mod fuzzing;
#[cfg(feature = "cli")]
mod install;
#[cfg(feature = "cli")]
mod probe;
#[cfg(feature = "cli")]
mod process;
#[cfg(feature = "cli")]
mod redact;
#[cfg(feature = "cli")]
mod release;

#[cfg(feature = "cli")]
pub use release::{VerifiedBundle, verify_bundle};

pub use code::{Code, ErrorKind};
pub use digest::Sha256;
pub use error::{Error, Result};
pub use generation::{Config, Generation, GenerationId, Launch, Registry};
pub use signature::PublicKey;
pub use store::{Lookup, Store};
pub use verify::{Artifact, Expect, Protection, verify_directory};

/// Property tests run the same cases every time.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
