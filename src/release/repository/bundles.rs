//! Reads the bundles that a repository holds, and no more of them than is needed.

use super::{
    MANIFESTS,
    index::Bundle,
    publisher::{Edit, Publisher},
};
use crate::{
    Code, Error, Expect, Result, Sha256,
    base::{digest::Hashed, error::fail},
    release::unpack::{Destination, Unpacked, unpack},
    verifier::{
        Record,
        manifest::{FileRecord, MAX_MANIFEST_BYTES},
    },
};
use std::{io::Read, ops::ControlFlow};

pub(super) fn read(
    publisher: &Publisher,
    edit: &Edit,
    bundle: &Bundle,
    destination: &mut impl Destination,
) -> Result<Unpacked> {
    let Some(target) = edit.files.get(bundle.file.as_str()) else {
        fail!(MetadataInvalid, "the index names {}, which the targets do not", bundle.file)
    };
    let local = publisher.staging.borrow().local(*target).cloned();
    let content: Box<dyn Read> = match local {
        Some(path) => Box::new(fs_err::File::open(path)?),
        None => publisher.location.open(&target.path(&bundle.file), target.length)?.required()?,
    };
    let expect = Expect::new().manifest_sha256(bundle.manifest_sha256);
    unpack(content, &expect, destination).map_err(|error| error.within(&bundle.file))
}

pub(super) fn manifest(publisher: &Publisher, edit: &Edit, bundle: &Bundle) -> Result<Vec<u8>> {
    Ok(read(publisher, edit, bundle, &mut OnlyTheHead)?.manifest)
}

/// Hosts may go on running a pruned release, so a later key must be able to sign it.
pub(super) fn kept_manifest_path(bundle: &Bundle) -> String {
    format!("{MANIFESTS}/{}.toml", bundle.manifest_sha256)
}

pub(super) fn kept_manifest(publisher: &Publisher, bundle: &Bundle) -> Result<Vec<u8>> {
    let path = kept_manifest_path(bundle);
    let mut bytes = Vec::new();
    publisher.location.open(&path, MAX_MANIFEST_BYTES)?.required()?.take(MAX_MANIFEST_BYTES).read_to_end(&mut bytes)?;
    if Sha256::of(&bytes) != bundle.manifest_sha256 {
        return Err(Error::mismatch(
            Code::ManifestMismatch,
            format!("SHA-256 of {path}"),
            bundle.manifest_sha256,
            Sha256::of(bytes),
        ));
    }
    Ok(bytes)
}

struct OnlyTheHead;

impl Destination for OnlyTheHead {
    fn approve(&mut self, _: &Record) -> Result<ControlFlow<()>> {
        Ok(ControlFlow::Break(()))
    }

    fn store(&mut self, _: &FileRecord, _: &mut dyn Read) -> Result<Hashed> {
        unreachable!("it wants no file")
    }
}
