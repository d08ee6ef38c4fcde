//! What an ELF file asks of the dynamic loader, and what it offers.

use object::{
    Endianness, FileKind, ReadCache, ReadRef,
    elf::{self, FileHeader32, FileHeader64},
    read::elf::{FileHeader, ProgramHeader},
};
use std::{collections::HashSet, fs::File};

#[derive(Clone, Default)]
pub(super) struct Elf {
    pub(super) processor: &'static str,
    /// Whether the file ends before what the loader must map.
    pub(super) is_cut_short: bool,
    /// Only a program has one, and only if it is linked dynamically.
    pub(super) loader: Option<String>,
    pub(super) libraries: Vec<String>,
    /// `DT_RPATH`, which also serves the libraries that it loads.
    pub(super) inherited_search_path: Option<String>,
    /// `DT_RUNPATH`.
    pub(super) search_path: Option<String>,
    /// Each with the library that must define it.
    pub(super) needed_versions: Vec<(String, String)>,
    pub(super) defined_versions: HashSet<String>,
}

pub(super) fn read(data: &ReadCache<File>, kind: FileKind) -> Option<Elf> {
    match kind {
        FileKind::Elf64 => read_as::<FileHeader64<Endianness>>(data),
        FileKind::Elf32 => read_as::<FileHeader32<Endianness>>(data),
        _ => None,
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn read_as<H: FileHeader>(data: &ReadCache<File>) -> Option<Elf> {
    let header = H::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let processor = match (header.e_machine(endian), header.is_class_64()) {
        (elf::EM_X86_64, true) => "x86_64",
        (elf::EM_AARCH64, true) => "aarch64",
        (elf::EM_RISCV, true) => "riscv64",
        (elf::EM_PPC64, true) => "powerpc64",
        (elf::EM_S390, true) => "s390x",
        (elf::EM_LOONGARCH, true) => "loongarch64",
        (elf::EM_386, false) => "x86",
        (elf::EM_ARM, false) => "arm",
        _ => "other",
    };
    let table = header.program_headers(endian, data);
    let length = data.len().ok()?;
    let ends_too_late = |segment: &H::ProgramHeader| {
        let (offset, size) = segment.file_range(endian);
        segment.p_type(endian) == elf::PT_LOAD && size > 0 && offset.saturating_add(size) > length
    };
    let is_cut_short = table.map_or(true, |segments| segments.iter().any(ends_too_late));
    let segments = table.unwrap_or_default();
    let loader = segments.iter().find_map(|segment| segment.interpreter(endian, data).ok()?).map(text);
    let mut found = Elf { processor, is_cut_short, loader, ..Elf::default() };
    // A file without its table of sections can still run. Less is then known of it.
    _ = read_sections(header, data, &mut found);
    Some(found)
}

fn read_sections<H: FileHeader>(header: &H, data: &ReadCache<File>, found: &mut Elf) -> object::Result<()> {
    let endian = header.endian()?;
    let sections = header.sections(endian, data)?;
    let dynamic = sections.dynamic_table(endian, data)?;
    for entry in dynamic.iter() {
        match entry.tag {
            elf::DT_NEEDED => found.libraries.push(text(dynamic.string(entry)?)),
            elf::DT_RPATH => found.inherited_search_path = Some(text(dynamic.string(entry)?)),
            elf::DT_RUNPATH => found.search_path = Some(text(dynamic.string(entry)?)),
            _ => {}
        }
    }
    if let Some((mut libraries, link)) = sections.gnu_verneed(endian, data)? {
        let strings = sections.strings(endian, data, link)?;
        while let Some((library, mut versions)) = libraries.next()? {
            while let Some(version) = versions.next()? {
                if !version.vna_flags.get(endian).contains(elf::VER_FLG_WEAK) {
                    found
                        .needed_versions
                        .push((text(version.name(endian, strings)?), text(library.file(endian, strings)?)));
                }
            }
        }
    }
    if let Some((mut definitions, link)) = sections.gnu_verdef(endian, data)? {
        let strings = sections.strings(endian, data, link)?;
        while let Some((_, mut names)) = definitions.next()? {
            if let Some(name) = names.next()? {
                found.defined_versions.insert(text(name.name(endian, strings)?));
            }
        }
    }
    Ok(())
}
