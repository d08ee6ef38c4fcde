//! One pass over a stream, with SHA-256 on a second core: it can't be split, so it sets the pace.

use super::{Blake3, Sha256};
use sha2::Digest as _;
use std::{
    io::{self, Read},
    sync::mpsc,
    thread,
};

const BLOCK: usize = 1 << 20;
const BLOCKS_IN_FLIGHT: usize = 4;
/// Below this, starting a thread costs more than it saves.
const WORTH_A_THREAD: u64 = 4 << 20;

/// Both digests of the same bytes.
#[derive(Clone, Copy)]
pub(crate) struct Hashed {
    #[cfg(feature = "cli")]
    pub(crate) size: u64,
    pub(crate) sha256: Sha256,
    pub(crate) blake3: Blake3,
}

/// Hashes `reader`, which should hold about `size` bytes, and hands each block to `write`.
pub(crate) fn copy_hashing(
    reader: impl Read,
    size: u64,
    mut write: impl FnMut(&[u8]) -> io::Result<()> + Send,
) -> io::Result<Hashed> {
    let mut blake3 = blake3::Hasher::new();
    let mut sha256 = sha2::Sha256::new();
    relay(
        reader,
        size,
        |block| _ = blake3.update(block),
        |block| {
            sha256.update(block);
            write(block)
        },
    )?;
    Ok(Hashed {
        #[cfg(feature = "cli")]
        size: blake3.count(),
        sha256: Sha256(sha256.finalize().into()),
        blake3: Blake3(blake3.finalize().into()),
    })
}

pub(super) fn sha256(reader: impl Read, size: u64) -> io::Result<Sha256> {
    let mut sha256 = sha2::Sha256::new();
    relay(
        reader,
        size,
        |_| {},
        |block| {
            sha256.update(block);
            Ok(())
        },
    )?;
    Ok(Sha256(sha256.finalize().into()))
}

/// Shows every block to `first` on this thread, then to `second` on another.
fn relay(
    mut reader: impl Read,
    size: u64,
    mut first: impl FnMut(&[u8]),
    mut second: impl FnMut(&[u8]) -> io::Result<()> + Send,
) -> io::Result<()> {
    let mut next_block = |block: &mut Vec<u8>| -> io::Result<usize> {
        let mut filled = 0;
        while filled < block.len() {
            match reader.read(&mut block[filled..]) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        first(&block[..filled]);
        Ok(filled)
    };
    if size < WORTH_A_THREAD {
        let mut block = vec![0; (size as usize + 1).clamp(4096, 64 << 10)];
        while let filled @ 1.. = next_block(&mut block)? {
            second(&block[..filled])?;
        }
        return Ok(());
    }
    thread::scope(|scope| {
        let (send_full, full) = mpsc::channel::<(Vec<u8>, usize)>();
        let (send_spent, spent) = mpsc::channel();
        let worker = thread::Builder::new().spawn_scoped(scope, move || {
            full.iter().try_for_each(|(block, filled)| second(&block[..filled]).map(|()| _ = send_spent.send(block)))
        })?;
        for mut block in (0..BLOCKS_IN_FLIGHT).map(|_| vec![0; BLOCK]).chain(&spent) {
            let filled = next_block(&mut block)?;
            if filled == 0 || send_full.send((block, filled)).is_err() {
                break;
            }
        }
        drop(send_full);
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
