//! What every other part uses: errors, checked names, digests, files and system calls.

pub(crate) mod code;
pub(crate) mod digest;
pub(crate) mod document;
pub(crate) mod draft;
pub(crate) mod error;
pub(crate) mod hold;
pub(crate) mod input;
pub(crate) mod links;
pub(crate) mod mutex;
pub(crate) mod names;
pub(crate) mod platform;
pub(crate) mod stderr;
pub(crate) mod supervisor;
#[allow(unsafe_code)]
pub(crate) mod sys;
pub(crate) mod variables;
pub(crate) mod version;
pub(crate) mod wording;

#[cfg(feature = "cli")]
pub(crate) mod files;
#[cfg(feature = "cli")]
pub(crate) mod lock;
#[cfg(feature = "cli")]
pub(crate) mod progress;
#[cfg(feature = "cli")]
pub(crate) mod scratch;
#[cfg(feature = "cli")]
pub(crate) mod umask;
