//! What of this machine a confined command may read: the system, and the tools on PATH.

use super::linked_settings;
use crate::{
    Result,
    base::{error::fail, files},
};
use std::{
    collections::BTreeSet,
    env,
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
};

pub(super) const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

const SYSTEM: [&str; 13] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/home/linuxbrew/.linuxbrew",
    "/opt/homebrew",
    "/Library/Developer/CommandLineTools",
    "/Applications/Xcode.app",
    "/System/Library/CoreServices/SystemVersion.plist",
    "/private/var/select",
];

/// /etc also holds keys and logins, so only names that start with one of these are shown.
const SETTINGS: [&str; 16] = [
    "alternatives",
    "clang",
    "debian_version",
    "java",
    "ld-musl",
    "ld.so",
    "localtime",
    "lsb-release",
    "magic",
    "mime.types",
    "os-release",
    "perl",
    "protocols",
    "python",
    "services",
    "terminfo",
];

/// These are shown as they are named, and never searched.
const UNSEARCHED: [&str; 20] = [
    "/etc/group",
    "/etc/hosts",
    "/etc/nsswitch.conf",
    "/etc/passwd",
    "/etc/resolv.conf",
    "/etc/ca-certificates",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",
    "/etc/ssl/cert.pem",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
    "/gnu/store",
    "/nix/store",
    "/sys/devices/system/cpu",
    "/sys/fs/cgroup",
    "/System/Library",
    "/System/Cryptexes",
    "/System/Volumes/Preboot/Cryptexes",
    "/Library/Apple",
    "/private/var/db/timezone",
];

/// Parts of the system's folders where people keep their own things.
const NOT_SYSTEM: [&str; 7] = [
    "/usr/src",
    "/usr/etc",
    "/usr/local/src",
    "/usr/local/etc",
    "/usr/local/var",
    "/opt/homebrew/etc",
    "/opt/homebrew/var",
];

/// What a tool in `PREFIX/bin` loads from `PREFIX`.
const BESIDE_BIN: [&str; 7] = ["lib", "lib32", "lib64", "libexec", "include", "share", "pyvenv.cfg"];

/// No compiler reads these, and they are most of a system's files.
const PROSE: [&str; 5] = ["share/doc", "share/info", "share/locale", "share/man", "__pycache__"];

/// Folders of the user's. They stay hidden also where they lie among the system's.
#[derive(Clone, Default)]
pub(crate) struct Private {
    folders: Vec<PathBuf>,
}

impl Private {
    /// The caller's homes, and `more`.
    pub(crate) fn with(more: impl IntoIterator<Item = PathBuf>) -> Self {
        let named =
            ["CARGO_HOME", "CODEX_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"].into_iter().filter_map(env::var_os);
        let in_home =
            env::home_dir().into_iter().flat_map(|home| ["", ".cargo", ".local/share"].map(|name| home.join(name)));
        let all = named
            .map(PathBuf::from)
            .chain(in_home)
            .chain([env::temp_dir()])
            .chain(NOT_SYSTEM.map(PathBuf::from))
            .chain(more);
        Self { folders: all.filter_map(|folder| folder.canonicalize().ok()).collect() }
    }

    fn is_one(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|real| self.folders.contains(&real))
    }

    /// Whether showing all of `path` would show one of them.
    fn lies_in(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|real| self.folders.iter().any(|folder| folder.starts_with(&real)))
    }

    /// Paths that together show `path` without the private folders in it.
    fn cut_from(&self, path: PathBuf) -> Vec<PathBuf> {
        if !self.lies_in(&path) {
            return vec![path];
        }
        if self.is_one(&path) {
            return Vec::new();
        }
        // A link to a folder above would never end.
        let parts = entries_of(&path).filter(|part| !(part.is_symlink() && self.lies_in(part)));
        parts.flat_map(|part| self.cut_from(part)).collect()
    }
}

#[derive(Clone, Default)]
pub(super) struct View {
    private: Private,
    search_path: Vec<PathBuf>,
    shown: BTreeSet<PathBuf>,
    unsearched: Vec<PathBuf>,
}

impl View {
    /// `granted` is what the pin adds.
    pub(super) fn new(private: &Private, granted: &[String]) -> Result<Self> {
        let mut view =
            Self { private: private.clone(), unsearched: UNSEARCHED.map(PathBuf::from).into(), ..Self::default() };
        let is_setting =
            |path: &PathBuf| SETTINGS.iter().any(|start| path.to_string_lossy().starts_with(&format!("/etc/{start}")));
        view.show(SYSTEM.map(PathBuf::from).into_iter().flat_map(|folder| private.cut_from(folder)));
        view.show(entries_of("/etc".as_ref()).filter(is_setting));
        for folder in callers_search_path() {
            // A version manager's shims read the user's home to find the real tool.
            if folder.is_dir() && !folder.ends_with("shims") && !private.lies_in(&folder) {
                view.add_tools(folder);
            }
        }
        for grant in granted {
            let path = match (grant.strip_prefix("~/"), env::home_dir()) {
                (Some(rest), Some(home)) => home.join(rest),
                _ => grant.into(),
            };
            if !path.exists() {
                fail!(Io, "the pin grants {grant} to the sandbox, and it does not exist");
            }
            // Naming a private folder itself is a decision. Naming a folder above it is not.
            view.show(if private.is_one(&path) { vec![path] } else { private.cut_from(path) });
        }
        Ok(view)
    }

    /// For commands that are not confined.
    pub(super) fn everything() -> Self {
        Self { search_path: callers_search_path(), ..Self::default() }
    }

