//! The one error type: a stable code, a message and a hint.

use super::code::{Code, ErrorKind};
use rustix::io::Errno;
use std::{fmt, io, sync::Arc};

/// The result of anything that this crate does.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure or a refusal. Match on [`code`](Self::code) or [`kind`](Self::kind); show the rest.
///
/// The message is complete by itself. [`source`](std::error::Error::source) gives the error of the
/// system or the parser behind it, where there is one.
#[derive(Clone, Debug)]
pub struct Error {
    code: Code,
    message: String,
    hint: Option<String>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    pub(crate) fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: None, source: None }
    }

    pub(crate) fn mismatch(
        code: Code,
        thing: impl fmt::Display,
        expected: impl fmt::Display,
        found: impl fmt::Display,
    ) -> Self {
        Self::new(code, format!("{thing}: expected {expected}, found {found}"))
    }

    pub(crate) fn over_limit(thing: impl fmt::Display, limit: u64, unit: &str) -> Self {
        Self::new(Code::LimitExceeded, format!("{thing} is past the limit of {limit} {unit}"))
    }

    pub(crate) fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    pub(crate) fn caused_by(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.source = Some(Arc::new(source));
        self
    }

    /// The same failure under the code that it has for the caller.
    #[cfg(feature = "cli")]
    pub(crate) fn with_code(mut self, code: Code) -> Self {
        self.code = code;
        self
    }

    /// Says where the error arose, ahead of its message.
    pub(crate) fn within(mut self, place: impl fmt::Display) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }

    /// The stable cause.
    pub fn code(&self) -> Code {
        self.code
    }

    /// Whether this is a refusal, a failure or wrong usage.
    pub fn kind(&self) -> ErrorKind {
        self.code.kind()
    }

    /// What to do about it.
    pub fn hint(&self) -> &str {
        self.hint.as_deref().unwrap_or(self.code.remedy())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        // A reader can only fail with `io::Error`, so ours travel inside it, perhaps wrapped again.
        let mut cause = error.get_ref().map(|inner| inner as &dyn std::error::Error);
        while let Some(inner) = cause {
            if let Some(ours) = inner.downcast_ref::<Self>() {
                return ours.clone();
            }
            cause = match inner.downcast_ref::<io::Error>() {
                Some(wrapped) => wrapped.get_ref().map(|inner| inner as _),
                None => inner.source(),
            };
        }
        let full = matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded);
        let mut message = error.to_string();
        // Some libraries name the cause only as their error's source.
        for cause in std::iter::successors(std::error::Error::source(&error), |cause| cause.source()) {
            if !message.contains(&cause.to_string()) {
                message += &format!(": {cause}");
            }
        }
        let mut ours = Self::new(if full { Code::DiskFull } else { Code::Io }, message);
        // An error that was given a path has lost its number, but not its text.
        let is = |errno: Errno| ours.message.contains(&errno.to_string());
        if is(Errno::MFILE) || is(Errno::NFILE) {
            ours = ours.with_hint("Raise the limit on open files (`ulimit -n`).");
        } else if is(Errno::AGAIN) {
            ours = ours
                .with_hint("Raise the limit on processes and threads (`ulimit -u`, or the container's), or try again.");
        }
        ours.caused_by(error)
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// Returns an error with that code and a formatted message.
macro_rules! fail {
    ($code:ident, $($message:tt)+) => {
        return Err($crate::Error::new($crate::Code::$code, format!($($message)+)))
    };
}
pub(crate) use fail;

/// `Ok(None)` where the path does not exist.
pub(crate) fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
