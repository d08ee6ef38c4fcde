//! A patched tree as a git repository: upstream, then one commit for each patch.
//!
//! Every commit carries the lock repair, so cargo works at any of them and no patch shows it.

use super::{
    Site,
    git::{Commit, Repository},
    lock::{self, Lock, LockFile},
    patch::{Outcome, Patch},
    patched_tree,
    pinning::{
        self, Upstream,
        checkout_state::{LOCK_TRAILER, PATCH_TRAILER, STATE_FILE, State, is_rebasing},
        workspace::Workspace,
    },
    project::PinFile,
    tree::Tree,
};
use crate::{
    Code, Result,
    admin::remove_tree,
    error::{fail, if_found},
    names::Revision,
    process,
};
use std::path::{Path, PathBuf};

const BASE: &str = "upstream";
const BRANCH: &str = "patches";
const OLD_BASE: &str = "old-upstream";
pub(crate) struct CheckedOut {
    pub(crate) directory: PathBuf,
    pub(crate) revision: Revision,
    pub(crate) workspace: PathBuf,
    /// What git said, if the rebase is waiting for the user.
    pub(crate) stopped: Option<String>,
}

/// With `onto`, the pin's patches are rebased onto that revision, from those sources.
pub(crate) fn checkout(
    site: &Site,
    found: &PinFile,
    onto: Option<(&Revision, &[String])>,
    directory: &Path,
) -> Result<CheckedOut> {
    let existing = if_found(fs_err::read_dir(directory))?.map(Iterator::count);
    if existing.is_some_and(|entries| entries > 0) {
        fail!(AlreadyExists, "{} is not empty", directory.display());
    }
    let patches = site.project.pinned_patches(found)?;
    let old = Upstream::of(site, &found.pin)?;
    let final_tree = patched_tree(&found.pin, &old.tree, &patches)?;
    let new = onto
        .map(|(revision, sources)| pinning::new_upstream(site, &found.pin, &old.tree, sources, revision))
        .transpose()?;
    write_repository(site, found, &patches, &old, new.as_ref(), &final_tree, directory).inspect_err(|_| {
        _ = remove_tree(directory);
        _ = existing.map(|_| fs_err::create_dir(directory));
    })
}

fn write_repository(
    site: &Site,
    found: &PinFile,
    patches: &[Patch],
    old: &Upstream,
    new: Option<&Upstream>,
    final_tree: &Tree,
    directory: &Path,
) -> Result<CheckedOut> {
    let pin = &found.pin;
    let (series, lock_patch) = patches.split_at(pin.patches.len());
    let lock = LockFile::of(pin.build.workspace())?;
    let (mut unrepaired, mut trees) = (old.tree.clone(), vec![lock.repaired(&old.tree, &pin.lock.raises)?]);
    for patch in series {
        unrepaired = patch.apply(&unrepaired)?;
        trees.push(lock.repaired(&unrepaired, &pin.lock.raises)?);
    }
    // Against another revision's lock, a lock patch is not worth a conflict: `pin` carries or renews it.
    trees.extend((new.is_none() && !lock_patch.is_empty()).then(|| final_tree.clone()));

    let old_base = if new.is_some() { OLD_BASE } else { BASE };
    let nothing = Tree::default();
    let title =
        |upstream: &Upstream| format!("Upstream {} {}", pin.name, upstream.tag.as_ref().unwrap_or(&upstream.revision));
    let mut commits = vec![Commit {
        branch: old_base,
        after: None,
        author: None,
        message: title(old),
        parent_tree: &nothing,
        tree: &trees[0],
    }];
    for (index, (pair, patch)) in trees.windows(2).zip(patches).enumerate() {
        let (message, trailer) = (patch.message(), if index < series.len() { PATCH_TRAILER } else { LOCK_TRAILER });
        let text = format!("{}\n\n{trailer}{}\n", message.text, patch.name);
        commits.push(Commit {
            branch: BRANCH,
            after: (index == 0).then_some(old_base),
            author: message.author,
            message: text,
            parent_tree: &pair[0],
            tree: &pair[1],
        });
    }
    let (mut workspace, mut raises, new_base) =
        (pin.build.workspace().to_owned(), pin.lock.raises.clone(), std::cell::OnceCell::new());
    if let Some(new) = new {
        let found = Workspace::find(site, &new.tree, None, &pin.build, &[])?;
        let lock = LockFile::of(&found.folder)?;
        (workspace, raises) =
            (found.folder.clone(), lock::needed_raises(&Lock::parse(&lock.read(&new.tree)?)?, &found.members));
        let repaired = lock.repaired(&new.tree, &raises)?;
        commits.push(Commit {
            branch: BASE,
            after: Some(OLD_BASE),
            author: None,
            message: title(new),
            parent_tree: &trees[0],
            tree: new_base.get_or_init(|| repaired),
        });
    }

    crate::admin::umask::as_caller(|| fs_err::create_dir_all(directory))?;
    let repository = Repository::init(directory, &[&format!("--initial-branch={BRANCH}")])?;
    let directory = fs_err::canonicalize(directory)?;
    // The bytes in the work tree are the bytes that are built, whatever upstream's attributes say.
    fs_err::create_dir_all(directory.join(".git/info"))?;
    fs_err::write(directory.join(".git/info/attributes"), "* -text -ident -filter -working-tree-encoding\n")?;
    fs_err::write(directory.join(".git/info/exclude"), format!("/{}/\n", super::tree::join(&workspace, "target")))?;
    repository.import(&commits)?;
    repository.run(&["reset", "--quiet", "--hard", if trees.len() > 1 { BRANCH } else { old_base }, "--"])?;

    let upstream = new.unwrap_or(old);
    let state = State {
        like: pin.revision.clone(),
        revision: upstream.revision.clone(),
        tag: upstream.tag.clone(),
        locations: upstream.locations.iter().map(|location| crate::redact::without_secrets(location)).collect(),
        tree: upstream.tree.digest(),
        base_commit: repository.commit_id(BASE)?.unwrap_or_default(),
        workspace,
        raises,
    };
    fs_err::write(directory.join(STATE_FILE), toml::to_string(&state).expect("the state is plain data"))?;
    let stopped = new.map(|new| rebase(&repository, &directory, series, &old.tree, &new.tree)).transpose()?.flatten();
    Ok(CheckedOut { workspace: directory.join(&state.workspace), revision: state.revision, directory, stopped })
}

/// Starts an ordinary rebase. It also stops where git would guess and `pin --like` would not.
fn rebase(
    repository: &Repository,
    directory: &Path,
    series: &[Patch],
    old: &Tree,
    new: &Tree,
) -> Result<Option<String>> {
    let (steps, _) = pinning::carry_series(series, &vec![true; series.len()], old, new)?;
    let ids =
        String::from_utf8_lossy(&repository.run(&["rev-list", "--reverse", &format!("{OLD_BASE}..{BRANCH}"), "--"])?)
            .into_owned();
    let line = |((patch, carried), id): (&(&Patch, super::patch::Carried), &str)| {
        let verb = match carried.outcome {
            Outcome::Conflict => "edit",
            Outcome::AlreadyUpstream => "drop",
            _ => "pick",
        };
        format!("{verb} {id} # {}\n", patch.name.escape_debug())
    };
    let todo: String = steps.iter().zip(ids.lines()).map(line).chain(["noop\n".to_owned()]).collect();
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
    match is_rebasing(directory) {
        true => Ok(Some(process::tail(&said))),
        false if output.status.success() => Ok(None),
        false => Err(process::failure(Code::ToolFailed, "git rebase", &said)),
    }
}
