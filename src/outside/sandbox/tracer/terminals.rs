//! Under Landlock no terminal opens by its name. A thread that holds the master asks that instead, as `openpty` does.

use super::calls::{self, Use};
use crate::{
    base::{
        files,
        sys::trace::{Registers, Tracee},
    },
    outside::sandbox::thread::Thread,
};
use std::io;

/// True if the call has become another, whose arguments must be put back afterwards.
pub(super) fn redirect(tracee: Tracee, mut registers: Registers) -> io::Result<bool> {
    let thread = Thread(tracee.0.as_raw_pid());
    let (number, asked) = registers.call();
    let Some(operand) = calls::operands(number).next() else { return Ok(false) };
    let (Some(name), Use::Opens(flags)) = (operand.name, operand.usage) else { return Ok(false) };
    let name = thread.read_name(asked[name])?;
    let Some(index) = name.strip_prefix(b"/dev/pts/") else { return Ok(false) };
    let Some(master) = master_of(thread, &String::from_utf8_lossy(index))? else { return Ok(false) };
    registers.set_arguments([master, libc::TIOCGPTPEER as _, asked[flags], 0, 0, 0]);
    tracee.replace_call(registers, libc::SYS_ioctl).map(|()| true)
}

fn master_of(thread: Thread, index: &str) -> io::Result<Option<u64>> {
    let line = format!("tty-index:\t{index}\n");
    let descriptors = files::entries(&thread.in_proc("fdinfo"))?;
    let master = descriptors.iter().find(|about| std::fs::read_to_string(about).is_ok_and(|text| text.contains(&line)));
    Ok(master.and_then(|about| about.file_name()?.to_str()?.parse().ok()))
}
