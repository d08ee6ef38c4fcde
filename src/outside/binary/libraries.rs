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

/// The files that `program` would load, or else the first thing that it would not find.
pub(super) fn find(path: &Path, program: &Elf, library_path: &[PathBuf]) -> Result<Vec<PathBuf>, String> {
    let Some(loader_path) = &program.loader else { return Ok(Vec::new()) };
    let Some(loader) = Loader::at(loader_path, program.processor, library_path) else {
        return Err(format!("the loader {loader_path}"));
    };
    let mut files = vec![loader_path.into()];
    let mut loaded: HashMap<String, Elf> = HashMap::new();
    let mut pending = VecDeque::from([Object { path: path.to_owned(), elf: program.clone(), inherited: Vec::new() }]);
    while let Some(mut object) = pending.pop_front() {
        object.inherited.extend(loader.passed_down_by(&object));
        let order = loader.search_order(&object);
        for name in &object.elf.libraries {
            if loaded.contains_key(name) || loader.is_itself(name) {
                continue;
            }
            let name_with_origin = folders(Some(name), &object.path).pop().unwrap_or_default();
            match order.iter().find_map(|folder| library_at(folder.join(&name_with_origin), program.processor)) {
                Some((path, elf)) => {
                    loaded.insert(name.clone(), elf.clone());
                    files.push(path.clone());
                    pending.push_back(Object { path, elf, inherited: object.inherited.clone() });
                }
                None if order.iter().any(|folder| only_the_loader_knows(folder)) => {}
                None => return Err(format!("the library {name}")),
            }
        }
        if let Some(version) = loader.missing_version(&object.elf, &loaded) {
            return Err(version);
        }
    }
    Ok(files)
}

/// The program, or a library that it loads.
struct Object {
    path: PathBuf,
    elf: Elf,
    /// The folders that it and the objects which loaded it pass down.
    inherited: Vec<PathBuf>,
}

/// glibc's or musl's, with what it is told.
struct Loader<'a> {
    is_musl: bool,
    library_path: &'a [PathBuf],
    system: Vec<PathBuf>,
}

impl<'a> Loader<'a> {
    fn at(path: &str, processor: &str, library_path: &'a [PathBuf]) -> Option<Self> {
        let real = Path::new(path).canonicalize().ok()?;
        let is_musl = path.contains("ld-musl");
        let mut system = configured_folders(is_musl, processor);
        system.extend(real.parent().map(Path::to_owned));
        system.extend(DEFAULT_FOLDERS.map(PathBuf::from));
        Some(Self { is_musl, library_path, system })
    }

    fn is_itself(&self, library: &str) -> bool {
        self.is_musl && PARTS_OF_MUSL.iter().any(|part| library.starts_with(part))
    }

    /// glibc passes down only `DT_RPATH`, and musl `DT_RUNPATH` too.
    fn passed_down_by(&self, Object { path, elf, .. }: &Object) -> Vec<PathBuf> {
        let mut passed = if self.is_musl { folders(elf.search_path.as_deref(), path) } else { Vec::new() };
        passed.extend(folders(elf.inherited_search_path.as_deref(), path));
        passed
    }

    /// As in ld.so(8): 1. `DT_RPATH`, unless there is a `DT_RUNPATH`. 2. `LD_LIBRARY_PATH`. 3. `DT_RUNPATH`. 4. The system's.
    fn search_order(&self, Object { path, elf, inherited }: &Object) -> Vec<PathBuf> {
        let inherited: &[PathBuf] = if self.is_musl || elf.search_path.is_none() { inherited } else { &[] };
        [inherited, self.library_path, &folders(elf.search_path.as_deref(), path), &self.system].concat()
    }

    /// musl looks at no versions, and glibc accepts a library that has none at all.
    fn missing_version(&self, elf: &Elf, loaded: &HashMap<String, Elf>) -> Option<String> {
        if self.is_musl {
            return None;
        }
        let lacks = |library: &Elf, version: &String| {
            !library.defined_versions.is_empty() && !library.defined_versions.contains(version)
        };
        let is_missing =
            |(version, name): &&(String, String)| loaded.get(name).is_some_and(|found| lacks(found, version));
        elf.needed_versions.iter().find(is_missing).map(|(version, name)| format!("version {version} of {name}"))
    }
}

/// What these two stand for is built into the loader, so a library that may lie there is not called missing.
fn only_the_loader_knows(folder: &Path) -> bool {
    let folder = folder.to_string_lossy();
    ["$LIB", "${LIB}", "$PLATFORM", "${PLATFORM}"].iter().any(|token| folder.contains(token))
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
