//! Strings that are checked when they are made, so that a bad one can't exist.

use crate::{Code, Error, Result};
use serde::{Deserialize, Serialize};
use std::{fmt, ops::Deref, path::Path, str::FromStr};

pub(crate) const MAX_PATH_DEPTH: usize = 64;
pub(crate) const MAX_PATH_BYTES: usize = 1024;

macro_rules! checked_string {
    ($(#[$doc:meta])* $name:ident, $check:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub(crate) struct $name(String);

        impl TryFrom<String> for $name {
            type Error = Error;
            fn try_from(text: String) -> Result<Self> {
                $check(text).map(Self)
            }
        }

        impl FromStr for $name {
            type Err = Error;
            fn from_str(text: &str) -> Result<Self> {
                text.to_owned().try_into()
            }
        }

        impl $name {
            #[allow(dead_code, reason = "not every kind of string needs it under every feature")]
            pub(crate) fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl Deref for $name {
            type Target = str;
            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    };
}

checked_string!(
    /// A path that stays below the directory it is joined to.
    RelativePath,
    |text: String| check_relative(text.as_bytes()).map(|()| text)
);
checked_string!(
    /// A commit, a tag or a version. It can't be mistaken for an option.
    Revision,
    |text: String| word(&text, "revision", "._-+/@")
);
checked_string!(
    /// The name of an SDK, an executable or a capability.
    Name,
    |text: String| word(&text, "name", "._-+")
);
checked_string!(
    /// The name of an environment variable.
    Variable,
    |text: String| word(&text, "variable", "._-")
);

impl AsRef<Path> for RelativePath {
    fn as_ref(&self) -> &Path {
        Path::new(&self.0)
    }
}

impl RelativePath {
    /// The directories above this path, outermost first.
    pub(crate) fn parents(&self) -> impl Iterator<Item = &str> {
        self.match_indices('/').map(|(end, _)| &self[..end])
    }
}

impl Revision {
    pub(crate) fn is_commit(&self) -> bool {
        matches!(self.len(), 40 | 64) && self.bytes().all(|byte| byte.is_ascii_hexdigit())
    }

    /// The name that people know this revision by: the tag that it was pinned by, if there is one.
    pub(crate) fn label<'a>(&'a self, tag: Option<&'a Self>) -> &'a Self {
        tag.unwrap_or(self)
    }

    /// A short form, for the names of folders and logs.
    #[cfg(feature = "cli")]
    pub(crate) fn as_file_name(&self) -> String {
        if self.is_commit() { self[..12].to_owned() } else { self.replace('/', "_") }
    }

    /// Whether `wanted` is this revision, its tag, or its commit id abbreviated.
    pub(crate) fn is_named(&self, tag: Option<&Self>, wanted: &str) -> bool {
        self.0 == wanted || tag.is_some_and(|tag| tag.0 == wanted) || self.is_abbreviated_by(wanted)
    }

    /// Whether `wanted` is the start of this commit id, in either case.
    pub(crate) fn is_abbreviated_by(&self, wanted: &str) -> bool {
        self.is_commit() && wanted.len() >= 4 && self.starts_with(&wanted.to_ascii_lowercase())
    }
}

fn word(text: &str, what: &str, marks: &str) -> Result<String> {
    let text = text.trim();
    let starts_well = text.starts_with(|first: char| first.is_alphanumeric() || first == '_');
    if starts_well && text.len() <= 128 && text.chars().all(|c| c.is_alphanumeric() || marks.contains(c)) {
        return Ok(text.to_owned());
    }
    Err(Error::new(
        Code::Usage,
        format!(
            "{text:?} is not a {what}: use up to 128 letters, digits and {marks}, and start with a letter or a digit"
        ),
    ))
}

pub(crate) fn check_relative(path: &[u8]) -> Result<()> {
    let shown = || format!("the path {:?}", String::from_utf8_lossy(&path[..path.len().min(200)]));
    let parts = || path.split(|&byte| byte == b'/');
    if path.len() > MAX_PATH_BYTES {
        return Err(Error::over_limit(shown(), MAX_PATH_BYTES as u64, "bytes"));
    }
    if parts().count() > MAX_PATH_DEPTH {
        return Err(Error::over_limit(shown(), MAX_PATH_DEPTH as u64, "levels"));
    }
    if path.contains(&0) || parts().any(|part| matches!(part, b"" | b"." | b"..")) {
        return Err(Error::new(Code::PathUnsafe, format!("{} is not a plain relative path", shown())));
    }
    Ok(())
}
