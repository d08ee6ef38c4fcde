//! Privileges and system calls that a confined command does without.

use libc::c_long;
use rustix::{
    process::DumpableBehavior,
    thread::{CapabilitySet, CapabilitySets},
};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    sock_filter,
};
use std::{collections::BTreeMap, io};

/// The kernel's keyrings hold logins, and no namespace or path covers them.
const KEYRINGS: [c_long; 3] = [libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key];

/// Calls from 424 on have one number on every processor. These are newer than `libc`'s lists.
pub(super) const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;
const FILE_SETATTR: c_long = 469;

pub(super) const OWNER_CALLS: &[c_long] = &[
    libc::SYS_fchown,
    libc::SYS_fchownat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
];

pub(super) const ATTRIBUTE_CALLS: [c_long; 9] = [
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
    SETXATTRAT,
    REMOVEXATTRAT,
    FILE_SETATTR,
];

/// Each with the place of its mode.
const ACCESS_CALLS: &[(c_long, u8)] = &[
    (libc::SYS_faccessat, 2),
    (libc::SYS_faccessat2, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_access, 1),
];

/// The broker judges the first of these. The rest are other ways to the same ends, which it refuses.
const OTHER_CALLS: &[c_long] = &[
    libc::SYS_socket,
    libc::SYS_socketpair,
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
    libc::SYS_utimensat,
    libc::SYS_truncate,
    FCHMODAT2,
    libc::SYS_openat2,
    libc::SYS_io_uring_setup,
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_msgget,
    libc::SYS_semget,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utime,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utimes,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_futimesat,
];

/// Leaves root no more than the owner of its files, and closes this process to those that it starts.
pub(super) fn drop_privileges() -> io::Result<()> {
    let none = CapabilitySet::empty();
    rustix::thread::set_no_new_privs(true)?;
    rustix::thread::set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    Ok(rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

pub(super) fn deny_keyrings() -> io::Result<()> {
    refuse(KEYRINGS.map(|call| (call, Vec::new())).into(), libc::ENOSYS)
}

/// For where there is no network namespace. Only Unix sockets can be made afterwards.
pub(super) fn deny_network() -> io::Result<()> {
    let other_family = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, libc::AF_UNIX as u64);
    let rule = other_family.and_then(|condition| SeccompRule::new(vec![condition])).map_err(io::Error::other)?;
    refuse([(libc::SYS_socket, vec![rule]), (libc::SYS_io_uring_setup, Vec::new())].into(), libc::EACCES)
}

fn refuse(calls: BTreeMap<c_long, Vec<SeccompRule>>, errno: i32) -> io::Result<()> {
    apply(calls, libc::SECCOMP_RET_ERRNO | errno as u32)
}

pub(super) fn apply(calls: BTreeMap<c_long, Vec<SeccompRule>>, verdict: u32) -> io::Result<()> {
    seccompiler::apply_filter(&compile(calls, verdict)?).map_err(io::Error::other)
}

fn always_for_broker() -> impl Iterator<Item = &'static c_long> {
    OTHER_CALLS.iter().chain(OWNER_CALLS).chain(&ATTRIBUTE_CALLS).chain(&KEYRINGS)
}

/// Without the broker no signal could interrupt such a call, so programs do not expect that.
pub(super) fn waits_only_for_the_broker(call: c_long) -> bool {
    always_for_broker().any(|known| *known == call) || ACCESS_CALLS.iter().any(|(known, _)| *known == call)
}

/// Hands the broker every call that could reach past Landlock.
pub(super) fn for_broker(allows_network: bool) -> io::Result<BpfProgram> {
    let mut calls: BTreeMap<c_long, Vec<SeccompRule>> = always_for_broker().map(|call| (*call, Vec::new())).collect();
    // Older Landlock lets a file be emptied by opening it for reading.
    let empties_a_read_only_file =
        |argument| flags(argument, libc::O_TRUNC | libc::O_ACCMODE, libc::O_TRUNC | libc::O_RDONLY);
    calls.insert(libc::SYS_openat, empties_a_read_only_file(2)?);
    #[cfg(target_arch = "x86_64")]
    calls.insert(libc::SYS_open, empties_a_read_only_file(1)?);
    for (call, argument) in ACCESS_CALLS {
        calls.insert(*call, flags(*argument, libc::R_OK, libc::R_OK)?);
    }
    calls.insert(libc::SYS_ioctl, flags(1, -1, libc::TIOCGPTPEER as i32)?);
    if !allows_network {
        calls.insert(libc::SYS_connect, Vec::new());
        // With this flag, sending connects.
        for (call, argument) in [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)] {
            calls.insert(call, flags(argument, libc::MSG_FASTOPEN, libc::MSG_FASTOPEN)?);
        }
    }
    compile(calls, libc::SECCOMP_RET_USER_NOTIF)
}

/// The rule that an argument's bits under `mask` are `value`.
pub(super) fn flags(argument: u8, mask: i32, value: i32) -> io::Result<Vec<SeccompRule>> {
    let condition =
        SeccompCondition::new(argument, SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq(mask as u64), value as u64);
    Ok(vec![condition.and_then(|condition| SeccompRule::new(vec![condition])).map_err(io::Error::other)?])
}

fn compile(calls: BTreeMap<c_long, Vec<SeccompRule>>, verdict: u32) -> io::Result<BpfProgram> {
    const LOAD: u16 = (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16;
    const IF_ANY_BIT: u16 = (libc::BPF_JMP | libc::BPF_JSET | libc::BPF_K) as u16;
    const RETURN: u16 = (libc::BPF_RET | libc::BPF_K) as u16;
    const X32_CALL: u32 = 0x4000_0000;

    // The library has no name for handing a call over, so its `Log` stands in for the verdict.
    let processor = std::env::consts::ARCH.try_into().map_err(io::Error::other)?;
    let filter = SeccompFilter::new(calls, SeccompAction::Allow, SeccompAction::Log, processor);
    let mut rules = filter.and_then(BpfProgram::try_from).map_err(io::Error::other)?;
    for instruction in rules.iter_mut().filter(|rule| rule.code == RETURN && rule.k == libc::SECCOMP_RET_LOG) {
        instruction.k = verdict;
    }
    // The x32 interface offers the same calls under other numbers.
    let mut program = vec![
        sock_filter { code: LOAD, jt: 0, jf: 0, k: 0 },
        sock_filter { code: IF_ANY_BIT, jt: 0, jf: 1, k: X32_CALL },
        sock_filter { code: RETURN, jt: 0, jf: 0, k: libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32 },
    ];
    program.extend(rules);
    Ok(program)
}
