//! Turns a checkout's commits back into a series of patches.

use super::{
    Material, Member,
    fold::{self, Step},
    settle::EarlierAdditions,
    start,
};
use crate::{
    Code, Error, Result,
    author::checkout_state::{LOCK_TRAILER, PATCH_TRAILER, STATE_FILE, State, is_rebasing},
    base::{
        error::{fail, if_found},
        names::Revision,
    },
    outside::git::{COMMITTER_EMAIL, Repository},
    project::{PinFile, Project},
    source::{
        fetch::{Fetcher, Origin, Upstream},
        lockfile::{LockfilePath, Raise},
        patch,
        patch::Message,
        tree::{Tree, git::Blob},
    },
};
use std::path::Path;

pub(super) fn read_back(fetcher: &Fetcher, project: &Project, directory: &Path, wanted: &Revision) -> Result<Material> {
    let given = fs_err::canonicalize(directory)?;
    let directory = given.ancestors().find(|folder| folder.join(STATE_FILE).exists()).unwrap_or(&given);
    let state = read_state(directory, wanted)?;
    let repository = Repository::at(directory)?;
    let commits = finished_commits(&repository, directory, &state)?;
    let template = match project.find(&state.revision)?.filter(|found| found.pin.revision == state.revision) {
        Some(found) => found,
        None => project.get(&state.like)?,
    };
    let upstream = upstream_of(fetcher, &template, &state)?;

    let History { steps, with_additions } = read_history(&repository, &commits, &state, &upstream.tree)?;
    let changes = fold::fold(steps)?.into_iter().filter(|step| step.after != step.before);
    let series = changes.map(|step| member(project, &template, &step)).collect::<Result<_>>()?;
    let earlier_additions =
        with_additions.map(EarlierAdditions::Committed).or_else(|| start::pinned_additions(project, &template));
    Ok(Material { template: Some(template), upstream, series, earlier_additions })
}

/// A checkout's commits, without the lock repair that each of them carries.
struct History {
    steps: Vec<Step>,
    /// The last commit's tree, if one of the commits is the lock's patch.
    with_additions: Option<Tree>,
}

fn read_history(repository: &Repository, commits: &str, state: &State, upstream: &Tree) -> Result<History> {
    let lock = LockfilePath::of(&state.workspace)?;
    let undo: Vec<Raise> = state.raises.iter().map(Raise::reversed).collect();
    let mut parent =
        Commit { blobs: repository.list(&state.base_commit)?, tree: lock.repaired(upstream, &state.raises)? };
    let mut steps: Vec<Step> = Vec::new();
    let mut has_lock_commit = false;
    for id in commits.lines() {
        let commit = parent.child(repository, id)?;
        let Message { author, text } = message_of(repository, id)?;
        let before = steps.last().map_or(upstream, |step| &step.after).clone();
        // From the lock patch's commit on, changes to the lock belong to the lock patch.
        has_lock_commit |= text.lines().any(|line| line.starts_with(LOCK_TRAILER));
        let after = if has_lock_commit || commit.tree.get(lock.path()) == parent.tree.get(lock.path()) {
            let mut after = commit.tree.clone();
            after.set(lock.path().clone(), before.get(lock.path()).cloned());
            after
        } else {
            lock.repaired(&commit.tree, &undo)?
        };
        steps.push(Step { id: id.into(), author, text, before, after });
        parent = commit;
    }
    Ok(History { steps, with_additions: has_lock_commit.then_some(parent.tree) })
}

/// A commit's files, as git lists them and as a tree.
struct Commit {
    blobs: Vec<Blob>,
    tree: Tree,
}

impl Commit {
    /// Reads only the files that differ from this one's.
    fn child(&self, repository: &Repository, id: &str) -> Result<Self> {
        let blobs = repository.list(id)?;
        let tree = repository.advance(&self.tree, &self.blobs, &blobs)?;
        Ok(Self { blobs, tree })
    }
}

/// A commit that `checkout` made for a patch without an author has none.
fn message_of(repository: &Repository, id: &str) -> Result<Message> {
    let shown = repository.ask(&["log", "-1", "--no-show-signature", "--format=%an <%ae>%n%B", id, "--"])?;
    let shown = String::from_utf8_lossy(&shown);
    let (author, text) = shown.split_once('\n').unwrap_or_default();
    let author = Some(author.to_owned()).filter(|author| !author.contains(COMMITTER_EMAIL));
    Ok(Message { author, text: text.into() })
}

