//! Which package each thread works for, and what each package has asked of the file system.

use super::calls::{self, Operand, Use};
use crate::outside::sandbox::{
    thread::Thread,
    watch::{Doings, LOADERS_CACHE, Question},
};
use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ffi::OsStr,
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
};

/// Past this many, a package's further questions make it opaque.
const MAX_QUESTIONS: usize = 1_000_000;

/// `name@version`, or `None` for cargo itself and what it runs for no package.
type Owner = Option<Arc<str>>;

#[derive(Default)]
pub(in crate::outside::sandbox) struct Ledger {
    owners: HashMap<i32, Owner>,
    /// Threads that stopped before their parent had told of them.
    early: HashSet<i32>,
    questions: HashMap<Question, usize>,
    packages: BTreeMap<String, Doings>,
}

impl Ledger {
    pub(super) fn owner(&self, thread: Thread) -> Owner {
        self.owners.get(&thread.0).cloned().flatten()
    }

    pub(super) fn begin(&mut self, first: Thread) {
        self.owners.insert(first.0, None);
    }

    pub(super) fn note_child(&mut self, parent: Thread, child: i32) {
        if !self.early.remove(&child) {
            self.owners.insert(child, self.owner(parent));
        }
    }

    /// If the parent has not told of it yet, that is stopped too, and so still is its parent.
    pub(super) fn note_start(&mut self, thread: Thread) {
        if self.owners.contains_key(&thread.0) {
            return;
        }
        let status = fs::read_to_string(thread.in_proc("status")).unwrap_or_default();
        let number = |key| status.lines().find_map(|line| line.strip_prefix(key)?.trim().parse::<i32>().ok());
        let parent = number("Tgid:").filter(|leader| *leader != thread.0).or_else(|| number("PPid:"));
        self.owners.insert(thread.0, parent.and_then(|parent| self.owner(Thread(parent))));
        self.early.insert(thread.0);
    }

    pub(super) fn note_end(&mut self, thread: Thread) {
        self.owners.remove(&thread.0);
    }

    /// Cargo names the package in the variables of each program that it starts for one.
    pub(super) fn note_exec(&mut self, thread: Thread) {
        let variables = fs::read(thread.in_proc("environ")).unwrap_or_default();
        let value = |name: &str| {
            let value = variables.split(|byte| *byte == 0).find_map(|pair| pair.strip_prefix(name.as_bytes()));
            value.map(String::from_utf8_lossy)
        };
        let named = || Some(format!("{}@{}", value("CARGO_PKG_NAME=")?, value("CARGO_PKG_VERSION=")?).into());
        // sccache's server works for all packages, whichever has started it.
        let owner = if value("SCCACHE_START_SERVER=").is_some() { None } else { self.owner(thread).or_else(named) };
        self.owners.insert(thread.0, owner.clone());
        // The kernel opens a script's interpreter with no call.
        if let Some((owner, program)) = owner.zip(fs::read_link(thread.in_proc("exe")).ok()) {
            self.enter(&owner, &program, Use::Reads);
            if program.file_prefix().is_some_and(|name| name == "ldconfig") {
                self.enter(&owner, LOADERS_CACHE.as_ref(), Use::Reads);
            }
        }
    }

    pub(in crate::outside::sandbox) fn note_call(&mut self, thread: Thread, number: libc::c_long, arguments: [u64; 6]) {
        let Some(owner) = self.owner(thread) else { return };
        for operand in calls::operands(number) {
            let writing = libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC;
            match (path_of(thread, operand, arguments), operand.usage) {
                (Ok(None), _) => {}
                (Ok(Some(path)), Use::Opens(flags)) if arguments[flags] as i32 & writing != 0 => {
                    self.enter(&owner, &path, Use::Writes);
                }
                (Ok(Some(path)), Use::Makes) if path.symlink_metadata().is_err() => {
                    self.enter(&owner, &path, Use::Moves)
                }
                (Ok(Some(path)), usage) => self.enter(&owner, &path, usage),
                // A process can close itself to us. Any other failure is the call's own too.
                (Err(error), _) => self.doings(&owner).is_opaque |= error.kind() == io::ErrorKind::PermissionDenied,
            }
        }
    }

    fn doings(&mut self, owner: &str) -> &mut Doings {
        self.packages.entry(owner.to_owned()).or_default()
    }

    fn enter(&mut self, owner: &str, path: &Path, usage: Use) {
        // These lead to other files, by a way that is gone when the questions are answered.
        let is_detour = path.starts_with("/proc") && path.iter().any(|part| part == "cwd" || part == "root");
        let text = path.to_str().filter(|_| usage != Use::Hides && !is_detour && self.questions.len() < MAX_QUESTIONS);
        let Some(text) = text else { return self.doings(owner).is_opaque = true };
        // The loader opens it, and takes from it only the libraries that it goes on to open.
        if text == LOADERS_CACHE && usage != Use::Reads {
            return;
        }
        let question = match usage {
            Use::Lists => Question::Listing(text.into()),
            Use::Moves => Question::Name(text.into()),
            _ => Question::Path(text.into()),
        };
        let library = text.rsplit('/').next().filter(|name| name.starts_with("lib") && name.contains(".so"));
        for (question, is_written) in [(question, matches!(usage, Use::Writes | Use::Moves))]
            .into_iter()
            .chain(library.map(|name| (Question::Library(name.into()), false)))
        {
            let next = self.questions.len();
            let index = *self.questions.entry(question).or_insert(next);
            let doings = self.doings(owner);
            doings.asked.insert(index);
            doings.written.extend(is_written.then_some(index));
        }
    }

    pub(in crate::outside::sandbox) fn into_parts(self) -> (Vec<Question>, BTreeMap<String, Doings>) {
        let numbered: BTreeMap<usize, Question> =
            self.questions.into_iter().map(|(question, index)| (index, question)).collect();
        (numbered.into_values().collect(), self.packages)
    }
}

/// `None` where a call means an open file, which was noted when it was opened.
fn path_of(thread: Thread, operand: &Operand, arguments: [u64; 6]) -> io::Result<Option<PathBuf>> {
    let descriptor = operand.descriptor.map_or(libc::AT_FDCWD, |place| arguments[place] as i32);
    let start = || fs::read_link(thread.start_of(descriptor));
    let Some(place) = operand.name else { return start().map(Some) };
    let name = thread.read_name(arguments[place])?;
    Ok(match Path::new(OsStr::from_bytes(&name)) {
        _ if name.is_empty() => None,
        path if path.is_absolute() => Some(path.into()),
        path => Some(start()?.join(path)),
    })
}
