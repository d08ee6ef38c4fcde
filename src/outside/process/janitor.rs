//! Directories outside the store that must not outlast this process.

use crate::{
    Result,
    base::{
        files::remove_tree,
        supervisor::{Charge, Supervisor},
    },
};
use std::{
    fs::File,
    path::{Path, PathBuf},
    time::Duration,
};

/// Wardens end their commands meanwhile.
const GRACE: Duration = Duration::from_secs(1);

/// Removes a directory when this value is dropped, or when this process is killed.
pub(crate) struct Janitor {
    directory: PathBuf,
    _supervisor: Supervisor,
}

impl Janitor {
    /// `lock` stays held until the directory is gone.
    pub(crate) fn new(directory: &Path, lock: Option<File>) -> Result<Self> {
        let charge = Charge { grace: GRACE, folder: Some(directory.into()), lock, follows_strays: false };
        Ok(Self { directory: directory.into(), _supervisor: Supervisor::start(charge)? })
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        _ = remove_tree(&self.directory);
    }
}
