//! Reads a repository. tough does every check of its metadata; this gives it the files and remembers what it saw.

use super::{
    HEAD, METADATA, TIMESTAMP, Target,
    index::Index,
    session::Session,
    trust::{Trust, version_of},
};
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
    verifier::roots::Root,
};
use jiff::Timestamp;
use std::{
    collections::{BTreeMap, btree_map::Entry},
    io::Read,
};
use tough::ExpirationEnforcement;

/// As many as tough follows at once.
const MAX_ROOTS: u64 = 1024;
/// How often a reading starts again because changes have replaced its files.
const MAX_READINGS: usize = 5;
pub(super) const MAX_SMALL_BYTES: u64 = MIB;
pub(super) const MAX_LIST_BYTES: u64 = 32 * MIB;

/// A folder, a URL or a bucket.
pub(crate) struct Location<'a> {
    pub(crate) base: String,
    pub(crate) offline: bool,
    /// Whether a token is meant for it if the user has named no origins.
    pub(crate) gets_token: bool,
    pub(crate) progress: &'a dyn Progress,
}

/// A repository whose metadata has passed.
pub(crate) struct Published {
    pub(crate) index: Index,
    pub(crate) root: Root,
    /// The earliest of the roles' expiries.
    pub(crate) expires: Timestamp,
    pub(crate) root_expires: Timestamp,
    /// Those of the snapshot. It names the rest by a chain of digests, so they have vouched for all of that.
    pub(crate) lists_signers: Vec<PublicKey>,
    pub(crate) timestamp_signers: Vec<PublicKey>,
    pub(crate) versions: Versions,
    pub(super) files: BTreeMap<String, Target>,
    pub(super) lists_expire: Timestamp,
    /// How the timestamp names the snapshot.
    pub(super) snapshot_entry: serde_json::Value,
}

