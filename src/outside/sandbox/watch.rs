//! What a build's packages asked of the file system, and what the answers were.
//!
//! Answers are found inside the sandbox, because the machine's own would be others.

use crate::{
    Sha256,
    base::{
        digest::{Blake3, Fields},
        links,
    },
};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    fs::{self, File, Metadata},
    io,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

pub(super) const LOADERS_CACHE: &str = "/etc/ld.so.cache";

/// Asks a warden to watch its command, or without a command to answer `questions`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Watch {
    /// Laid out anew for each build, so only the content of its files counts.
    pub(crate) sources: PathBuf,
    /// What the build makes there is not hashed.
    pub(crate) outputs: Vec<PathBuf>,
    pub(crate) questions: Vec<Question>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Question {
    /// What is at this path?
    Path(String),
    /// What has this name, even if that is a link?
    Name(String),
    /// Which names does this folder hold?
    Listing(String),
    /// Where does the loader's cache put the library of this name? The rest of that file is none of its business.
    Library(String),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Found {
    Nothing,
    Folder,
    File,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Answer {
    pub(crate) question: Question,
    /// Where its links lead.
    pub(crate) real: PathBuf,
    pub(crate) found: Found,
    /// It differs if the answer does.
    pub(crate) digest: Sha256,
    /// It may have been another while the command ran.
    pub(crate) has_changed: bool,
}

/// What one package's processes did. The numbers are places in [`Report::answers`].
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Doings {
    pub(crate) asked: BTreeSet<usize>,
    /// These were asked too.
    pub(crate) written: BTreeSet<usize>,
    /// It did something that can't be followed.
    pub(crate) is_opaque: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Report {
    pub(crate) answers: Vec<Answer>,
    /// By `name@version`.
    pub(crate) packages: BTreeMap<String, Doings>,
}

impl Question {
    pub(crate) fn subject(&self) -> &str {
        let (Self::Path(subject) | Self::Name(subject) | Self::Listing(subject) | Self::Library(subject)) = self;
        subject
    }
}

impl Watch {
    /// The report on a command that started at `began`, and has ended.
    pub(super) fn report(
        &self,
        questions: Vec<Question>,
        packages: BTreeMap<String, Doings>,
        began: SystemTime,
    ) -> Report {
        let libraries = fs::read(LOADERS_CACHE).unwrap_or_default();
        let mut answers: Vec<Answer> =
            questions.into_iter().map(|question| self.answer(question, &libraries, began)).collect();
        // Among the sources, all that is written is known. So a folder's change puts no other name in it into doubt.
        let written = packages.values().flat_map(|doings| &doings.written);
        let written: HashSet<PathBuf> = written.map(|&index| answers[index].real.clone()).collect();
        for answer in answers.iter_mut().filter(|answer| answer.found == Found::Nothing) {
            if answer.real.starts_with(&self.sources) {
                answer.has_changed &= answer.real.ancestors().any(|path| written.contains(path));
            }
        }
        Report { answers, packages }
    }

    fn answer(&self, question: Question, libraries: &[u8], began: SystemTime) -> Answer {
        let mut fields = Fields::default();
        let mut path = PathBuf::from(question.subject());
        if let Question::Library(name) = &question {
            let ending = format!("/{name}");
            libraries
                .split(|byte| *byte == 0)
                .filter(|text| text.ends_with(ending.as_bytes()))
                .for_each(|text| _ = fields.field(text));
            return Answer {
                question,
                real: LOADERS_CACHE.into(),
                found: Found::File,
                digest: fields.finish(),
                has_changed: false,
            };
        }
        let last = path.file_name().filter(|_| matches!(question, Question::Name(_))).map(PathBuf::from);
        if let Ok(Some(resolved)) = links::resolve(path.parent().filter(|_| last.is_some()).unwrap_or(&path)) {
            resolved.links.iter().for_each(|(_, target)| _ = fields.field(target.as_os_str().as_bytes()));
            // The folders of the output are not there yet when a later build asks.
            resolved
                .passed
                .iter()
                .filter(|folder| !self.is_output(folder))
                .for_each(|folder| _ = fields.count(folder.is_dir().into()));
            path = resolved.path;
            path.extend(last);
        }
        let is_newer = |metadata: &Metadata| {
            SystemTime::UNIX_EPOCH + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32) > began
        };
        let (found, has_changed) = match (path.symlink_metadata(), &question) {
            (Err(_), _) => {
                let nearest = path.ancestors().find_map(|folder| folder.metadata().ok());
                (Found::Nothing, nearest.is_some_and(|folder| is_newer(&folder)))
            }
            (Ok(metadata), Question::Listing(_)) => {
                let names: BTreeSet<_> =
                    fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.file_name()).collect();
                names.iter().for_each(|name| _ = fields.field(name.as_bytes()));
                (Found::Folder, is_newer(&metadata))
            }
            (Ok(metadata), _) if metadata.is_dir() => (Found::Folder, false),
            (Ok(metadata), _) => {
                fields.field(self.describe(&path, &metadata).unwrap_or_else(|error| error.to_string()));
                (Found::File, is_newer(&metadata))
            }
        };
        fields.count(found as usize);
        let real = path.to_string_lossy().into_owned().into();
        Answer { question, real, found, digest: fields.finish(), has_changed }
    }

    fn is_output(&self, path: &Path) -> bool {
        self.outputs.iter().any(|output| path.starts_with(output))
    }

    fn describe(&self, path: &Path, metadata: &Metadata) -> io::Result<String> {
        let is_source = path.starts_with(&self.sources) && !self.is_output(path);
        Ok(if is_source && metadata.is_file() {
            format!("{} {}", Blake3::of_reader(File::open(path)?)?, metadata.mode() & 0o100)
        } else {
            // No write leaves this as it was, because nobody can choose a file's change time.
            format!("{} {} {} {}", metadata.len(), metadata.mtime(), metadata.ctime(), metadata.ctime_nsec())
        })
    }
}
