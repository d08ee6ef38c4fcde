//! Moving trees into and out of git repositories, byte for byte: no filters and no attributes.

use super::tree::{Entry, Kind, Tree, TreePath};
use crate::{Code, Error, Result, process};
use std::{
    io::{BufRead, BufReader, BufWriter, Read, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
};

/// These would point git at another repository, as they do inside a hook.
const REPOSITORY_VARIABLES: [&str; 7] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_COMMON_DIR",
    "GIT_NAMESPACE",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
];
const IDENTITY: (&str, &str) = ("gateway-install", "gateway-install@localhost");

pub(crate) struct Repository(PathBuf);

/// One entry of a commit's tree.
pub(crate) struct Blob {
    pub(crate) path: TreePath,
    pub(crate) kind: Kind,
    id: String,
}

pub(crate) struct Commit<'a> {
    pub(crate) branch: &'a str,
    /// The branch to start from, where this commit starts a new one.
    pub(crate) after: Option<&'a str>,
    pub(crate) author: Option<String>,
    pub(crate) message: String,
    pub(crate) parent_tree: &'a Tree,
    pub(crate) tree: &'a Tree,
}

impl Repository {
    pub(crate) fn at(path: &Path) -> Result<Self> {
        Ok(Self(fs_err::canonicalize(path)?))
    }

    pub(crate) fn init(path: &Path, options: &[&str]) -> Result<Self> {
        fs_err::create_dir_all(path)?;
        let repository = Self::at(path)?;
        repository.run(&[&["init", "--quiet", "--template="], options].concat())?;
        Ok(repository)
    }

    /// With the user's configuration, for their credentials, mirrors and trusted directories.
    pub(crate) fn command(&self) -> Command {
        let mut git = Command::new("git");
        git.current_dir(&self.0)
            .env("GIT_NO_REPLACE_OBJECTS", "1")
            .env("LC_ALL", "C")
            .env_remove(crate::generation::TOKEN_VARIABLE);
        git.env("GIT_CEILING_DIRECTORIES", self.0.parent().unwrap_or(&self.0));
        for name in REPOSITORY_VARIABLES {
            git.env_remove(name);
        }
        git
    }

    /// With none of it, for output that must not depend on the user.
    pub(crate) fn isolated(&self) -> Command {
        let mut git = self.command();
        git.envs([
            ("GIT_CONFIG_GLOBAL", "/dev/null"),
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_CONFIG_COUNT", "0"),
            ("GIT_ATTR_NOSYSTEM", "1"),
        ]);
        git.envs([
            ("GIT_COMMITTER_NAME", IDENTITY.0),
            ("GIT_COMMITTER_EMAIL", IDENTITY.1),
            ("XDG_CONFIG_HOME", "/dev/null"),
        ]);
        git.env_remove("GIT_DIFF_OPTS").env_remove("GIT_EXTERNAL_DIFF").env_remove("GIT_CONFIG_PARAMETERS");
        git
    }

    pub(crate) fn run(&self, args: &[&str]) -> Result<Vec<u8>> {
        process::stdout_of(self.isolated().args(args), b"", &format!("git {}", args[0]))
    }

    /// Like `run`, in a repository of the user's.
    pub(crate) fn ask(&self, args: &[&str]) -> Result<Vec<u8>> {
        process::stdout_of(self.command().args(args), b"", &format!("git {} in {}", args[0], self.0.display()))
    }