/// Of two states, the later has the greater.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(crate) struct Versions {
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

    pub(crate) fn length_of(&self, name: &str) -> Option<u64> {
        self.files.get(name).map(|file| file.length)
    }

    pub(crate) fn renew_keys(&self) -> Vec<PublicKey> {
        self.root.timestamp_keys.iter().filter(|key| !self.root.release_keys.contains(key)).cloned().collect()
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

    pub(crate) fn token(&self) -> Result<Option<Token>> {
        if self.gets_token { Token::for_bundle(&self.base) } else { Token::for_source(&self.base) }
    }

    pub(super) fn root(&self, version: u64) -> Result<Sought<String>> {
        self.fetch(&format!("{METADATA}/{version}.root.json"), MAX_SMALL_BYTES)
    }

    /// The digest of its first root, and trust in the first root that one of `keys` has vouched for. Without keys, any will do.
    pub(crate) fn first_trust(&self, keys: &[PublicKey]) -> Result<(Sha256, Trust)> {
        let parse = |text: &str, version: u64| {
            let root = Root::parse(text).filter(|root| root.version == version);
            root.ok_or_else(|| {
                Error::new(Code::MetadataInvalid, format!("{version}.root.json is no root of that version"))
            })
        };
        let mut text = self.root(1)?.required()?;
        let mut root = parse(&text, 1)?;
        let identity = root.digest();
        let mut earlier = BTreeMap::new();
        while !keys.is_empty() && !root.is_vouched_by(keys) {
            let version = root.version + 1;
            let next = match self.root(version)? {
                Sought::Found(next) if version <= MAX_ROOTS => next,
                _ => return Err(untrusted(&root, keys)),
            };
            let later = parse(&next, version)?;
            if !root.is_followed_by(&later) {
                fail!(MetadataInvalid, "{version}.root.json lacks the signatures that the root before it asks for");
            }
            earlier.insert(root.version, std::mem::replace(&mut text, next));
            root = later;
        }
        Ok((identity, Trust::starting_at(text, earlier)))
    }

    /// For a store that has followed rotations without keeping their roots. What can't be had now is asked for next time.
    pub(crate) fn fetch_earlier_roots(&self, trust: &mut Trust) {
        for version in (1..trust.root_version()).rev() {
            let Entry::Vacant(gap) = trust.earlier_roots.entry(version) else { continue };
            let Ok(Sought::Found(text)) = self.root(version) else { return };
            gap.insert(text);
        }
    }

    pub(super) fn fetch(&self, path: &str, most: u64) -> Result<Sought<String>> {
        let address = self.of(path);
        let shown = redact::urls_in(&address);
        let read = || {
            let reader = match self.open(path, most)? {
                Sought::Found(reader) => reader,
                Sought::Missing(error) => return Ok(Sought::Missing(error)),
            };
            let (start, reader) = compression::peek(reader, MAX_SMALL_BYTES)?;
            // Static hosts answer with their front page, and status 200, for a file that they lack.
            if download::is_url(&address) && !is_metadata(&start) {
                let error = Error::new(
                    Code::Network,
                    format!("{shown}: the server answered with a page that is not this file"),
                );
                let hint = "Check the address and the login, and that the whole repository was uploaded.";
                return Ok(Sought::Missing(error.with_hint(hint)));
            }
            match String::from_utf8(input::read_limited(reader, most, &shown)?) {
                Ok(text) => Ok(Sought::Found(text)),
                Err(_) => fail!(MetadataInvalid, "{shown} is not text"),
            }
        };
        read().map_err(|error| if error.code() == Code::DownloadCut { error.with_code(Code::Network) } else { error })
    }

    /// A file that should have at most `most` bytes.
    pub(super) fn open(&self, path: &str, most: u64) -> Result<Sought<Box<dyn Read + '_>>> {
        let address = self.of(path);
        if !download::is_remote(&address) {
            let Some(file) = if_found(fs_err::File::open(&address))? else {
                let error = Error::new(Code::Io, format!("{address} does not exist"));
                return Ok(Sought::Missing(error.with_hint("Check that this is a repository, and a whole one.")));
            };
            return Ok(Sought::Found(Box::new(progress::watched(file, |count| self.progress.received(count)))));
        }
        if self.offline {
            fail!(Offline, "{} can't be fetched with --offline", redact::urls_in(&address));
        }
        Ok(match Download::open_if_found(&address, self.token()?, self.progress)? {
            Sought::Found(download) => Sought::Found(download::as_uploaded(download, most)?),
            Sought::Missing(error) => Sought::Missing(error),
        })
    }

    /// `trust` keeps whatever passed, also if a later file is refused: a new root must never be forgotten.
    pub(crate) fn load(
        &self,
        trust: &mut Trust,
        expiry: ExpirationEnforcement,
        scratch: &Scratch,
    ) -> Result<Published> {
        for _ in 1..MAX_READINGS {
            let before = trust.clone();
            let loaded = self.load_once(trust, expiry, scratch);
            let Err(error) = &loaded else { return loaded };
            let may_be_the_cache = error.code() == Code::MetadataInvalid && !before.cached.is_empty();
            if !may_be_the_cache && !self.has_moved_on(&before, trust, error) {
                return loaded;
            }
        }
        self.load_once(trust, expiry, scratch)
    }

    /// Whether a change has come in the way of a reading. It removes the lists of the state before last.
    fn has_moved_on(&self, before: &Trust, trust: &Trust, error: &Error) -> bool {
        let has_next_root = || matches!(self.root(trust.root_version() + 1), Ok(Sought::Found(_)));
        let has_other_timestamp = || {
            let served = self.fetch(HEAD, MAX_SMALL_BYTES).and_then(Sought::required);
            served.is_ok_and(|served| version_of(&served) > trust.timestamp.as_deref().and_then(version_of))
        };
        match error.code() {
            Code::MetadataInvalid => has_next_root(),
            // Only a timestamp that has just passed shows that the server is up, and worth asking again.
            Code::Network | Code::Io => trust.timestamp != before.timestamp && has_other_timestamp(),
            _ => false,
        }
    }

    pub(super) fn load_once(
        &self,
        trust: &mut Trust,
        expiry: ExpirationEnforcement,
        scratch: &Scratch,
    ) -> Result<Published> {
        let loaded = self.read(trust, expiry, scratch);
        // The other errors name the file that they are about.
        let is_about_the_whole = |code| {
            matches!(code, Code::MetadataInvalid | Code::MetadataExpired | Code::MetadataReplayed | Code::FormatUnknown)
        };
        loaded.map_err(
            |error| if is_about_the_whole(error.code()) { error.within(redact::urls_in(&self.base)) } else { error },
        )
    }

    fn read(&self, trust: &mut Trust, expiry: ExpirationEnforcement, scratch: &Scratch) -> Result<Published> {
        let datastore = tempfile::tempdir_in(scratch.path())?;
        for (name, text) in [(TIMESTAMP, &trust.timestamp), ("snapshot.json", &trust.snapshot)] {
            text.iter().try_for_each(|text| fs_err::write(datastore.path().join(name), text))?;
        }
        let mut session = Session::new(self, std::mem::take(&mut trust.cached));
        let loaded = session.run_tough(&trust.root, datastore.path(), expiry);
        trust.learn_from(datastore.path(), std::mem::take(&mut session.roots));
        let repository = loaded?;
        let published = session.read_index(&repository)?;
        trust.cached = session.used;
        Ok(published)
    }
}

fn untrusted(latest: &Root, keys: &[PublicKey]) -> Error {
    let [given, own] = [keys, &latest.root_keys].map(|keys| list(keys.iter().map(PublicKey::fingerprint)));
    let error =
        Error::new(Code::KeyUntrusted, format!("the repository's root key is {own}, and the given key is {given}"));
    error.with_hint("Give the public half of a root key, not of the release key.")
}
