//! What happened in a store: one JSON object a line, only ever appended to.

use super::Writer;
use crate::{
    Result, Sha256, Store,
    base::{error::if_found, sys},
    verifier::Record,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::{
    io::{BufRead, BufReader, Write},
    os::unix::fs::FileExt,
};

const JOURNAL: &str = "journal";

pub(crate) const INSTALL: &str = "install";
/// An installed artifact got another signature or release.
pub(crate) const VOUCH: &str = "vouch";
pub(crate) const SWITCH: &str = "switch";
pub(crate) const ROLLBACK: &str = "rollback";
pub(crate) const REVOKE: &str = "revoke";
/// A release failed its trial or the health check.
pub(crate) const FAIL: &str = "fail";
pub(crate) const REMOVE: &str = "remove";

/// Where a change comes from.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Cause {
    /// A command, or an address without its secrets.
    pub(crate) source: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) release: Option<u64>,
    /// The fingerprints of the keys whose signatures were checked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) signed_by: Vec<Sha256>,
    /// Why a release was revoked, or how it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Event {
    pub(crate) time: Timestamp,
    pub(crate) action: String,
    /// `None` for an artifact whose manifest could not be read.
    pub(crate) manifest_sha256: Option<Sha256>,
    pub(crate) sha256: Option<Sha256>,
    pub(crate) sdk_rev: Option<String>,
    pub(crate) tag: Option<String>,
    pub(crate) user: String,
    #[serde(flatten)]
    pub(crate) cause: Cause,
}

/// Notes the changes that have one cause.
#[derive(Clone)]
pub(crate) struct Journal<'a> {
    writer: &'a Writer<'a>,
    pub(crate) cause: Cause,
}

/// The time, to the second.
pub(crate) fn now() -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default()
}

impl<'a> Journal<'a> {
    pub(crate) fn new(writer: &'a Writer<'a>, source: impl Into<String>) -> Self {
        Self { writer, cause: Cause { source: source.into(), ..Cause::default() } }
    }

    pub(crate) fn with_reason(mut self, reason: &str) -> Self {
        self.cause.reason = Some(reason.into());
        self
    }

    /// The change has been made, so a failure to note it is only a warning.
    pub(crate) fn note(&self, action: &str, record: Option<&Record>) {
        let user = sys::user_name().unwrap_or_else(|| rustix::process::geteuid().as_raw().to_string());
        let event = Event {
            time: now(),
            action: action.into(),
            manifest_sha256: record.map(|record| record.sha256),
            sha256: record.map(|record| record.manifest.checksum()),
            sdk_rev: record.map(|record| record.manifest.revision.to_string()),
            tag: record.and_then(|record| record.manifest.tag.as_ref()).map(ToString::to_string),
            user: std::env::var("SUDO_USER").map_or(user.clone(), |caller| format!("{caller} as {user}")),
            cause: self.cause.clone(),
        };
        if let Err(error) = self.append(&event) {
            self.writer.progress().say(&format!("Warning: the journal lacks this {action}: {error}"));
        }
    }

    fn append(&self, event: &Event) -> std::io::Result<()> {
        let mut file = fs_err::OpenOptions::new()
            .read(true)
            .append(true)
            .create(true)
            .open(self.writer.store.path().join(JOURNAL))?;
        // A full disk may have cut the last line short.
        let mut last = *b"\n";
        file.file().read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
        file.write_all(
            format!("{}{}\n", if last == *b"\n" { "" } else { "\n" }, serde_json::to_string(event)?).as_bytes(),
        )
    }
}

/// Oldest first.
pub(crate) fn events(store: &Store) -> Result<Vec<Event>> {
    match if_found(fs_err::File::open(store.path().join(JOURNAL)))? {
        Some(file) => read_events(BufReader::new(file)),
        None => Ok(Vec::new()),
    }
}

/// It passes over lines that were cut short.
pub(crate) fn read_events(journal: impl BufRead) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    for line in journal.split(b'\n') {
        events.extend(serde_json::from_slice(&line?).ok());
    }
    Ok(events)
}
