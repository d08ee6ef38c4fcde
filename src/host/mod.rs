//! What a host builds on verified generations. Nothing here is async.

pub(crate) mod executors;
pub(crate) mod relay;
#[cfg(feature = "cli")]
pub(crate) mod router;
