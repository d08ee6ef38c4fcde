//! Writes and signs TUF's metadata, in tough's types.

use super::Target;
use crate::{Code, Error, PublicKey, Result, Sha256, release::keys::PrivateKey};
use ed25519_dalek::Signature;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use tough::schema::{self, Role, RoleType, Root, Signed, key::Key};

const SPECIFICATION: &str = "1.0.31";

fn unwritable(error: impl std::fmt::Display) -> Error {
    Error::new(Code::MetadataInvalid, format!("the metadata can't be written: {error}"))
}

fn described(key: &PublicKey) -> Result<(String, Value)> {
    let description =
        json!({ "keytype": "ed25519", "scheme": "ed25519", "keyval": { "public": hex::encode(key.0.as_bytes()) } });
    let id = serde_json::from_value::<Key>(description.clone()).map_err(unwritable)?.key_id().map_err(unwritable)?;
    Ok((hex::encode(id), description))
}

/// The keys that may sign a role. One of another kind than ours is left out.
pub(super) fn keys_of(root: &Root, role: RoleType) -> Vec<PublicKey> {
    let ours = |key: &Key| match key {
        Key::Ed25519 { keyval, .. } => ed25519_dalek::VerifyingKey::try_from(&keyval.public[..]).ok().map(PublicKey),
        _ => None,
    };
    root.keys(role).filter_map(ours).collect()
}

pub(super) fn is_signed_by(role: &Signed<impl Role>, key: &PublicKey) -> bool {
    let Ok(bytes) = role.signed.canonical_form() else { return false };
    let mut signatures = role.signatures.iter().filter_map(|found| Signature::from_slice(&found.sig).ok());
    signatures.any(|signature| key.0.verify_strict(&bytes, &signature).is_ok())
}

fn signed<R: Role + DeserializeOwned>(
    mut body: Value,
    version: u64,
    expires: Timestamp,
    key: &PrivateKey,
) -> Result<Vec<u8>> {
    body["_type"] = json!(R::TYPE);
    body["spec_version"] = SPECIFICATION.into();
    body["version"] = version.into();
    body["expires"] = expires.strftime("%Y-%m-%dT%H:%M:%SZ").to_string().into();
    let role: R = serde_json::from_value(body).map_err(unwritable)?;
    let signature = key.sign_to_bytes(&role.canonical_form().map_err(unwritable)?);
    let signature = json!({ "keyid": described(&key.public())?.0, "sig": hex::encode(signature) });
    let signatures = vec![serde_json::from_value(signature).map_err(unwritable)?];
    serde_json::to_vec(&Signed { signed: role, signatures }).map_err(unwritable)
}

pub(super) fn root(
    version: u64,
    expires: Timestamp,
    root_key: &PrivateKey,
    release_keys: &[PublicKey],
) -> Result<Vec<u8>> {
    let own = described(&root_key.public())?;
    let mut keys: BTreeMap<String, Value> = release_keys.iter().map(described).collect::<Result<_>>()?;
    let for_releases = json!({ "keyids": keys.keys().collect::<Vec<_>>(), "threshold": 1 });
    let roles = json!({ "root": { "keyids": [own.0], "threshold": 1 }, "targets": for_releases, "snapshot": for_releases, "timestamp": for_releases });
    keys.insert(own.0, own.1);
    // Hosts know a repository by its first root, and two that are made with the same keys must differ.
    let mut nonce = [0; 16];
    getrandom::fill(&mut nonce).map_err(unwritable)?;
    let body = json!({ "consistent_snapshot": true, "keys": keys, "roles": roles, "x-nonce": hex::encode(nonce) });
    signed::<Root>(body, version, expires, root_key)
}

pub(super) fn targets(
    version: u64,
    expires: Timestamp,
    files: &BTreeMap<String, Target>,
    key: &PrivateKey,
) -> Result<Vec<u8>> {
    let describe = |(name, file): (&String, &Target)| {
        (name.clone(), json!({ "length": file.length, "hashes": { "sha256": file.sha256 } }))
    };
    signed::<schema::Targets>(
        json!({ "targets": files.iter().map(describe).collect::<BTreeMap<_, _>>() }),
        version,
        expires,
        key,
    )
}

fn naming(name: &str, version: u64, content: &[u8]) -> Value {
    json!({ "meta": { name: { "version": version, "length": content.len(), "hashes": { "sha256": Sha256::of(content) } } } })
}

/// It has the version of the targets that it names.
pub(super) fn snapshot(version: u64, expires: Timestamp, targets: &[u8], key: &PrivateKey) -> Result<Vec<u8>> {
    signed::<schema::Snapshot>(naming("targets.json", version, targets), version, expires, key)
}

pub(super) fn timestamp(version: u64, expires: Timestamp, snapshot: (u64, &[u8]), key: &PrivateKey) -> Result<Vec<u8>> {
    signed::<schema::Timestamp>(naming("snapshot.json", snapshot.0, snapshot.1), version, expires, key)
}
