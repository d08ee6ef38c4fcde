//! Reads a bundle as a stream. The manifest and its signatures come first, and pass before any other
//! entry is read; after that an entry is read only if the manifest lists it with that size.

use crate::{
    Code, Error, Expect, Result,
    base::{digest, digest::Hashed, error::fail, input},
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
    check_is_zstd(&start)?;
    // zstd can be fed for ever without giving a byte.
    let allowance = Cell::new(SLACK_BYTES);
    let excess = || Error::over_limit("what the bundle holds beyond its files", SLACK_BYTES, "bytes");
    let metered = archive::Metered { inner: start.chain(reader), allowance: &allowance, excess };
    let decoder = zstd::Decoder::with_buffer(BufReader::with_capacity(256 << 10, metered))?;

    let mut reading = Reading {
        expect,
        destination,
        allowance: &allowance,
        head: Head::default(),
        listed: None,
        files: HashSet::new(),
        directories: HashSet::new(),
    };
    let walked = archive::walk(decoder, damaged, |entry| reading.take(entry))?;
    reading.finish(walked)
}

fn check_is_zstd(start: &[u8]) -> Result<()> {
    if start.starts_with(&ZSTD_MAGIC[..start.len().min(4)]) {
        return Ok(());
    }
    let is_markup = input::without_bom(start).trim_ascii_start().starts_with(b"<");
    let found = if is_markup { "a web page".into() } else { format!("\"{}\"", start.escape_ascii()) };
    Err(Error::mismatch(Code::NotABundle, "the content", "a .tar.zst", found))
}

/// A bundle, as far as it has been read.
struct Reading<'a, D> {
    expect: &'a Expect,
    destination: &'a mut D,
    /// How many more bytes the bundle may have.
    allowance: &'a Cell<u64>,
    head: Head,
    /// `None` until the first file, at which the manifest must pass.
    listed: Option<Listed>,
    files: HashSet<String>,
    directories: HashSet<String>,
}

struct Listed {
    record: Vouched,
    by_path: HashMap<String, FileRecord>,
}

impl<D: Destination> Reading<'_, D> {
    fn take(&mut self, entry: &mut tar::Entry<impl Read>) -> Result<ControlFlow<()>> {
        let Some(path) = archive::clean_path(&entry.path_bytes())? else { return Ok(GO_ON) };
        let path = String::from_utf8(path).map_err(|error| {
            Error::new(Code::FileUnlisted, format!("{} is not UTF-8", error.as_bytes().escape_ascii()))
        })?;
        let kind = entry.header().entry_type();
        let mode = entry.header().mode().map_err(damaged)?;
        if kind.is_dir() {
            self.directories.insert(path);
            if self.directories.len() > MAX_FILES {
                return Err(Error::over_limit("the bundle", MAX_FILES as u64, "directories"));
            }
            return Ok(GO_ON);
        }
        if !kind.is_file() {
            fail!(FileNotRegular, "{path} is a link or a special file");
        }
        if !self.files.insert(path.clone()) {
            fail!(FileRepeated, "it holds {path} twice");
        }
        if manifest::is_reserved(&path) && !path.contains('/') {
            self.head.add(path, entry)?;
            return Ok(GO_ON);
        }
        if self.listed.is_none() && self.pass_manifest(&path)?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
        let Some(file) = self.listed.as_ref().and_then(|listed| listed.by_path.get(&path)) else {
            fail!(FileUnlisted, "{path} is not listed in the manifest")
        };
        file.check_shape(entry.size(), mode)?;
        let hashed = self.destination.store(file, entry)?;
        if hashed.size != file.size {
            fail!(BundleTruncated, "it ends inside {path}");
        }
        file.check_hashed(hashed)?;
        Ok(GO_ON)
    }

    /// Gives the destination's answer: whether it wants the files.
    fn pass_manifest(&mut self, first_file: &str) -> Result<ControlFlow<()>> {
        let record = self.head.vouch(self.expect, first_file)?;
        let answer = self.destination.approve(&record)?;
        let files = &record.manifest.files;
        let worst_compressed: u64 = files.iter().map(|file| file.size + file.size / 100).sum();
        self.allowance.set(self.allowance.get() + worst_compressed);
        let by_path = files.iter().map(|file| (file.path.to_string(), file.clone())).collect();
        self.listed = Some(Listed { record, by_path });
        Ok(answer)
    }

    fn finish(mut self, walked: ControlFlow<()>) -> Result<Unpacked> {
        let vouched = match self.listed {
            Some(listed) => Ok(listed.record),
            None => self.head.vouch(self.expect, "the end"),
        };
        // Again, because the provenance may have come after the files.
        let record = provenance::check_release(vouched, self.head.get(PROVENANCE), self.expect)?;
        if walked.is_continue() {
            check_complete(&record.manifest, &self.files, &self.directories)?;
        }
        Ok(Unpacked {
            signatures: self.head.signatures().collect(),
            manifest: self.head.files.remove(MANIFEST).unwrap_or_default(),
            provenance: self.head.files.remove(PROVENANCE),
            record: record.into_record(),
        })
    }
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
            Vouched::from_bytes(manifest, self.signatures().map(Ok), &expect.voucher),
            self.get(PROVENANCE),
            expect,
        )
    }
}
