//! Runs only the bytes that were verified.
//!
//! A host says what it [`Expect`]s of a [`Store`]. It gets a verified artifact, [`Lookup::Absent`],
//! or an [`Error`] with a stable [`Code`]. Only verification makes an [`Artifact`] or a
//! [`Generation`], and only those list capabilities or spawn.
//!
//! ```no_run
#![doc = include_str!("../examples/minimal.rs")]
//! ```
//!
//! [`Executors`] shares one process between the chats of each generation. A [`Relay`] brings a chat
//! through a change of model.
//!
//! With `default-features = false` the crate is only what a host needs. The `bundle` feature adds
//! `verify_bundle`, and the default `cli` feature adds the command line.

#![deny(unsafe_code)]
#![warn(missing_docs)]

#[cfg(not(unix))]
compile_error!("gateway-install supports Linux and macOS");

// Each module uses only those above it. `tests/product/layout.rs` holds the code to that.
mod base;

mod verifier;

mod host;

#[cfg(feature = "bundle")]
mod outside;

#[cfg(feature = "cli")]
mod store;

#[cfg(feature = "cli")]
mod source;

#[cfg(feature = "cli")]
mod project;

#[cfg(feature = "cli")]
mod compile;
#[cfg(feature = "cli")]
mod probe;

#[cfg(feature = "cli")]
mod author;

#[cfg(feature = "bundle")]
mod release;

#[cfg(feature = "cli")]
mod install;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(any(fuzzing, all(test, feature = "cli")))]
#[allow(missing_docs)]
pub mod fuzzing;

pub use base::{
    code::{Code, ErrorKind},
    digest::Sha256,
    error::{Error, Result},
};
pub use host::{
    executors::{Event, Executors, Lease, Sharing},
    relay::{Action, Catalog, Relay, RelayEvent},
};
#[cfg(feature = "bundle")]
pub use release::{VerifiedBundle, verify_bundle};
pub use verifier::{
    Artifact, Expect, Protection,
    generation::{Config, Generation, GenerationId, Launch, Registry},
    signature::PublicKey,
    store::{Lookup, Store},
    verify_directory,
};

/// Property tests run the same cases every time.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
