//! `ptrace`, which no library wraps for all signals.

use rustix::process::Pid;
use std::{ffi::c_void, io};

/// The general registers, and on arm64 the number of the call that is about to be made.
const GENERAL_REGISTERS: usize = 1;
const ARM_SYSTEM_CALL: usize = 0x404;
const GET_SIGNAL_MASK: i64 = 0x420a;
const SET_SIGNAL_MASK: i64 = 0x420b;

const IS_X86: bool = cfg!(target_arch = "x86_64");
const IS_KNOWN_PROCESSOR: bool = IS_X86 || cfg!(target_arch = "aarch64");

/// A thread that this thread traces. All but `seize` needs it to be stopped.
#[derive(Clone, Copy)]
pub(crate) struct Tracee(pub(crate) Pid);

/// As the kernel lays them out. Both processors' fit.
#[derive(Clone, Copy)]
pub(crate) struct Registers([u64; 34]);

impl Registers {
    const NUMBER: usize = if IS_X86 { 15 } else { 8 };
    const RESULT: usize = if IS_X86 { 10 } else { 0 };
    const ARGUMENTS: [usize; 6] = if IS_X86 { [14, 13, 12, 7, 9, 8] } else { [0, 1, 2, 3, 4, 5] };
    const STACK_POINTER: usize = if IS_X86 { 19 } else { 31 };
    const ARM_COUNTER: usize = 32;

    pub(crate) fn stack_pointer(&self) -> u64 {
        self.0[Self::STACK_POINTER]
    }

    pub(crate) fn set_arguments(&mut self, arguments: [u64; 6]) {
        Self::ARGUMENTS.into_iter().zip(arguments).for_each(|(index, argument)| self.0[index] = argument);
    }

    /// For where a call has ended. On arm64 its result has taken the place of the first.
    pub(crate) fn restore_arguments(&mut self, arguments: [u64; 6]) {
        let result = self.0[Self::RESULT];
        self.set_arguments(arguments);
        self.0[Self::RESULT] = result;
    }

    pub(crate) fn call(&self) -> (libc::c_long, [u64; 6]) {
        (self.0[Self::NUMBER] as libc::c_long, Self::ARGUMENTS.map(|index| self.0[index]))
    }

    /// At a signal: whether the call would be made again, if no handler ran. `read` gives the thread's memory.
    pub(crate) fn would_restart(&self, read: impl FnOnce(u64) -> Option<Vec<u8>>) -> bool {
        const RESTART: i64 = -512;
        const ARM_CALL_INSTRUCTION: u32 = 0xd400_0001;
        if IS_X86 {
            self.0[Self::RESULT] as i64 == RESTART
        } else {
            read(self.0[Self::ARM_COUNTER]).is_some_and(|code| code == ARM_CALL_INSTRUCTION.to_le_bytes())
        }
    }
}

