//! Hashes many files on all cores.
//!
//! BLAKE3 is a tree, so a file is cut into pieces that any thread can take. Files are read with
//! `pread`: a mapped file that shrinks would kill the host with SIGBUS.

use super::{Blake3, Digests, stream};
use crate::Result;
use blake3::hazmat::{self, ChainingValue, HasherExt, Mode};
use std::{
    fs::File,
    io::{self, Read},
    os::unix::fs::FileExt,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
};

/// The least that is worth a thread, and the smallest piece.
const SHARE: u64 = 1 << 20;
const LARGEST_PIECE: u64 = 16 << 20;
/// Long runs let the kernel read ahead; several for each thread let all end together.
const PIECES_PER_THREAD: u64 = 8;
/// With a cold cache, one thread hashes while the other waits for the disk.
const THREADS_PER_CORE: u64 = 2;
/// Small enough to stay in the core's own cache between the read and the hash.
const BUFFER: usize = 128 << 10;
/// What opening a file costs, in bytes that could be hashed in that time.
const OPEN_COST: u64 = 16 << 10;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Algorithms {
    Blake3,
    Sha256,
    Both,
}

/// A file to hash. It is opened only while it is read, so that thousands need few descriptors.
pub(crate) trait Source: Sync {
    fn size(&self) -> u64;
    fn algorithms(&self) -> Algorithms;
    fn open(&self) -> Result<Arc<File>>;
}

struct Task {
    source: usize,
    bytes: std::ops::Range<u64>,
    outcome: OnceLock<Result<Outcome>>,
}

enum Outcome {
    Whole(Digests),
    Piece(ChainingValue),
}

/// The digests of the first `size` bytes of each source, or of fewer if it has shrunk.
pub(crate) fn hash_all(sources: &[impl Source]) -> Result<Vec<Digests>> {
    let cost: u64 = sources.iter().map(|source| source.size() + OPEN_COST).sum();
    let cores = || thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
    let threads = if cost < 2 * SHARE { 1 } else { (cost / SHARE).min(THREADS_PER_CORE * cores()) };
    // A power of two, so that every piece is a whole subtree.
    let piece = 1 << (cost / threads / PIECES_PER_THREAD).clamp(SHARE, LARGEST_PIECE).ilog2();

    let mut tasks = Vec::new();
    for (index, source) in sources.iter().enumerate() {
        let size = source.size();
        let can_split = source.algorithms() == Algorithms::Blake3;
        let step = if can_split { piece } else { size.max(1) };
        let starts = (0..size.max(1)).step_by(step as usize);
        tasks.extend(starts.map(|start| Task {
            source: index,
            bytes: start..size.min(start + step),
            outcome: OnceLock::new(),
        }));
    }
    // What can't be split starts first, so that pieces fill the time around it.
    tasks.sort_by_key(|task| {
        let source = &sources[task.source];
        std::cmp::Reverse(if source.algorithms() == Algorithms::Blake3 { 0 } else { source.size() })
    });

    let next = AtomicUsize::new(0);
    let work = || {
        let mut buffer = vec![0; BUFFER];
        while let Some(task) = tasks.get(next.fetch_add(1, Relaxed)) {
            task.outcome.get_or_init(|| run(&sources[task.source], &task.bytes, &mut buffer));
        }
    };
    thread::scope(|scope| {
        for _ in 1..tasks.len().min(threads as usize) {
            // If a thread can't start, the others do its share.
            _ = thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });

    let mut found = vec![(Digests::default(), Vec::new()); sources.len()];
    for task in tasks {
        let (digests, pieces) = &mut found[task.source];
        match task.outcome.into_inner().expect("every task was taken")? {
            Outcome::Whole(whole) => *digests = whole,
            Outcome::Piece(piece) => pieces.push(piece),
        }
    }
    Ok(found.into_iter().map(|(whole, pieces)| if pieces.is_empty() { whole } else { root(&pieces) }).collect())
}

fn run(source: &impl Source, bytes: &std::ops::Range<u64>, buffer: &mut [u8]) -> Result<Outcome> {
    let file = source.open()?;
    let size = source.size();
    let mut range = Range { file: &file, offset: bytes.start, end: bytes.end };
    Ok(Outcome::Whole(match source.algorithms() {
        Algorithms::Sha256 => Digests { sha256: Some(stream::sha256(range, size)?), blake3: None },
        Algorithms::Both => {
            let hashed = stream::copy_hashing(range, size, |_| Ok(()))?;
            Digests { sha256: Some(hashed.sha256), blake3: Some(hashed.blake3) }
        }
        Algorithms::Blake3 => {
            let mut hasher = blake3::Hasher::new();
            hasher.set_input_offset(bytes.start);
            while let count @ 1.. = range.read(buffer)? {
                hasher.update(&buffer[..count]);
            }
            if *bytes != (0..size) {
                // A file that shrank leaves an empty subtree, on which `finalize_non_root` panics.
                return Ok(Outcome::Piece(if hasher.count() == 0 { [0; 32] } else { hasher.finalize_non_root() }));
            }
            Digests { sha256: None, blake3: Some(Blake3(hasher.finalize().into())) }
        }
    }))
}

fn root(pieces: &[ChainingValue]) -> Digests {
    fn children(pieces: &[ChainingValue]) -> [ChainingValue; 2] {
        let (left, right) = pieces.split_at(pieces.len().next_power_of_two() / 2);
        [left, right].map(|half| match half {
            [piece] => *piece,
            _ => {
                let [left, right] = children(half);
                hazmat::merge_subtrees_non_root(&left, &right, Mode::Hash)
            }
        })
    }
    let [left, right] = children(pieces);
    Digests { sha256: None, blake3: Some(Blake3(hazmat::merge_subtrees_root(&left, &right, Mode::Hash).into())) }
}

struct Range<'a> {
    file: &'a File,
    offset: u64,
    end: u64,
}

