//! What kind of source a location names, and how a pin records it.

use super::sample::SAMPLE_LOCATION;
use crate::{Code, Error, Result, base::names::Revision, outside::download};
use std::path::{Path, PathBuf};

const REVISION_PLACEHOLDER: &str = "{rev}";

pub(super) enum Form<'a> {
    Sample,
    Crate(&'a str),
    Archive,
    Git,
}

pub(super) fn form(location: &str) -> Form<'_> {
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
    if let Form::Crate(name) = form(location) { Some(name) } else { None }
}

/// Whether the location can give other revisions too.
pub(crate) fn serves_any_revision(location: &str) -> bool {
    depends_on_revision(location) || matches!(form(location), Form::Git | Form::Crate(_))
}

pub(crate) fn depends_on_revision(location: &str) -> bool {
    location.contains(REVISION_PLACEHOLDER)
}

pub(super) fn with_revision(location: &str, label: &Revision) -> String {
    location.replace(REVISION_PLACEHOLDER, label)
}
