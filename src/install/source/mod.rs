//! Fetching upstream's tree into the cache. The tree digest decides, not where it came from.

mod extra;
mod from_archive;
mod from_crate;
mod from_git;
mod sample;

pub(crate) use extra::extra_file;
pub(crate) use sample::SAMPLE_LOCATION;

use super::{
    Site,
    pin::Pin,
    tree::{PackWriter, Tree},
};
use crate::{
    Code, Error, Result,
    admin::Cache,
    download::{self, Download},
    error::fail,
    names::Revision,
    redact,
};
use std::{
    io::Read,
    path::{Path, PathBuf},
};

const REVISION_PLACEHOLDER: &str = "{rev}";

pub(crate) struct Found {
    pub(crate) revision: Revision,
    pub(crate) tree: Tree,
}

/// What a fetcher found.
struct Fetched {
    revision: Revision,
    tree: Tree,
    /// An archive's tree with its one top folder left on.
    wrapped: Option<Tree>,
}

enum Form<'a> {
    Sample,
    Crate(&'a str),
    Archive,
    Git,
}

fn form(location: &str) -> Form<'_> {
    let path =
        if download::is_url(location) { location.split(['?', '#']).next().unwrap_or(location) } else { location };
    let is_archive = [".tar.gz", ".tgz", ".crate"].iter().any(|ending| path.to_ascii_lowercase().ends_with(ending));
    match location.strip_prefix("crate:") {
        Some(name) => Form::Crate(name),
        None if location == SAMPLE_LOCATION => Form::Sample,
        None if is_archive || (download::is_url(location) && location.contains(REVISION_PLACEHOLDER)) => Form::Archive,
        None => Form::Git,
    }
}

/// The path that a location names, unless it is remote. As for git, `host:path` is remote.
fn local_path(location: &str) -> Option<PathBuf> {
    if location.starts_with("file://") {
        return reqwest::Url::parse(location).ok()?.to_file_path().ok();
    }
    (!location.split('/').next().unwrap_or_default().contains(':')).then(|| location.into())
}

/// A location from the command line as a pin records it: a path is made to start at the project.
pub(crate) fn as_recorded(location: &str, project: &Path) -> Result<String> {
    let location = location.trim();
    let Some(path) = local_path(location).filter(|_| !location.starts_with("file://")) else {
        return Ok(location.to_owned());
    };
    let path = std::path::absolute(path)?;
    let path = match path.parent().and_then(|parent| parent.canonicalize().ok()).zip(path.file_name()) {
        Some((parent, name)) => parent.join(name),
        None => path,
    };
    let recorded = path.strip_prefix(project).map_or(path.clone(), |inside| Path::new(".").join(inside));
    recorded
        .into_os_string()
        .into_string()
        .map_err(|_| Error::new(Code::Usage, format!("{} is not a UTF-8 path", path.display())))
}

pub(crate) fn crate_name(location: &str) -> Option<&str> {
    if let Form::Crate(name) = form(location) { Some(name) } else { None }
}

/// Whether the location can give other revisions too.
pub(crate) fn serves_any_revision(location: &str) -> bool {
    depends_on_revision(location) || matches!(form(location), Form::Git | Form::Crate(_))
}

pub(crate) fn depends_on_revision(location: &str) -> bool {
    location.contains(REVISION_PLACEHOLDER)
}

/// The pin's tree: from the cache, or else from the first of its sources that has it.
pub(crate) fn obtain(site: &Site, pin: &Pin) -> Result<Tree> {
    let expected = pin.source.tree;
    let cached = site.admin.cache(Cache::Sources)?.join(expected.to_string());
    if let Some(tree) = Tree::from_pack(&cached).filter(|tree| tree.digest() == expected) {
        return Ok(tree);
    }
    let upstream = from_any(site, &pin.source.locations, &pin.revision, pin.label(), |fetched| {
        let found = fetched.tree.digest();
        let tree = [Some(fetched.tree), fetched.wrapped].into_iter().flatten().find(|tree| tree.digest() == expected);
        tree.ok_or_else(|| Error::mismatch(Code::SourceMismatch, "the tree digest", expected, found))
    });
    Ok(upstream?.tree)
}

