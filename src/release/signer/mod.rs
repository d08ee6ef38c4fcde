//! Whatever holds a private key: a file, ssh-agent, or an outside program.

mod agent;

use super::keys;
use crate::{
    Code, Error, PublicKey, Result,
    base::{error::fail, input},
    outside::process,
};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use ed25519_dalek::{Signature, Signer as _, SigningKey};
use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::Command,
};

pub(crate) struct Signer {
    public: PublicKey,
    holder: Holder,
}

enum Holder {
    File(Box<SigningKey>),
    Agent,
    Program(PathBuf),
}

impl Signer {
    /// A key file, `-` for stdin, `agent:KEY.pub` or `exec:PROGRAM`.
    pub(crate) fn open(name: &Path) -> Result<Self> {
        let after = |prefix: &str| name.as_os_str().as_bytes().strip_prefix(prefix.as_bytes()).map(OsStr::from_bytes);
        if let Some(public_half) = after("agent:") {
            return Ok(Self { public: PublicKey::from_file(public_half)?, holder: Holder::Agent });
        }
        if let Some(program) = after("exec:") {
            let pem = ask(program.as_ref(), "public-key", b"")?;
            let public = PublicKey::from_pem(pem)
                .map_err(|error| error.within(format!("`{} public-key`", program.display())))?;
            return Ok(Self { public, holder: Holder::Program(program.into()) });
        }
        let key = keys::read_private(name)?;
        Ok(Self { public: PublicKey(key.verifying_key()), holder: Holder::File(key.into()) })
    }

    pub(crate) fn open_all(names: &[PathBuf]) -> Result<Vec<Self>> {
        names.iter().map(|name| Self::open(name)).collect()
    }

    pub(crate) fn public(&self) -> &PublicKey {
        &self.public
    }

    /// What another process returns is checked, so that nothing is ever published with a bad signature.
    pub(super) fn sign(&self, message: &[u8]) -> Result<Signature> {
        let (returned, holder) = match &self.holder {
            Holder::File(key) => return Ok(key.sign(message)),
            Holder::Agent => (agent::sign(&self.public, message)?, "ssh-agent".into()),
            Holder::Program(program) => (ask(program, "sign", message)?, program.display().to_string()),
        };
        let Ok(signature) = Signature::from_slice(&returned) else {
            let is_text = input::utf8(&returned).is_ok_and(|text| !text.is_empty());
            let form = if is_text { " of text" } else { "" };
            fail!(SignerFailed, "{holder} gave {} bytes{form}, and an Ed25519 signature has 64", returned.len());
        };
        if self.public.0.verify_strict(message, &signature).is_err() {
            fail!(
                SignerFailed,
                "what {holder} gave is no signature of the message by key {}",
                self.public.fingerprint()
            );
        }
        Ok(signature)
    }

    pub(super) fn sign_to_base64(&self, message: &[u8]) -> Result<String> {
        Ok(BASE64_STANDARD.encode(self.sign(message)?.to_bytes()))
    }
}

/// A bare name means a file in the working directory if there is one, as it does for a key.
fn ask(program: &Path, verb: &str, input: &[u8]) -> Result<Vec<u8>> {
    let path = if program.is_file() { Path::new(".").join(program) } else { program.into() };
    let answer = process::stdout_of(Command::new(path).arg(verb), input, &format!("`{} {verb}`", program.display()));
    answer.map_err(|error: Error| error.with_code(Code::SignerFailed))
}
