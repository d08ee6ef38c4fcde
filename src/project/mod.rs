//! An operator's `manifests/` and `patches/`, with the built-in sample behind them.

mod committed;
pub(crate) mod pin;
mod recipe;

pub(crate) use recipe::Recipe;

use crate::{
    Code, Error, Result, Sha256,
    base::{
        error::{fail, if_found},
        input,
        lock::Lock,
        names::Revision,
        progress::Progress,
        umask,
        version::Version,
        wording::list,
    },
    source::patch::Patch,
};
use pin::{MAX_PIN_BYTES, PatchFile, Pin};
use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

pub(crate) const MANIFESTS: &str = "manifests";
pub(crate) const PATCHES: &str = "patches";

const SAMPLE_REVISION: &str = "sample";
const SAMPLE_PIN: &str = include_str!("../../manifests/sample-sdk-sample.toml");
const SAMPLE_PATCHES: [(&str, &str); 2] = [
    ("selected-model-compaction.patch", include_str!("../../patches/selected-model-compaction.patch")),
    ("role-context-limits.patch", include_str!("../../patches/role-context-limits.patch")),
];

pub(crate) struct Project {
    root: PathBuf,
}

#[derive(Clone)]
pub(crate) struct PinFile {
    pub(crate) pin: Pin,
    pub(crate) text: String,
    /// `None` for the built-in sample.
    pub(crate) path: Option<PathBuf>,
}

impl PinFile {
    pub(crate) fn parse(bytes: &[u8], path: Option<PathBuf>) -> Result<Self> {
        let pin =
            Pin::parse(bytes).map_err(|error| error.within(path.as_deref().unwrap_or("the pin".as_ref()).display()))?;
        Ok(Self { pin, text: String::from_utf8_lossy(input::without_bom(bytes)).into_owned(), path })
    }
}

impl Project {
    /// It need not exist, and most commands never look at it.
    pub(crate) fn at(root: &Path) -> Self {
        Self { root: root.canonicalize().or_else(|_| std::path::absolute(root)).unwrap_or_else(|_| root.to_owned()) }
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    /// Makes other commands that change the project wait, so that none works from a pin that is about to change.
    pub(crate) fn lock(&self, progress: &dyn Progress) -> Result<Lock> {
        umask::as_caller(|| fs_err::create_dir_all(&self.root))?;
        Lock::on_directory(&self.root, "changing the project", progress)
    }

    fn pin_paths(&self) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for entry in if_found(fs_err::read_dir(self.root.join(MANIFESTS)))?.into_iter().flatten() {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.ends_with(".toml") && !name.starts_with('.') {
                paths.push(entry.path());
            }
        }
        paths.sort();
        Ok(paths)
    }

    /// The pins that can be read.
    pub(crate) fn pins(&self) -> Result<Vec<PinFile>> {
        Ok(self.pins_and_errors()?.into_iter().flatten().collect())
    }

    /// Every pin by its name and version, and then why each other file is none.
    pub(crate) fn pins_and_errors(&self) -> Result<Vec<Result<PinFile>>> {
        let read = |path: PathBuf| PinFile::parse(&input::read_file(&path, MAX_PIN_BYTES)?, Some(path));
        let mut all: Vec<Result<PinFile>> = self.pin_paths()?.into_iter().map(read).collect();
        let order =
            |file: &PinFile| (file.pin.name.clone(), Version::parse(file.pin.label()).map(|release| release.numbers));
        all.sort_by_cached_key(|read| read.as_ref().map(order).map_err(drop));
        Ok(all)
    }

    /// Every pin's file, also one with a typo in it.
    pub(crate) fn pin_texts(&self) -> Result<Vec<Vec<u8>>> {
        self.pin_paths()?.iter().map(|path| input::read_file(path, MAX_PIN_BYTES)).collect()
    }

    pub(crate) fn named_digests(&self) -> Result<HashSet<Sha256>> {
        let texts = self.pin_texts()?;
        let words = texts.iter().flat_map(|text| text.split(|byte| !byte.is_ascii_hexdigit()));
        Ok(words.filter(|word| word.len() == 64).filter_map(|word| str::from_utf8(word).ok()?.parse().ok()).collect())
    }

    /// The pin with that revision or tag, or else the only one that starts with it.
    pub(crate) fn find(&self, wanted: &str) -> Result<Option<PinFile>> {
        let Candidates { mut pins, broken } = self.candidates(wanted)?;
        if pins.iter().any(|file| file.pin.is_named(wanted)) {
            pins.retain(|file| file.pin.is_named(wanted));
        } else if let Some(error) = broken {
            return Err(error);
        } else {
            pins.retain(|file| is_prefix_of(wanted, &file.pin.revision) || is_prefix_of(wanted, file.pin.label()));
        }
        if pins.len() > 1 {
            fail!(RevisionAmbiguous, "{wanted} fits {}", list(pins.iter().map(|file| describe(&file.pin))));
        }
        match pins.pop() {
            None if wanted == SAMPLE_REVISION => PinFile::parse(SAMPLE_PIN.as_bytes(), None).map(Some),
            found => Ok(found),
        }
    }