fn read_state(directory: &Path, wanted: &Revision) -> Result<State> {
    let text = if_found(fs_err::read_to_string(directory.join(STATE_FILE)))?;
    let Some(state) = text.and_then(|text| toml::from_str::<State>(&text).ok()) else {
        fail!(Usage, "{} was not made by `gateway-install checkout`", directory.display());
    };
    if !state.revision.is_named(state.tag.as_ref(), wanted) {
        return Err(Error::mismatch(
            Code::Usage,
            format!("the revision of {}", directory.display()),
            wanted,
            state.revision.label(state.tag.as_ref()),
        ));
    }
    Ok(state)
}

/// The ids of the commits on top of upstream, oldest first, one a line.
fn finished_commits(repository: &Repository, directory: &Path, state: &State) -> Result<String> {
    if is_rebasing(directory) {
        fail!(CheckoutUnfinished, "{} is in the middle of a rebase", directory.display());
    }
    let uncommitted = repository.ask(&["status", "--porcelain", "--untracked-files=normal"])?;
    if !uncommitted.is_empty() {
        fail!(
            CheckoutUnfinished,
            "{} has changes that are not committed:\n{}",
            directory.display(),
            crate::outside::process::tail(&uncommitted)
        );
    }
    let range = format!("{}..HEAD", state.base_commit);
    let is_straight = repository.ask(&["rev-list", "--merges", &range, "--"])?.is_empty()
        && repository.ask(&["rev-list", &format!("HEAD..{}", state.base_commit), "--"])?.is_empty();
    if !is_straight {
        return Err(Error::new(
            Code::CheckoutUnfinished,
            format!("the commits in {} are not one line on top of upstream", directory.display()),
        )
        .with_hint("Run `git rebase upstream` in it."));
    }
    Ok(String::from_utf8_lossy(&repository.ask(&["rev-list", "--reverse", &range, "--"])?).into_owned())
}

fn upstream_of(fetcher: &Fetcher, template: &PinFile, state: &State) -> Result<Upstream> {
    let pin = &template.pin;
    let mut origin = pin.origin();
    if pin.revision != state.revision {
        origin = Origin {
            locations: state.locations.clone(),
            revision: state.revision.clone(),
            tag: state.tag.clone(),
            ..origin
        };
    }
    fetcher.obtain(origin, state.tree)
}

/// A commit that still does what its file does keeps that file's bytes.
fn member(project: &Project, template: &PinFile, step: &Step) -> Result<Member> {
    let Step { author, text: commit_text, before, after, id: _ } = step;
    let name = commit_text
        .lines()
        .find_map(|line| line.strip_prefix(PATCH_TRAILER))
        .map(str::trim)
        .filter(|name| !name.contains('/'));
    let words: Vec<&str> = commit_text
        .lines()
        .filter(|line| !line.starts_with(PATCH_TRAILER) && !line.starts_with(LOCK_TRAILER))
        .collect();
    let message = Message { author: author.clone(), text: words.join("\n").trim().to_owned() };

    let entry =
        template.pin.patches.iter().find(|entry| name.is_some_and(|name| Path::new(&*entry.file).ends_with(name)));
    let file = entry.map(|entry| entry.file.clone());
    let original =
        entry.and_then(|entry| project.read_patch(template, entry).ok()).filter(|patch| patch.message() == message);
    if let Some(patch) = original.clone().filter(|patch| patch.apply(before).is_ok_and(|tree| tree == *after)) {
        return Ok(Member { patch, file });
    }
    let preamble = original.map_or_else(|| message.to_preamble(), |patch| patch.preamble().to_vec());
    let name = name.map_or_else(|| name_for(&message.text), String::from);
    Ok(Member { patch: patch::describe_change(&name, &preamble, before, after)?, file })
}

fn name_for(message: &str) -> String {
    let subject: String = message.lines().next().unwrap_or_default().to_lowercase().chars().take(52).collect();
    let words: Vec<&str> = subject.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    format!("{}.patch", if words.is_empty() { "change".into() } else { words.join("-") })
}
