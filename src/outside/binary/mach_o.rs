//! The processors and libraries of a Mach-O file.

use object::{
    Endianness, FileKind, ReadCache,
    macho::{self, MachHeader64},
    read::macho::{FatArch, MachHeader, MachOFatFile32},
};
use std::{fs::File, path::Path};

pub(super) struct MachO {
    pub(super) processors: Vec<&'static str>,
    libraries: Vec<String>,
}

fn processor(kind: macho::CpuType) -> &'static str {
    match kind {
        macho::CPU_TYPE_ARM64 => "aarch64",
        macho::CPU_TYPE_X86_64 => "x86_64",
        _ => "other",
    }
}

pub(super) fn read(data: &ReadCache<File>, kind: FileKind) -> Option<MachO> {
    if kind == FileKind::MachOFat32 {
        let processors =
            MachOFatFile32::parse(data).ok()?.arches().iter().map(|part| processor(part.cputype())).collect();
        return Some(MachO { processors, libraries: Vec::new() });
    }
    let header = MachHeader64::<Endianness>::parse(data, 0).ok()?;
    let endian = header.endian().ok()?;
    let commands = header.load_commands(endian, data, 0).into_iter().flatten().flatten();
    let libraries = commands
        .filter(|command| command.cmd() == macho::LC_LOAD_DYLIB)
        .filter_map(|command| command.string(endian, command.dylib().ok()??.dylib.name).ok())
        .map(|name| String::from_utf8_lossy(name).into_owned())
        .collect();
    Some(MachO { processors: vec![processor(header.cputype(endian))], libraries })
}

impl MachO {
    /// The system's own libraries are no files, and those behind `@rpath` are not looked for.
    pub(super) fn missing(&self, path: &Path) -> Option<String> {
        let folder = path.parent().unwrap_or(path).to_string_lossy();
        let is_missing = |name: &&String| {
            let place = name.replace("@loader_path", &folder).replace("@executable_path", &folder);
            let is_the_systems = name.starts_with("/usr/lib/") || name.starts_with("/System/");
            place.starts_with('/') && !is_the_systems && !Path::new(&place).exists()
        };
        self.libraries.iter().find(is_missing).map(|name| format!("the library {name}"))
    }
}
