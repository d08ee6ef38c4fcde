//! Digests, and the fast ways to compute them.

mod parallel;
mod stream;

pub(crate) use parallel::{Algorithms, Source, hash_all};
#[cfg(feature = "cli")]
pub(crate) use stream::sha256_of_file;
#[cfg(feature = "bundle")]
pub(crate) use stream::{Hashed, copy_hashing};

use crate::{Code, Error};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::Digest as _;
use std::{fmt, str::FromStr};

macro_rules! digest_type {
    ($(#[$doc:meta])* $visibility:vis $name:ident, $label:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $visibility struct $name(pub(crate) [u8; 32]);

        impl FromStr for $name {
            type Err = Error;
            fn from_str(text: &str) -> Result<Self, Error> {
                let mut bytes = [0; 32];
                match hex::decode_to_slice(text.trim(), &mut bytes) {
                    Ok(()) => Ok(Self(bytes)),
                    Err(_) => Err(Error::mismatch(Code::Usage, $label, "64 hex digits", format!("{text:?}"))),
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(&hex::encode(self.0))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, formatter)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

digest_type!(
    /// A SHA-256 digest. It parses from hex in either case, and prints as `sha256sum` does.
    pub Sha256, "a SHA-256 digest"
);
digest_type!(pub(crate) Blake3, "a BLAKE3 digest");
digest_type!(
    /// The identity of one artifact run with one configuration.
    pub GenerationId, "a generation"
);

impl Sha256 {
    pub(crate) fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(sha2::Sha256::digest(bytes).into())
    }
}

impl From<[u8; 32]> for Sha256 {
    fn from(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }
}

impl From<Sha256> for [u8; 32] {
    fn from(digest: Sha256) -> Self {
        digest.0
    }
}

#[cfg(feature = "cli")]
impl Blake3 {
    pub(crate) fn of_reader(reader: impl std::io::Read) -> std::io::Result<Self> {
        Ok(Self(blake3::Hasher::new().update_reader(reader)?.finalize().into()))
    }

    pub(crate) fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(blake3::hash(bytes.as_ref()).into())
    }
}

/// SHA-256 over fields that can't run into each other: each follows its length.
#[derive(Default)]
pub(crate) struct Fields(sha2::Sha256);

impl Fields {
    /// Eight bytes, big-endian.
    pub(crate) fn count(&mut self, count: usize) -> &mut Self {
        self.0.update((count as u64).to_be_bytes());
        self
    }

    pub(crate) fn field(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.count(bytes.as_ref().len()).0.update(bytes);
        self
    }

    pub(crate) fn finish(self) -> Sha256 {
        Sha256(self.0.finalize().into())
    }
}

/// What one pass over a file found. A digest that was not asked for is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Digests {
    pub(crate) sha256: Option<Sha256>,
    pub(crate) blake3: Option<Blake3>,
}
