//! Reads a repository. tough does every check of its metadata; this gives it the files and remembers what it saw.

use super::{METADATA, TIMESTAMP, Target, index::Index, roles, session::Session};
use crate::{
    Code, Error, PublicKey, Result, Sha256,
    base::{
        error::{fail, if_found},
        input::{self, MIB},
        progress::{self, Progress},
        scratch::Scratch,
        wording::list,
    },
    outside::{
        archive::compression,
        download::{self, Download, Sought},
        redact,
        token::Token,
    },
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, io::Read, path::Path};
use tough::{
    ExpirationEnforcement,
    schema::{Role, RoleType, Root, Signed},
};

pub(super) const MAX_SMALL_BYTES: u64 = MIB;
pub(super) const MAX_LIST_BYTES: u64 = 32 * MIB;

/// A folder or a URL.
pub(crate) struct Location<'a> {
    pub(crate) base: String,
    pub(crate) offline: bool,
    pub(crate) progress: &'a dyn Progress,
}

/// What a host has seen of one repository.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Trust {
    /// The latest root.
    root: String,
    /// Nothing older than these is accepted.
    timestamp: Option<String>,
    snapshot: Option<String>,
    /// Files whose names change with their content, so that they need not be fetched again.
    cached: BTreeMap<String, String>,
}

/// A repository whose metadata has passed.
pub(crate) struct Published {
    pub(crate) index: Index,
    pub(crate) release_keys: Vec<PublicKey>,
    pub(crate) root_keys: Vec<PublicKey>,
    /// The earliest of the roles' expiries.
    pub(crate) expires: Timestamp,
    pub(crate) root_expires: Timestamp,
    pub(super) files: BTreeMap<String, Target>,
    pub(super) versions: Versions,
    pub(super) lists_expire: Timestamp,
    /// It names every other file by a chain of digests, so its signer has vouched for all of them.
    pub(super) timestamp: Signed<tough::schema::Timestamp>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Versions {
    pub(super) root: u64,
    pub(super) snapshot: u64,
    pub(super) timestamp: u64,
}

impl Published {
    /// The address and the length of one of its files.
    pub(crate) fn file(&self, location: &Location, name: &str) -> Result<(String, u64)> {
        let Some(file) = self.files.get(name) else {
            fail!(MetadataInvalid, "the index names {name}, which the targets do not")
        };
        Ok((location.of(&file.path(name)), file.length))
    }
}

impl Trust {
    /// Starts from a first root. Unless `keys` is empty, only they may have the root's role.
    pub(crate) fn first(root: String, keys: &[PublicKey]) -> Result<Self> {
        let parsed: Signed<Root> = serde_json::from_str(&root)
            .map_err(|error| Error::new(Code::MetadataInvalid, format!("1.root.json: {error}")))?;
        let found = roles::keys_of(&parsed.signed, RoleType::Root);
        let are_all_trusted =
            found.len() == parsed.signed.keys(RoleType::Root).count() && found.iter().all(|key| keys.contains(key));
        if !keys.is_empty() && !are_all_trusted {
            let [given, own] = [keys, &found].map(|keys| list(keys.iter().map(PublicKey::fingerprint)));
            let message = format!("the repository's root key is {own}, and the given key is {given}");
            let error = Error::new(Code::KeyUntrusted, message);
            return Err(error.with_hint("Give the public half of the root key, not of the release key."));
        }
        Ok(Self { root, timestamp: None, snapshot: None, cached: BTreeMap::new() })
    }

    /// tough stores a role only after it has passed, so another version is a newer one. A file that a full disk cut has none.
    fn learn_from(&mut self, datastore: &Path) {
        let version = |text: &str| serde_json::from_str::<serde_json::Value>(text).ok()?["signed"]["version"].as_u64();
        let newer = |name: &str, known: Option<&str>| {
            let stored = std::fs::read_to_string(datastore.join(name)).ok()?;
            (Some(version(&stored)?) != known.and_then(version)).then_some(stored)
        };
        if let Some(root) = newer("root.json", Some(&self.root)) {
            self.root = root;
        }
        for (name, known) in [(TIMESTAMP, &mut self.timestamp), ("snapshot.json", &mut self.snapshot)] {
            if let Some(text) = newer(name, known.as_deref()) {
                *known = Some(text);
            }
        }
    }

    /// Who may sign the next root.
    pub(crate) fn root_keys(&self) -> Vec<PublicKey> {
        let root = serde_json::from_str::<Signed<Root>>(&self.root).ok();
        root.map(|root| roles::keys_of(&root.signed, RoleType::Root)).unwrap_or_default()
    }

    /// Whether both have seen the same releases.
    pub(crate) fn has_same_lists(&self, other: &Self) -> bool {
        self.snapshot == other.snapshot
    }

