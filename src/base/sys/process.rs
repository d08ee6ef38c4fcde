//! Processes: what happens around an exec, and who runs this one.

use crate::base::variables::Variables;
use std::{
    ffi::{CString, OsStr},
    fs::File,
    io,
    os::{
        fd::RawFd,
        unix::{ffi::OsStrExt, process::CommandExt},
    },
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

/// Makes `command` fail to start from the moment that `has_expired` is set.
pub(crate) fn refuse_once_expired(command: &mut Command, has_expired: Arc<AtomicBool>) {
    let check = move || if has_expired.load(Ordering::SeqCst) { Err(rustix::io::Errno::BADF.into()) } else { Ok(()) };
    // SAFETY: the check reads one atomic and allocates nothing, so it may run between fork and exec.
    unsafe { command.pre_exec(check) };
}

/// Has `command`, and no other child of this process, inherit `file`.
pub(crate) fn keep_across_exec(command: &mut Command, file: File) {
    let keep = move || Ok(rustix::io::fcntl_setfd(&file, rustix::io::FdFlags::empty())?);
    // SAFETY: it makes one system call and allocates nothing, so it may run between fork and exec.
    unsafe { command.pre_exec(keep) };
}

/// Has `command` start by a system call of ours, with the `inherited` variables and its own. Add no hook after this.
///
/// The C library's way would hand a file that the kernel refuses to a shell. And only a program that is run by its
/// `descriptor`, not by that descriptor's path, gets its file's name in `ps`.
pub(crate) fn start_directly(
    command: &mut Command,
    inherited: &Variables,
    name: &OsStr,
    descriptor: Option<RawFd>,
) -> io::Result<()> {
    let variables = inherited.of(command);
    let program = CString::new(command.get_program().as_bytes())?;
    let args = Words::new([name].into_iter().chain(command.get_args()).map(|arg| arg.as_bytes().into()))?;
    let variables =
        Words::new(variables.iter().map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes()].concat()))?;
    let start = move || {
        // SAFETY: every pointer leads to a string that outlives the call, and both lists end with null.
        unsafe {
            match descriptor {
                #[cfg(target_os = "linux")]
                Some(descriptor) => libc::fexecve(descriptor, args.as_ptr(), variables.as_ptr()),
                _ => libc::execve(program.as_ptr(), args.as_ptr(), variables.as_ptr()),
            }
        };
        Err(io::Error::last_os_error())
    };
    // SAFETY: it makes one system call and allocates nothing, so it may run between fork and exec.
    unsafe { command.pre_exec(start) };
    Ok(())
}

/// A list of strings as C takes it.
struct Words {
    _strings: Vec<CString>,
    addresses: Vec<usize>,
}

impl Words {
    fn new(words: impl Iterator<Item = Vec<u8>>) -> io::Result<Self> {
        let strings: Vec<CString> = words.map(CString::new).collect::<Result<_, _>>()?;
        let addresses = strings.iter().map(|word| word.as_ptr().expose_provenance()).chain([0]).collect();
        Ok(Self { _strings: strings, addresses })
    }

    fn as_ptr(&self) -> *const *const libc::c_char {
        self.addresses.as_ptr().cast()
    }
}

/// On Linux, has the child get SIGKILL when the thread that starts it ends, as it does when this process is killed.
pub(crate) fn end_with_this_thread(command: &mut Command) {
    let attach = || {
        #[cfg(target_os = "linux")]
        rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
        Ok(())
    };
    // SAFETY: it makes one system call and allocates nothing, so it may run between fork and exec.
    unsafe { command.pre_exec(attach) };
}

/// Leaves a process behind that writes to `channel` what is written to the result. If that closes with nothing
/// written, as an exec closes it, the process writes `otherwise`. It is not this process's child.
#[cfg(feature = "cli")]
pub(crate) fn leave_messenger(channel: &File, otherwise: &[u8]) -> io::Result<File> {
    use io::{Read, Write};
    let (mut reader, writer) = io::pipe()?;
    // SAFETY: the children only read, write and exit. They allocate nothing and take no lock.
    let child = unsafe { libc::fork() };
    if child == 0 {
        // SAFETY: as above.
        let messenger = unsafe { libc::fork() };
        if messenger == 0 {
            // SAFETY: this copy of the process exits without dropping `writer`.
            unsafe { libc::close(std::os::fd::AsRawFd::as_raw_fd(&writer)) };
            let mut block = [0; 4096];
            let mut has_news = false;
            while let Ok(count @ 1..) = reader.read(&mut block) {
                has_news = true;
                _ = { channel }.write_all(&block[..count]);
            }
            if !has_news {
                _ = { channel }.write_all(otherwise);
            }
        }
        // SAFETY: it ends the process at once, and runs nothing of the parent's.
        unsafe { libc::_exit(i32::from(messenger < 0)) };
    }
    let child = rustix::process::Pid::from_raw(child.max(0)).ok_or_else(io::Error::last_os_error)?;
    // A host that ignores SIGCHLD passes that on, and there is then no status to wait for.
    let ended =
        rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(child), rustix::process::WaitOptions::empty()));
    if ended.ok().flatten().is_some_and(|(_, status)| status.exit_status() != Some(0)) {
        return Err(io::ErrorKind::WouldBlock.into());
    }
    Ok(std::os::fd::OwnedFd::from(writer).into())
}

/// Takes over a descriptor that the caller passed by number. Call it once, before opening any file.
#[cfg(feature = "cli")]
pub(crate) fn inherited_file(number: i32) -> io::Result<File> {
    use std::os::fd::FromRawFd;
    // SAFETY: duplicating a descriptor touches no memory, and fails if it is not open.
    let copy = unsafe { libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 3) };
    if copy == -1 {
        return Err(io::Error::last_os_error());
    }
    if number > 2 {
        // SAFETY: it is open, and nothing in this process owns it, because nothing was opened yet.
        drop(unsafe { File::from_raw_fd(number) });
    }
    // SAFETY: `copy` is new, so this is its only owner.
    Ok(unsafe { File::from_raw_fd(copy) })
}

/// Closes every descriptor but the standard three. Call it before opening any file.
#[cfg(feature = "cli")]
pub(crate) fn close_inherited() -> io::Result<()> {
    let listed = std::fs::read_dir(if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" })?;
    let numbers: Vec<i32> = listed.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect();
    for number in numbers.into_iter().filter(|number| *number > 2) {
        // SAFETY: nothing in this process owns it. The listing's own number is closed already, which is harmless.
        unsafe { libc::close(number) };
    }
    Ok(())
}

/// The name of the user that this process runs as.
#[cfg(feature = "cli")]
pub(crate) fn user_name() -> Option<String> {
    let mut entry = std::mem::MaybeUninit::<libc::passwd>::uninit();
    let mut strings = [0; 4096];
    let mut found = std::ptr::null_mut();
    // SAFETY: each pointer leads to memory of the stated size. `found` is null, or leads to `entry`, whose
    // name is then a string in `strings`.
    unsafe {
        libc::getpwuid_r(libc::geteuid(), entry.as_mut_ptr(), strings.as_mut_ptr(), strings.len(), &raw mut found);
        Some(std::ffi::CStr::from_ptr(found.as_ref()?.pw_name).to_string_lossy().into_owned())
    }
}
