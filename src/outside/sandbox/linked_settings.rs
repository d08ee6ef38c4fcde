//! Distributions move a tool's settings to `/etc`, and leave links to them. Without those the tool does not start.

use crate::{base::files, outside::redact};
use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

/// Enough for `share/TOOL/bin/LINK`. Going deeper takes seconds.
const DEPTH: usize = 3;
const MAX_FILE_BYTES: u64 = 1 << 20;
const SIGNS_OF_A_SECRET: [&str; 8] = ["auth", "credential", "login", "passw", "pwd", "secret", "token", "_key"];
/// systemd links to it. It holds the machine's variables, which builds don't get.
const VARIABLES: &str = "/etc/environment";

/// The files in `/etc` that links in `folders` lead to, but for those that may hold a secret.
pub(super) fn find(folders: &[PathBuf], is_searched: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
    let walk = |folder: &PathBuf| {
        files::walk(folder).max_depth(DEPTH).into_iter().filter_entry(|entry| is_searched(entry.path()))
    };
    let links = folders.iter().flat_map(walk).flatten().filter(walkdir::DirEntry::path_is_symlink);
    let named_targets =
        links.filter(|link| link.path().read_link().is_ok_and(|target| target.iter().any(|part| part == "etc")));
    let targets = named_targets.filter_map(|link| link.path().canonicalize().ok());
    let settings = targets
        .filter(|target| target.parent().is_some_and(|folder| folder.starts_with("/etc")) && target != VARIABLES);
    let open_to_all = settings.filter(|target| target.ancestors().all(is_open_to_all));
    let entries = open_to_all
        .flat_map(|target| files::walk(&target).into_iter().filter_entry(|entry| is_open_to_all(entry.path())));
    let files = entries.flatten().filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path);
    files.filter(|file| is_harmless(file)).collect()
}

fn is_open_to_all(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.mode() & 0o004 != 0)
}

fn is_harmless(file: &Path) -> bool {
    let is_small = file.metadata().is_ok_and(|found| found.len() <= MAX_FILE_BYTES);
    // What is no text could be a key store.
    let Some(text) = is_small.then(|| std::fs::read_to_string(file).ok()).flatten() else { return false };
    // A comment may be prose, or a setting that was once in use.
    !text
        .to_lowercase()
        .lines()
        .filter(|line| !line.trim_start().starts_with('#') || line.contains('='))
        .any(is_suspect)
}

fn is_suspect(line: &str) -> bool {
    let names_a_key =
        line.split(|letter: char| !letter.is_alphanumeric()).any(|word| word.ends_with("key") || word == "pass");
    names_a_key || SIGNS_OF_A_SECRET.iter().any(|sign| line.contains(sign)) || redact::urls_in(line) != line
}

#[test]
fn a_secret_is_known_by_any_of_its_usual_names() {
    let secrets =
        ["api-key: a", "accesskey=a", "key = a", "login=a", "-----begin private key-----", "url = https://a:b@c"];
    assert!(secrets.into_iter().all(is_suspect) && !is_suspect("keymap = us"));
}
