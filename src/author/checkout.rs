//! A patched tree as a git repository: upstream, then one commit for each patch.
//!
//! Every commit carries the lock repair, so cargo works at any of them and no patch shows it.

use super::{
    checkout_state::{LOCK_TRAILER, PATCH_TRAILER, STATE_FILE, State, is_rebasing},
    upstream,
    workspace::Workspace,
};
use crate::{
    Code, Result,
    base::{
        error::{fail, if_found},
        files::remove_tree,
        links,
        names::Revision,
        umask,
    },
    outside::{git::Repository, process, redact},
    project::{Recipe, pin::Pin},
    source::{
        fetch::{Fetcher, Upstream},
        lockfile::{self, LockfilePath, Raise},
        patch::{self, Outcome, Patch},
        tree::{self, Tree, git::Commit, git_files},
    },
};
use std::{
    path::{Path, PathBuf},
    thread,
};

const BASE: &str = "upstream";
const BRANCH: &str = "patches";
const OLD_BASE: &str = "old-upstream";

/// Another revision to rebase the patches onto.
pub(crate) struct Onto<'a> {
    pub(crate) revision: &'a Revision,
    /// If there are none, the pin's own serve.
    pub(crate) sources: &'a [String],
}

pub(crate) struct CheckedOut {
    pub(crate) directory: PathBuf,
    pub(crate) revision: Revision,
    pub(crate) workspace: PathBuf,
    /// What git said, if the rebase is waiting for the user.
    pub(crate) stopped: Option<String>,
}

/// An upstream tree with the lock repair that its commit carries.
struct Base {
    upstream: Upstream,
    workspace: String,
    raises: Vec<Raise>,
}

impl Base {
    fn repaired(&self, tree: &Tree) -> Result<Tree> {
        LockfilePath::of(&self.workspace)?.repaired(tree, &self.raises)
    }

    fn commit(&self, pin: &Pin, branch: &'static str) -> Result<Commit> {
        let message = format!("Upstream {} {}", pin.name, self.upstream.origin.label());
        Ok(Commit { branch, author: None, message, tree: self.repaired(&self.upstream.tree)?, parent: None })
    }
}

pub(crate) fn checkout(fetcher: &Fetcher, recipe: &Recipe, onto: Option<Onto>, directory: &Path) -> Result<CheckedOut> {
    // `new/../work` does not exist, and still leads to `work`.
    let Some(resolved) = links::resolve(directory)? else { fail!(Usage, "{} is a loop of links", directory.display()) };
    let directory = &resolved.path;
    require_empty(directory, 0)?;
    let pin = recipe.pin();
    let old = Base {
        upstream: pin.upstream(fetcher)?,
        workspace: pin.build.workspace().into(),
        raises: pin.lock.raises.clone(),
    };
    let new = match onto {
        Some(onto) => Some(new_base(fetcher, pin, &old.upstream.tree, onto)?),
        None => None,
    };
    let commits = commits(recipe, &old, new.as_ref())?;
    let was_there = directory.exists();
    claim(directory)?;
    let written = write_repository(recipe, &commits, &old, new.as_ref(), directory);
    if written.is_err() {
        for entry in fs_err::read_dir(directory).into_iter().flatten().flatten() {
            _ = remove_tree(&entry.path());
        }
        if !was_there {
            _ = fs_err::remove_dir(directory);
        }
    }
    written
}

/// `ours` is how many entries this command has made in it.
fn require_empty(directory: &Path, ours: usize) -> Result<()> {
    if directory.is_file() || if_found(fs_err::read_dir(directory))?.is_some_and(|entries| entries.count() > ours) {
        fail!(AlreadyExists, "{} is not empty", directory.display());
    }
    Ok(())
}

/// Fetching takes time, in which someone else may have begun to use the directory. Only one command can make its `.git`.
fn claim(directory: &Path) -> Result<()> {
    let git = directory.join(".git");
    umask::as_caller(|| fs_err::create_dir_all(directory))?;
    if let Err(error) = fs_err::create_dir(&git) {
        require_empty(directory, 0)?;
        return Err(error.into());
    }
    require_empty(directory, 1).inspect_err(|_| _ = fs_err::remove_dir(git))
}

fn new_base(fetcher: &Fetcher, pin: &Pin, old_tree: &Tree, onto: Onto) -> Result<Base> {
    let upstream = upstream::other_revision(fetcher, pin, || Ok(old_tree.clone()), onto.sources, onto.revision, &[])?;
    let workspace = Workspace::find(fetcher.cargo_access(), &upstream.tree, None, &pin.build, &[])?;
    let locked = LockfilePath::of(&workspace.folder)?.parse(&upstream.tree)?;
    Ok(Base {
        raises: lockfile::needed_raises(&locked, &workspace.members, &upstream.tree),
        workspace: workspace.folder,
        upstream,
    })
}

