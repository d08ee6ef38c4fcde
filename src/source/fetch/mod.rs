//! Fetching upstream's tree into the cache. The tree digest decides, not where it came from.

mod extra;
mod from_archive;
mod from_crate;
mod from_git;
mod inside;
pub(crate) mod location;
mod remote;
mod sample;
mod submodules;
mod survey;

pub(crate) use extra::{Content, Extra, Inside};
pub(crate) use survey::Survey;

use super::tree::{PackWriter, Tree};
use crate::{
    Code, Error, Result, Sha256,
    base::{
        draft::Draft,
        error::fail,
        names::{RelativePath, Revision},
        progress::Progress,
    },
    outside::{
        cargo::Access,
        download::{self, Download},
        redact,
        token::Token,
    },
    store::{Cache, Writer},
};
use location::Form;
use sha2::Digest;
use std::{
    collections::BTreeSet,
    io::{Read, Write},
    path::{Path, PathBuf},
};

/// Gets trees and extra files, from the store's cache where it can.
pub(crate) struct Fetcher<'a> {
    pub(crate) writer: &'a Writer<'a>,
    /// Where relative locations start.
    pub(crate) base: &'a Path,
    pub(crate) offline: bool,
    pub(crate) progress: &'a dyn Progress,
}

/// One revision, and the mirrors that hold it.
#[derive(Clone)]
pub(crate) struct Origin {
    pub(crate) locations: Vec<String>,
    pub(crate) revision: Revision,
    pub(crate) tag: Option<Revision>,
    pub(crate) skipped_submodules: BTreeSet<RelativePath>,
}

impl Origin {
    /// The first location that is not on this machine, or else the first, as provenance names a source.
    pub(crate) fn uri(&self, base: &Path) -> String {
        let first = self
            .locations
            .iter()
            .min_by_key(|location| location::local_path(location).is_some())
            .map_or("", String::as_str);
        let address = redact::without_secrets(&location::with_revision(first, self.label()));
        match location::form(first, base) {
            Form::Crate(name) => format!("pkg:cargo/{name}@{}", self.revision),
            Form::Git if self.revision.is_commit() => format!("git+{address}@{}", self.revision),
            _ => address,
        }
    }

    pub(crate) fn label(&self) -> &Revision {
        self.revision.label(self.tag.as_ref())
    }
}

/// A tree and where it came from.
pub(crate) struct Upstream {
    pub(crate) origin: Origin,
    pub(crate) tree: Tree,
}

/// What one location gave.
struct Fetched {
    revision: Revision,
    tree: Tree,
    /// An archive's tree with its one top folder left on.
    wrapped: Option<Tree>,
    /// Other trees that an archive could stand for.
    other_readings: Vec<Tree>,
    commit_pack: Option<Vec<u8>>,
}

impl Fetched {
    fn new(revision: Revision, tree: Tree) -> Self {
        Self { revision, tree, wrapped: None, other_readings: Vec::new(), commit_pack: None }
    }

    fn with_digest(self, expected: Sha256) -> Result<Tree> {
        let found = self.tree.digest();
        if found == expected {
            return Ok(self.tree);
        }
        let fitting = self.wrapped.into_iter().chain(self.other_readings).find(|tree| tree.digest() == expected);
        fitting.ok_or_else(|| Error::mismatch(Code::SourceMismatch, "the tree digest", expected, found))
    }
}

/// A file or a download.
struct Stream<'a> {
    reader: Box<dyn Read + 'a>,
    size: Option<u64>,
}

