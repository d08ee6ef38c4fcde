//! Writes and signs TUF's metadata, in tough's types.

use super::Target;
use crate::{Code, Error, PublicKey, Result, Sha256, release::signer::Signer};
use ed25519_dalek::Signature;
use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use tough::schema::{self, Role, Root, Signed, key::Key};

const SPECIFICATION: &str = "1.0.31";
const ROOT_LASTS: SignedDuration = SignedDuration::from_hours(10 * 365 * 24);

/// Who may sign what. Each list is sorted.
#[derive(Clone, PartialEq)]
pub(super) struct Roles {
    pub(super) root: Vec<PublicKey>,
    /// How many of the root keys a root needs.
    pub(super) threshold: u64,
    pub(super) release: Vec<PublicKey>,
    pub(super) renew: Vec<PublicKey>,
}

fn unwritable(error: impl std::fmt::Display) -> Error {
    Error::new(Code::MetadataInvalid, format!("the metadata can't be written: {error}"))
}

fn described(key: &PublicKey) -> Result<(String, Value)> {
    let description =
        json!({ "keytype": "ed25519", "scheme": "ed25519", "keyval": { "public": hex::encode(key.0.as_bytes()) } });
    let id = serde_json::from_value::<Key>(description.clone()).map_err(unwritable)?.key_id().map_err(unwritable)?;
    Ok((hex::encode(id), description))
}

/// Those of `keys` that have signed.
pub(super) fn signers(role: &Signed<impl Role>, keys: &[PublicKey]) -> Vec<PublicKey> {
    let bytes = role.signed.canonical_form().unwrap_or_default();
    let signatures = || role.signatures.iter().filter_map(|found| Signature::from_slice(&found.sig).ok());
    let has_signed = |key: &&PublicKey| signatures().any(|signature| key.0.verify_strict(&bytes, &signature).is_ok());
    keys.iter().filter(has_signed).cloned().collect()
}

fn signed<R: Role + DeserializeOwned>(
    mut body: Value,
    version: u64,
    expires: Timestamp,
    keys: &[&Signer],
) -> Result<Vec<u8>> {
    body["_type"] = json!(R::TYPE);
    body["spec_version"] = SPECIFICATION.into();
    body["version"] = version.into();
    body["expires"] = expires.strftime("%Y-%m-%dT%H:%M:%SZ").to_string().into();
    let role: R = serde_json::from_value(body).map_err(unwritable)?;
    let message = role.canonical_form().map_err(unwritable)?;
    let sign = |key: &&Signer| {
        let signature =
            json!({ "keyid": described(key.public())?.0, "sig": hex::encode(key.sign(&message)?.to_bytes()) });
        serde_json::from_value(signature).map_err(unwritable)
    };
    let signatures = keys.iter().map(sign).collect::<Result<_>>()?;
    serde_json::to_vec(&Signed { signed: role, signatures }).map_err(unwritable)
}

pub(super) fn root(version: u64, roles: &Roles, signers: &[&Signer]) -> Result<String> {
    let Roles { root, threshold, release, renew } = roles;
    let by_id = |keys: &[PublicKey]| keys.iter().map(described).collect::<Result<BTreeMap<String, Value>>>();
    let role = |keys: &[PublicKey], threshold: u64| -> Result<Value> {
        Ok(json!({ "keyids": by_id(keys)?.keys().collect::<Vec<_>>(), "threshold": threshold }))
    };
    let online = [&release[..], renew].concat();
    // Hosts know a repository by its first root, and two that are made with the same keys must differ.
    let mut nonce = [0; 16];
    getrandom::fill(&mut nonce).map_err(unwritable)?;
    let body = json!({
        "consistent_snapshot": true,
        "keys": by_id(&[&root[..], &online].concat())?,
        "roles": { "root": role(root, *threshold)?, "targets": role(release, 1)?, "snapshot": role(release, 1)?, "timestamp": role(&online, 1)? },
        "x-nonce": hex::encode(nonce),
    });
    String::from_utf8(signed::<Root>(body, version, Timestamp::now() + ROOT_LASTS, signers)?).map_err(unwritable)
}

pub(super) fn targets(
    version: u64,
    expires: Timestamp,
    files: &BTreeMap<String, Target>,
    key: &Signer,
) -> Result<Vec<u8>> {
    let describe = |(name, file): (&String, &Target)| {
        (name.clone(), json!({ "length": file.length, "hashes": { "sha256": file.sha256 } }))
    };
    signed::<schema::Targets>(
        json!({ "targets": files.iter().map(describe).collect::<BTreeMap<_, _>>() }),
        version,
        expires,
        &[key],
    )
}

/// How one role names another's file.
pub(super) fn entry(version: u64, content: &[u8]) -> Value {
    json!({ "version": version, "length": content.len(), "hashes": { "sha256": Sha256::of(content) } })
}

/// It has the version of the targets that it names.
pub(super) fn snapshot(version: u64, expires: Timestamp, targets: &[u8], key: &Signer) -> Result<Vec<u8>> {
    signed::<schema::Snapshot>(json!({ "meta": { "targets.json": entry(version, targets) } }), version, expires, &[key])
}

/// In a timestamp, it says that the lists come from a backup.
pub(super) const RESTORED: &str = "restored";

pub(super) fn timestamp(
    version: u64,
    expires: Timestamp,
    snapshot: &Value,
    is_restored: bool,
    key: &Signer,
) -> Result<Vec<u8>> {
    let mut fields = json!({ "meta": { "snapshot.json": snapshot } });
    if is_restored {
        fields[RESTORED] = true.into();
    }
    signed::<schema::Timestamp>(fields, version, expires, &[key])
}
