//! Moving trees into and out of git repositories, byte for byte: no filters and no attributes.

use super::{Entry, Kind, Tree, TreePath, git_files::BlobIds};
use crate::{
    Code, Error, Result,
    base::error::fail,
    outside::{
        git::{COMMITTER_EMAIL, COMMITTER_NAME, Repository},
        process,
    },
};
use std::{
    collections::BTreeSet,
    ffi::OsStr,
    io::{BufRead, BufReader, BufWriter, Read, Write},
    os::unix::ffi::OsStrExt,
    process::{ChildStdin, Stdio},
    thread,
};

/// One entry of a commit's tree.
pub(crate) struct Blob {
    pub(crate) path: TreePath,
    pub(crate) kind: Kind,
    pub(crate) id: String,
}

#[derive(Default)]
pub(crate) struct Listing {
    pub(crate) blobs: Vec<Blob>,
    /// Each with its commit.
    pub(crate) submodules: Vec<(TreePath, String)>,
    /// Git lists them only when it is asked to.
    directories: Vec<TreePath>,
}

impl Listing {
    fn parse(rows: &[u8]) -> Result<Self> {
        let mut listing = Self::default();
        for row in rows.split(|&byte| byte == 0).filter(|row| !row.is_empty()) {
            let (about, path) = row.split_at(memchr::memchr(b'\t', row).ok_or_else(garbled)?);
            let about = String::from_utf8_lossy(about);
            let [mode, object, id] = about.split(' ').collect::<Vec<_>>()[..] else { return Err(garbled()) };
            let path = TreePath::new(&path[1..])?;
            match object {
                "commit" => listing.submodules.push((path, id.to_owned())),
                "tree" => listing.directories.push(path),
                _ => listing.blobs.push(Blob {
                    kind: Kind::from_git_mode(mode.as_bytes(), &path)?,
                    path,
                    id: id.to_owned(),
                }),
            }
        }
        Ok(listing)
    }
}

pub(crate) struct Commit {
    pub(crate) branch: &'static str,
    /// The index of an earlier commit of the same import.
    pub(crate) parent: Option<usize>,
    pub(crate) author: Option<String>,
    pub(crate) message: String,
    pub(crate) tree: Tree,
}

impl Commit {
    /// A line of two commits on the branch `main`.
    pub(crate) fn pair(before: Tree, after: Tree, message: &str) -> [Self; 2] {
        let commit = |parent, tree| Self { branch: "main", parent, author: None, message: message.into(), tree };
        [commit(None, before), commit(Some(0), after)]
    }
}

impl Repository {
    /// Refuses a commit with a submodule.
    pub(crate) fn list(&self, commit: &str) -> Result<Vec<Blob>> {
        let Listing { blobs, submodules, .. } = self.list_with_submodules(commit)?;
        match submodules.first() {
            Some((path, _)) => fail!(Submodule, "{path} is a submodule, whose files are not part of this commit"),
            None => Ok(blobs),
        }
    }

    pub(crate) fn list_with_submodules(&self, commit: &str) -> Result<Listing> {
        Listing::parse(&self.ask(&["ls-tree", "-r", "-z", "--full-tree", commit])?)
    }

