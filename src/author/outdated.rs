//! Upstream's newer releases, and whether a pin's patches still apply to each.

use super::upstream;
use crate::{
    Result,
    base::{
        error::fail,
        names::{Name, Revision},
    },
    project::{Recipe, pin::Pin},
    source::{
        fetch::{Fetcher, Survey},
        patch::{self, Outcome, Patch},
        release::Release,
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
    /// Whether `pin --like` would carry every patch.
    pub(crate) applies: bool,
    pub(crate) conflicts: Vec<String>,
}

const NO_LIST: &str = "an archive's address can't list its releases; add a git mirror to the pin's locations";
const NO_TAG: &str = "no tag with a version names its revision";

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
            Ok(tags) => tags,
            Err(reason) => return Ok(Standing { unknown: Some(reason), ..standing }),
        };
        let mut excerpts = self.excerpts(recipe, &tags)?.into_iter();
        let old_excerpt = excerpts.next().flatten().filter(|old| patch::apply_series(old, recipe.series()).is_ok());
        let mut whole_old = None;
        for tag in tags {
            self.fetcher.progress.activity(&format!("trying {tag}"));
            // A file that is gone may have moved, and only the whole tree shows where to.
            let is_enough = |(old, new): &(&Tree, Tree)| old.paths().all(|path| new.contains(path));
            let conflicts = match old_excerpt.as_ref().zip(excerpts.next().flatten()).filter(is_enough) {
                _ if recipe.series().is_empty() => Vec::new(),
                Some((old, new)) => conflicts(recipe.series(), old, &new)?,
                None => {
                    let old = whole_old
                        .take()
                        .map_or_else(|| pin.upstream(self.fetcher).map(|upstream| upstream.tree), Ok)?;
                    let found = conflicts(recipe.series(), &old, &self.whole_tree(pin, &old, &tag)?)?;
                    whole_old = Some(old);
                    found
                }
            };
            standing.newer.push(Newer { tag, applies: conflicts.is_empty(), conflicts });
        }
        Ok(standing)
    }

    /// The newest stable release after the pin's, if there is one.
    pub(crate) fn latest(&mut self, pin: &Pin) -> Result<Option<Revision>> {
        match self.newer_tags(pin)? {
            Ok(mut tags) => Ok(tags.pop()),
            Err(reason) => fail!(Usage, "the latest release after {} can't be told: {reason}", pin.label()),
        }
    }

    fn newer_tags(&mut self, pin: &Pin) -> Result<Result<Vec<Revision>, &'static str>> {
        let survey = match self.surveys.entry(pin.source.locations.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(self.fetcher.survey(&pin.origin())?),
        };
        let Some(Survey { releases, .. }) = survey else { return Ok(Err(NO_LIST)) };
        // A pin by its commit or by a branch belongs to the family of a tag on that commit.
        let own = Some(pin.label()).filter(|label| !label.is_commit()).map(Revision::as_str);
        let on_commit =
            releases.iter().filter(|(_, commit)| commit.as_deref() == Some(&pin.revision)).map(|(tag, _)| tag.as_str());
        let release = own
            .and_then(Release::parse)
            .or_else(|| on_commit.filter_map(Release::parse).max_by_key(|release| release.numbers.len()));
        let Some(release) = release else { return Ok(Err(NO_TAG)) };
        Ok(Ok(release
            .newer_among(releases.keys().map(String::as_str))
            .into_iter()
            .filter_map(|tag| tag.parse().ok())
            .collect()))
    }

    /// The files that the series touches, at the pin and then at each tag.
    fn excerpts(&self, recipe: &Recipe, tags: &[Revision]) -> Result<Vec<Option<Tree>>> {
        let pin = recipe.pin();
        let Some(survey) = &self.surveys[&pin.source.locations] else { return Ok(Vec::new()) };
        let commits = tags.iter().map(|tag| survey.releases[tag.as_str()].as_deref());
        let commits: Option<Vec<&str>> = [Some(pin.revision.as_str())].into_iter().chain(commits).collect();
        let mut paths: BTreeSet<TreePath> = BTreeSet::new();
        for patch in recipe.series() {
            paths.extend(patch.paths()?);
        }
        match commits.filter(|_| !tags.is_empty() && !paths.is_empty()) {
            Some(commits) => self.fetcher.excerpts(survey, &commits, &paths),
            None => Ok(Vec::new()),
        }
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