    /// Shows a folder of PATH, the programs that its links lead to, and what they all load.
    fn add_tools(&mut self, folder: PathBuf) {
        self.show([folder.clone()]);
        self.show(self.beside(&folder));
        let links = std::fs::read_dir(&folder)
            .into_iter()
            .flatten()
            .flatten()
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
        for link in links.map(|entry| entry.path()) {
            let is_program = link.metadata().is_ok_and(|found| found.is_file() && found.mode() & 0o111 != 0);
            if is_program && link.canonicalize().is_ok_and(|real| !self.shows(&real)) {
                self.show(self.installation_of(&link));
            }
        }
        self.search_path.push(folder);
    }

    fn shows(&self, real: &Path) -> bool {
        real.ancestors().any(|folder| self.shown.contains(folder))
    }

    fn show(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        for path in paths {
            let Ok(real) = path.canonicalize() else { continue };
            // The path as it is spelt brings the links that lead there.
            let is_new = !self.shows(&real) || !self.shows(&path);
            if is_new && path.to_str().is_some() && real.to_str().is_some() {
                self.shown.extend([path, real]);
            }
        }
    }

    /// What lies beside a folder named `bin` for its programs to load. A cross compiler has a folder named by its target.
    fn beside(&self, folder: &Path) -> Vec<PathBuf> {
        let Some(prefix) = folder.parent().filter(|prefix| folder.ends_with("bin") && !self.private.is_one(prefix))
        else {
            return Vec::new();
        };
        let is_loaded = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            BESIDE_BIN.contains(&&*name) || name.contains("-linux-")
        };
        entries_of(prefix).filter(is_loaded).flat_map(|path| self.private.cut_from(path)).collect()
    }

    pub(super) fn installation_of(&self, program: &Path) -> Vec<PathBuf> {
        let real = program.canonicalize().ok().filter(|real| program.is_absolute() && real.is_file());
        let Some(real) = real else { return Vec::new() };
        let mut paths = self.beside(real.parent().unwrap_or(&real));
        paths.push(program.to_owned());
        paths
    }

    pub(super) fn package_of(&self, program: &Path) -> Vec<PathBuf> {
        let mut paths = self.installation_of(program);
        let Ok(real) = program.canonicalize() else { return paths };
        let folder = real.parent().unwrap_or(&real);
        let root = folder.parent().filter(|_| folder.ends_with("bin"));
        paths.extend(root.into_iter().chain([folder]).find(|folder| !self.private.lies_in(folder)).map(Path::to_owned));
        paths
    }

    /// The settings that the tools on PATH link to, and that are not shown already.
    pub(super) fn linked_settings(&self) -> Vec<PathBuf> {
        let beside = self.search_path.iter().flat_map(|folder| self.beside(folder));
        let real = beside.chain(self.search_path.iter().cloned()).filter_map(|folder| folder.canonicalize().ok());
        let folders: BTreeSet<PathBuf> = real.filter(|folder| !folder.ends_with("include")).collect();
        let mut settings = linked_settings::find(&Vec::from_iter(folders), |path| !is_prose(path));
        settings.retain(|file| !self.unsearched.iter().any(|shown| file.starts_with(shown)));
        settings.retain(|file| !self.shows(file) && file.to_str().is_some());
        settings.sort();
        settings.dedup();
        settings
    }

    pub(super) fn add_unsearched(&mut self, paths: impl Iterator<Item = PathBuf>) {
        self.unsearched.extend(paths);
    }

    pub(super) fn search_path(&self) -> &[PathBuf] {
        &self.search_path
    }

    pub(super) fn readable(&self) -> impl Iterator<Item = &PathBuf> {
        self.shown.iter().chain(&self.unsearched)
    }

    /// The Unix sockets in `more`, and in the shown folders that are not the system's. Walking those takes too long.
    pub(super) fn sockets(&self, more: &[PathBuf]) -> Vec<PathBuf> {
        let is_systems = |path: &PathBuf| SYSTEM.iter().any(|folder| path.starts_with(folder));
        let is_searched = |entry: &walkdir::DirEntry| !is_prose(entry.path());
        let folders = self.outermost(more).into_iter().filter(|path| !is_systems(path));
        let entries = folders.flat_map(|folder| files::walk(&folder).into_iter().filter_entry(is_searched).flatten());
        let special = entries.filter(|entry| !entry.file_type().is_file() && !entry.file_type().is_dir());
        let is_socket = |path: &PathBuf| path.symlink_metadata().is_ok_and(|found| found.file_type().is_socket());
        special.map(walkdir::DirEntry::into_path).filter(is_socket).collect()
    }

    /// Of the shown paths and `more`, those that lie in no other.
    fn outermost(&self, more: &[PathBuf]) -> Vec<PathBuf> {
        let more = more.iter().filter_map(|path| path.canonicalize().ok());
        let all: BTreeSet<PathBuf> = self.shown.iter().cloned().chain(more).collect();
        all.iter().filter(|path| !path.ancestors().skip(1).any(|folder| all.contains(folder))).cloned().collect()
    }
}

fn is_prose(path: &Path) -> bool {
    PROSE.iter().any(|ending| path.ends_with(ending))
}

fn callers_search_path() -> Vec<PathBuf> {
    let folders = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&folders).filter(|folder| folder.is_absolute() && folder.to_str().is_some()).collect()
}

fn entries_of(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

#[test]
fn a_private_folder_is_cut_out_of_a_system_folder() {
    let scratch = tempfile::tempdir().unwrap();
    let system = scratch.path().canonicalize().unwrap();
    for folder in ["lib", "local/cargo/bin", "local/include"] {
        std::fs::create_dir_all(system.join(folder)).unwrap();
    }
    std::os::unix::fs::symlink(".", system.join("local/again")).unwrap();
    let mut shown = Private { folders: vec![system.join("local/cargo")] }.cut_from(system.clone());
    shown.sort();
    assert_eq!(shown, [system.join("lib"), system.join("local/include")]);
}
