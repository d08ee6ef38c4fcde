//! Looks for an ELF program's libraries where its loader would.

use super::{Binary, Format, elf::Elf};
use std::{
    collections::{HashMap, VecDeque},
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

const DEFAULT_FOLDERS: [&str; 4] = ["/lib64", "/usr/lib64", "/lib", "/usr/lib"];
/// musl's loader is all of these itself.
const PARTS_OF_MUSL: [&str; 7] = ["libc.", "libpthread.", "librt.", "libm.", "libdl.", "libutil.", "libxnet."];

/// The first thing that `program` would not find.
pub(super) fn missing(path: &Path, program: &Elf, library_path: &[PathBuf]) -> Option<String> {
    let loader = program.loader.as_ref()?;
    let Ok(real_loader) = Path::new(loader).canonicalize() else { return Some(format!("the loader {loader}")) };
    let is_musl = loader.contains("ld-musl");
    let mut system = configured_folders(is_musl, program.processor);
    system.extend(real_loader.parent().map(Path::to_owned).into_iter().chain(DEFAULT_FOLDERS.map(PathBuf::from)));

    let mut loaded: HashMap<String, Elf> = HashMap::new();
    let mut pending = VecDeque::from([(path.to_owned(), program.clone(), Vec::new())]);
    while let Some((path, file, mut inherited)) = pending.pop_front() {
        let own = folders(file.search_path.as_deref(), &path);
        if is_musl {
            inherited.extend(own.iter().cloned());
        }
        inherited.extend(folders(file.inherited_search_path.as_deref(), &path));
        for name in &file.libraries {
            if loaded.contains_key(name) || (is_musl && PARTS_OF_MUSL.iter().any(|part| name.starts_with(part))) {
                continue;
            }
            let first = inherited.iter().filter(|_| is_musl || file.search_path.is_none());
            let name_with_origin = folders(Some(name), &path).pop().unwrap_or_default();
            let mut places =
                first.chain(library_path).chain(&own).chain(&system).map(|folder| folder.join(&name_with_origin));
            let Some((place, library)) = places.find_map(|place| library_at(place, program.processor)) else {
                return Some(format!("the library {name}"));
            };
            loaded.insert(name.clone(), library.clone());
            pending.push_back((place, library, inherited.clone()));
        }
        for (version, name) in file.needed_versions.iter().filter(|_| !is_musl) {
            // The loader accepts a library that has no versions at all.
            let defined =
                loaded.get(name).map(|library| &library.defined_versions).filter(|defined| !defined.is_empty());
            if defined.is_some_and(|defined| !defined.contains(version)) {
                return Some(format!("version {version} of {name}"));
            }
        }
    }
    None
}

/// The loader passes over a library for another processor.
fn library_at(place: PathBuf, processor: &str) -> Option<(PathBuf, Elf)> {
    if !place.is_file() {
        return None;
    }
    match Binary::read(&place).ok()?.format {
        Format::Elf(library) if library.processor == processor => Some((place, library)),
        _ => None,
    }
}

fn folders(search_path: Option<&str>, file: &Path) -> Vec<PathBuf> {
    let origin = file.parent().unwrap_or(file).to_string_lossy();
    let listed = search_path.into_iter().flat_map(|list| list.split(':'));
    listed.map(|folder| folder.replace("${ORIGIN}", "$ORIGIN").replace("$ORIGIN", &origin).into()).collect()
}

fn configured_folders(is_musl: bool, processor: &str) -> Vec<PathBuf> {
    if is_musl {
        let listed = std::fs::read_to_string(format!("/etc/ld-musl-{processor}.path"));
        return listed
            .as_deref()
            .unwrap_or("/usr/local/lib")
            .split([':', '\n'])
            .filter(|folder| !folder.is_empty())
            .map(PathBuf::from)
            .collect();
    }
    // Every form of glibc's cache ends in a table of strings, with each library's whole path.
    let cache = std::fs::read("/etc/ld.so.cache").unwrap_or_default();
    let paths = cache.split(|byte| *byte == 0).filter(|text| text.starts_with(b"/") && text.len() > 4);
    let mut folders = Vec::new();
    for folder in paths.filter_map(|path| Path::new(OsStr::from_bytes(path)).parent()) {
        if !folders.iter().any(|known| known == folder) {
            folders.push(folder.to_owned());
        }
    }
    folders
}
