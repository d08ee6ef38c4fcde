//! Hashes an artifact's files, and keeps the proof that they have not changed since.

use super::{
    listing::{Access, Listing, Stamp, open_regular},
    manifest::{FileRecord, Manifest},
};
use crate::{
    Result,
    base::{digest, digest::Algorithms, error::fail, sys},
};
use std::{
    fs::File,
    io::ErrorKind,
    os::{
        fd::{AsRawFd, RawFd},
        unix::fs::FileExt,
    },
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

/// A process that forks while it writes a file keeps it open until the child's exec.
const WRITER_PATIENCE: Duration = Duration::from_millis(500);
/// Above the numbers that hosts hand to their children, and within the kernel's first table.
const LOWEST_DESCRIPTOR: i32 = 32;

/// How much is hashed. Each depth proves what the ones before it do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Depth {
    Blake3,
    /// SHA-256 of the executable, and BLAKE3 of the rest.
    Checksum,
    Both,
}

/// How firmly a spawn is tied to the bytes that were hashed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protection {
    /// The hashed descriptor is run, and a Linux file lease shuts writers out until the exec.
    Lease,
    /// The hashed descriptor is run, after a check of its size and change time. This is Linux
    /// without a lease: the file belongs to root and not the caller, or the file system has none.
    Descriptor,
    /// The path is run, after a check of its inode, size and change time. This is macOS, Linux
    /// without `/proc`, and any script, which its interpreter opens by path.
    Path,
}

pub(crate) struct Seal {
    executable: Arc<File>,
    listing: Listing,
    /// What to hand to exec.
    pub(crate) program: PathBuf,
    pub(crate) protection: Protection,
    pub(crate) depth: Depth,
}

impl Seal {
    pub(crate) fn make(directory: &Path, manifest: &Manifest, depth: Depth) -> Result<Self> {
        let listing = Listing::take(directory, manifest, Access::Checked)?;
        let algorithms = if depth == Depth::Both { Algorithms::Both } else { Algorithms::Blake3 };
        let mut sources = listed_files(manifest, &listing, algorithms);

        let main =
            sources.iter_mut().find(|source| source.record.path == manifest.executable).expect("the manifest is valid");
        let executable = Arc::new(out_of_the_way(main.open_unchanged()?));
        let by_descriptor = PathBuf::from(format!("/proc/self/fd/{}", executable.as_raw_fd()));
        let (program, protection) = if cfg!(target_os = "linux") && is_elf(&executable) && by_descriptor.exists() {
            (by_descriptor, shut_out_writers(&executable, main.record)?)
        } else {
            (main.path.to_owned(), Protection::Path)
        };
        main.held = Some(executable.clone());
        if depth == Depth::Checksum {
            main.algorithms = Algorithms::Sha256;
        }

        hash_and_compare(&sources)?;
        Ok(Self { executable, listing, program, protection, depth })
    }

    /// What `program` leads to, if that is a descriptor.
    pub(crate) fn descriptor(&self) -> Option<RawFd> {
        (self.protection != Protection::Path).then(|| self.executable.as_raw_fd())
    }

    /// No sign of a change since before the hash.
    pub(crate) fn is_unbroken(&self) -> bool {
        self.listing.is_unchanged()
            && (self.protection != Protection::Lease || sys::writers_are_shut_out(&self.executable))
    }

    /// Whether this seal can stand in for hashing again.
    pub(crate) fn still_proves(&self, depth: Depth) -> bool {
        self.depth >= depth && self.listing.is_settled() && self.is_unbroken()
    }
}

/// Checks an artifact's entries and their content, and nothing about who can change them.
#[cfg(feature = "cli")]
pub(crate) fn check_content(directory: &Path, manifest: &Manifest) -> Result<()> {
    let listing = Listing::take(directory, manifest, Access::Ignored)?;
    hash_and_compare(&listed_files(manifest, &listing, Algorithms::Blake3))
}

fn listed_files<'a>(manifest: &'a Manifest, listing: &'a Listing, algorithms: Algorithms) -> Vec<ListedFile<'a>> {
    let files = manifest.files.iter().zip(&listing.files);
    files.map(|(record, (path, stamp))| ListedFile { record, path, stamp: *stamp, algorithms, held: None }).collect()
}

fn hash_and_compare(files: &[ListedFile]) -> Result<()> {
    files.iter().zip(digest::hash_all(files)?).try_for_each(|(file, digests)| file.record.check_digests(digests))
}

/// The same file under a number that no host gives to its children's own descriptors, if there is one to be had.
pub(crate) fn out_of_the_way(file: File) -> File {
    rustix::io::fcntl_dupfd_cloexec(&file, LOWEST_DESCRIPTOR).map_or(file, File::from)
}

fn is_elf(file: &File) -> bool {
    let mut magic = [0; 4];
    file.read_exact_at(&mut magic, 0).is_ok() && magic == *b"\x7fELF"
}

fn shut_out_writers(file: &File, record: &FileRecord) -> Result<Protection> {
    let started = Instant::now();
    loop {
        match sys::shut_out_writers(file) {
            Ok(()) => return Ok(Protection::Lease),
            Err(error) if error.kind() != ErrorKind::WouldBlock => return Ok(Protection::Descriptor),
            // NFS says the same when it merely has no delegation to give.
            Err(_) if is_on_network_share(file) => return Ok(Protection::Descriptor),
            Err(_) if started.elapsed() > WRITER_PATIENCE => {
                fail!(FileBusy, "another process has {} open for writing", record.path)
            }
            Err(_) => std::thread::sleep(Duration::from_millis(1)),
        }
    }
}

fn is_on_network_share(file: &File) -> bool {
    const NFS_CIFS_SMB2: [u32; 3] = [0x6969, 0xFF53_4D42, 0xFE53_4D42];
    #[allow(clippy::unnecessary_cast, reason = "the field's type differs between platforms")]
    rustix::fs::fstatfs(file).is_ok_and(|system| NFS_CIFS_SMB2.contains(&(system.f_type as u32)))
}

struct ListedFile<'a> {
    record: &'a FileRecord,
    path: &'a Path,
    stamp: Stamp,
    algorithms: Algorithms,
    held: Option<Arc<File>>,
}

impl ListedFile<'_> {
    fn open_unchanged(&self) -> Result<File> {
        let (file, stamp) = open_regular(self.path, &self.record.path)?;
        if stamp != self.stamp {
            fail!(FileChanged, "{} changed while it was being verified", self.record.path);
        }
        Ok(file)
    }
}

impl digest::Source for ListedFile<'_> {
    fn size(&self) -> u64 {
        self.record.size
    }

    fn algorithms(&self) -> Algorithms {
        self.algorithms
    }

    fn open(&self) -> Result<Arc<File>> {
        self.held.clone().map_or_else(|| self.open_unchanged().map(Arc::new), Ok)
    }
}
