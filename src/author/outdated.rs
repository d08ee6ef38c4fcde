//! Upstream's newer releases, and whether a pin's patches still apply to each.

use super::upstream;
use crate::{
    Result,
    base::version::Version,
    base::{
        error::fail,
        names::{Name, Revision},
    },
    project::{Recipe, pin::Pin},
    source::{
        fetch::{Fetcher, Survey},
        patch::{self, Outcome, Patch},
        tree::{Tree, TreePath},
    },
};
use serde::Serialize;
use std::collections::{BTreeSet, HashMap, hash_map::Entry};

#[derive(Serialize)]
pub(crate) struct Standing {
    pub(crate) name: Name,
    pub(crate) sdk_rev: Revision,
    pub(crate) tag: Option<Revision>,
    /// Oldest first.
    pub(crate) newer: Vec<Newer>,
    /// Why nothing can be said of newer releases.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) unknown: Option<&'static str>,
}

#[derive(Serialize)]
pub(crate) struct Newer {
    pub(crate) tag: Revision,
    #[serde(skip)]
    pub(crate) commit: Option<String>,
    /// Whether `pin --like` would carry every patch.
    pub(crate) applies: bool,
    pub(crate) conflicts: Vec<String>,
}

const NO_LIST: &str = "an archive's address can't list its releases; add a git mirror to the pin's locations, with .git at the end if it is an http(s) URL";
const NO_TAG: &str = "no tag with a version names its revision";

/// The stable releases after a pin's.
enum Releases {
    /// Oldest first.
    Newer(Vec<Revision>),
    Unknown {
        reason: &'static str,
    },
}

/// Trees of only the files that a series touches.
#[derive(Default)]
struct Excerpts {
    at_pin: Option<Tree>,
    by_tag: HashMap<Revision, Tree>,
}

impl Excerpts {
    /// The old and the new one, if they are enough to judge by.
    fn around(&self, tag: &Revision) -> Option<(&Tree, &Tree)> {
        let old = self.at_pin.as_ref()?;
        let new = self.by_tag.get(tag)?;
        // A file that is gone may have moved, and only the whole tree shows where to.
        old.paths().all(|path| new.contains(path)).then_some((old, new))
    }
}

/// Pins of one source share what has been learnt of it.
pub(crate) struct Surveyor<'a> {
    fetcher: &'a Fetcher<'a>,
    surveys: HashMap<Vec<String>, Option<Survey>>,
    trees: HashMap<(Vec<String>, Revision), crate::Sha256>,
}

impl<'a> Surveyor<'a> {
    pub(crate) fn new(fetcher: &'a Fetcher<'a>) -> Self {
        Self { fetcher, surveys: HashMap::new(), trees: HashMap::new() }
    }

    pub(crate) fn standing(&mut self, recipe: &Recipe) -> Result<Standing> {
        let pin = recipe.pin();
        let mut standing = Standing {
            name: pin.name.clone(),
            sdk_rev: pin.revision.clone(),
            tag: pin.tag.clone(),
            newer: Vec::new(),
            unknown: None,
        };
        let tags = match self.newer_tags(pin)? {
            Releases::Newer(tags) => tags,
            Releases::Unknown { reason } => return Ok(Standing { unknown: Some(reason), ..standing }),
        };
        let excerpts = self.excerpts(recipe, &tags)?;
        let mut whole_old: Option<Tree> = None;
        for tag in tags {
            self.fetcher.progress.activity(&format!("trying {tag}"));
            let conflicts = if recipe.series().is_empty() {
                Vec::new()
            } else if let Some((old, new)) = excerpts.around(&tag) {
                conflicts(recipe.series(), old, new)?
            } else {
                let old = match &whole_old {
                    Some(old) => old,
                    None => whole_old.insert(pin.upstream(self.fetcher)?.tree),
                };
                conflicts(recipe.series(), old, &self.whole_tree(pin, old, &tag)?)?
            };
            let commit = self.commit_of(pin, &tag).map(String::from);
            standing.newer.push(Newer { tag, commit, applies: conflicts.is_empty(), conflicts });
        }
        Ok(standing)
    }