    /// The files at `paths`, and those in the place of a directory above one.
    /// `None` if a submodule is in the way, or one of the paths is a directory.
    pub(crate) fn list_only(&self, commit: &str, paths: &BTreeSet<TreePath>) -> Result<Option<Vec<Blob>>> {
        const PATHS_IN_ONE_COMMAND: usize = 200;
        let mut blobs = Vec::new();
        for some in paths.iter().collect::<Vec<_>>().chunks(PATHS_IN_ONE_COMMAND) {
            let names: BTreeSet<&[u8]> = some.iter().flat_map(|path| path.parents().chain([path.bytes()])).collect();
            let mut git = self.command();
            git.args(["--literal-pathspecs", "ls-tree", "-t", "-z", "--full-tree", commit, "--"])
                .args(names.into_iter().map(OsStr::from_bytes));
            let listing = Listing::parse(&process::stdout_of(&mut git, b"", "git ls-tree")?)?;
            if !listing.submodules.is_empty() || listing.directories.iter().any(|directory| paths.contains(directory)) {
                return Ok(None);
            }
            blobs.extend(listing.blobs);
        }
        Ok(Some(blobs))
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
            thread::Builder::new().spawn_scoped(scope, || {
                let mut stdin = BufWriter::new(stdin);
                blobs.iter().try_for_each(|blob| writeln!(stdin, "{}", blob.id))
            })?;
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
            blobs.iter().map(next).collect::<Result<Tree>>()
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
            Ok(Entry::new(blob.kind, crate::base::input::read_limited(content, super::MAX_FILE_BYTES, &blob.path)?))
        })?;
        for blob in same {
            tree.set(blob.path.clone(), known.get(&blob.path).map(|entry| entry.with_kind(blob.kind)));
        }
        Ok(tree)
    }

    pub(crate) fn import(&self, commits: &[Commit]) -> Result<()> {
        self.import_on(commits, &BlobIds::new())
    }

    /// `stored` names the contents that the repository has already.
    pub(crate) fn import_on(&self, commits: &[Commit], stored: &BlobIds) -> Result<()> {
        self.fast_import(|stream| (0..commits.len()).try_for_each(|index| write_commit(stream, commits, index, stored)))
    }

    /// Stores contents that belong to no new commit.
    pub(crate) fn import_contents<'a>(&self, entries: impl Iterator<Item = &'a Entry>) -> Result<()> {
        self.fast_import(|stream| {
            for entry in entries {
                writeln!(stream, "blob")?;
                write_data(stream, entry)?;
            }
            Ok(())
        })
    }

    fn fast_import(&self, write: impl FnOnce(&mut BufWriter<ChildStdin>) -> Result<()>) -> Result<()> {
        let mut git = self.isolated();
        git.args(["-c", "core.compression=1", "fast-import", "--quiet", "--done", "--date-format=now", "--depth=0"]);
        let mut child = process::spawn(git.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()))?;
        let mut stream = BufWriter::new(child.stdin.take().expect("it is piped"));
        let written = write(&mut stream).and_then(|()| Ok(stream.write_all(b"done\n")?));
        drop(stream);
        let output = child.wait_with_output()?;
        if !output.status.success() {
            return Err(process::failure(Code::ToolFailed, "git fast-import", &output.stderr));
        }
        written
    }
}

fn write_commit(stream: &mut impl Write, commits: &[Commit], index: usize, stored: &BlobIds) -> Result<()> {
    let Commit { branch, parent, author, message, tree } = &commits[index];
    // Marks start at 1.
    writeln!(stream, "commit refs/heads/{branch}\nmark :{}", index + 1)?;
    if let Some(author) = author {
        writeln!(stream, "author {author} now")?;
    }
    writeln!(stream, "committer {} <{}> now\ndata {}\n{message}", COMMITTER_NAME, COMMITTER_EMAIL, message.len())?;
    let mut parent_tree = &Tree::default();
    if let Some(parent) = *parent {
        writeln!(stream, "from :{}", parent + 1)?;
        parent_tree = &commits[parent].tree;
    }
    let mut changed = parent_tree.changed_paths(tree);
    // Removals go first, so that a file can take a directory's place.
    changed.sort_by_key(|path| tree.contains(path));
    for path in changed {
        let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"\\".contains(byte);
        let quoted: String = match str::from_utf8(path.bytes()) {
            Ok(plain) if path.bytes().iter().all(is_plain) => plain.into(),
            _ => path.bytes().iter().map(|byte| format!("\\{byte:03o}")).collect(),
        };
        match tree.get(path) {
            None => writeln!(stream, "D \"{quoted}\"")?,
            Some(entry) if stored.contains_key(&entry.digest) => {
                writeln!(stream, "M {} {} \"{quoted}\"", entry.kind.git_mode(), hex::encode(stored[&entry.digest]))?;
            }
            Some(entry) => {
                writeln!(stream, "M {} inline \"{quoted}\"", entry.kind.git_mode())?;
                write_data(stream, entry)?;
            }
        }
    }
    Ok(())
}

fn write_data(stream: &mut impl Write, entry: &Entry) -> std::io::Result<()> {
    writeln!(stream, "data {}", entry.size)?;
    entry.copy_to(stream)?;
    writeln!(stream)
}

fn garbled() -> Error {
    Error::new(Code::ToolFailed, "git ls-tree printed a line that can't be read")
}
