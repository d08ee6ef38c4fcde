//! Writes git's pack and index for a tree, in their plainest forms.
//!
//! `git fast-import` and `git reset` would compress every file, hash it twice, and read it back.

use super::{Entry, Tree};
use crate::{Result, base::digest::Blake3};
use flate2::Crc;
use sha1::{Digest, Sha1};
use std::{
    collections::HashMap,
    io::{self, BufWriter, Write},
    os::unix::fs::MetadataExt,
    path::Path,
};

/// Git's id of each content.
pub(crate) type BlobIds = HashMap<Blake3, [u8; 20]>;

const BLOB: u8 = 3;
const LARGE_OFFSET: u64 = 1 << 31;

/// A file of git's, which ends with the SHA-1 of all before it.
struct Summed {
    file: BufWriter<fs_err::File>,
    sha1: Sha1,
    /// Of the object that is being written.
    crc: Crc,
    length: u64,
}

impl Summed {
    fn create(path: &Path, head: &[&[u8]]) -> io::Result<Self> {
        let file = BufWriter::with_capacity(256 << 10, fs_err::File::create(path)?);
        let mut summed = Self { file, sha1: Sha1::new(), crc: Crc::new(), length: 0 };
        summed.write_all(&head.concat())?;
        Ok(summed)
    }

    fn finish(mut self) -> io::Result<[u8; 20]> {
        let checksum: [u8; 20] = self.sha1.finalize().into();
        self.file.write_all(&checksum)?;
        self.file.flush().map(|()| checksum)
    }
}

impl Write for Summed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write_all(bytes)?;
        self.sha1.update(bytes);
        self.crc.update(bytes);
        self.length += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Passes a content on, and works out its id.
struct Identified<W> {
    inner: W,
    sha1: Sha1,
}

impl<W: Write> Write for Identified<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sha1.update(bytes);
        self.inner.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Stores these contents in the repository whose `.git` is `git`. `git gc` compresses them later.
pub(crate) fn write_pack<'a>(git: &Path, entries: impl Iterator<Item = &'a Entry>) -> Result<BlobIds> {
    let mut seen = std::collections::HashSet::new();
    let entries: Vec<&Entry> = entries.filter(|entry| seen.insert(entry.digest)).collect();
    let draft = git.join("objects/pack/draft");
    let mut pack = Summed::create(&draft, &[b"PACK", &2u32.to_be_bytes(), &(entries.len() as u32).to_be_bytes()])?;
    let mut ids = BlobIds::new();
    let mut rows = Vec::new();
    for entry in entries {
        let offset = pack.length;
        pack.crc.reset();
        pack.write_all(&object_head(entry.size))?;
        let mut content = Identified {
            inner: Stored::begin(&mut pack)?,
            sha1: Sha1::new_with_prefix(format!("blob {}\0", entry.size)),
        };
        entry.copy_to(&mut content)?;
        content.inner.end()?;
        let id = content.sha1.finalize().into();
        ids.insert(entry.digest, id);
        rows.push((id, pack.crc.sum(), offset));
    }
    let checksum = pack.finish()?;
    let name = draft.with_file_name(format!("pack-{}", hex::encode(checksum)));
    fs_err::rename(&draft, name.with_extension("pack"))?;
    write_pack_index(&name.with_extension("idx"), rows, &checksum)?;
    Ok(ids)
}

/// A zlib stream of blocks that are not compressed.
struct Stored<W> {
    inner: W,
    adler: simd_adler32::Adler32,
}

impl<W: Write> Stored<W> {
    fn begin(mut inner: W) -> io::Result<Self> {
        inner.write_all(&[0x78, 0x01])?;
        Ok(Self { inner, adler: simd_adler32::Adler32::new() })
    }

    fn end(mut self) -> io::Result<()> {
        self.inner.write_all(&[1, 0, 0, 0xff, 0xff])?;
        self.inner.write_all(&self.adler.finish().to_be_bytes())
    }
}

impl<W: Write> Write for Stored<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = u16::try_from(bytes.len()).unwrap_or(u16::MAX);
        let block = &bytes[..length.into()];
        self.inner.write_all(&[&[0][..], &length.to_le_bytes(), &(!length).to_le_bytes()].concat())?;
        self.adler.write(block);
        self.inner.write_all(block).map(|()| block.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The kind and the size: four bits of that, and then seven a byte.
fn object_head(size: u64) -> Vec<u8> {
    let mut head = vec![BLOB << 4 | (size & 0xf) as u8];
    let mut rest = size >> 4;
    while rest > 0 {
        *head.last_mut().expect("it is not empty") |= 0x80;
        head.push((rest & 0x7f) as u8);
        rest >>= 7;
    }
    head
}

/// Each row is an id, a CRC and an offset.
fn write_pack_index(path: &Path, mut rows: Vec<([u8; 20], u32, u64)>, pack_checksum: &[u8]) -> io::Result<()> {
    rows.sort_unstable();
    let mut index = Summed::create(path, &[b"\xfftOc", &2u32.to_be_bytes()])?;
    for first_byte in 0..=u8::MAX {
        index.write_all(&(rows.partition_point(|(id, ..)| id[0] <= first_byte) as u32).to_be_bytes())?;
    }
    rows.iter().try_for_each(|(id, ..)| index.write_all(id))?;
    rows.iter().try_for_each(|(_, crc, _)| index.write_all(&crc.to_be_bytes()))?;
    let mut large = Vec::new();
    for (.., offset) in rows {
        let mut short = offset;
        if offset >= LARGE_OFFSET {
            short = LARGE_OFFSET + large.len() as u64 / 8;
            large.extend(offset.to_be_bytes());
        }
        index.write_all(&(short as u32).to_be_bytes())?;
    }
    index.write_all(&[&large, pack_checksum].concat())?;
    index.finish().map(drop)
}

/// Tells git that the files below `root` are those of `tree`, so that it need not read them.
pub(crate) fn write_index(root: &Path, tree: &Tree, ids: &BlobIds) -> Result<()> {
    let count = tree.paths().count() as u32;
    let mut index = Summed::create(&root.join(".git/index"), &[b"DIRC", &2u32.to_be_bytes(), &count.to_be_bytes()])?;
    for (path, entry) in tree.iter() {
        let file = fs_err::symlink_metadata(root.join(path))?;
        let mode = u32::from_str_radix(entry.kind.git_mode(), 8).expect("a mode is octal");
        // Git keeps the low 32 bits of each.
        let times = [file.ctime(), file.ctime_nsec(), file.mtime(), file.mtime_nsec()].map(|time| time as u32);
        let others = [file.dev() as u32, file.ino() as u32, mode, file.uid(), file.gid(), file.size() as u32];
        let mut row: Vec<u8> = times.into_iter().chain(others).flat_map(u32::to_be_bytes).collect();
        row.extend([&ids[&entry.digest][..], &(path.bytes().len() as u16).to_be_bytes(), path.bytes()].concat());
        row.resize((row.len() + 1).next_multiple_of(8), 0);
        index.write_all(&row)?;
    }
    Ok(index.finish().map(drop)?)
}
