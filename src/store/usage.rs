//! Who uses an artifact. No record is kept that could go stale: the kernel is asked each time.

use crate::{
    ErrorKind, Result,
    base::{
        files,
        lock::try_exclusive,
        sys,
        variables::{ARTIFACT_VARIABLE, GENERATION_VARIABLE},
        wording::list,
    },
    outside::{process, process::Processes},
    verifier::{listing, manifest::MANIFEST},
};
use jiff::Timestamp;
use serde::Serialize;
use std::{
    collections::BTreeMap,
    fs::{File, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::Path,
};

#[derive(Serialize)]
pub(crate) struct User {
    pub(crate) pid: u32,
    /// `None` for a host that holds the artifact, and for a file that was run by hand.
    pub(crate) generation: Option<String>,
    pub(crate) started: Option<Timestamp>,
}

pub(super) struct Census {
    processes: Processes,
    /// Linux's table of locks, which names the hosts.
    locks: String,
}

impl Census {
    pub(super) fn take() -> Result<Self> {
        Ok(Self {
            processes: Processes::snapshot()?,
            locks: std::fs::read_to_string("/proc/locks").unwrap_or_default(),
        })
    }

    /// Who or what uses an artifact. Its claim was tried before this census was taken.
    pub(super) fn reason_to_keep(&self, artifact: &Path, is_claimed: bool) -> Result<Option<String>> {
        let users = self.users(artifact);
        if !users.is_empty() {
            return Ok(Some(format!("in use by pid {}", list(users.iter().map(|user| user.pid)))));
        }
        Ok((!is_claimed || has_open_executable(artifact)?).then(|| "in use by another process".into()))
    }

    /// This needs nothing from an executor, which may have closed every descriptor.
    pub(super) fn users(&self, artifact: &Path) -> Vec<User> {
        let mut users = BTreeMap::new();
        if let Ok(metadata) = std::fs::metadata(artifact) {
            let device = metadata.dev() as rustix::fs::Dev;
            let inode =
                format!("{:02x}:{:02x}:{}", rustix::fs::major(device), rustix::fs::minor(device), metadata.ino());
            for line in self.locks.lines().filter(|line| line.contains(&inode)) {
                if let [_, "FLOCK", _, "READ", pid, locked, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
                    && locked == inode
                    && let Ok(pid) = pid.parse()
                {
                    users.insert(pid, None);
                }
            }
        }
        for process in self.processes.iter() {
            let was_spawned = process::variable(process, ARTIFACT_VARIABLE).is_some_and(|path| path == artifact);
            if was_spawned || process.exe().is_some_and(|path| path.starts_with(artifact)) {
                let generation = process::variable(process, GENERATION_VARIABLE).filter(|_| was_spawned);
                users.insert(process.pid().as_u32(), generation.map(|id| id.to_string_lossy().into_owned()));
            }
        }
        let started = |pid: u32| {
            let process = self.processes.iter().find(|process| process.pid().as_u32() == pid)?;
            Timestamp::from_second(process.start_time().try_into().ok()?).ok()
        };
        users.into_iter().map(|(pid, generation)| User { pid, generation, started: started(pid) }).collect()
    }
}

/// Locks out new holds for as long as the result lives. `None` if someone has one.
pub(super) fn claim(artifact: &Path) -> Result<Option<Vec<File>>> {
    // Hosts lock the directory. `exec` hands the executor a lock on the manifest instead, because
    // a directory's descriptor would be a way out of a sandbox.
    let mut files = Vec::new();
    if std::fs::symlink_metadata(artifact).is_ok_and(|found| found.is_dir()) {
        match fs_err::File::open(artifact) {
            Ok(directory) => files.push(directory.into()),
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) => {}
            Err(error) => return Err(error.into()),
        }
    }
    files.extend(open_unless_damaged(&artifact.join(MANIFEST))?);
    for file in &files {
        if !try_exclusive(file)? {
            return Ok(None);
        }
    }
    Ok(Some(files))
}

/// Nobody can use a file that is damaged. Any other failure, such as a lack of descriptors, says nothing of its use.
fn open_unless_damaged(path: &Path) -> Result<Option<File>> {
    match listing::open_regular(path, &path.to_string_lossy()) {
        Ok((file, _)) => Ok(Some(file)),
        Err(error) if error.kind() == ErrorKind::Refused => Ok(None),
        Err(error) => Err(error),
    }
}

/// Finds executors that the census can't see: those of other users and other containers.
fn has_open_executable(artifact: &Path) -> Result<bool> {
    let executables: Vec<_> = files_below(artifact).filter(|(_, metadata)| metadata.mode() & 0o100 != 0).collect();
    for (path, _) in executables {
        if open_unless_damaged(&path)?.is_some_and(sys::is_open_elsewhere) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Bytes on disk, with each hard-linked file counted once.
pub(super) fn disk_use(path: &Path) -> u64 {
    let mut linked = std::collections::HashSet::new();
    let distinct = files_below(path).filter(|(_, metadata)| metadata.nlink() == 1 || linked.insert(metadata.ino()));
    distinct.map(|(_, metadata)| metadata.blocks() * 512).sum()
}

/// Passes over what vanishes or can't be read.
fn files_below(path: &Path) -> impl Iterator<Item = (std::path::PathBuf, Metadata)> {
    let files = files::walk(path).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    files.filter_map(|entry| Some((entry.path().to_owned(), std::fs::symlink_metadata(entry.path()).ok()?)))
}
