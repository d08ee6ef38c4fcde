//! Looking at the machine's processes.

use crate::{Code, Error, Result};
use std::ffi::OsStr;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

const SPARE_DESCRIPTORS: usize = 4;

/// The other processes on this machine, as far as the caller may see into them.
pub(crate) struct Processes(System);

impl Processes {
    pub(crate) fn snapshot() -> Result<Self> {
        // Short of descriptors, the library would pass over processes without a word.
        drop((0..SPARE_DESCRIPTORS).map(|_| std::fs::File::open("/")).collect::<Result<Vec<_>, _>>()?);
        let wanted =
            ProcessRefreshKind::nothing().without_tasks().with_exe(UpdateKind::Always).with_environ(UpdateKind::Always);
        let mut system =
            System::new().map_err(|error| Error::new(Code::Io, format!("processes can't be listed: {error}")))?;
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
        Ok(Self(system))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &sysinfo::Process> {
        self.0.processes().values().filter(|process| process.pid().as_u32() != std::process::id())
    }
}

pub(crate) fn variable<'a>(process: &'a sysinfo::Process, name: &str) -> Option<&'a OsStr> {
    use std::os::unix::ffi::OsStrExt;
    process
        .environ()
        .iter()
        .find_map(|entry| entry.as_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"="))
        .map(OsStr::from_bytes)
}
