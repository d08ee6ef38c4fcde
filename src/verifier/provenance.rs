//! The DSSE envelope that travels beside a released manifest.
//!
//! Trust comes from the manifest's signatures. This only refuses an envelope that is damaged, that
//! describes another executable, or that claims a signature by one of the caller's keys and lacks it.

use super::{Expect, Record, Vouched, manifest::PROVENANCE};
use crate::{
    Code, Error, Result,
    base::{error::fail, input::MIB},
};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) const MAX_BYTES: u64 = 16 * MIB;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Envelope {
    pub(crate) payload_type: String,
    pub(crate) payload: String,
    pub(crate) signatures: Vec<EnvelopeSignature>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct EnvelopeSignature {
    #[serde(default)]
    pub(crate) keyid: String,
    pub(crate) sig: String,
}

/// DSSE's pre-authentication encoding: the bytes that are signed.
pub(crate) fn signed_bytes(payload_type: &str, payload: &[u8]) -> Vec<u8> {
    [format!("DSSEv1 {} {payload_type} {} ", payload_type.len(), payload.len()).as_bytes(), payload].concat()
}

/// Finishes the checks on a released manifest, given the outcome of vouching for it.
pub(crate) fn check_release(vouched: Result<Vouched>, envelope: Option<&[u8]>, expect: &Expect) -> Result<Vouched> {
    let record = vouched.map_err(|error| {
        // A plain signature can't tell a wrong key from a changed manifest. The envelope names its keys.
        let envelope: Option<Envelope> = envelope.and_then(|bytes| serde_json::from_slice(bytes).ok());
        match envelope.and_then(|envelope| expect.voucher.keys.iter().find(|key| envelope.signature_by(key).is_some()))
        {
            Some(key) if error.code() == Code::KeyUntrusted => Error::new(
                Code::SignatureInvalid,
                format!("the manifest or its signature changed after key {} signed the release", key.fingerprint()),
            ),
            _ => error,
        }
    })?;
    record.check(&expect.content)?;
    if let Some(envelope) = envelope {
        check(envelope, &record, expect)?;
    }
    Ok(record)
}

fn check(bytes: &[u8], record: &Record, expect: &Expect) -> Result<()> {
    let damaged = |cause: &dyn std::fmt::Display| {
        Error::new(Code::ProvenanceInvalid, format!("{PROVENANCE} is damaged: {cause}"))
    };
    let envelope: Envelope = serde_json::from_slice(bytes).map_err(|error| damaged(&error))?;
    let payload = BASE64_STANDARD.decode(&envelope.payload).map_err(|error| damaged(&error))?;
    let message = signed_bytes(&envelope.payload_type, &payload);
    for key in &expect.voucher.keys {
        if envelope.signature_by(key).is_some_and(|signature| !key.has_signed(&message, signature.sig.as_bytes())) {
            fail!(ProvenanceInvalid, "{PROVENANCE} changed after key {} signed it", key.fingerprint());
        }
    }
    let statement: Value = serde_json::from_slice(&payload).map_err(|error| damaged(&error))?;
    let found = &statement["subject"][0]["digest"]["sha256"];
    let checksum = record.manifest.checksum();
    if *found != checksum.to_string() {
        return Err(Error::mismatch(Code::ProvenanceInvalid, format!("the subject of {PROVENANCE}"), checksum, found));
    }
    Ok(())
}

impl Envelope {
    fn signature_by(&self, key: &crate::PublicKey) -> Option<&EnvelopeSignature> {
        let id = key_id(key);
        self.signatures.iter().find(|signature| signature.keyid == id)
    }
}

/// The key's OpenSSH fingerprint. DSSE verifiers skip a signature whose id is in another form.
pub(crate) fn key_id(key: &crate::PublicKey) -> String {
    format!("SHA256:{}", base64::prelude::BASE64_STANDARD_NO_PAD.encode(crate::Sha256::of(key.in_ssh_form()).0))
}
