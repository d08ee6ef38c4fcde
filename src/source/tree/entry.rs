//! One file or link of a source tree.

use crate::{
    Result,
    base::{digest::Blake3, error::fail},
};
use std::{
    borrow::Cow,
    fmt,
    fs::File,
    io::{self, Write},
    os::unix::fs::FileExt,
    sync::Arc,
};

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Kind {
    File,
    Executable,
    Link,
}

impl Kind {
    pub(crate) fn git_mode(self) -> &'static str {
        match self {
            Self::File => "100644",
            Self::Executable => "100755",
            Self::Link => "120000",
        }
    }

    pub(crate) fn from_git_mode(mode: &[u8], path: impl fmt::Display) -> Result<Self> {
        match str::from_utf8(mode).ok().and_then(|mode| u32::from_str_radix(mode, 8).ok()) {
            Some(0o120000) => Ok(Self::Link),
            Some(0o160000) => fail!(Submodule, "{path} is a submodule, whose files are not part of this source"),
            Some(mode @ 0o100000..=0o100777) => Ok(Self::of_permissions(mode)),
            _ => fail!(PatchInvalid, "{path} has the unknown mode {}", mode.escape_ascii()),
        }
    }

    pub(crate) fn of_permissions(mode: u32) -> Self {
        if mode & 0o100 == 0 { Self::File } else { Self::Executable }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) kind: Kind,
    pub(crate) digest: Blake3,
    pub(crate) size: u64,
    pub(super) content: Content,
}

#[derive(Clone, Debug)]
pub(super) enum Content {
    Memory(Arc<[u8]>),
    Packed { pack: Arc<File>, offset: u64 },
}

impl Entry {
    pub(crate) fn new(kind: Kind, bytes: impl Into<Arc<[u8]>>) -> Self {
        let bytes = bytes.into();
        Self { kind, digest: Blake3::of(&bytes), size: bytes.len() as u64, content: Content::Memory(bytes) }
    }

    pub(crate) fn with_kind(&self, kind: Kind) -> Self {
        Self { kind, ..self.clone() }
    }

    /// Writes the content without holding a large file in memory.
    pub(crate) fn copy_to(&self, writer: &mut impl Write) -> io::Result<()> {
        const BLOCK: u64 = 256 << 10;
        match &self.content {
            Content::Memory(bytes) => writer.write_all(bytes),
            Content::Packed { pack, offset } => {
                let mut buffer = vec![0; self.size.min(BLOCK) as usize];
                for done in (0..self.size).step_by(BLOCK as usize) {
                    let block = &mut buffer[..(self.size - done).min(BLOCK) as usize];
                    pack.read_exact_at(block, offset + done)?;
                    writer.write_all(block)?;
                }
                Ok(())
            }
        }
    }

    pub(crate) fn read(&self) -> Result<Cow<'_, [u8]>> {
        match &self.content {
            Content::Memory(bytes) => Ok(Cow::Borrowed(bytes)),
            Content::Packed { pack, offset } => {
                let mut bytes = vec![0; self.size as usize];
                pack.read_exact_at(&mut bytes, *offset)?;
                Ok(bytes.into())
            }
        }
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        (self.kind, self.digest) == (other.kind, other.digest)
    }
}
