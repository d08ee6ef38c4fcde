//! A repository of releases: static files that follow TUF.
//!
//! The root keys sign the root. One release key signs the other three roles, and each bundle's manifest. A renew key
//! may sign the timestamp too. One target, `index.json`, says which releases and channels there are.

pub(crate) mod address;
mod bundles;
pub(crate) mod changes;
pub(crate) mod client;
mod commit;
mod deltas;
pub(crate) mod index;
pub(crate) mod keyring;
mod lists;
mod place;
pub(crate) mod publish;
pub(crate) mod publisher;
mod roles;
mod session;
mod staging;
mod sweep;
pub(crate) mod trust;
mod warnings;

use crate::{Code, Error, Sha256};

const METADATA: &str = "metadata";
const TARGETS: &str = "targets";
const INDEX: &str = "index.json";
const MANIFESTS: &str = "manifests";
const TIMESTAMP: &str = "timestamp.json";
const HEAD: &str = "metadata/timestamp.json";

fn no_repository(address: impl std::fmt::Display) -> Error {
    let error = Error::new(Code::Io, format!("{address} is no repository"));
    error.with_hint("Check the address, or make one with `gateway-install repo init`.")
}

/// What the signed metadata says of one file.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Target {
    pub(crate) sha256: Sha256,
    pub(crate) length: u64,
}

impl Target {
    /// A file's digest is in its name, so no upload ever replaces what a host is reading.
    fn path(&self, name: &str) -> String {
        format!("{TARGETS}/{}.{name}", self.sha256)
    }
}
