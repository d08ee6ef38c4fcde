//! Making and reading signing keys.

use crate::{
    Code, Error, PublicKey, Result,
    base::{error::fail, input},
    verifier::{signature, signature::MAX_KEY_BYTES},
};
use ed25519_dalek::{
    SigningKey,
    pkcs8::{DecodePrivateKey, EncodePrivateKey, EncodePublicKey, KeypairBytes, spki::der::pem::LineEnding},
};
use fs_err::os::unix::fs::OpenOptionsExt;
use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

/// `-` is stdin.
pub(super) fn read_private(path: &Path) -> Result<SigningKey> {
    // In a pipeline, the key's text is easily passed in place of its path.
    if path.to_string_lossy().contains("PRIVATE KEY") {
        fail!(Usage, "--sign takes a path; pass the key itself on stdin with `--sign -`");
    }
    let pem = if path == "-" {
        input::read_limited(io::stdin(), MAX_KEY_BYTES, "the key")?
    } else {
        input::read_file(path, MAX_KEY_BYTES)?
    };
    let parse = |der: Vec<u8>| {
        SigningKey::from_pkcs8_der(&der)
            .map_err(|error| Error::new(Code::KeyInvalid, format!("not an Ed25519 private key ({error})")))
    };
    signature::pem_block(&pem, "PRIVATE KEY").and_then(parse).map_err(|error| error.within(path.display()))
}

/// Whether a file is or quotes a private key. A program that reads keys holds their labels too, and so does a manual.
pub(crate) fn holds_private_key(bytes: &[u8]) -> bool {
    const SHORTEST_LINE: usize = 40;
    let has_body = |label: usize| {
        let after = &bytes[label..bytes.len().min(label + 400)];
        let before_end = memchr::memmem::find(after, b"-----END").map_or(after, |end| &after[..end]);
        before_end
            .split(|byte| !byte.is_ascii_alphanumeric() && !b"+/".contains(byte))
            .any(|run| run.len() >= SHORTEST_LINE)
    };
    let labels = [&b"PRIVATE KEY-----"[..], b"PRIVATE KEY BLOCK-----"];
    let is_pem =
        !bytes.contains(&0) && labels.iter().any(|label| memchr::memmem::find_iter(bytes, label).any(has_body));
    is_pem || SigningKey::from_pkcs8_der(bytes).is_ok()
}

/// Writes `PREFIX.key` and `PREFIX.pub`, or neither.
pub(crate) fn generate(prefix: &Path) -> Result<([PathBuf; 2], PublicKey)> {
    let paths = ["key", "pub"].map(|ending| prefix.with_added_extension(ending));
    if let Some(path) = paths.iter().find(|path| path.symlink_metadata().is_ok()) {
        fail!(AlreadyExists, "{} exists, and a key is never overwritten", path.display());
    }
    let mut secret_key = [0; 32];
    getrandom::fill(&mut secret_key).map_err(io::Error::other)?;
    let public = SigningKey::from_bytes(&secret_key).verifying_key();
    // OpenSSL 3.0 reads only the form without the public half.
    let private_pem =
        KeypairBytes { secret_key, public_key: None }.to_pkcs8_pem(LineEnding::LF).map_err(io::Error::other)?;
    let public_pem = public.to_public_key_pem(LineEnding::LF).map_err(io::Error::other)?;
    create(&paths[0], 0o600, &private_pem)?;
    create(&paths[1], 0o644, &public_pem).inspect_err(|_| _ = fs_err::remove_file(&paths[0]))?;
    Ok((paths, PublicKey(public)))
}

fn create(path: &Path, mode: u32, text: &str) -> io::Result<()> {
    let mut file = fs_err::OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?;
    file.write_all(text.as_bytes()).and_then(|()| file.sync_all()).inspect_err(|_| _ = fs_err::remove_file(path))
}
