//! The first stage of a traced command. It waits until the warden traces it, and then becomes the command.

use super::{HASH_KEY_BYTES, calls};
use crate::outside::sandbox::filter;
use std::{
    collections::BTreeMap,
    env,
    io::{self, Read},
    os::unix::process::CommandExt,
    process::{Command, Stdio},
};

/// A process that is started under this name is a gate.
pub(crate) const NAME: &str = "gateway-install-gate";
/// The warden's word that it traces. Without a tracer, a call that is reported would fail.
pub(super) const REPORT_CALLS: &[u8] = b"report";

const MAP_TYPE: i32 = 0xf;
const MAP_DROPPABLE: i32 = 0x8;

pub(crate) fn run() -> io::Result<u8> {
    let mut word = Vec::new();
    io::stdin().read_to_end(&mut word)?;
    let mut words = env::args_os().skip(1);
    let program = words.next().unwrap_or_default();
    if word == REPORT_CALLS {
        report_calls()?;
    }
    let error = Command::new(&program).args(words).stdin(Stdio::null()).exec();
    Err(io::Error::other(format!("{} did not start: {error}", program.display())))
}

fn report_calls() -> io::Result<()> {
    let mut rules: BTreeMap<_, _> = calls::all().map(|(number, _)| (*number, Vec::new())).collect();
    // With this flag they mean an open file.
    rules.insert(libc::SYS_newfstatat, filter::flags(3, libc::AT_EMPTY_PATH, 0)?);
    rules.insert(libc::SYS_statx, filter::flags(2, libc::AT_EMPTY_PATH, 0)?);
    rules.insert(libc::SYS_getrandom, filter::flags(1, -1, HASH_KEY_BYTES as i32)?);
    rules.insert(libc::SYS_mmap, filter::flags(3, MAP_TYPE, MAP_DROPPABLE)?);
    rules.insert(libc::SYS_pidfd_open, Vec::new());
    filter::apply(rules, libc::SECCOMP_RET_TRACE)
}
