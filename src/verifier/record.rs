//! Checks on the manifest alone.

use super::{
    Content, PinnedInputs, Platform, Voucher, listing,
    manifest::{Inputs, MANIFEST, MAX_MANIFEST_BYTES, Manifest},
    signature,
    signature::MAX_SIGNATURE_BYTES,
};
use crate::{
    Code, Error, PublicKey, Result, Sha256,
    base::{error::fail, platform, wording::list},
};
use std::path::Path;

/// A manifest with the digest of its bytes. It claims nothing about where they came from.
#[derive(Clone, Debug)]
pub(crate) struct Record {
    pub(crate) manifest: Manifest,
    pub(crate) sha256: Sha256,
}

/// A record whose bytes passed the caller's digest and keys. Files are verified only against this.
#[derive(Debug)]
pub(crate) struct Vouched(Record);

impl Vouched {
    pub(crate) fn read(directory: &Path, voucher: &Voucher) -> Result<Self> {
        let read = || {
            let Some(bytes) = listing::read_small(directory, MANIFEST, MAX_MANIFEST_BYTES)? else {
                fail!(FileMissing, "{MANIFEST} is missing");
            };
            let signatures = signature::file_names()
                .filter_map(|name| listing::read_small(directory, &name, MAX_SIGNATURE_BYTES).transpose());
            Self::from_bytes(&bytes, signatures, voucher)
        };
        read().map_err(|error| error.within(directory.display()))
    }

    /// Parses the bytes only after they have passed.
    pub(crate) fn from_bytes(
        bytes: &[u8],
        signatures: impl Iterator<Item = Result<Vec<u8>>>,
        voucher: &Voucher,
    ) -> Result<Self> {
        let sha256 = Sha256::of(bytes);
        if let Some(expected) = voucher.manifest_sha256.filter(|expected| *expected != sha256) {
            return Err(Error::mismatch(Code::ManifestMismatch, "SHA-256 of the manifest", expected, sha256));
        }
        if !voucher.keys.is_empty() {
            check_signed(bytes, signatures, &voucher.keys)?;
        }
        let manifest = Manifest::parse(bytes).map_err(|error| error.within(MANIFEST))?;
        Ok(Self(Record { manifest, sha256 }))
    }

    pub(crate) fn into_record(self) -> Record {
        self.0
    }
}

impl std::ops::Deref for Vouched {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.0
    }
}

impl Record {
    /// Reads a manifest with nothing verified, to list it or to choose among several.
    pub(crate) fn read(directory: &Path) -> Result<Self> {
        Vouched::read(directory, &Voucher::default()).map(Vouched::into_record)
    }

    /// Compares what the manifest says with what the caller expects.
    pub(crate) fn check(&self, expected: &Content) -> Result<()> {
        let Content { sha256, sdk_rev, capabilities, inputs, platform } = expected;
        let manifest = &self.manifest;
        if let Platform::Target(target) = platform
            && !platform::fits(target, &manifest.target)
        {
            return Err(Error::mismatch(Code::WrongPlatform, "the artifact's platform", target, &manifest.target));
        }
        if let Some(expected) = sha256.filter(|expected| *expected != manifest.checksum()) {
            return Err(Error::mismatch(Code::ChecksumMismatch, "the checksum", expected, manifest.checksum()));
        }
        if let Some(wanted) = sdk_rev.as_deref().filter(|wanted| !manifest.is_named(wanted)) {
            let tag = manifest.tag.as_ref().map(|tag| format!(" ({tag})")).unwrap_or_default();
            return Err(Error::mismatch(
                Code::RevisionMismatch,
                "the revision",
                wanted,
                format!("{}{tag}", manifest.revision),
            ));
        }
        if let Some(pinned) = inputs {
            let Some(build) = &manifest.build else {
                fail!(InputsMismatch, "expected a build of the project's pin, found an adopted artifact");
            };
            check_inputs(pinned, &manifest.target, &build.inputs)?;
        }
        match capabilities.iter().find(|wanted| !manifest.capabilities.contains(wanted)) {
            Some(missing) => {
                Err(Error::mismatch(Code::CapabilityMissing, "capabilities", missing, list(&manifest.capabilities)))
            }
            None => Ok(()),
        }
    }
}

fn check_signed(bytes: &[u8], signatures: impl Iterator<Item = Result<Vec<u8>>>, keys: &[PublicKey]) -> Result<()> {
    let mut count = 0;
    let mut well_formed = 0;
    for signature in signatures {
        let signature = signature?;
        if keys.iter().any(|key| key.has_signed(bytes, &signature)) {
            return Ok(());
        }
        count += 1;
        well_formed += usize::from(signature::decode(&signature).is_some());
    }
    let expected = format!("a signature of the manifest by key {}", list(keys.iter().map(PublicKey::fingerprint)));
    match (count, well_formed) {
        (0, _) => fail!(Unsigned, "expected {expected}, found no signature"),
        (_, 0) => fail!(SignatureInvalid, "expected {expected}, found a damaged signature"),
        _ => fail!(KeyUntrusted, "expected {expected}, but another key signed it, or it has changed since"),
    }
}

fn check_inputs(pinned: &PinnedInputs, target: &str, built: &Inputs) -> Result<()> {
    fn described(inputs: &Inputs) -> [(&'static str, String); 7] {
        let Inputs { source_tree, patches, lock_before, lock_after, final_tree, extra_files, settings } = inputs;
        [
            ("the source tree", source_tree.to_string()),
            ("the patches", list(patches)),
            ("the lock before its repair", lock_before.to_string()),
            ("the repaired lock", lock_after.to_string()),
            ("the patched tree", final_tree.to_string()),
            ("the extra files", list(extra_files)),
            ("the build, launch and check settings", settings.to_string()),
        ]
    }
    let Some(pinned) = pinned.by_target.get(target).or(pinned.otherwise.as_ref()) else {
        return Err(Error::mismatch(
            Code::InputsMismatch,
            "the target of the project's pin",
            list(pinned.by_target.keys()),
            target,
        ));
    };
    match described(pinned).into_iter().zip(described(built)).find(|(pinned, built)| pinned != built) {
        Some(((thing, pinned), (_, built))) => {
            Err(Error::mismatch(Code::InputsMismatch, format!("{thing} of the project's pin"), pinned, built))
        }
        None => Ok(()),
    }
}
