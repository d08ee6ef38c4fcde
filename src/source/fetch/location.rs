//! What kind of source a location names, and how a pin records it.

use super::sample::SAMPLE_LOCATION;
use crate::{Code, Error, Result, base::names::Revision, outside::download};
use std::path::{Path, PathBuf};

const REVISION_PLACEHOLDER: &str = "{rev}";

const ARCHIVE_ENDINGS: [&str; 10] =
    [".tar.gz", ".tgz", ".crate", ".tar.xz", ".txz", ".tar.zst", ".tzst", ".tar.bz2", ".tar", ".zip"];

pub(super) enum Form<'a> {
    Sample,
    Crate(&'a str),
    Archive,
    /// An http(s) address of this form may still turn out to serve an archive.
    Git,
}

/// A relative path starts at `base`.
pub(super) fn form<'a>(location: &'a str, base: &Path) -> Form<'a> {
    if let Some(name) = crate_name(location) {
        return Form::Crate(name);
    }
    if location == SAMPLE_LOCATION {
        return Form::Sample;
    }
    let is_url = download::is_url(location);
    let name = if is_url { location.split(['?', '#']).next().unwrap_or(location) } else { location };
    let has_ending = ARCHIVE_ENDINGS.iter().any(|ending| name.to_ascii_lowercase().ends_with(ending));
    let is_file = local_path(location).is_some_and(|path| base.join(path).is_file());
    if has_ending || is_file || depends_on_revision(location) { Form::Archive } else { Form::Git }
}

/// The path that a location names, unless it is remote. As for git, `host:path` is remote.
pub(super) fn local_path(location: &str) -> Option<PathBuf> {
    if location.starts_with("file://") {
        return reqwest::Url::parse(location).ok()?.to_file_path().ok();
    }
    (!location.split('/').next().unwrap_or_default().contains(':')).then(|| location.into())
}

/// Locations from the command line as a pin records them: a path is made to start at the project.
pub(crate) fn as_recorded(locations: &[String], project: &Path) -> Result<Vec<String>> {
    locations.iter().map(|location| from_project(location, project)).collect()
}

fn from_project(location: &str, project: &Path) -> Result<String> {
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
    location.strip_prefix("crate:")
}

/// Of a location of the form [`Form::Git`]. What git served is pinned by its commit.
pub(super) fn is_surely_git(location: &str, pinned: &Revision) -> bool {
    pinned.is_commit() || !may_serve_archive(location)
}

pub(super) fn may_serve_archive(location: &str) -> bool {
    download::is_url(location) && !location.ends_with(".git")
}

/// Whether the location can give other revisions than `pinned`.
pub(crate) fn serves_any_revision(location: &str, base: &Path, pinned: &Revision) -> bool {
    match form(location, base) {
        Form::Crate(_) => true,
        Form::Git => is_surely_git(location, pinned),
        Form::Sample | Form::Archive => depends_on_revision(location),
    }
}

pub(crate) fn depends_on_revision(location: &str) -> bool {
    location.contains(REVISION_PLACEHOLDER)
}

pub(crate) fn with_revision(location: &str, label: &Revision) -> String {
    location.replace(REVISION_PLACEHOLDER, label)
}
