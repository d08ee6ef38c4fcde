//! A repository of releases: static files that follow TUF.
//!
//! The root key signs the root. One release key signs the other three roles, and each bundle's manifest.
//! One target, `index.json`, says which releases and channels there are.

pub(crate) mod client;
mod deltas;
pub(crate) mod editor;
mod folder;
pub(crate) mod index;
mod roles;
mod session;
mod warnings;

use crate::Sha256;

const METADATA: &str = "metadata";
const TARGETS: &str = "targets";
const INDEX: &str = "index.json";
const TIMESTAMP: &str = "timestamp.json";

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
