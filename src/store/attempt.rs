//! How the last `update` ended, for `status` and `log`.

use super::{Writer, journal, own_json};
use crate::{Error, Result, Store, base::draft::Draft, outside::redact};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::io::Write;

const FILE: &str = "last-update.json";

#[derive(Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub(crate) time: Timestamp,
    pub(crate) error: Option<Setback>,
    /// Of the repository, when it was last read.
    pub(crate) expires: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Setback {
    pub(crate) code: String,
    pub(crate) message: String,
}

impl Attempt {
    /// Nothing is decided by it, so a damaged file counts as none.
    pub(crate) fn read(store: &Store) -> Option<Self> {
        own_json::read(store, FILE).ok()?
    }

    /// `expires` is `None` if the repository could not be read.
    pub(crate) fn note(writer: &Writer, error: Option<&Error>, expires: Option<Timestamp>) {
        let describe = |error: &Error| Setback {
            code: error.code().as_str().into(),
            message: redact::urls_in(&error.to_string()),
        };
        let expires = expires.or_else(|| Self::read(&writer.store)?.expires);
        let attempt = Self { time: journal::now(), error: error.map(describe), expires };
        if attempt.write(writer).is_err() {
            // On a full disk, an older success must not stand for this run.
            Self::forget(writer);
        }
    }

    pub(super) fn forget(writer: &Writer) {
        _ = fs_err::remove_file(writer.store.path().join(FILE));
    }

    /// Every run pays for this, so it is not synced. The caller holds the update lock.
    fn write(&self, writer: &Writer) -> Result<()> {
        let path = writer.staging().join(FILE);
        _ = fs_err::remove_file(&path);
        let mut draft = Draft::create(path)?;
        draft.write_all(&own_json::text(self)?)?;
        draft.rename(&writer.store.path().join(FILE))
    }
}
