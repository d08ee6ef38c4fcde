//! Landlock can't tell a command's own pseudo-terminals from the caller's. So all are closed to it, and we open its own.

use super::{Answer, Caller};
use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
};
use std::io;

/// The other end of the terminal whose master is that descriptor, as `openpty` asks for it.
pub(super) fn open_peer(caller: &Caller, master: u32, flags: i32) -> io::Result<Answer> {
    let index = || caller.about(master, "tty-index:");
    let own = index()?;
    let peer =
        rustix::fs::open(format!("/dev/pts/{own}"), OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;
    // It could have given the number up meanwhile. Now that we hold the terminal, nobody can get that number anew.
    if index()? != own {
        return Err(Errno::IO.into());
    }
    caller.give(peer, None, flags).map(Answer::Done)
}
