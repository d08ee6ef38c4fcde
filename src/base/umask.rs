//! A store and its builds must not depend on the caller's umask. The caller's own files must.

use rustix::{fs::Mode, process::umask};
use std::sync::OnceLock;

static CALLERS: OnceLock<Mode> = OnceLock::new();

pub(crate) fn fix() {
    CALLERS.get_or_init(|| umask(Mode::WGRP | Mode::WOTH));
}

/// Call this only while no other thread makes files.
pub(crate) fn as_caller<T>(make_files: impl FnOnce() -> T) -> T {
    let Some(callers) = CALLERS.get() else { return make_files() };
    let fixed = umask(*callers);
    let made = make_files();
    umask(fixed);
    made
}