impl Read for Range<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = (self.end - self.offset).min(buffer.len() as u64) as usize;
        if wanted == 0 {
            return Ok(0);
        }
        let count = self.file.read_at(&mut buffer[..wanted], self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Sha256;
    use std::io::Write;

    impl Source for (Arc<File>, u64, Algorithms) {
        fn size(&self) -> u64 {
            self.1
        }
        fn algorithms(&self) -> Algorithms {
            self.2
        }
        fn open(&self) -> Result<Arc<File>> {
            Ok(self.0.clone())
        }
    }

    fn noise(size: u64) -> (Arc<File>, Vec<u8>) {
        let mut bytes = vec![0; size as usize];
        blake3::Hasher::new().finalize_xof().fill(&mut bytes);
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&bytes).unwrap();
        (Arc::new(file), bytes)
    }

    #[test]
    fn every_size_near_a_boundary_hashes_as_it_does_in_one_piece() {
        let (file, bytes) = noise(9 * SHARE + 2048);
        proptest::proptest!(crate::seeded(48), |(pieces in 0..10u64, chunks in 0..3u64, slip in 0..3u64)| {
                    let size = (pieces * SHARE + chunks * 1024).saturating_sub(slip);
                    let bytes = &bytes[..size as usize];
        let sha256 = Some(Sha256::of(bytes));
        let blake3 = Some(Blake3(blake3::hash(bytes).into()));
                    let sources = [Algorithms::Blake3, Algorithms::Sha256, Algorithms::Both].map(|wanted| (file.clone(), size, wanted));
                    let expected = [Digests { sha256: None, blake3 }, Digests { sha256, blake3: None }, Digests { sha256, blake3 }];
                    assert_eq!(hash_all(&sources).unwrap(), expected);
                });
    }

    #[test]
    fn a_file_that_shrinks_gives_another_digest_and_no_panic() {
        let (file, _) = noise(3 * SHARE);
        let sources = [(file.clone(), 3 * SHARE, Algorithms::Blake3)];
        let whole = hash_all(&sources).unwrap();
        file.set_len(100).unwrap();
        assert_ne!(hash_all(&sources).unwrap(), whole);
    }
}
