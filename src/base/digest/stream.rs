//! One pass over a stream. SHA-256 can't be split, so it gets a thread to itself, and reading,
//! BLAKE3 and writing go on around it.

use super::{Blake3, Sha256};
use sha2::Digest as _;
use std::{
    io::{self, Read},
    sync::mpsc,
    thread,
};

const BLOCK: usize = 1 << 20;
const BLOCKS_IN_FLIGHT: usize = 8;
/// Below this, starting threads costs more than it saves.
const WORTH_THREADS: u64 = 4 << 20;

/// Both digests of the same bytes.
#[derive(Clone, Copy)]
pub(crate) struct Hashed {
    #[cfg(feature = "bundle")]
    pub(crate) size: u64,
    pub(crate) sha256: Sha256,
    pub(crate) blake3: Blake3,
}

type Stage<'a> = &'a mut (dyn FnMut(&[u8]) -> io::Result<()> + Send);

/// Hashes `reader`, which should hold about `size` bytes, and hands each block to `write`.
pub(crate) fn copy_hashing(
    reader: impl Read,
    size: u64,
    mut write: impl FnMut(&[u8]) -> io::Result<()> + Send,
) -> io::Result<Hashed> {
    let mut blake3 = blake3::Hasher::new();
    let mut sha256 = sha2::Sha256::new();
    let mut hash_and_write = |block: &[u8]| {
        blake3.update(block);
        write(block)
    };
    relay(reader, size, vec![&mut hash_and_write, &mut feeding(&mut sha256)])?;
    Ok(Hashed {
        #[cfg(feature = "bundle")]
        size: blake3.count(),
        sha256: Sha256(sha256.finalize().into()),
        blake3: Blake3(blake3.finalize().into()),
    })
}

pub(super) fn sha256(reader: impl Read, size: u64) -> io::Result<Sha256> {
    let mut sha256 = sha2::Sha256::new();
    relay(reader, size, vec![&mut feeding(&mut sha256)])?;
    Ok(Sha256(sha256.finalize().into()))
}

/// Hashes an open file from where it stands.
#[cfg(feature = "cli")]
pub(crate) fn sha256_of_file(file: &std::fs::File) -> io::Result<Sha256> {
    sha256(file, file.metadata()?.len())
}

fn feeding(sha256: &mut sha2::Sha256) -> impl FnMut(&[u8]) -> io::Result<()> + Send {
    |block| {
        sha256.update(block);
        Ok(())
    }
}

/// Reads on this thread, and passes a few blocks round a ring with a thread for each stage.
fn relay(mut reader: impl Read, size: u64, mut stages: Vec<Stage>) -> io::Result<()> {
    if size >= WORTH_THREADS
        && let Some(outcome) = relay_on_threads(&mut reader, &mut stages)
    {
        return outcome;
    }
    let mut block = vec![0; (size as usize + 1).clamp(4096, 64 << 10)];
    while let filled @ 1.. = fill(&mut reader, &mut block)? {
        stages.iter_mut().try_for_each(|stage| stage(&block[..filled]))?;
    }
    Ok(())
}

/// `None` if the threads can't start, in which case nothing was read.
fn relay_on_threads(reader: &mut impl Read, stages: &mut [Stage]) -> Option<io::Result<()>> {
    thread::scope(|scope| {
        let (first, mut last) = mpsc::channel::<(Vec<u8>, usize)>();
        let mut workers = Vec::new();
        for stage in stages {
            let (onward, next) = mpsc::channel();
            let arriving = std::mem::replace(&mut last, next);
            let work = move || {
                for (block, filled) in arriving {
                    stage(&block[..filled])?;
                    // The next stage is gone only if it has failed, which its own result says.
                    _ = onward.send((block, filled));
                }
                Ok(())
            };
            workers.push(thread::Builder::new().spawn_scoped(scope, work).ok()?);
        }
        let fresh = (0..BLOCKS_IN_FLIGHT).map(|_| vec![0; BLOCK]);
        let returned = last.iter().map(|(block, _)| block);
        for mut block in fresh.chain(returned) {
            let filled = match fill(reader, &mut block) {
                Ok(filled) => filled,
                Err(error) => return Some(Err(error)),
            };
            if filled == 0 || first.send((block, filled)).is_err() {
                break;
            }
        }
        drop(first);
        Some(
            workers
                .into_iter()
                .try_for_each(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))),
        )
    })
}

fn fill(reader: &mut impl Read, block: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < block.len() {
        match reader.read(&mut block[filled..]) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}
