//! The other programs that this one can be: the compiler's wrapper, the sandbox's warden, the probes' driver.

use super::output;
#[cfg(target_os = "linux")]
use crate::outside::sandbox::tracer::gate;
use crate::{compile::wrapper, outside::sandbox::warden, probe::driver};
use std::{env, path::PathBuf, process::ExitCode};

/// What `env` and `timeout` exit with when they fail themselves.
const FAILED_ITSELF: u8 = 125;

/// `None` if this process is the command line.
pub(super) fn take_over() -> Option<ExitCode> {
    let mut args = env::args_os();
    let name = PathBuf::from(args.next()?);
    #[cfg(target_os = "linux")]
    if name.ends_with(gate::NAME) {
        return Some(exit_code(gate::run()));
    }
    let outcome = if name.ends_with(wrapper::NAME) {
        Err(wrapper::run())
    } else if name.ends_with(warden::NAME) {
        warden::run()
    } else if args.next()? == driver::ARGUMENT {
        driver::run().and_then(|report| output::to_stdout(&report)).map(|()| 0)
    } else {
        return None;
    };
    Some(exit_code(outcome))
}

fn exit_code(outcome: std::io::Result<u8>) -> ExitCode {
    let status = outcome.unwrap_or_else(|error| {
        output::to_stderr(&format!("gateway-install: {error}"));
        FAILED_ITSELF
    });
    status.into()
}