    /// Of a first root: the digest of what it signs, which no change of spacing or of unsigned parts can alter.
    pub(crate) fn identity(&self) -> Sha256 {
        let root = serde_json::from_str::<Signed<Root>>(&self.root).ok();
        Sha256::of(root.and_then(|root| root.signed.canonical_form().ok()).unwrap_or_default())
    }
}

/// Whether a file starts as a role or an index does. Whether it is a sound one is for the signatures to say.
fn is_metadata(start: &[u8]) -> bool {
    let has_key = |key: &&str| memchr::memmem::find(start, key.as_bytes()).is_some();
    start.trim_ascii_start().starts_with(b"{") && ["\"signed\"", "\"releases\""].iter().any(has_key)
}

impl Location<'_> {
    /// A query, as a signed address has one, stays at the end.
    fn of(&self, path: &str) -> String {
        let end = self.base.find('?').filter(|_| download::is_url(&self.base)).unwrap_or(self.base.len());
        format!("{}/{path}{}", self.base[..end].trim_end_matches('/'), &self.base[end..])
    }

    pub(crate) fn first_root(&self) -> Result<String> {
        self.fetch(&format!("{METADATA}/1.root.json"), MAX_SMALL_BYTES)?.required()
    }

    pub(super) fn fetch(&self, path: &str, most: u64) -> Result<Sought<String>> {
        let address = self.of(path);
        let shown = redact::urls_in(&address);
        let read = || {
            let opened = if download::is_url(&address) { self.download(&address, most)? } else { self.open(&address)? };
            let reader = match opened {
                Sought::Found(reader) => reader,
                Sought::Missing(error) => return Ok(Sought::Missing(error)),
            };
            match String::from_utf8(input::read_limited(reader, most, &shown)?) {
                Ok(text) => Ok(Sought::Found(text)),
                Err(_) => fail!(MetadataInvalid, "{shown} is not text"),
            }
        };
        read().map_err(|error| if error.code() == Code::DownloadCut { error.with_code(Code::Network) } else { error })
    }

    fn open(&self, path: &str) -> Result<Sought<Box<dyn Read + '_>>> {
        let Some(file) = if_found(fs_err::File::open(path))? else {
            let error = Error::new(Code::Io, format!("{path} does not exist"));
            return Ok(Sought::Missing(error.with_hint("Check that this is a repository, and a whole one.")));
        };
        Ok(Sought::Found(Box::new(progress::watched(file, |count| self.progress.received(count)))))
    }

    fn download(&self, address: &str, most: u64) -> Result<Sought<Box<dyn Read + '_>>> {
        let shown = redact::urls_in(address);
        if self.offline {
            fail!(Offline, "{shown} can't be fetched with --offline");
        }
        let download = match Download::open_if_found(address, Token::for_bundle(address)?, self.progress)? {
            Sought::Found(download) => download,
            Sought::Missing(error) => return Ok(Sought::Missing(error)),
        };
        let (start, body) = compression::peek(download::as_uploaded(download, most)?, MAX_SMALL_BYTES)?;
        if is_metadata(&start) {
            return Ok(Sought::Found(Box::new(body)));
        }
        // Static hosts answer with their front page, and status 200, for a file that they lack.
        let error =
            Error::new(Code::Network, format!("{shown}: the server answered with a page that is not this file"));
        Ok(Sought::Missing(
            error.with_hint("Check the address and the login, and that the whole repository was uploaded."),
        ))
    }

    /// `trust` keeps whatever passed, also if a later file is refused: a new root must never be forgotten.
    pub(crate) fn load(
        &self,
        trust: &mut Trust,
        expiry: ExpirationEnforcement,
        scratch: &Scratch,
    ) -> Result<Published> {
        let had_cache = !trust.cached.is_empty();
        let loaded = match self.load_once(trust, expiry, scratch) {
            Err(error) if error.code() == Code::MetadataInvalid && had_cache => self.load_once(trust, expiry, scratch),
            loaded => loaded,
        };
        // The other errors name the file that they are about.
        let is_about_the_whole = |code| {
            matches!(code, Code::MetadataInvalid | Code::MetadataExpired | Code::MetadataReplayed | Code::FormatUnknown)
        };
        loaded.map_err(
            |error| if is_about_the_whole(error.code()) { error.within(redact::urls_in(&self.base)) } else { error },
        )
    }

    fn load_once(&self, trust: &mut Trust, expiry: ExpirationEnforcement, scratch: &Scratch) -> Result<Published> {
        let datastore = tempfile::tempdir_in(scratch.path())?;
        for (name, text) in [(TIMESTAMP, &trust.timestamp), ("snapshot.json", &trust.snapshot)] {
            text.iter().try_for_each(|text| fs_err::write(datastore.path().join(name), text))?;
        }
        let mut session =
            Session { location: self, known: std::mem::take(&mut trust.cached), used: BTreeMap::new(), failure: None };
        let loaded = session.run_tough(&trust.root, datastore.path(), expiry);
        trust.learn_from(datastore.path());
        let repository = loaded?;
        let published = session.read_index(&repository)?;
        trust.cached = session.used;
        Ok(published)
    }
}
