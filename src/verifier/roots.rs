//! From a repository's root key to its release keys, by the chain of roots that `update` has kept.
//!
//! The store only carries the chain. Every link of it is checked from the caller's key on.

use super::{Voucher, signature::MAX_KEY_BYTES};
use crate::{
    PublicKey, Result, Sha256, Store,
    base::{error::fail, input},
};
use ed25519_dalek::{Signature, VerifyingKey};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::{borrow::Cow, collections::BTreeSet};

pub(crate) const FILE: &str = "roots.json";
const MAX_FILE_BYTES: u64 = 64 * MAX_KEY_BYTES;

/// One of TUF's roots. Keys of another kind than ours are left out.
pub(crate) struct Root {
    pub(crate) version: u64,
    pub(crate) root_keys: Vec<PublicKey>,
    pub(crate) threshold: u64,
    pub(crate) release_keys: Vec<PublicKey>,
    /// The release keys, and the renew keys.
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "a launch reads no timestamp"))]
    pub(crate) timestamp_keys: Vec<PublicKey>,
    message: Vec<u8>,
    signatures: Vec<Signature>,
}

impl Root {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let document: Value = serde_json::from_str(text).ok()?;
        let signed = Some(&document["signed"]).filter(|signed| signed["_type"] == "root")?;
        let bytes = |value: &Value| hex::decode(value.as_str()?).ok();
        let key = |id: &Value| {
            let key = Some(&signed["keys"][id.as_str()?]).filter(|key| key["keytype"] == "ed25519")?;
            VerifyingKey::try_from(&bytes(&key["keyval"]["public"])?[..]).ok().map(PublicKey)
        };
        let keys_of = |role: &str| Some(signed["roles"][role]["keyids"].as_array()?.iter().filter_map(key).collect());
        let signature = |entry: &Value| Signature::from_slice(&bytes(&entry["sig"])?).ok();
        Some(Self {
            version: signed["version"].as_u64()?,
            root_keys: keys_of("root")?,
            threshold: signed["roles"]["root"]["threshold"].as_u64().filter(|threshold| *threshold > 0)?,
            release_keys: keys_of("targets")?,
            timestamp_keys: keys_of("timestamp")?,
            message: serde_json_canonicalizer::to_vec(signed).ok()?,
            signatures: document["signatures"].as_array()?.iter().filter_map(signature).collect(),
        })
    }

    /// The digest of what it signs, which no change of spacing or of unsigned parts can alter.
    #[cfg(feature = "cli")]
    pub(crate) fn digest(&self) -> Sha256 {
        Sha256::of(&self.message)
    }

    fn is_signed_by(&self, key: &PublicKey) -> bool {
        self.signatures.iter().any(|signature| key.0.verify_strict(&self.message, signature).is_ok())
    }

    /// Whether one of `keys` is a root key here, and has signed. Anyone can name a key in a root of their own.
    pub(crate) fn is_vouched_by(&self, keys: &[PublicKey]) -> bool {
        keys.iter().any(|key| self.root_keys.contains(key) && self.is_signed_by(key))
    }

    fn approves(&self, root: &Self) -> bool {
        let signers = self.root_keys.iter().filter(|key| root.is_signed_by(key));
        signers.map(|key| key.0.as_bytes()).collect::<BTreeSet<_>>().len() as u64 >= self.threshold
    }

    pub(crate) fn is_followed_by(&self, next: &Self) -> bool {
        self.version.checked_add(1) == Some(next.version) && self.approves(next) && next.approves(next)
    }
}

/// What a store keeps of the repository that it follows.
#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct Chain {
    /// Oldest first.
    pub(crate) roots: Vec<String>,
    /// The latest root still names these if a rotation was cut short.
    pub(crate) retired_keys: BTreeSet<Sha256>,
}

impl Chain {
    pub(crate) fn read(store: &Store) -> Option<Self> {
        serde_json::from_slice(&input::read_file(&store.path().join(FILE), MAX_FILE_BYTES).ok()?).ok()
    }
}

impl Voucher {
    /// Where a key is a root key of the repository that `store` follows, the current release keys take its place.
    /// A root key signs no manifest, so one that was stolen and replaced is of no use here.
    pub(crate) fn in_store(&self, store: &Store) -> Result<Cow<'_, Self>> {
        let chain = if self.keys.is_empty() { None } else { Chain::read(store) };
        let Some(chain) = chain else { return Ok(Cow::Borrowed(self)) };
        let Some(roots) = chain.roots.iter().map(|text| Root::parse(text)).collect::<Option<Vec<Root>>>() else {
            return Ok(Cow::Borrowed(self));
        };
        let is_a_root_key = |key: &PublicKey| roots.iter().any(|root| root.root_keys.contains(key));
        let (root_keys, mut keys): (Vec<PublicKey>, Vec<PublicKey>) =
            self.keys.iter().cloned().partition(is_a_root_key);
        let delegated = release_keys(&roots, &root_keys).unwrap_or_default().iter();
        keys.extend(delegated.filter(|key| !chain.retired_keys.contains(&key.fingerprint())).cloned());
        if keys.is_empty() {
            fail!(KeyUntrusted, "the store's {FILE} leads from that root key to no release key");
        }
        Ok(Cow::Owned(Self { keys, ..self.clone() }))
    }
}

/// `None` unless the chain leads on from one of `trusted`.
fn release_keys<'a>(roots: &'a [Root], trusted: &[PublicKey]) -> Option<&'a [PublicKey]> {
    let vouched = &roots[roots.iter().position(|root| root.is_vouched_by(trusted))?..];
    let is_a_chain = vouched[0].approves(&vouched[0]) && vouched.is_sorted_by(Root::is_followed_by);
    vouched.last().filter(|_| is_a_chain).map(|root| &root.release_keys[..])
}