    /// Parses only the files that mention `wanted`, so that a typo in another pin is in nobody's way.
    fn candidates(&self, wanted: &str) -> Result<Candidates> {
        let mut found = Candidates { pins: Vec::new(), broken: None };
        let lower = wanted.to_ascii_lowercase();
        // Other tools keep TOML files in a folder of this name too.
        let may_be_meant = |bytes: &Vec<u8>| {
            let text = bytes.to_ascii_lowercase();
            [&*lower, "[source]"].iter().all(|word| memchr::memmem::find(&text, word.as_bytes()).is_some())
        };
        for path in self.pin_paths()? {
            let file_name_fits = path.file_name().is_some_and(|name| name.to_string_lossy().contains(wanted));
            let bytes = input::read_file(&path, MAX_PIN_BYTES);
            if file_name_fits || bytes.as_ref().map_or(true, may_be_meant) {
                match bytes.and_then(|bytes| PinFile::parse(&bytes, Some(path))) {
                    Ok(pin) => found.pins.push(pin),
                    Err(error) if file_name_fits || found.broken.is_none() => found.broken = Some(error),
                    Err(_) => {}
                }
            }
        }
        Ok(found)
    }

    pub(crate) fn get(&self, wanted: &str) -> Result<PinFile> {
        if let Some(found) = self.find(wanted)? {
            return Ok(found);
        }
        let pinned = list(self.pins()?.iter().map(|file| describe(&file.pin)));
        fail!(
            RevisionUnknown,
            "{} has no pin for {wanted}; pinned: {pinned}; built in: {SAMPLE_REVISION}",
            self.root.join(MANIFESTS).display()
        )
    }

    /// A patch as it is now, whatever the pin recorded.
    pub(crate) fn read_patch(&self, owner: &PinFile, entry: &PatchFile) -> Result<Patch> {
        let sample = SAMPLE_PATCHES.iter().find(|(name, _)| owner.path.is_none() && entry.file.ends_with(name));
        if let Some((name, text)) = sample {
            return Ok(Patch::new(*name, text.as_bytes()));
        }
        let path = self.root.join(&entry.file);
        if !path.exists() {
            let hint = format!(
                "Restore it, or take it out with `gateway-install pin --sdk-rev {} --drop {}`.",
                owner.pin.label(),
                entry.file
            );
            return Err(Error::new(Code::PatchChanged, format!("the pinned patch {} is missing", path.display()))
                .with_hint(hint));
        }
        let mut patch = Patch::read(&path)?;
        if let Some(digest) = entry.sha256 {
            patch.trim_to(digest);
        }
        Ok(patch)
    }

    fn pinned_patch(&self, owner: &PinFile, entry: &PatchFile) -> Result<Patch> {
        let patch = self.read_patch(owner, entry)?;
        if entry.sha256 != Some(patch.sha256()) {
            let error = Error::mismatch(
                Code::PatchChanged,
                format!("SHA-256 of {}", entry.file),
                list(entry.sha256),
                patch.sha256(),
            );
            return Err(owner.pin.outdated(error));
        }
        Ok(patch)
    }

    /// The pin that `wanted` names, with its patches as they were pinned.
    pub(crate) fn recipe(&self, wanted: &str) -> Result<Recipe> {
        self.with_patches(self.get(wanted)?)
    }

    pub(crate) fn with_patches(&self, file: PinFile) -> Result<Recipe> {
        let read = |entry: &PatchFile| self.pinned_patch(&file, entry);
        let patches = file.pin.patch_files().map(read).collect::<Result<_>>()?;
        Ok(Recipe { file, patches })
    }

    /// A host may have a project's pins without its patches.
    pub(crate) fn check_present_patches(&self, owner: &PinFile) -> Result<()> {
        let mut present = owner.pin.patch_files().filter(|entry| self.root.join(&entry.file).exists());
        present.try_for_each(|entry| self.pinned_patch(owner, entry).map(drop))
    }
}

pub(crate) fn sample() -> Option<Pin> {
    Pin::parse(SAMPLE_PIN.as_bytes()).ok()
}

/// Whether a pin builds just what the built-in one does.
pub(crate) fn is_sample(pin: &Pin) -> bool {
    sample().is_some_and(|sample| {
        sample.patched == pin.patched
            && sample.build == pin.build
            && pin.targets.is_empty()
            && sample.checks == pin.checks
    })
}

struct Candidates {
    pins: Vec<PinFile>,
    /// The likeliest of those that can't be read.
    broken: Option<Error>,
}

/// 1.2 starts 1.2.3, but it is another version than 1.23. A digit or two would start a commit by chance.
fn is_prefix_of(wanted: &str, name: &Revision) -> bool {
    if name.is_commit() {
        return name.is_abbreviated_by(wanted);
    }
    let Some(rest) = name.strip_prefix(wanted) else { return false };
    let cuts_number = wanted.ends_with(char::is_numeric) && rest.starts_with(char::is_numeric);
    !cuts_number
}

fn describe(pin: &Pin) -> String {
    pin.tag.as_ref().map_or_else(
        || format!("{} ({})", pin.revision, pin.name),
        |tag| format!("{tag} ({} {})", pin.name, pin.revision),
    )
}
