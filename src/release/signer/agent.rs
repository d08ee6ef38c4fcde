//! The one request that we have for ssh-agent.

use crate::{Code, Error, PublicKey, Result, base::error::fail};
use std::{
    env,
    io::{self, Read, Write},
    os::unix::net::UnixStream,
};

const SIGN_REQUEST: u8 = 13;
const SIGN_RESPONSE: u8 = 14;
/// OpenSSH's agent hangs up on a longer request.
const MAX_PACKET_BYTES: usize = 256 << 10;
/// The answer's lengths, and the algorithm's name.
const BEFORE_THE_SIGNATURE: usize = 4 + 4 + "ssh-ed25519".len() + 4;

pub(super) fn sign(key: &PublicKey, message: &[u8]) -> Result<Vec<u8>> {
    let no_flags = [0; 4];
    let request = [&[SIGN_REQUEST][..], &with_length(&key.in_ssh_form()), &with_length(message), &no_flags].concat();
    if request.len() > MAX_PACKET_BYTES {
        let error = Error::over_limit("the message for ssh-agent", MAX_PACKET_BYTES as u64, "bytes");
        return Err(
            error.with_hint("A repository's list of files shrinks with `repo prune`. `exec:` has no such limit.")
        );
    }
    let Some(socket) = env::var_os("SSH_AUTH_SOCK").filter(|socket| !socket.is_empty()) else {
        fail!(SignerFailed, "SSH_AUTH_SOCK is not set, so there is no ssh-agent to ask");
    };
    let answer = UnixStream::connect(&socket).and_then(|agent| exchange(agent, &request));
    let answer = answer
        .map_err(|error| Error::new(Code::SignerFailed, format!("ssh-agent at {}: {error}", socket.display())))?;
    match answer.split_first() {
        Some((&SIGN_RESPONSE, rest)) => Ok(rest.get(BEFORE_THE_SIGNATURE..).unwrap_or_default().into()),
        _ => Err(Error::new(Code::SignerFailed, format!("ssh-agent did not sign with key {}", key.fingerprint()))
            .with_hint("Give it that key with `ssh-add`, and unlock it.")),
    }
}

fn with_length(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

fn exchange(mut agent: UnixStream, request: &[u8]) -> io::Result<Vec<u8>> {
    agent.write_all(&with_length(request))?;
    let mut length = [0; 4];
    agent.read_exact(&mut length)?;
    let mut answer = vec![0; (u32::from_be_bytes(length) as usize).min(MAX_PACKET_BYTES)];
    agent.read_exact(&mut answer).map(|()| answer)
}