/// Whatever the sources hold for `wanted`. `has_top_folder` says that an archive's one top folder
/// belongs to the tree.
pub(crate) fn discover(
    site: &Site,
    locations: &[String],
    wanted: &Revision,
    has_top_folder: impl Fn(&Tree, &Tree) -> bool,
) -> Result<Found> {
    from_any(site, locations, wanted, wanted, |Fetched { tree, wrapped, .. }| {
        Ok(wrapped.filter(|wrapped| has_top_folder(wrapped, &tree)).unwrap_or(tree))
    })
}

fn from_any(
    site: &Site,
    locations: &[String],
    revision: &Revision,
    label: &Revision,
    accept: impl Fn(Fetched) -> Result<Tree>,
) -> Result<Found> {
    let mut worst: Option<Error> = None;
    for (location, remaining) in locations.iter().zip((0..locations.len()).rev()) {
        let shown = redact::urls_in(&location.replace(REVISION_PLACEHOLDER, label));
        let attempt = || {
            site.context.progress.say(&format!("Fetching {label} from {shown}"));
            let scratch = site.admin.scratch()?;
            let mut pack = PackWriter::create(scratch.path().join("pack"))?;
            let fetched = match form(location) {
                Form::Sample => sample::fetch(&mut pack)?,
                Form::Crate(name) => from_crate::fetch(site, name, revision, scratch.path(), &mut pack)?,
                Form::Archive => from_archive::unpack(open(site, location, label)?, revision, &mut pack)?,
                Form::Git => from_git::fetch(site, location, revision, scratch.path(), &mut pack)?,
            };
            pack.flush()?;
            let revision = fetched.revision.clone();
            let tree = accept(fetched)?;
            tree.check()?;
            pack.finish(&tree, &site.admin.cache(Cache::Sources)?.join(tree.digest().to_string()))?;
            Ok(Found { revision, tree })
        };
        match attempt().map_err(|error| fetch_failure(error, &shown)) {
            Ok(upstream) => return Ok(upstream),
            Err(error) => {
                if remaining > 0 {
                    site.context.progress.say(&format!("Trying the next source, after {error}"));
                }
                // Changed content matters more than a mirror that is down.
                worst = worst.filter(|worst| worst.kind() as u8 >= error.kind() as u8).or(Some(error));
            }
        }
    }
    Err(worst.unwrap_or_else(|| Error::new(Code::PinInvalid, "the pin has no source")))
}

/// A file or a download, with its size where that is known.
fn open<'a>(site: &'a Site, location: &str, label: &Revision) -> Result<(Box<dyn Read + 'a>, Option<u64>)> {
    let location = location.replace(REVISION_PLACEHOLDER, label);
    if download::is_url(&location) {
        require_network(site)?;
        let download = Download::open(&location, None, site.context.progress)?;
        let size = download.total;
        return Ok((Box::new(download), size));
    }
    let Some(path) = local_path(&location) else { fail!(Usage, "expected a path or an http(s) URL") };
    let file = fs_err::File::open(site.project.root().join(path))?;
    let size = file.metadata()?.len();
    Ok((Box::new(file), Some(size)))
}

/// A bundle that is cut is refused. A source that is cut was merely not fetched.
fn fetch_failure(error: Error, shown: &str) -> Error {
    if error.code() == Code::DownloadCut { Error::new(Code::Network, error.to_string()) } else { error.within(shown) }
}

fn require_network(site: &Site) -> Result<()> {
    if site.context.offline {
        fail!(Offline, "it is not in the cache, and --offline was given");
    }
    Ok(())
}
