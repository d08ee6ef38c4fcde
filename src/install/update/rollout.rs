//! Where a host stands in every rollout.

use crate::{Result, Sha256, base::error::if_found, store::Writer};
use std::io;

const HOST_ID: &str = "host-id";
/// The name of the machine that first used that id.
const HOST_NAME: &str = "host-name";

/// From 0 to 99. `given` is the operator's name for this host.
pub(super) fn percentile(writer: &Writer, given: Option<&str>) -> Result<u8> {
    let identity = match given {
        Some(name) => name.as_bytes().to_vec(),
        None => own_identity(writer)?,
    };
    let digest: [u8; 32] = Sha256::of(identity).into();
    Ok((u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]) % 100) as u8)
}

/// The copies of an image share its store's id. Each machine among them has its own id from systemd, and each pod its own name.
fn own_identity(writer: &Writer) -> Result<Vec<u8>> {
    let id = match read(writer, HOST_ID)? {
        Some(id) => id,
        None => {
            let mut random = [0; 16];
            getrandom::fill(&mut random).map_err(io::Error::other)?;
            let id = hex::encode(random);
            writer.replace_file(HOST_ID, format!("{id}\n").as_bytes())?;
            id.into_bytes()
        }
    };
    let machine = std::fs::read("/etc/machine-id").unwrap_or_default();
    let mut identity = [&id, machine.trim_ascii()].concat();
    let name = rustix::system::uname().nodename().to_bytes().to_vec();
    let first_name = match read(writer, HOST_NAME)? {
        Some(first_name) => first_name,
        None => {
            let first_name = if is_a_copy(writer) { Vec::new() } else { name.clone() };
            // The place is the same whether or not this can be written.
            _ = writer.replace_file(HOST_NAME, &first_name);
            first_name
        }
    };
    if first_name != name {
        identity.extend(name);
    }
    Ok(identity)
}

/// A file that was copied or unpacked with its times is younger than its last change.
fn is_a_copy(writer: &Writer) -> bool {
    let times = |found: std::fs::Metadata| Ok(found.created()? > found.modified()?);
    writer.store.path().join(HOST_ID).metadata().and_then(times).unwrap_or(false)
}

fn read(writer: &Writer, name: &str) -> Result<Option<Vec<u8>>> {
    Ok(if_found(fs_err::read(writer.store.path().join(name)))?.map(|bytes| bytes.trim_ascii().to_vec()))
}
