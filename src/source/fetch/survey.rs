//! Looking at many releases without fetching their trees: their tags, and a few files of each.

use super::{
    Fetcher, Origin, fetch_failure, from_crate,
    from_git::Address,
    location::{self, Form},
    remote::Remote,
    require_network,
};
use crate::{
    Code, Result,
    base::{input, scratch::Scratch},
    outside::{git::Repository, process, redact},
    source::tree::{Entry, MAX_FILE_BYTES, Tree, TreePath, git::Blob},
};
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// The releases that one location has.
pub(crate) struct Survey {
    /// Each tag or version, with its commit if the location is a git repository.
    pub(crate) releases: BTreeMap<String, Option<String>>,
    git: Option<Address>,
}

impl Fetcher<'_> {
    /// From the first location that answers. `None` if none can list its releases, as no archive can.
    pub(crate) fn survey(&self, origin: &Origin) -> Result<Option<Survey>> {
        let mut outcome = Ok(None);
        for location in &origin.locations {
            let surveyed = match location::form(location, self.base) {
                Form::Crate(name) => from_crate::versions(self.cargo_access(), name).map(|versions| Survey {
                    releases: versions.into_iter().map(|version| (version, None)).collect(),
                    git: None,
                }),
                Form::Git if location::is_surely_git(location, &origin.revision) => {
                    self.survey_git(Address::of(location, self.base))
                }
                _ => continue,
            };
            match surveyed {
                Ok(survey) => return Ok(Some(survey)),
                Err(error) => outcome = Err(fetch_failure(error, &redact::urls_in(location))),
            }
        }
        outcome
    }

    fn survey_git(&self, address: Address) -> Result<Survey> {
        let output = match &address {
            Address::Local(path) => {
                process::output(Repository::at(path)?.command().args(["show-ref", "--tags", "--dereference"]), b"")?
            }
            Address::Remote(url) => {
                require_network(self.offline)?;
                let nowhere = self.writer.scratch()?;
                Remote::at(url)?.run(&Repository::at(nowhere.path())?, &["ls-remote", "--tags"], &[])?
            }
        };
        // `show-ref` fails without a word where there is no tag.
        if !output.status.success() && !output.stderr.is_empty() {
            return Err(process::failure(Code::Network, "listing its tags", &output.stderr));
        }
        let listed = String::from_utf8_lossy(&output.stdout);
        // An annotated tag's commit comes in a second line, and takes the place of the first.
        let release = |line: &str| {
            let (id, name) = line.split_once([' ', '\t'])?;
            Some((name.strip_prefix("refs/tags/")?.trim_end_matches("^{}").to_owned(), Some(id.to_owned())))
        };
        Ok(Survey { releases: listed.lines().filter_map(release).collect(), git: Some(address) })
    }

    /// For each commit, a tree of only `paths` and the files that stand in their way.
    /// `None` for one in which a submodule or a directory does, and for all if the location can't serve parts.
    pub(crate) fn excerpts(
        &self,
        survey: &Survey,
        commits: &[&str],
        paths: &BTreeSet<TreePath>,
    ) -> Result<Vec<Option<Tree>>> {
        let scratch = self.writer.scratch()?;
        let read = survey.git.as_ref().and_then(|address| self.read_excerpts(address, &scratch, commits, paths).ok());
        Ok(read.unwrap_or_else(|| vec![None; commits.len()]))
    }

    fn read_excerpts(
        &self,
        address: &Address,
        scratch: &Scratch,
        commits: &[&str],
        paths: &BTreeSet<TreePath>,
    ) -> Result<Vec<Option<Tree>>> {
        let (repository, remote) = match address {
            Address::Local(path) => (Repository::at(path)?.offline_if(self.offline), None),
            Address::Remote(url) => {
                let format = if commits.iter().any(|id| id.len() == 64) {
                    "--object-format=sha256"
                } else {
                    "--object-format=sha1"
                };
                (Repository::init(scratch.path(), &["--bare", format])?, Some(Remote::at(url)?))
            }
        };
        let fetch = |options: &[&str], ids: Vec<&str>| match remote.as_ref().filter(|_| !ids.is_empty()) {
            Some(remote) => {
                let mut git =
                    remote.command(&repository, &[&["fetch", "--filter=blob:none", "--stdin"], options].concat());
                process::stdout_of(&mut git, (ids.join("\n") + "\n").as_bytes(), "git fetch").map(drop)
            }
            None => Ok(()),
        };
        fetch(&["--depth=1"], commits.to_vec())?;
        let listings: Vec<Option<Vec<Blob>>> =
            commits.iter().map(|commit| repository.list_only(commit, paths)).collect::<Result<_>>()?;
        let distinct: BTreeMap<&str, &Blob> =
            listings.iter().flatten().flatten().map(|blob| (&*blob.id, blob)).collect();
        fetch(&[], distinct.keys().copied().collect())?;

        let mut contents: HashMap<String, Entry> = HashMap::new();
        repository.read(&distinct.into_values().collect::<Vec<_>>(), |blob, _, content| {
            let entry = Entry::new(blob.kind, input::read_limited(content, MAX_FILE_BYTES, &blob.path)?);
            contents.insert(blob.id.clone(), entry.clone());
            Ok(entry)
        })?;
        let tree = |blobs: Vec<Blob>| {
            blobs.into_iter().map(|blob| (blob.path, contents[&blob.id].with_kind(blob.kind))).collect()
        };
        Ok(listings.into_iter().map(|blobs| blobs.map(tree)).collect())
    }
}
