//! An artifact's name in the store. It is an index; verification compares whole digests.

use crate::{Code, Error, Result, Sha256, verifier::Record};
use std::{fmt, path::Path};

const CHECKSUM_DIGITS: usize = 16;
const MANIFEST_DIGITS: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct ArtifactId(String);

impl ArtifactId {
    pub(crate) fn new(checksum: Sha256, manifest: Sha256) -> Self {
        Self(format!("{checksum:.CHECKSUM_DIGITS$}-{manifest:.MANIFEST_DIGITS$}"))
    }

    pub(crate) fn of(record: &Record) -> Self {
        Self::new(record.manifest.checksum(), record.sha256)
    }

    /// Only this name can show damage to a manifest that nobody vouches for.
    pub(crate) fn check_names(&self, record: &Record, directory: &Path) -> Result<()> {
        let found = Self::of(record);
        if found == *self {
            return Ok(());
        }
        let thing = format!("the manifest in {}", directory.display());
        Err(Error::mismatch(Code::ManifestMismatch, thing, format!("that of artifact {self}"), found))
    }

    pub(crate) fn parse(name: &str) -> Option<Self> {
        let is_hex =
            |part: &str, digits: usize| part.len() == digits && part.bytes().all(|byte| byte.is_ascii_hexdigit());
        let (checksum, manifest) = name.split_once('-')?;
        (is_hex(checksum, CHECKSUM_DIGITS) && is_hex(manifest, MANIFEST_DIGITS)).then(|| Self(name.to_owned()))
    }

    /// The lowest and the highest digest that its manifest can have.
    #[cfg(feature = "cli")]
    pub(crate) fn manifest_range(&self) -> (Sha256, Sha256) {
        let filled = |digit: &str| {
            let digits = self.0[CHECKSUM_DIGITS + 1..].to_owned() + &digit.repeat(64 - MANIFEST_DIGITS);
            digits.parse().expect("an id holds only hexadecimal digits")
        };
        (filled("0"), filled("f"))
    }

    pub(crate) fn fits(&self, checksum: Option<Sha256>, manifest: Option<Sha256>) -> bool {
        let starts =
            |digest: Option<Sha256>, part: &str| digest.is_none_or(|digest| digest.to_string().starts_with(part));
        starts(checksum, &self.0[..CHECKSUM_DIGITS]) && starts(manifest, &self.0[CHECKSUM_DIGITS + 1..])
    }
}

impl TryFrom<String> for ArtifactId {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Self::parse(&name).ok_or_else(|| format!("{name:?} is no artifact's id"))
    }
}

impl AsRef<Path> for ArtifactId {
    fn as_ref(&self) -> &Path {
        Path::new(&self.0)
    }
}

impl fmt::Display for ArtifactId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