    /// The commit that a name stands for, if it stands for one.
    pub(crate) fn commit_id(&self, name: &str) -> Result<Option<String>> {
        let mut git = self.command();
        let output =
            process::output(git.args(["rev-parse", "--verify", "--quiet", &format!("{name}^{{commit}}")]), b"")?;
        match output.status.code() {
            Some(0) => Ok(Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())),
            Some(1) => Ok(None),
            _ => Err(process::failure(
                Code::ToolFailed,
                &format!("git rev-parse in {}", self.0.display()),
                &output.stderr,
            )),
        }
    }

    pub(crate) fn list(&self, commit: &str) -> Result<Vec<Blob>> {
        let listing = self.ask(&["ls-tree", "-r", "-z", "--full-tree", commit])?;
        let blob = |row: &[u8]| {
            let (about, path) = row.split_at(memchr::memchr(b'\t', row).ok_or_else(garbled)?);
            let about = String::from_utf8_lossy(about);
            let [mode, _, id] = about.split(' ').collect::<Vec<_>>()[..] else { return Err(garbled()) };
            let path = TreePath::new(&path[1..])?;
            Ok(Blob { kind: Kind::from_git_mode(mode.as_bytes(), &path)?, path, id: id.to_owned() })
        };
        listing.split(|&byte| byte == 0).filter(|row| !row.is_empty()).map(blob).collect()
    }

    /// Calls `store` with the size and the content of each blob, and makes a tree of what it returns.
    pub(crate) fn read(
        &self,
        blobs: &[&Blob],
        mut store: impl FnMut(&Blob, u64, &mut dyn Read) -> Result<Entry>,
    ) -> Result<Tree> {
        let mut git = self.command();
        git.args(["cat-file", "--batch", "--buffer"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut child = process::spawn(&mut git)?;
        let (stdin, stdout) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        let tree = thread::scope(|scope| {
            scope.spawn(|| {
                let mut stdin = BufWriter::new(stdin);
                blobs.iter().try_for_each(|blob| writeln!(stdin, "{}", blob.id))
            });
            let mut stdout = BufReader::with_capacity(256 << 10, stdout);
            let next = |blob: &&Blob| {
                let mut header = String::new();
                stdout.read_line(&mut header)?;
                let size = header.trim_end().rsplit(' ').next().and_then(|size| size.parse().ok());
                let size = size
                    .ok_or_else(|| Error::new(Code::ToolFailed, format!("git lacks the content of {}", blob.path)))?;
                let entry = store(blob, size, &mut (&mut stdout).take(size))?;
                stdout.read_exact(&mut [0])?;
                Ok((blob.path.clone(), entry))
            };
            blobs.iter().map(next).collect::<Result<_>>().map(Tree)
        });
        child.wait()?;
        tree
    }

    /// The tree of `commit`, given that of the commit which `known_blobs` lists.
    pub(crate) fn advance(&self, known: &Tree, known_blobs: &[Blob], blobs: &[Blob]) -> Result<Tree> {
        let ids: std::collections::HashMap<&TreePath, &str> =
            known_blobs.iter().map(|blob| (&blob.path, &*blob.id)).collect();
        let (same, changed): (Vec<&Blob>, Vec<&Blob>) =
            blobs.iter().partition(|blob| ids.get(&blob.path) == Some(&&*blob.id));
        let mut tree = self.read(&changed, |blob, _, content| {
            Ok(Entry::new(blob.kind, crate::text::read_limited(content, super::tree::MAX_FILE_BYTES, &blob.path)?))
        })?;
        tree.0.extend(
            same.into_iter()
                .filter_map(|blob| Some((blob.path.clone(), known.get(blob.path.bytes())?.with_kind(blob.kind)))),
        );
        Ok(tree)
    }

    pub(crate) fn import(&self, commits: &[Commit]) -> Result<()> {
        let mut git = self.isolated();
        git.args(["-c", "core.compression=1", "fast-import", "--quiet", "--done", "--date-format=now", "--depth=0"]);
        let mut child = process::spawn(git.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()))?;
        let mut stream = BufWriter::new(child.stdin.take().expect("it is piped"));
        let written = commits
            .iter()
            .try_for_each(|commit| write_commit(&mut stream, commit))
            .and_then(|()| Ok(stream.write_all(b"done\n")?));
        drop(stream);
        let output = child.wait_with_output()?;
        if !output.status.success() {
            return Err(process::failure(Code::ToolFailed, "git fast-import", &output.stderr));
        }
        written
    }
}

fn write_commit(stream: &mut impl Write, commit: &Commit) -> Result<()> {
    let Commit { branch, after, author, message, parent_tree, tree } = commit;
    writeln!(stream, "commit refs/heads/{branch}")?;
    if let Some(author) = author {
        writeln!(stream, "author {author} now")?;
    }
    writeln!(stream, "committer {} <{}> now\ndata {}\n{message}", IDENTITY.0, IDENTITY.1, message.len())?;
    if let Some(after) = after {
        writeln!(stream, "from refs/heads/{after}")?;
    }
    let mut changed = parent_tree.changed_paths(tree);
    // Removals go first, so that a file can take a directory's place.
    changed.sort_by_key(|path| tree.0.contains_key(*path));
    for path in changed {
        let quoted: String = path.bytes().iter().map(|byte| format!("\\{byte:03o}")).collect();
        match tree.0.get(path) {
            None => writeln!(stream, "D \"{quoted}\"")?,
            Some(entry) => {
                let bytes = entry.read()?;
                writeln!(stream, "M {} inline \"{quoted}\"\ndata {}", entry.kind.git_mode(), bytes.len())?;
                stream.write_all(&bytes)?;
                writeln!(stream)?;
            }
        }
    }
    Ok(())
}

fn garbled() -> Error {
    Error::new(Code::ToolFailed, "git ls-tree printed a line that can't be read")
}
