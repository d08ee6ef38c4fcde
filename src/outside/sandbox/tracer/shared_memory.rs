//! Landlock can't tell a command's own files in `/dev/shm` from the machine's. So its own go to its temporary folder.

use super::calls;
use crate::{
    base::sys::trace::{Registers, Tracee},
    outside::sandbox::thread::Thread,
};
use std::{io, os::unix::ffi::OsStrExt, path::Path};

/// A function may keep data this far below the stack pointer.
const RED_ZONE: u64 = 128;

/// Gives the call other names, which lie below the thread's stack. True if its arguments must be put back afterwards.
pub(super) fn redirect(tracee: Tracee, mut registers: Registers, temporary: &Path) -> io::Result<bool> {
    let (number, asked) = registers.call();
    let mut arguments = asked;
    let mut free = registers.stack_pointer() - RED_ZONE;
    for place in calls::operands(number).filter_map(|operand| operand.name) {
        let name = Thread(tracee.0.as_raw_pid()).read_name(asked[place]).unwrap_or_default();
        let Some(rest) = name.strip_prefix(b"/dev/shm/") else { continue };
        let own = [temporary.as_os_str().as_bytes(), b"/shm-", rest, b"\0"].concat();
        free -= own.len().next_multiple_of(size_of::<u64>()) as u64;
        tracee.write(free, &own)?;
        arguments[place] = free;
    }
    if arguments != asked {
        registers.set_arguments(arguments);
        tracee.set_registers(registers)?;
    }
    Ok(arguments != asked)
}
