//! Directories outside the store that must not outlast this process.

use super::spawn;
use crate::{Result, base::files::remove_tree};
use std::{
    fs::File,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

/// The pause lets wardens end their commands first.
const SCRIPT: &str = r#"trap '' HUP INT TERM; read -r _; sleep 1; chmod -R u+rwx "$0"; rm -rf "$0""#;

/// Removes a directory when this value is dropped, or when this process is killed.
///
/// For the second case, a shell waits for a pipe from us to close.
pub(crate) struct Janitor {
    directory: PathBuf,
    shell: Child,
}

impl Janitor {
    /// `lock` stays held until the directory is gone.
    pub(crate) fn new(directory: &Path, lock: Option<File>) -> Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT]).arg(directory).current_dir("/").process_group(0);
        shell.env_clear().env("PATH", "/usr/bin:/bin:/run/current-system/sw/bin");
        shell.stdin(Stdio::piped()).stdout(lock.map_or_else(Stdio::null, Stdio::from)).stderr(Stdio::null());
        Ok(Self { directory: directory.to_owned(), shell: spawn(&mut shell)? })
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        _ = remove_tree(&self.directory);
        _ = self.shell.kill();
        _ = self.shell.wait();
    }
}