impl Tracee {
    /// # Safety
    ///
    /// Where the request takes a pointer, `data` must be one that is valid for it.
    unsafe fn request(self, request: impl Into<i64>, address: usize, data: *mut c_void) -> io::Result<()> {
        // SAFETY: the caller vouches for `data`, and `address` never points into our memory.
        match unsafe { libc::syscall(libc::SYS_ptrace, request.into(), self.0.as_raw_pid(), address, data) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }

    fn request_by_number(self, request: impl Into<i64>, number: i32) -> io::Result<()> {
        // SAFETY: this module passes only requests that take their data as a number.
        unsafe { self.request(request, 0, std::ptr::without_provenance_mut(number as usize)) }
    }

    /// From now on it and all that it starts stop for us, and die with us.
    pub(crate) fn seize(self) -> io::Result<()> {
        if !IS_KNOWN_PROCESSOR {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let children = libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK | libc::PTRACE_O_TRACECLONE;
        let stops = libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_TRACESECCOMP | libc::PTRACE_O_TRACESYSGOOD;
        self.request_by_number(libc::PTRACE_SEIZE, children | stops | libc::PTRACE_O_EXITKILL)
    }

    pub(crate) fn resume(self, signal: i32) -> io::Result<()> {
        self.request_by_number(libc::PTRACE_CONT, signal)
    }

    /// It stops again where a call begins or ends.
    pub(crate) fn step(self, signal: i32) -> io::Result<()> {
        self.request_by_number(libc::PTRACE_SYSCALL, signal)
    }

    /// Leaves it stopped, as job control has asked.
    pub(crate) fn leave_stopped(self) -> io::Result<()> {
        self.request_by_number(libc::PTRACE_LISTEN, 0)
    }

    /// The new thread after a fork, or the earlier id after an exec.
    pub(crate) fn other_thread(self) -> io::Result<i32> {
        let mut message: libc::c_ulong = 0;
        // SAFETY: this request fills one unsigned long.
        unsafe { self.request(libc::PTRACE_GETEVENTMSG, 0, (&raw mut message).cast()) }.map(|()| message as i32)
    }

    /// Gives the mask that it had.
    pub(crate) fn replace_signal_mask(self, mut mask: u64) -> io::Result<u64> {
        let mut before = 0_u64;
        // SAFETY: each request fills or reads as many bytes as its address says.
        unsafe {
            self.request(GET_SIGNAL_MASK, size_of::<u64>(), (&raw mut before).cast())?;
            self.request(SET_SIGNAL_MASK, size_of::<u64>(), (&raw mut mask).cast())?;
        }
        Ok(before)
    }

    fn transfer(self, request: impl Into<i64>, set: usize, words: &mut [u64], bytes: usize) -> io::Result<()> {
        let mut vector = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: bytes.min(size_of_val(words)) };
        // SAFETY: the kernel stays within the vector's length, which `words` has.
        unsafe { self.request(request, set, (&raw mut vector).cast()) }
    }

    pub(crate) fn registers(self) -> io::Result<Registers> {
        let mut words = [0; 34];
        self.transfer(libc::PTRACE_GETREGSET, GENERAL_REGISTERS, &mut words, usize::MAX).map(|()| Registers(words))
    }

    pub(crate) fn set_registers(self, Registers(mut words): Registers) -> io::Result<()> {
        self.transfer(libc::PTRACE_SETREGSET, GENERAL_REGISTERS, &mut words, usize::MAX)
    }

    /// It fills the last word up with zeros.
    pub(crate) fn write(self, address: u64, bytes: &[u8]) -> io::Result<()> {
        for (chunk, place) in bytes.chunks(size_of::<usize>()).zip((address as usize..).step_by(size_of::<usize>())) {
            let mut word = [0; size_of::<usize>()];
            word[..chunk.len()].copy_from_slice(chunk);
            // SAFETY: this request takes its data as a number.
            unsafe {
                self.request(libc::PTRACE_POKEDATA, place, std::ptr::without_provenance_mut(usize::from_ne_bytes(word)))
            }?;
        }
        Ok(())
    }

    /// Has the call at which it has stopped give `result`, without being made.
    pub(crate) fn answer(self, mut registers: Registers, result: i64) -> io::Result<()> {
        const NO_CALL: libc::c_long = -1;
        registers.0[Registers::RESULT] = result as u64;
        self.replace_call(registers, NO_CALL)
    }

    /// Has it make the call of that number, in place of the one at which it has stopped.
    pub(crate) fn replace_call(self, Registers(mut words): Registers, number: libc::c_long) -> io::Result<()> {
        if IS_X86 {
            words[Registers::NUMBER] = number as u64;
        } else {
            self.transfer(libc::PTRACE_SETREGSET, ARM_SYSTEM_CALL, &mut [number as u64], size_of::<i32>())?;
        }
        self.set_registers(Registers(words))
    }
}

/// Fills as much of `buffer` as the memory of another process has at `address`, and gives that count.
pub(crate) fn read_memory(thread: i32, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
    let ours = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let theirs = libc::iovec { iov_base: std::ptr::without_provenance_mut(address as usize), iov_len: buffer.len() };
    // SAFETY: the kernel writes only within `buffer`, and takes the other address as one of that process.
    let count = unsafe { libc::process_vm_readv(thread, &ours, 1, &theirs, 1, 0) };
    usize::try_from(count).map_err(|_| io::Error::last_os_error())
}
