//! An artifact that is being put together outside the store's sight.

use crate::{
    Error, Expect, Result, Sha256,
    base::{
        digest,
        digest::Hashed,
        error::fail,
        files::{set_mode, sync},
        hold::Hold,
        names::RelativePath,
        scratch::Scratch,
        sys,
    },
    verifier::{
        Candidate, Record, Vouched,
        manifest::{FileRecord, MANIFEST, MAX_MANIFEST_BYTES, Manifest, Role},
        signature,
    },
};
use std::{
    io::{Read, Write},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
};

const WRITEBACK_STEP: u64 = 4 << 20;
/// Syncs that wait together share one journal commit.
const SYNC_THREADS: usize = 16;

pub(crate) struct Staged {
    directory: PathBuf,
    _scratch: Scratch,
}

impl Staged {
    pub(crate) fn new(scratch: Scratch) -> Result<Self> {
        let directory = scratch.path().join("artifact");
        fs_err::create_dir(&directory)?;
        Ok(Self { directory, _scratch: scratch })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.directory
    }

    /// Copies about `size` bytes in, hashing what is written.
    pub(crate) fn write(&self, path: &RelativePath, content: impl Read, size: u64, executable: bool) -> Result<Hashed> {
        use fs_err::os::unix::fs::OpenOptionsExt;
        let target = self.directory.join(path);
        if let Some(parent) = path.parents().last() {
            fs_err::create_dir_all(self.directory.join(parent))?;
        }
        let mut file = fs_err::OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(if executable { 0o555 } else { 0o444 })
            .open(target)?;
        let mut written = 0;
        let mut started = 0;
        Ok(digest::copy_hashing(content, size, |block| {
            file.write_all(block)?;
            written += block.len() as u64;
            if written - started >= WRITEBACK_STEP {
                sys::start_writeback(file.file(), started, written - started);
                started = written;
            }
            Ok(())
        })?)
    }

    pub(crate) fn add(
        &self,
        path: RelativePath,
        role: Role,
        content: impl Read,
        size: u64,
        executable: bool,
    ) -> Result<FileRecord> {
        let Hashed { size, sha256, blake3 } = self.write(&path, content, size, executable)?;
        Ok(FileRecord { path, role, size, executable, sha256, blake3 })
    }

    pub(crate) fn write_small(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.write(&name.parse()?, bytes, bytes.len() as u64, false).map(drop)
    }

    pub(crate) fn write_signatures(&self, signatures: &[Vec<u8>]) -> Result<()> {
        signature::file_names().zip(signatures).try_for_each(|(name, signature)| self.write_small(&name, signature))
    }

    pub(crate) fn write_manifest(&self, mut manifest: Manifest) -> Result<Record> {
        manifest.files.sort_by(|one, other| one.path.cmp(&other.path));
        manifest.validate()?;
        let text = toml::to_string(&manifest).expect("a manifest is plain data");
        if text.len() as u64 > MAX_MANIFEST_BYTES {
            return Err(Error::over_limit("the manifest", MAX_MANIFEST_BYTES, "bytes"));
        }
        self.write_small(MANIFEST, text.as_bytes())?;
        Ok(Record { manifest, sha256: Sha256::of(text) })
    }

    pub(crate) fn verify(&self, expect: Expect) -> Result<()> {
        let Some(hold) = Hold::take(&self.directory, std::time::Duration::default)? else {
            fail!(FileMissing, "the staged artifact is gone")
        };
        let candidate = Candidate::new(self.directory.clone(), Vouched::read(&self.directory, &expect.voucher)?, hold);
        Arc::new(candidate).verify(expect.depth()).map(drop)
    }

    /// Puts everything on disk. The top directory stays writable, because renaming it needs that.
    pub(super) fn sync(&self, manifest: &Manifest) -> Result<()> {
        let mut paths = vec![self.directory.clone()];
        for directory in manifest.directories() {
            paths.push(self.directory.join(directory));
            set_mode(&self.directory.join(directory), 0o555)?;
        }
        paths.extend(
            manifest.files.iter().filter(|file| file.path.contains('/')).map(|file| self.directory.join(&file.path)),
        );
        for entry in fs_err::read_dir(&self.directory)? {
            paths.push(entry?.path());
        }
        let next = AtomicUsize::new(0);
        let work = || -> std::io::Result<()> {
            while let Some(path) = paths.get(next.fetch_add(1, Relaxed)) {
                sync(path)?;
            }
            Ok(())
        };
        Ok(thread::scope(|scope| {
            // If a thread can't start, the others do its share.
            let helpers: Vec<_> = (1..SYNC_THREADS.min(paths.len()))
                .filter_map(|_| thread::Builder::new().spawn_scoped(scope, work).ok())
                .collect();
            let own = work();
            helpers.into_iter().try_for_each(|helper| helper.join().expect("syncing does not panic")).and(own)
        })?)
    }
}
