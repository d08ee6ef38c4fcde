//! A commit of a git repository, with its submodules.

use super::{Fetched, location, remote::Remote, require_network, submodules};
use crate::{
    Code, Error, Result,
    base::{
        error::fail,
        names::{RelativePath, Revision},
    },
    outside::{git::Repository, process, redact},
    source::tree::{PackWriter, Tree, TreePath, git::Listing},
};
use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

const MAX_SUBMODULE_DEPTH: usize = 8;

pub(super) enum Address {
    Local(PathBuf),
    Remote(String),
}

impl Address {
    pub(super) fn of(location: &str, base: &Path) -> Self {
        location::local_path(location)
            .map_or_else(|| Self::Remote(location.into()), |path| Self::Local(base.join(path)))
    }
}

pub(super) struct Reader<'a> {
    pub(super) offline: bool,
    pub(super) scratch: &'a Path,
    pub(super) skipped: &'a BTreeSet<RelativePath>,
}

/// A commit, and a repository that has it.
pub(super) struct Found<'a> {
    pub(super) address: &'a Address,
    pub(super) repository: Repository,
    pub(super) commit: String,
}

impl Reader<'_> {
    pub(super) fn fetch(&self, address: &Address, wanted: &Revision, pack: &mut PackWriter) -> Result<Fetched> {
        let found = self.find(address, wanted)?;
        let tree = self.read(&found, "", 0, pack)?;
        Ok(Fetched {
            commit_pack: Some(commit_pack(&found.repository, &found.commit)?),
            ..Fetched::new(found.commit.parse()?, tree)
        })
    }

    fn find<'a>(&self, address: &'a Address, wanted: &Revision) -> Result<Found<'a>> {
        let (repository, commit) = match address {
            Address::Local(path) => {
                let repository = Repository::at(path)?.offline_if(self.offline);
                let commit = repository.commit_id(wanted)?;
                (repository, commit)
            }
            Address::Remote(url) => {
                require_network(self.offline)?;
                self.fetch_remote(url, wanted)?
            }
        };
        let Some(commit) = commit else {
            let error = Error::new(Code::RevisionUnknown, format!("it has no commit, tag or branch {wanted}"));
            return Err(error.with_hint(
                "Check the spelling. `git ls-remote --tags` lists tags, which often have a prefix such as v.",
            ));
        };
        if let Address::Local(_) = address {
            self.complete_partial_clone(&repository, &commit)?;
        }
        Ok(Found { address, repository, commit })
    }

    /// The tree of a commit that lies at `prefix`, which is empty or ends with a slash.
    fn read(&self, found: &Found, prefix: &str, depth: usize, pack: &mut PackWriter) -> Result<Tree> {
        let Listing { blobs, submodules: links, .. } = found.repository.list_with_submodules(&found.commit)?;
        let mut tree = found.repository.read(&blobs.iter().collect::<Vec<_>>(), |blob, size, content| {
            pack.add(&blob.path, blob.kind, size, content)
        })?;
        if links.is_empty() {
            return Ok(tree);
        }
        let declared = submodules::declared(found)?;
        for (path, commit) in links {
            let whole_path = format!("{prefix}{path}");
            let is_skipped = self.skipped.iter().any(|skipped| Path::new(&whole_path).starts_with(skipped));
            let Some(submodule) = declared.iter().find(|known| known.path == path.bytes()).filter(|_| !is_skipped)
            else {
                continue;
            };
            if depth == MAX_SUBMODULE_DEPTH {
                return Err(Error::over_limit(
                    format!("the submodule {whole_path}"),
                    MAX_SUBMODULE_DEPTH as u64,
                    "levels",
                ));
            }
            let addresses = submodule.addresses(found)?;
            let inner = self.find_submodule(&addresses, &commit.parse()?, &whole_path)?;
            for (below, entry) in self.read(&inner, &format!("{whole_path}/"), depth + 1, pack)?.iter() {
                tree.insert(TreePath::new([path.bytes(), b"/", below.bytes()].concat())?, entry.clone());
            }
        }
        Ok(tree)
    }

    fn find_submodule<'a>(&self, addresses: &'a [Address], commit: &Revision, path: &str) -> Result<Found<'a>> {
        let mut failure = Error::new(Code::Submodule, "a remote source can't name a repository on this machine");
        for address in addresses {
            match self.find(address, commit) {
                Ok(found) => return Ok(found),
                Err(error) => failure = error,
            }
        }
        let code = if failure.code() == Code::Offline { Code::Offline } else { Code::Submodule };
        let hint = format!(
            "Make its repository reachable. If the build does not need it, pin with `--skip-submodule {path}`."
        );
        Err(failure.with_code(code).within(format!("the submodule {path}")).with_hint(hint))
    }

    /// git would fetch what a partial clone lacks one file at a time, and also when we are offline.
    fn complete_partial_clone(&self, repository: &Repository, commit: &str) -> Result<()> {
        let configured =
            process::output(repository.command().args(["config", "--get-regexp", r"^remote\..*\.promisor$"]), b"")?
                .stdout;
        let configured = String::from_utf8_lossy(&configured);
        let Some((remote, _)) = configured.strip_prefix("remote.").and_then(|rest| rest.split_once(".promisor "))
        else {
            return Ok(());
        };
        loop {
            let listed = repository.ask(&["rev-list", "--objects", "--no-walk", "--missing=print", commit, "--"])?;
            let missing: Vec<&[u8]> =
                listed.split_inclusive(|byte| *byte == b'\n').filter_map(|line| line.strip_prefix(b"?")).collect();
            let Some(first) = missing.first() else { return Ok(()) };
            if self.offline {
                fail!(Offline, "it is a partial clone that lacks files of {commit}, and --offline was given");
            }
            let mut git = repository.command();
            git.args([
                "-c",
                "fetch.negotiationAlgorithm=noop",
                "fetch",
                "--quiet",
                "--no-tags",
                "--no-write-fetch-head",
            ]);
            git.args(["--no-recurse-submodules", "--no-auto-gc", "--filter=blob:none", "--stdin", "--", remote]);
            process::stdout_of(&mut git, &missing.concat(), "git fetch")
                .map_err(|error| error.with_code(Code::Network))?;
            // The next round finds the files of directories that have just arrived. This ends a server that sends nothing.
            repository.ask(&["cat-file", "-e", &String::from_utf8_lossy(first.trim_ascii())])?;
        }
    }

    fn fetch_remote(&self, url: &str, wanted: &Revision) -> Result<(Repository, Option<String>)> {
        let remote = Remote::at(url)?;
        let init = |format: &str| {
            let folder = tempfile::tempdir_in(self.scratch)?.keep();
            Repository::init(&folder, &["--bare", &format!("--object-format={format}")])
        };
        let mut repository = init("sha1")?;
        let mut shallow = remote.run(&repository, &["fetch", "--depth=1"], &[wanted])?;
        // A repository holds only one kind of id, and the server's shows in its list of names.
        if !shallow.status.success()
            && remote.run(&repository, &["ls-remote"], &[])?.stdout.iter().position(|byte| *byte == b'\t') == Some(64)
        {
            repository = init("sha256")?;
            shallow = remote.run(&repository, &["fetch", "--depth=1"], &[wanted])?;
        }
        if shallow.status.success() {
            let commit = repository.commit_id("FETCH_HEAD")?;
            return Ok((repository, commit));
        }
        let could_be_commit = wanted.bytes().all(|byte| byte.is_ascii_hexdigit());
        if !could_be_commit && String::from_utf8_lossy(&shallow.stderr).contains("couldn't find remote ref") {
            return Ok((repository, None));
        }
        // An abbreviated commit, and a server without shallow fetches, both need the whole history.
        let whole = remote.run(&repository, &["fetch"], &["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"])?;
        if !whole.status.success() {
            return Err(process::failure(
                Code::Network,
                &format!("git fetch from {}", redact::urls_in(url)),
                &whole.stderr,
            ));
        }
        let commit = repository.commit_id(wanted)?;
        Ok((repository, commit))
    }
}

/// The commit and its directories as a git pack, without any file's content.
fn commit_pack(repository: &Repository, commit: &str) -> Result<Vec<u8>> {
    let listed = repository.ask(&[
        "rev-list",
        "--objects",
        "--no-object-names",
        "--filter=blob:none",
        "--no-walk",
        commit,
        "--",
    ])?;
    let mut git = repository.command();
    process::stdout_of(git.args(["pack-objects", "--quiet", "--stdout", "--window=0"]), &listed, "git pack-objects")
}
