//! Reads a bundle as a stream. The manifest and its signatures come first, and pass before any other
//! entry is read; after that an entry is read only if the manifest lists it with that size.

use crate::{
    Code, Error, Expect, Result,
    base::{
        digest,
        digest::{Digests, Hashed},
        error::fail,
        input,
    },
    outside::{archive, archive::GO_ON},
    verifier::{
        Record, Vouched, manifest,
        manifest::{FileRecord, MANIFEST, MAX_FILES, MAX_MANIFEST_BYTES, Manifest, PROVENANCE},
        provenance, signature,
        signature::MAX_SIGNATURE_BYTES,
    },
};
use std::{
    cell::Cell,
    collections::{BTreeMap, HashMap, HashSet},
    io::{self, BufReader, Read},
    ops::ControlFlow,
};

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xB5, 0x2F, 0xFD];
/// Room for the manifest, what vouches for it, and every header.
const SLACK_BYTES: u64 = 256 << 20;

#[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only an install keeps the manifest and signatures"))]
pub(crate) struct Unpacked {
    pub(crate) record: Record,
    pub(crate) manifest: Vec<u8>,
    pub(crate) signatures: Vec<Vec<u8>>,
    pub(crate) provenance: Option<Vec<u8>>,
}

/// Where a bundle's files go.
pub(crate) trait Destination {
    /// Sees the manifest before any file. With `Break`, no file is read.
    fn approve(&mut self, _record: &Record) -> Result<ControlFlow<()>> {
        Ok(ControlFlow::Continue(()))
    }

    fn store(&mut self, file: &FileRecord, content: &mut dyn Read) -> Result<Hashed>;
}

/// Only hashes.
pub(crate) struct Nowhere;

impl Destination for Nowhere {
    fn store(&mut self, file: &FileRecord, content: &mut dyn Read) -> Result<Hashed> {
        Ok(digest::copy_hashing(content, file.size, |_| Ok(()))?)
    }
}

pub(crate) fn unpack(mut reader: impl Read, expect: &Expect, destination: &mut impl Destination) -> Result<Unpacked> {
    let mut start = Vec::new();
    (&mut reader).take(16).read_to_end(&mut start)?;
    if !start.starts_with(&ZSTD_MAGIC[..start.len().min(4)]) {
        let found = if input::without_bom(&start).trim_ascii_start().starts_with(b"<") {
            "a web page".into()
        } else {
            format!("\"{}\"", start.escape_ascii())
        };
        return Err(Error::mismatch(Code::NotABundle, "the content", "a .tar.zst", found));
    }
    // zstd can be fed for ever without giving a byte.
    let allowance = Cell::new(SLACK_BYTES);
    let excess = || Error::over_limit("what the bundle holds beyond its files", SLACK_BYTES, "bytes");
    let metered = archive::Metered { inner: start.chain(reader), allowance: &allowance, excess };
    let decoder = zstd::Decoder::with_buffer(BufReader::with_capacity(256 << 10, metered))?;

    let mut head = Head::default();
    let mut seen = HashSet::new();
    let mut directories = HashSet::new();
    let mut listed: Option<HashMap<String, FileRecord>> = None;
    let mut vouched = None;
    let walked = archive::walk(decoder, damaged, |entry| {
        let Some(path) = archive::clean_path(&entry.path_bytes())? else { return Ok(GO_ON) };
        let path = String::from_utf8(path).map_err(|error| {
            Error::new(Code::FileUnlisted, format!("{} is not UTF-8", error.as_bytes().escape_ascii()))
        })?;
        let kind = entry.header().entry_type();
        let mode = entry.header().mode().map_err(damaged)?;
        if kind.is_dir() {
            directories.insert(path);
            return if directories.len() > MAX_FILES {
                Err(Error::over_limit("the bundle", MAX_FILES as u64, "directories"))
            } else {
                Ok(GO_ON)
            };
        }
        if !kind.is_file() {
            fail!(FileNotRegular, "{path} is a link or a special file");
        }
        if !seen.insert(path.clone()) {
            fail!(FileRepeated, "it holds {path} twice");
        }
        if manifest::is_reserved(&path) && !path.contains('/') {
            return head.add(path, entry).map(ControlFlow::Continue);
        }
        if listed.is_none() {
            let record = vouched.insert(head.vouch(expect, &path)?);
            if destination.approve(record)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
            allowance.set(
                allowance.get() + record.manifest.files.iter().map(|file| file.size + file.size / 100).sum::<u64>(),
            );
            listed = Some(record.manifest.files.iter().map(|file| (file.path.to_string(), file.clone())).collect());
        }
        let Some(file) = listed.as_ref().and_then(|listed| listed.get(&path)) else {
            fail!(FileUnlisted, "{path} is not listed in the manifest")
        };
        file.check_shape(entry.size(), mode)?;
        let Hashed { size, sha256, blake3 } = destination.store(file, entry)?;
        if size != file.size {
            fail!(BundleTruncated, "it ends inside {path}");
        }
        file.check_digests(Digests { sha256: Some(sha256), blake3: Some(blake3) }).map(ControlFlow::Continue)
    })?;

    // Again, because the provenance may have come after the files.
    let record = provenance::check_release(
        vouched.map_or_else(|| head.vouch(expect, "the end"), Ok),
        head.get(PROVENANCE),
        expect,
    )?;
    if walked.is_continue() {
        check_complete(&record.manifest, &seen, &directories)?;
    }
    Ok(Unpacked {
        signatures: head.signatures().collect(),
        manifest: head.files.remove(MANIFEST).unwrap_or_default(),
        provenance: head.files.remove(PROVENANCE),
        record: record.into_record(),
    })
}

