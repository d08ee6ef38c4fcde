//! Reads an executable's headers: which platform it is for, and what it needs to start. Nothing is run.

pub(crate) mod difference;
mod elf;
mod libraries;
mod mach_o;

use crate::{Result, base::platform};
use object::{FileKind, ReadCache, ReadRef};
use std::{
    ffi::OsStr,
    fs::File,
    io::Read,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

/// The kernel reads no more of a script's first line.
const MAX_SCRIPT_LINE: u64 = 256;

enum Format {
    Elf(elf::Elf),
    MachO(mach_o::MachO),
    Windows,
    Script { interpreter: PathBuf, argument: PathBuf },
    Unknown,
}

pub(crate) struct Binary {
    path: PathBuf,
    format: Format,
}

impl Binary {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let file: File = fs_err::File::open(path)?.into();
        let mut start = Vec::new();
        (&file).take(MAX_SCRIPT_LINE).read_to_end(&mut start)?;
        let data = ReadCache::new(file);
        let format = match (start.strip_prefix(b"#!"), FileKind::parse(&data)) {
            (Some(line), _) => {
                // A carriage return is part of the name for the kernel too.
                let line = line.split(|byte| *byte == b'\n').next().unwrap_or_default();
                let mut words = line.split(|byte| b" \t".contains(byte)).filter(|word| !word.is_empty());
                let mut next = || PathBuf::from(OsStr::from_bytes(words.next().unwrap_or_default()));
                Format::Script { interpreter: next(), argument: next() }
            }
            (_, Ok(kind @ (FileKind::Elf32 | FileKind::Elf64))) => {
                elf::read(&data, kind).map_or(Format::Unknown, Format::Elf)
            }
            (_, Ok(kind)) => mach_o::read(&data, kind).map_or(Format::Unknown, Format::MachO),
            _ if is_for_windows(&data) => Format::Windows,
            _ => Format::Unknown,
        };
        Ok(Self { path: path.to_owned(), format })
    }

    /// Its targets, without the C library. A script has none, and a universal binary several.
    pub(crate) fn platforms(&self) -> Vec<String> {
        match &self.format {
            Format::Elf(elf) => vec![format!("{}-unknown-linux", elf.processor)],
            Format::MachO(file) => {
                file.processors.iter().map(|processor| format!("{processor}-apple-darwin")).collect()
            }
            Format::Windows => vec!["x86_64-pc-windows".into()],
            Format::Script { .. } | Format::Unknown => Vec::new(),
        }
    }

    /// Its platform, which is this machine's if it can be.
    pub(crate) fn platform(&self) -> String {
        let platforms = self.platforms();
        let is_for_here = platforms.iter().any(|target| platform::runs_here(target));
        platforms.into_iter().next().filter(|_| !is_for_here).unwrap_or_else(platform::host)
    }

    /// As a download that broke off leaves it.
    pub(crate) fn is_cut_short(&self) -> bool {
        matches!(&self.format, Format::Elf(elf) if elf.is_cut_short)
    }

    pub(crate) fn is_script(&self) -> bool {
        matches!(self.format, Format::Script { .. })
    }

    /// The files that it is known to load as it starts, or else in words what this machine lacks.
    /// `library_path` is its `LD_LIBRARY_PATH`.
    pub(crate) fn needs(&self, library_path: &[PathBuf]) -> Result<Vec<PathBuf>, String> {
        match &self.format {
            Format::Elf(elf) => libraries::find(&self.path, elf, library_path),
            Format::MachO(file) => file.missing(&self.path).map_or(Ok(Vec::new()), Err),
            Format::Script { interpreter, .. } if interpreter.is_absolute() && !interpreter.exists() => {
                Err(format!("the interpreter {:?}", interpreter.to_string_lossy()))
            }
            Format::Script { interpreter, argument } if interpreter.ends_with("env") => {
                Ok(which::which(argument).into_iter().collect())
            }
            Format::Script { interpreter, .. } => Ok(vec![interpreter.clone()]),
            Format::Windows | Format::Unknown => Ok(Vec::new()),
        }
    }
}

/// Text can start with `MZ` too. A program says at a fixed place where its real header is.
fn is_for_windows(data: &ReadCache<File>) -> bool {
    const HEADER_POINTER: u64 = 0x3c;
    let four_at = |offset: u64| <[u8; 4]>::try_from(data.read_bytes_at(offset, 4).ok()?).ok();
    let header = four_at(HEADER_POINTER).and_then(|pointer| four_at(u32::from_le_bytes(pointer).into()));
    four_at(0).is_some_and(|start| start.starts_with(b"MZ")) && header == Some(*b"PE\0\0")
}
