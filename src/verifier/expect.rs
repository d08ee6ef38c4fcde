//! What a caller says that an artifact must be.

use super::{Depth, manifest::Inputs};
use crate::{PublicKey, Sha256};
use std::collections::BTreeMap;

/// What an artifact must be. Everything given has to hold.
///
/// With a [key](Self::key) or a [manifest digest](Self::manifest_sha256), the manifest is trusted
/// and vouches for every file. With only a [checksum](Self::sha256), the executable's SHA-256 is
/// computed. With none of them, verification finds damage but not forgery.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Expect {
    pub(crate) voucher: Voucher,
    pub(crate) content: Content,
}

/// What a manifest's bytes must pass before they are parsed. The default lets any pass.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Voucher {
    pub(crate) manifest_sha256: Option<Sha256>,
    pub(crate) keys: Vec<PublicKey>,
}

impl Voucher {
    pub(crate) fn is_given(&self) -> bool {
        self.manifest_sha256.is_some() || !self.keys.is_empty()
    }
}

/// What a manifest must say.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Content {
    pub(crate) sha256: Option<Sha256>,
    pub(crate) sdk_rev: Option<String>,
    pub(crate) capabilities: Vec<String>,
    /// The inputs of the project's pin for `sdk_rev`, where it has one.
    pub(crate) inputs: Option<PinnedInputs>,
    pub(crate) platform: Platform,
}

/// Which artifacts of a store are meant.
#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "a host asks only for what it can run"))]
pub(crate) enum Platform {
    #[default]
    Here,
    Target(String),
    Any,
}

/// The inputs of a pin's builds.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PinnedInputs {
    pub(crate) by_target: BTreeMap<String, Inputs>,
    /// For a target that the pin does not name, if it can build one.
    pub(crate) otherwise: Option<Inputs>,
}

impl Expect {
    /// Expects nothing: the current artifact, if there is one.
    pub fn new() -> Self {
        Self::default()
    }

    /// The main executable's checksum. It selects among the installed artifacts.
    pub fn sha256(mut self, checksum: Sha256) -> Self {
        self.content.sha256 = Some(checksum);
        self
    }

    /// The digest of the manifest's exact bytes. It selects among the installed artifacts.
    pub fn manifest_sha256(mut self, digest: Sha256) -> Self {
        self.voucher.manifest_sha256 = Some(digest);
        self
    }

    /// A key that may have signed the manifest. Of several, any one will do. In a store, a root key
    /// of the repository that it follows stands for that repository's current release key.
    pub fn key(mut self, key: PublicKey) -> Self {
        self.voucher.keys.push(key);
        self
    }

    /// The SDK's revision, the tag that it was pinned by, or four or more digits of its commit.
    /// It selects among the installed artifacts, the most recently current first.
    pub fn sdk_rev(mut self, revision: impl AsRef<str>) -> Self {
        self.content.sdk_rev = Some(revision.as_ref().trim().to_owned());
        self
    }

    /// A capability that the artifact must have been shown to have.
    pub fn require(mut self, capability: impl AsRef<str>) -> Self {
        self.content.capabilities.push(capability.as_ref().trim().to_owned());
        self
    }

    /// A digest or a revision names something that must be there. A key or a capability only says what would do.
    pub(crate) fn names_an_artifact(&self) -> bool {
        self.content.sha256.is_some() || self.voucher.manifest_sha256.is_some() || self.content.sdk_rev.is_some()
    }

    /// The same, of an artifact for whatever platform.
    #[cfg(feature = "cli")]
    pub(crate) fn on_any_platform(mut self) -> Self {
        self.content.platform = Platform::Any;
        self
    }

    /// Which digests must be computed.
    ///
    /// BLAKE3 is the fast one, but its expected values come from the manifest. That is enough if the
    /// caller vouches for the manifest, or asks only about damage. A checksum alone says nothing of
    /// the manifest, so the executable's SHA-256 must then be computed from its bytes.
    pub(crate) fn depth(&self) -> Depth {
        if self.content.sha256.is_some() && !self.voucher.is_given() { Depth::Checksum } else { Depth::Blake3 }
    }
}
