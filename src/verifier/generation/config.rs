//! The host's configuration as canonical JSON.

use crate::{Code, Error, Result, base::input};
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use std::{collections::HashSet, fmt, path::Path, sync::Arc};

const MAX_CONFIG_BYTES: u64 = 16 * input::MIB;

/// A host's configuration. Key order and spacing don't matter; every value does.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Config(Option<Arc<str>>);

impl Config {
    /// Reads JSON. It refuses what would make two configurations look alike: a repeated key, and
    /// an integer that RFC 8785 would round.
    ///
    /// # Errors
    ///
    /// [`Code::ConfigInvalid`] for those, and for text that is not JSON.
    pub fn from_json(json: impl AsRef<[u8]>) -> Result<Self> {
        let invalid = |cause: String| Error::new(Code::ConfigInvalid, cause);
        let json = input::utf8(json.as_ref()).map_err(invalid)?;
        let canonical = serde_json::from_str::<Unambiguous>(json).and_then(|_| serde_json_canonicalizer::pipe(json));
        let canonical = canonical.map_err(|error| invalid(error.to_string()).caused_by(error))?;
        check_integers(json)?;
        Ok(Self((canonical != "{}").then(|| canonical.into())))
    }

    /// Reads a file that [`from_json`](Self::from_json) accepts.
    ///
    /// # Errors
    ///
    /// Those of `from_json`, [`Code::Io`], or [`Code::LimitExceeded`] past 16 MiB.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_json(input::read_file(path, MAX_CONFIG_BYTES)?).map_err(|error| error.within(path.display()))
    }

    pub(super) fn canonical(&self) -> &str {
        self.0.as_deref().unwrap_or("{}")
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Config").finish_non_exhaustive()
    }
}

/// Looks at the text of valid JSON, because the parser has already rounded the longest integers.
fn check_integers(json: &str) -> Result<()> {
    let unescaped = json.replace("\\\\", "").replace("\\\"", "");
    let outside_strings = unescaped.split('"').step_by(2);
    let tokens = outside_strings.flat_map(|part| part.split(|c: char| c.is_ascii_whitespace() || "[]{},:".contains(c)));
    for digits in tokens
        .map(|token| token.trim_start_matches('-'))
        .filter(|token| token.bytes().all(|byte| byte.is_ascii_digit()))
    {
        if digits.len() > 15 && digits.parse::<f64>().is_ok_and(|double| double.to_string() != digits) {
            return Err(Error::new(Code::ConfigInvalid, format!("canonical JSON would round the integer {digits}")));
        }
    }
    Ok(())
}

/// Any JSON value without a repeated key.
struct Unambiguous;

impl<'de> Deserialize<'de> for Unambiguous {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($method:ident($($type:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $type)?) -> Result<Self, E> { Ok(self) })*
    };
}

impl<'de> Visitor<'de> for Unambiguous {
    type Value = Self;

    accept!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self, A::Error> {
        let mut keys = HashSet::new();
        while let Some((key, Self)) = members.next_entry::<String, Self>()? {
            if let Some(key) = keys.replace(key) {
                return Err(de::Error::custom(format!("the key {key:?} is repeated")));
            }
        }
        Ok(self)
    }
}
