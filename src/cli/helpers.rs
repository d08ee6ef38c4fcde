//! The other programs that this one can be: the compiler's wrapper, the sandbox's warden, the probes' driver.

use super::output;
use crate::{compile::wrapper, outside::sandbox::warden, probe::driver};
use std::{env, path::PathBuf, process::ExitCode};

/// What `env` and `timeout` exit with when they fail themselves.
const FAILED_ITSELF: u8 = 125;

/// `None` if this process is the command line.
pub(super) fn take_over() -> Option<ExitCode> {
    let mut args = env::args_os();
    let name = PathBuf::from(args.next()?);
    let outcome = if name.ends_with(wrapper::NAME) {
        Err(wrapper::run())
    } else if name.ends_with(warden::NAME) {
        warden::run()
    } else if args.next()? == driver::ARGUMENT {
        driver::run().and_then(|report| output::to_stdout(&report)).map(|()| 0)
    } else {
        return None;
    };
    let status = outcome.unwrap_or_else(|error| {
        output::to_stderr(&format!("gateway-install: {error}"));
        FAILED_ITSELF
    });
    Some(status.into())
}
