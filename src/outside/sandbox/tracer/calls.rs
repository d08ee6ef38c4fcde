//! The system calls that name files, and what each does with them.

use crate::outside::sandbox::filter::FCHMODAT2;
use libc::c_long;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    Reads,
    Lists,
    Writes,
    /// It changes the name, and not what a link of that name leads to.
    Moves,
    /// The same, but only if nothing is there.
    Makes,
    /// The argument at that place has the `O_` flags.
    Opens(usize),
    /// What it does can't be followed.
    Hides,
}

/// The places of a path's arguments. Without a descriptor it starts at the working directory.
#[derive(Clone, Copy)]
pub(super) struct Operand {
    pub(super) descriptor: Option<usize>,
    pub(super) name: Option<usize>,
    pub(super) usage: Use,
}

const fn plain(name: usize, usage: Use) -> Operand {
    Operand { descriptor: None, name: Some(name), usage }
}

const fn at(descriptor: usize, usage: Use) -> Operand {
    Operand { descriptor: Some(descriptor), name: Some(descriptor + 1), usage }
}

const LISTING: Operand = Operand { descriptor: Some(0), name: None, usage: Use::Lists };
const HIDDEN: Operand = Operand { descriptor: None, name: None, usage: Use::Hides };

pub(super) fn all() -> impl Iterator<Item = &'static (c_long, &'static [Operand])> {
    EVERYWHERE.iter().chain(OLDER)
}

pub(super) fn operands(call: c_long) -> impl Iterator<Item = &'static Operand> {
    all().filter(move |(known, _)| *known == call).flat_map(|(_, operands)| *operands)
}

const EVERYWHERE: &[(c_long, &[Operand])] = &[
    (libc::SYS_openat, &[at(0, Use::Opens(2))]),
    (libc::SYS_newfstatat, &[at(0, Use::Reads)]),
    (libc::SYS_statx, &[at(0, Use::Reads)]),
    (libc::SYS_readlinkat, &[at(0, Use::Reads)]),
    (libc::SYS_faccessat, &[at(0, Use::Reads)]),
    (libc::SYS_faccessat2, &[at(0, Use::Reads)]),
    (libc::SYS_execve, &[plain(0, Use::Reads)]),
    (libc::SYS_execveat, &[at(0, Use::Reads)]),
    (libc::SYS_chdir, &[plain(0, Use::Reads)]),
    (libc::SYS_getdents64, &[LISTING]),
    (libc::SYS_mkdirat, &[at(0, Use::Makes)]),
    (libc::SYS_mknodat, &[at(0, Use::Makes)]),
    (libc::SYS_symlinkat, &[at(1, Use::Makes)]),
    (libc::SYS_linkat, &[at(0, Use::Moves), at(2, Use::Makes)]),
    (libc::SYS_unlinkat, &[at(0, Use::Moves)]),
    (libc::SYS_renameat2, &[at(0, Use::Moves), at(2, Use::Moves)]),
    (libc::SYS_truncate, &[plain(0, Use::Writes)]),
    (libc::SYS_fchmodat, &[at(0, Use::Writes)]),
    (FCHMODAT2, &[at(0, Use::Writes)]),
    // Its flags lie in memory, so it is taken to write.
    (libc::SYS_openat2, &[at(0, Use::Writes)]),
    (libc::SYS_io_uring_setup, &[HIDDEN]),
    (libc::SYS_chroot, &[HIDDEN]),
    (libc::SYS_mount, &[HIDDEN]),
];

/// This is `renameat` on arm64, for which `libc` has no name.
#[cfg(not(target_arch = "x86_64"))]
const OLDER: &[(c_long, &[Operand])] = &[(38, &[at(0, Use::Moves), at(2, Use::Moves)])];
#[cfg(target_arch = "x86_64")]
const OLDER: &[(c_long, &[Operand])] = &[
    (libc::SYS_open, &[plain(0, Use::Opens(1))]),
    (libc::SYS_creat, &[plain(0, Use::Writes)]),
    (libc::SYS_stat, &[plain(0, Use::Reads)]),
    (libc::SYS_lstat, &[plain(0, Use::Reads)]),
    (libc::SYS_readlink, &[plain(0, Use::Reads)]),
    (libc::SYS_access, &[plain(0, Use::Reads)]),
    (libc::SYS_getdents, &[LISTING]),
    (libc::SYS_mkdir, &[plain(0, Use::Makes)]),
    (libc::SYS_mknod, &[plain(0, Use::Makes)]),
    (libc::SYS_symlink, &[plain(1, Use::Makes)]),
    (libc::SYS_link, &[plain(0, Use::Moves), plain(1, Use::Makes)]),
    (libc::SYS_unlink, &[plain(0, Use::Moves)]),
    (libc::SYS_rmdir, &[plain(0, Use::Moves)]),
    (libc::SYS_renameat, &[at(0, Use::Moves), at(2, Use::Moves)]),
    (libc::SYS_rename, &[plain(0, Use::Moves), plain(1, Use::Moves)]),
    (libc::SYS_chmod, &[plain(0, Use::Writes)]),
];