    /// The newest stable release after the pin's, if there is one.
    pub(crate) fn latest(&mut self, pin: &Pin) -> Result<Option<Revision>> {
        match self.newer_tags(pin)? {
            Releases::Newer(mut tags) => Ok(tags.pop()),
            Releases::Unknown { reason } => {
                fail!(Usage, "the latest release after {} can't be told: {reason}", pin.label())
            }
        }
    }

    fn newer_tags(&mut self, pin: &Pin) -> Result<Releases> {
        let survey = match self.surveys.entry(pin.source.locations.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(self.fetcher.survey(&pin.origin())?),
        };
        let Some(Survey { releases, .. }) = survey else { return Ok(Releases::Unknown { reason: NO_LIST }) };
        // A pin by its commit or by a branch belongs to the family of a tag on that commit.
        let own = Some(pin.label()).filter(|label| !label.is_commit()).map(Revision::as_str);
        let on_commit =
            releases.iter().filter(|(_, commit)| commit.as_deref() == Some(&pin.revision)).map(|(tag, _)| tag.as_str());
        let release = own
            .and_then(Version::parse)
            .or_else(|| on_commit.filter_map(Version::parse).max_by_key(|release| release.numbers.len()));
        let Some(release) = release else { return Ok(Releases::Unknown { reason: NO_TAG }) };
        let newer = release.newer_among(releases.keys().map(String::as_str));
        Ok(Releases::Newer(newer.into_iter().filter_map(|tag| tag.parse().ok()).collect()))
    }

    fn commit_of(&self, pin: &Pin, tag: &Revision) -> Option<&str> {
        self.surveys[&pin.source.locations].as_ref()?.releases[tag.as_str()].as_deref()
    }

    /// There are none unless the pin and every tag are commits of a git repository.
    fn excerpts(&self, recipe: &Recipe, tags: &[Revision]) -> Result<Excerpts> {
        let pin = recipe.pin();
        let mut paths: BTreeSet<TreePath> = BTreeSet::new();
        for patch in recipe.series() {
            paths.extend(patch.paths()?);
        }
        if tags.is_empty() || paths.is_empty() || !pin.revision.is_commit() {
            return Ok(Excerpts::default());
        }
        let commits: Option<Vec<&str>> = tags.iter().map(|tag| self.commit_of(pin, tag)).collect();
        let (Some(survey), Some(mut commits)) = (&self.surveys[&pin.source.locations], commits) else {
            return Ok(Excerpts::default());
        };
        commits.push(&pin.revision);
        let mut trees = self.fetcher.excerpts(survey, &commits, &paths)?;
        let at_pin = trees.pop().flatten().filter(|old| patch::apply_series(old, recipe.series()).is_ok());
        let by_tag = tags.iter().zip(trees).filter_map(|(tag, tree)| Some((tag.clone(), tree?))).collect();
        Ok(Excerpts { at_pin, by_tag })
    }

    fn whole_tree(&mut self, pin: &Pin, old: &Tree, tag: &Revision) -> Result<Tree> {
        let key = (pin.source.locations.clone(), tag.clone());
        if let Some(tree) = self.trees.get(&key).and_then(|digest| self.fetcher.cached(*digest)) {
            return Ok(tree);
        }
        let tree = upstream::other_revision(self.fetcher, pin, || Ok(old.clone()), &[], tag, &[])?.tree;
        self.trees.insert(key, tree.digest());
        Ok(tree)
    }
}

/// The names of the patches that can't be carried.
fn conflicts(series: &[Patch], old: &Tree, new: &Tree) -> Result<Vec<String>> {
    let mut names = Vec::new();
    let mut carrier = patch::Carrier::between(old, new);
    for patch in series {
        if carrier.carry(patch)?.outcome == Outcome::Conflict {
            names.push(patch.name.clone());
        }
    }
    Ok(names)
}
