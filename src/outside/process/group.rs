//! Making sure that children end.

use super::spawn;
use crate::Result;
use rustix::process::{Pid, Signal};
use std::{
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
};

/// A process group that dies with this value, or with this process however it ends.
///
/// Its leader is a shell that waits for a pipe from us to close, and then kills the group. So no
/// signal handler is needed, and SIGKILL is covered too.
pub(crate) struct Group {
    leader: Child,
}

impl Group {
    pub(crate) fn new() -> Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", "trap '' HUP INT TERM; read -r _; kill -s KILL 0"])
            .env_clear()
            .current_dir("/")
            .process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self { leader: spawn(&mut shell)? })
    }

    pub(crate) fn adopt<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.process_group(self.leader.id() as i32)
    }

    pub(crate) fn kill(&self) {
        _ = rustix::process::kill_process_group(Pid::from_child(&self.leader), Signal::KILL);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
        _ = self.leader.wait();
    }
}