impl Fetcher<'_> {
    /// The tree with that digest: from the cache, or else from the first mirror that has it.
    pub(crate) fn obtain(&self, origin: Origin, expected: Sha256) -> Result<Upstream> {
        if let Some(tree) = self.cached(expected) {
            return Ok(Upstream { origin, tree });
        }
        let (_, tree) = self.try_mirrors(&origin, |fetched| fetched.with_digest(expected))?;
        Ok(Upstream { origin, tree })
    }

    pub(crate) fn cached(&self, digest: Sha256) -> Option<Tree> {
        Tree::from_pack(&self.writer.cache(Cache::Sources).ok()?.join(digest.to_string()))
            .filter(|tree| tree.digest() == digest)
    }

    /// Whatever the locations hold for the revision that is asked for. `has_top_folder` gets an archive's tree with and
    /// without its one top folder, and says whether that folder belongs to the tree.
    pub(crate) fn discover(&self, asked: Origin, has_top_folder: impl Fn(&Tree, &Tree) -> bool) -> Result<Upstream> {
        let wanted = &asked.revision;
        let (revision, tree) = self.try_mirrors(&asked, |Fetched { tree, wrapped, .. }| {
            Ok(wrapped.filter(|wrapped| has_top_folder(wrapped, &tree)).unwrap_or(tree))
        })?;
        // An abbreviation need not be remembered, unless an address is made from it.
        let is_in_address = asked.locations.iter().any(|location| location::depends_on_revision(location));
        let is_same_name = *wanted == revision || (revision.is_abbreviated_by(wanted) && !is_in_address);
        let tag = if is_same_name { None } else { Some(wanted.clone()) };
        Ok(Upstream { origin: Origin { revision, tag, ..asked }, tree })
    }

    /// The commit and its directories as a git pack. `None` if no location is a git repository.
    pub(crate) fn commit_pack(&self, Upstream { origin, tree }: &Upstream) -> Result<Option<Vec<u8>>> {
        let mut origin = origin.clone();
        origin.locations.retain(|location| matches!(location::form(location, self.base), Form::Git));
        if origin.locations.is_empty() {
            return Ok(None);
        }
        let digest = tree.digest();
        let path = self.commit_pack_path(digest, &origin.revision)?;
        // A pack ends with its own checksum, of the same kind as a commit's id.
        let is_whole = |pack: &Vec<u8>| {
            let (content, checksum) = pack.split_at(pack.len().saturating_sub(origin.revision.len() / 2));
            *sha1::Sha1::digest(content) == *checksum || Sha256::of(content).0 == checksum
        };
        if let Some(pack) = std::fs::read(&path).ok().filter(is_whole) {
            return Ok(Some(pack));
        }
        self.try_mirrors(&origin, |fetched| fetched.with_digest(digest))?;
        Ok(Some(fs_err::read(path)?))
    }

    fn commit_pack_path(&self, tree: Sha256, commit: &Revision) -> Result<PathBuf> {
        Ok(self.writer.cache(Cache::Commits)?.join(format!("{tree}.{commit}")))
    }

    pub(crate) fn cargo_access(&self) -> Access<'_> {
        Access { store: self.writer.store.path(), offline: self.offline }
    }

    /// The full revision and the tree of the first location whose content `accept` takes.
    fn try_mirrors(&self, origin: &Origin, accept: impl Fn(Fetched) -> Result<Tree>) -> Result<(Revision, Tree)> {
        let mut worst: Option<Error> = None;
        for (location, number) in origin.locations.iter().zip(1..) {
            let shown = redact::urls_in(&location::with_revision(location, origin.label()));
            self.progress.say(&format!("Fetching {} from {shown}", origin.label()));
            let error = match download::again_if_changed(|| self.fetch_into_cache(location, origin, &accept)) {
                Ok(found) => return Ok(found),
                Err(error) => fetch_failure(error, &shown),
            };
            if number < origin.locations.len() {
                self.progress.say(&format!("Trying the next source, after {error}"));
            }
            // Changed content matters more than a mirror that is down.
            if worst.as_ref().is_none_or(|worst| (worst.kind() as u8) < error.kind() as u8) {
                worst = Some(error);
            }
        }
        Err(worst.unwrap_or_else(|| Error::new(Code::PinInvalid, "the pin has no source")))
    }

    fn fetch_into_cache(
        &self,
        location: &str,
        origin: &Origin,
        accept: impl Fn(Fetched) -> Result<Tree>,
    ) -> Result<(Revision, Tree)> {
        let scratch = self.writer.scratch()?;
        let mut pack = PackWriter::create(scratch.path().join("pack"))?;
        let wanted = &origin.revision;
        // An archive's own checksums show a download that was joined from two versions.
        let unpack = |pack: &mut PackWriter| {
            from_archive::unpack(self.open(location, origin.label(), true)?, wanted, scratch.path(), pack)
        };
        let mut fetched = match location::form(location, self.base) {
            Form::Sample => sample::fetch(&mut pack)?,
            Form::Crate(name) => from_crate::fetch(self.cargo_access(), name, wanted, &mut pack, self.progress)?,
            Form::Archive => unpack(&mut pack)?,
            Form::Git => {
                let git = from_git::Reader {
                    offline: self.offline,
                    scratch: scratch.path(),
                    skipped: &origin.skipped_submodules,
                };
                match git.fetch(&from_git::Address::of(location, self.base), wanted, &mut pack) {
                    Err(error) if error.code() == Code::Network && location::may_serve_archive(location) => {
                        unpack(&mut pack).map_err(|_| error)?
                    }
                    fetched => fetched?,
                }
            }
        };
        pack.flush()?;
        let revision = fetched.revision.clone();
        let commit_pack = fetched.commit_pack.take();
        let tree = accept(fetched)?;
        tree.check()?;
        let digest = tree.digest();
        if let Some(bytes) = commit_pack {
            let mut draft = Draft::create(scratch.path().join("commit"))?;
            draft.write_all(&bytes)?;
            draft.rename(&self.commit_pack_path(digest, &revision)?)?;
        }
        pack.finish(&tree, &self.writer.cache(Cache::Sources)?.join(digest.to_string()))?;
        Ok((revision, tree))
    }

    /// `is_checked` says that a digest will judge the content.
    fn open(&self, location: &str, label: &Revision, is_checked: bool) -> Result<Stream<'_>> {
        let location = location::with_revision(location, label);
        if download::is_url(&location) {
            require_network(self.offline)?;
            let download = Download::open(&location, Token::for_source(&location)?, is_checked, self.progress)?;
            return Ok(Stream { size: download.total, reader: Box::new(download) });
        }
        let Some(path) = location::local_path(&location) else { fail!(Usage, "expected a path or an http(s) URL") };
        let file = fs_err::File::open(self.base.join(path))?;
        Ok(Stream { size: Some(file.metadata()?.len()), reader: Box::new(file) })
    }
}

/// A bundle that is cut is refused. A source that is cut was merely not fetched.
fn fetch_failure(error: Error, shown: &str) -> Error {
    if error.code() == Code::DownloadCut {
        error.with_code(Code::Network)
    } else if error.to_string().starts_with(shown) {
        error
    } else {
        error.within(shown)
    }
}

fn require_network(offline: bool) -> Result<()> {
    if offline {
        fail!(Offline, "it is not in the cache, and --offline was given");
    }
    Ok(())
}
