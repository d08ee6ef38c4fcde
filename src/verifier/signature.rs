//! Ed25519 keys in PEM, and detached signatures over a manifest's bytes.

use crate::{
    Code, Error, Result, Sha256,
    base::{error::fail, input},
};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use ed25519_dalek::{
    Signature, VerifyingKey,
    pkcs8::{DecodePublicKey, EncodePublicKey},
};
use std::path::Path;

pub(crate) const MAX_SIGNATURES: usize = 16;
pub(crate) const MAX_SIGNATURE_BYTES: u64 = 1024;
pub(crate) const MAX_KEY_BYTES: u64 = 64 << 10;

/// The algorithm's name and the key, each behind its length.
const SSH_PREFIX: &[u8] = b"\0\0\0\x0bssh-ed25519\0\0\0\x20";

/// A key that a caller trusts to sign manifests.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey(pub(crate) VerifyingKey);

impl PublicKey {
    /// Reads an Ed25519 `PUBLIC KEY` block (SPKI), as `keygen` and OpenSSL write it, or OpenSSH's `ssh-ed25519` line.
    ///
    /// # Errors
    ///
    /// [`Code::KeyInvalid`] unless the text holds exactly one such key.
    pub fn from_pem(pem: impl AsRef<[u8]>) -> Result<Self> {
        let text = input::without_bom(pem.as_ref()).trim_ascii();
        if text.starts_with(b"ssh-") || text.starts_with(b"ecdsa-") || text.starts_with(b"sk-") {
            return Self::from_ssh_line(text)
                .ok_or_else(|| Error::new(Code::KeyInvalid, "expected one ssh-ed25519 key"));
        }
        VerifyingKey::from_public_key_der(&pem_block(pem.as_ref(), "PUBLIC KEY")?).map(Self).map_err(|error| {
            Error::new(Code::KeyInvalid, format!("not an Ed25519 public key ({error})")).caused_by(error)
        })
    }

    fn from_ssh_line(line: &[u8]) -> Option<Self> {
        let body = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).nth(1)?;
        let key = VerifyingKey::try_from(decode_base64(body)?.strip_prefix(SSH_PREFIX)?).ok()?;
        (!line.contains(&b'\n')).then_some(Self(key))
    }

    pub(crate) fn in_ssh_form(&self) -> Vec<u8> {
        [SSH_PREFIX, self.0.as_bytes()].concat()
    }

    /// Reads a file that [`from_pem`](Self::from_pem) accepts.
    ///
    /// # Errors
    ///
    /// Those of `from_pem`, [`Code::Io`], or [`Code::LimitExceeded`] past 64 KiB.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_pem(input::read_file(path, MAX_KEY_BYTES)?).map_err(|error| error.within(path.display()))
    }

    /// SHA-256 of the key's DER form, by which messages and provenance name it.
    pub fn fingerprint(&self) -> Sha256 {
        Sha256::of(self.0.to_public_key_der().expect("an Ed25519 key has a DER form").as_bytes())
    }

    pub(crate) fn has_signed(&self, message: &[u8], signature_base64: &[u8]) -> bool {
        decode(signature_base64).is_some_and(|signature| self.0.verify_strict(message, &signature).is_ok())
    }
}

pub(crate) fn decode(base64: &[u8]) -> Option<Signature> {
    Signature::from_slice(&decode_base64(input::without_bom(base64))?).ok()
}

fn decode_base64(text: &[u8]) -> Option<Vec<u8>> {
    let packed: Vec<u8> = text.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
    BASE64_STANDARD.decode(packed).ok()
}

/// The DER inside a PEM block. Keys get pasted into CI settings, so spacing is free.
pub(crate) fn pem_block(pem: &[u8], label: &str) -> Result<Vec<u8>> {
    let text = input::utf8(pem).map_err(|cause| Error::new(Code::KeyInvalid, cause))?;
    let blocks: Vec<&str> = text.split("-----BEGIN ").skip(1).collect();
    let [block] = blocks[..] else {
        fail!(KeyInvalid, "expected one {label} block, found {} PEM blocks", blocks.len());
    };
    let mut parts = block.split("-----");
    // Only the label is ever shown, and only if it can't be part of a secret.
    let found = parts.next().filter(|found| found.bytes().all(|byte| byte == b' ' || byte.is_ascii_uppercase()));
    if found != Some(label) {
        let error = Error::new(
            Code::KeyInvalid,
            format!("expected a {label} block, found {}", found.unwrap_or("a damaged one")),
        );
        return Err(match found {
            Some("PUBLIC KEY" | "PRIVATE KEY") => {
                error.with_hint("Give the other file of the pair: .key signs, and .pub verifies.")
            }
            _ => error,
        });
    }
    parts
        .next()
        .and_then(|body| decode_base64(body.as_bytes()))
        .ok_or_else(|| Error::new(Code::KeyInvalid, format!("the {label} block is not base64")))
}

/// `manifest.toml.sig`, `manifest.toml.2.sig` and so on.
pub(crate) fn file_names() -> impl Iterator<Item = String> {
    (1..=MAX_SIGNATURES).map(|number| match number {
        1 => "manifest.toml.sig".to_owned(),
        _ => format!("manifest.toml.{number}.sig"),
    })
}

pub(crate) fn is_file_name(name: &str) -> bool {
    name.ends_with(".sig") && file_names().any(|known| known == name)
}
