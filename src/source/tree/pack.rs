//! A tree in one cache file: the contents, a JSON index, and the index's offset in eight bytes.
//!
//! Every content is hashed when a pack is opened, so a damaged one just has another tree digest.

use super::{Content, Entry, Kind, MAX_FILE_BYTES, MAX_TREE_BYTES, Tree, TreePath};
use crate::{Error, Result, base::digest::Blake3, outside::archive::MAX_ENTRIES};
use std::{
    fs::File,
    io::{BufWriter, Read, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
};

/// The path in hex, the kind, the offset and the size.
type Row = (String, Kind, u64, u64);

pub(crate) struct PackWriter {
    path: PathBuf,
    writer: BufWriter<fs_err::File>,
    pack: Arc<File>,
    buffer: Vec<u8>,
    written: u64,
    entries: u64,
}

impl PackWriter {
    pub(crate) fn create(path: PathBuf) -> Result<Self> {
        let writer = BufWriter::with_capacity(256 << 10, fs_err::File::create(&path)?);
        let pack = Arc::new(fs_err::File::open(&path)?.into());
        Ok(Self { path, writer, pack, buffer: vec![0; 64 << 10], written: 0, entries: 0 })
    }

    /// The entry can be read after [`flush`](Self::flush).
    pub(crate) fn add(&mut self, path: &TreePath, kind: Kind, size: u64, content: impl Read) -> Result<Entry> {
        self.entries += 1;
        if size > MAX_FILE_BYTES {
            return Err(Error::over_limit(path, MAX_FILE_BYTES, "bytes"));
        }
        if self.written + size > MAX_TREE_BYTES {
            return Err(Error::over_limit("the unpacked source", MAX_TREE_BYTES, "bytes"));
        }
        if self.entries > MAX_ENTRIES {
            return Err(Error::over_limit("the source", MAX_ENTRIES, "entries"));
        }
        let mut content = content.take(size);
        let mut hasher = blake3::Hasher::new();
        while let count @ 1.. = content.read(&mut self.buffer)? {
            hasher.update(&self.buffer[..count]);
            self.writer.write_all(&self.buffer[..count])?;
        }
        if hasher.count() != size {
            return Err(Error::mismatch(crate::Code::ArchiveInvalid, path, format!("{size} bytes"), hasher.count()));
        }
        let content = Content::Packed { pack: self.pack.clone(), offset: self.written };
        self.written += size;
        Ok(Entry { kind, digest: Blake3(hasher.finalize().into()), size, content })
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        Ok(self.writer.flush()?)
    }

    /// Stores `tree`, whose entries all came from this writer, at `target`.
    pub(crate) fn finish(mut self, tree: &Tree, target: &Path) -> Result<()> {
        let row = |(path, entry): (&TreePath, &Entry)| match entry.content {
            Content::Packed { offset, .. } => (hex::encode(path.bytes()), entry.kind, offset, entry.size),
            Content::Memory(_) => unreachable!("every entry came from `add`"),
        };
        let rows: Vec<Row> = tree.iter().map(row).collect();
        serde_json::to_writer(&mut self.writer, &rows).map_err(std::io::Error::from)?;
        self.writer.write_all(&self.written.to_be_bytes())?;
        self.flush()?;
        Ok(fs_err::rename(self.path, target)?)
    }
}

impl Tree {
    /// `None` if there is no pack that can be read.
    pub(crate) fn from_pack(path: &Path) -> Option<Self> {
        let pack = Arc::new(File::open(path).ok()?);
        let read = |offset: u64, size: u64| {
            let mut bytes = (size <= MAX_FILE_BYTES).then(|| vec![0; size as usize])?;
            pack.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
        };
        let index_end = pack.metadata().ok()?.len().checked_sub(8)?;
        let index_start = u64::from_be_bytes(read(index_end, 8)?.try_into().ok()?);
        let rows: Vec<Row> = serde_json::from_slice(&read(index_start, index_end.checked_sub(index_start)?)?).ok()?;
        let entry = |(path, kind, offset, size): Row| {
            let content = Content::Packed { pack: pack.clone(), offset };
            let unhashed = Entry { kind, digest: Blake3([0; 32]), size, content };
            let mut hasher = blake3::Hasher::new();
            unhashed.copy_to(&mut hasher).ok()?;
            Some((
                TreePath::new(hex::decode(path).ok()?).ok()?,
                Entry { digest: Blake3(hasher.finalize().into()), ..unhashed },
            ))
        };
        rows.into_iter().map(entry).collect()
    }
}