/// Upstream and the patches in a line, and beside that line the new upstream if there is one.
fn commits(recipe: &Recipe, old: &Base, new: Option<&Base>) -> Result<Vec<Commit>> {
    let final_tree = recipe.patched_tree(&old.upstream.tree)?;
    let mut commits = vec![old.commit(recipe.pin(), if new.is_some() { OLD_BASE } else { BASE })?];
    let mut add = |patch: &Patch, trailer: &str, tree: Tree| {
        let message = patch.message();
        let text = format!("{}\n\n{trailer}{}\n", message.text, patch.name);
        let parent = Some(commits.len() - 1);
        commits.push(Commit { branch: BRANCH, author: message.author, message: text, tree, parent });
    };
    let mut unrepaired = old.upstream.tree.clone();
    for patch in recipe.series() {
        unrepaired = patch.apply(&unrepaired)?;
        add(patch, PATCH_TRAILER, old.repaired(&unrepaired)?);
    }
    match (new, recipe.lockfile_patch()) {
        // Against another revision's lockfile, its patch is not worth a conflict: `pin` carries or renews it.
        (Some(new), _) => commits.push(Commit { parent: Some(0), ..new.commit(recipe.pin(), BASE)? }),
        (None, Some(patch)) => add(patch, LOCK_TRAILER, final_tree),
        (None, None) => {}
    }
    Ok(commits)
}

fn write_repository(
    recipe: &Recipe,
    commits: &[Commit],
    old: &Base,
    new: Option<&Base>,
    directory: &Path,
) -> Result<CheckedOut> {
    let Base { upstream, workspace, raises } = new.unwrap_or(old);
    let repository = Repository::init(directory, &["--object-format=sha1", &format!("--initial-branch={BRANCH}")])?;
    let directory = fs_err::canonicalize(directory)?;
    // The bytes in the work tree are the bytes that are built, whatever upstream's attributes say.
    fs_err::create_dir_all(directory.join(".git/info"))?;
    fs_err::write(directory.join(".git/info/attributes"), "* -text -ident -filter -working-tree-encoding\n")?;
    fs_err::write(directory.join(".git/info/exclude"), format!("/{}/\n", tree::join(workspace, "target")))?;
    fill(&repository, &directory, commits)?;

    let origin = &upstream.origin;
    let state = State {
        like: recipe.pin().revision.clone(),
        revision: origin.revision.clone(),
        tag: origin.tag.clone(),
        locations: origin.locations.iter().map(|location| redact::without_secrets(location)).collect(),
        tree: upstream.tree.digest(),
        base_commit: repository.commit_id(BASE)?.unwrap_or_default(),
        workspace: workspace.clone(),
        raises: raises.clone(),
    };
    fs_err::write(directory.join(STATE_FILE), toml::to_string(&state).expect("the state is plain data"))?;
    let stopped = match new {
        Some(new) => rebase(&repository, &directory, recipe.series(), &old.upstream.tree, &new.upstream.tree)?,
        None => None,
    };
    Ok(CheckedOut { workspace: directory.join(workspace), revision: state.revision, directory, stopped })
}

/// Stores the commits, and checks out the last of the patches.
fn fill(repository: &Repository, directory: &Path, commits: &[Commit]) -> Result<()> {
    let head = commits.iter().rfind(|commit| commit.branch == BRANCH).unwrap_or(&commits[0]);
    let store = || {
        let contents = commits.iter().flat_map(|commit| {
            let changed = head.tree.changed_paths(&commit.tree);
            changed.into_iter().filter_map(|path| commit.tree.get(path))
        });
        let ids =
            git_files::write_pack(&directory.join(".git"), head.tree.iter().map(|(_, entry)| entry).chain(contents))?;
        repository.import_on(commits, &ids).map(|()| ids)
    };
    let ids = thread::scope(|scope| {
        let storing = thread::Builder::new().spawn_scoped(scope, store)?;
        let written = head.tree.write_to(directory);
        let ids = storing.join().expect("storing does not panic");
        written.and(ids)
    })?;
    if head.branch != BRANCH {
        repository.run(&["branch", BRANCH, head.branch])?;
    }
    git_files::write_index(directory, &head.tree, &ids)
}

/// Starts an ordinary rebase. It also stops where git would guess and `pin --like` would not.
fn rebase(
    repository: &Repository,
    directory: &Path,
    series: &[Patch],
    old: &Tree,
    new: &Tree,
) -> Result<Option<String>> {
    let ids = repository.run(&["rev-list", "--reverse", &format!("{OLD_BASE}..{BRANCH}"), "--"])?;
    let ids = String::from_utf8_lossy(&ids);
    let mut todo = String::new();
    let mut carrier = patch::Carrier::between(old, new);
    for (patch, id) in series.iter().zip(ids.lines()) {
        let verb = match carrier.carry(patch)?.outcome {
            Outcome::Conflict => "edit",
            Outcome::AlreadyUpstream => "drop",
            _ => "pick",
        };
        todo += &format!("{verb} {id} # {}\n", patch.name.escape_debug());
    }
    todo += "noop\n";
    fs_err::write(directory.join(".git/gateway-todo"), todo)?;
    let mut git = repository.isolated();
    git.args([
        "-c",
        "merge.conflictStyle=diff3",
        "rebase",
        "--quiet",
        "--interactive",
        "--empty=drop",
        "--onto",
        BASE,
        OLD_BASE,
    ]);
    let output = process::output(git.env("GIT_SEQUENCE_EDITOR", "mv .git/gateway-todo"), b"")?;
    let said = [output.stdout, output.stderr].concat();
    if is_rebasing(directory) {
        return Ok(Some(process::tail(&said)));
    }
    if !output.status.success() {
        return Err(process::failure(Code::ToolFailed, "git rebase", &said));
    }
    Ok(None)
}
