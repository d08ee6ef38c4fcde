//! Machines that offer less than this one: without user namespaces, or without any sandbox.

use super::{BINARY, ROLES};
use std::{env, process::Command, sync::OnceLock};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Machine {
    AsItIs,
    /// As under Docker's defaults.
    WithoutNamespaces,
    WithoutSandbox,
}

impl Machine {
    /// `GATEWAY_TEST_MACHINE` runs a whole suite on one of the others.
    pub fn of_this_run() -> Self {
        match env::var("GATEWAY_TEST_MACHINE").as_deref() {
            Ok("without-namespaces") => Self::WithoutNamespaces,
            Ok("without-sandbox") => Self::WithoutSandbox,
            Ok(other) => panic!("there is no machine {other}"),
            Err(_) => Self::AsItIs,
        }
    }

    pub fn has_sandbox(self) -> bool {
        static FOUND: [OnceLock<bool>; 3] = [const { OnceLock::new() }; 3];
        *FOUND[self as usize].get_or_init(|| {
            let scratch = tempfile::tempdir().unwrap();
            let mut probe = Command::new(BINARY);
            probe
                .args(["probe", "/nonexistent", "--capability", ROLES])
                .env("TMPDIR", scratch.path())
                .env_remove("GATEWAY_NO_SANDBOX");
            self.deny(&mut probe);
            !String::from_utf8_lossy(&probe.output().unwrap().stderr).contains("sandbox-missing")
        })
    }

    /// What the tests build is our own code, so it may run unconfined where it must.
    pub fn apply_to(self, command: &mut Command) {
        command.env("GATEWAY_NO_SANDBOX", if self.has_sandbox() { "0" } else { "1" });
        self.deny(command);
    }

    #[cfg(target_os = "linux")]
    fn deny(self, command: &mut Command) {
        use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
        use std::os::unix::process::CommandExt;
        let calls: &[libc::c_long] = match self {
            Self::AsItIs => return,
            Self::WithoutNamespaces => &[libc::SYS_unshare, libc::SYS_pidfd_getfd],
            Self::WithoutSandbox => &[libc::SYS_unshare, libc::SYS_landlock_create_ruleset],
        };
        let rules = calls.iter().map(|call| (*call, Vec::new())).collect();
        let refusal = SeccompAction::Errno(libc::EPERM as u32);
        let filter = SeccompFilter::new(rules, SeccompAction::Allow, refusal, env::consts::ARCH.try_into().unwrap());
        let program: BpfProgram = filter.unwrap().try_into().unwrap();
        // SAFETY: it makes two system calls and allocates nothing.
        unsafe {
            command.pre_exec(move || seccompiler::apply_filter(&program).map_err(|_| std::io::Error::last_os_error()))
        };
    }

    #[cfg(not(target_os = "linux"))]
    fn deny(self, _: &mut Command) {
        assert_eq!(self, Self::AsItIs, "only Linux can stand in for other machines");
    }
}