#[cfg(feature = "cli")]
impl Unpacked {
    pub(crate) fn is_signed_by(&self, key: &crate::PublicKey) -> bool {
        self.signatures.iter().any(|signature| key.has_signed(&self.manifest, signature))
    }
}

fn check_complete(manifest: &Manifest, files: &HashSet<String>, directories: &HashSet<String>) -> Result<()> {
    if let Some(missing) = manifest.files.iter().find(|file| !files.contains(file.path.as_str())) {
        fail!(FileMissing, "{} is listed in the manifest and is missing", missing.path);
    }
    let expected = manifest.directories();
    if let Some(extra) = directories.iter().find(|directory| !expected.contains(directory.as_str())) {
        fail!(FileUnlisted, "the directory {extra} is not listed in the manifest");
    }
    Ok(())
}

fn damaged(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => Error::new(Code::BundleTruncated, "it ends early"),
        _ => Error::new(Code::BundleCorrupt, format!("it can't be unpacked: {error}")),
    }
}

/// The manifest, and what vouches for it.
#[derive(Default)]
struct Head {
    files: BTreeMap<String, Vec<u8>>,
}

impl Head {
    fn add(&mut self, name: String, content: impl Read) -> Result<()> {
        let limit = match &*name {
            MANIFEST => MAX_MANIFEST_BYTES,
            PROVENANCE => provenance::MAX_BYTES,
            _ => MAX_SIGNATURE_BYTES,
        };
        let bytes = input::read_limited(content, limit, &name)?;
        self.files.insert(name, bytes);
        Ok(())
    }

    fn get(&self, name: &str) -> Option<&[u8]> {
        self.files.get(name).map(Vec::as_slice)
    }

    fn signatures(&self) -> impl Iterator<Item = Vec<u8>> {
        signature::file_names().filter_map(|name| self.files.get(&name).cloned())
    }

    fn vouch(&self, expect: &Expect, reached: &str) -> Result<Vouched> {
        let Some(manifest) = self.get(MANIFEST) else {
            fail!(FileMissing, "expected {MANIFEST} first, found {reached}")
        };
        provenance::check_release(
            Vouched::from_bytes(manifest, self.signatures().map(Ok), expect),
            self.get(PROVENANCE),
            expect,
        )
    }
}
