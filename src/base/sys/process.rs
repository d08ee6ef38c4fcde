//! Processes: what happens around an exec, and who runs this one.

#[cfg(feature = "cli")]
use std::{ffi::OsStr, io, os::fd::AsRawFd};
use std::{
    fs::File,
    os::unix::process::CommandExt,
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

/// Like `Command::exec` for a program with a path, but a file that the kernel refuses is not handed to a shell.
#[cfg(feature = "cli")]
pub(crate) fn exec(mut command: Command, name: &OsStr) -> io::Error {
    use std::{
        collections::BTreeMap,
        ffi::{CString, OsString},
        os::unix::ffi::OsStrExt,
    };
    let mut variables: BTreeMap<OsString, OsString> = std::env::vars_os().collect();
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => variables.insert(name.into(), value.into()),
            None => variables.remove(name),
        };
    }
    let program = command.get_program().to_owned();
    let args: Vec<OsString> = [name].into_iter().chain(command.get_args()).map(Into::into).collect();
    let execve = move || {
        let args = args.iter().map(|arg| CString::new(arg.as_bytes())).collect::<Result<Vec<_>, _>>()?;
        let pairs =
            variables.iter().map(|(name, value)| CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()));
        let pairs = pairs.collect::<Result<Vec<_>, _>>()?;
        let pointers =
            |texts: &[CString]| texts.iter().map(|text| text.as_ptr()).chain([std::ptr::null()]).collect::<Vec<_>>();
        // SAFETY: every pointer leads to a string that outlives the call, and both lists end with null.
        unsafe {
            libc::execve(
                CString::new(program.as_bytes())?.as_ptr(),
                pointers(&args).as_ptr(),
                pointers(&pairs).as_ptr(),
            )
        };
        Err(io::Error::last_os_error())
    };
    // SAFETY: `exec` does not fork, so the closure runs in this process, where it may allocate.
    unsafe { command.pre_exec(execve) }.exec()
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
            unsafe { libc::close(writer.as_raw_fd()) };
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
