//! Running git in one repository.

use super::process;
use crate::{Code, Result};
use std::{
    path::{Path, PathBuf},
    process::Command,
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
/// Who commits are by.
pub(crate) const COMMITTER_NAME: &str = "gateway-install";
pub(crate) const COMMITTER_EMAIL: &str = "gateway-install@localhost";

pub(crate) struct Repository {
    path: PathBuf,
    is_offline: bool,
}

impl Repository {
    pub(crate) fn at(path: &Path) -> Result<Self> {
        Ok(Self { path: fs_err::canonicalize(path)?, is_offline: false })
    }

    /// Keeps a partial clone from fetching what it lacks.
    pub(crate) fn offline_if(self, is_offline: bool) -> Self {
        Self { is_offline, ..self }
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
        git.current_dir(&self.path)
            .env("GIT_NO_REPLACE_OBJECTS", "1")
            .env("LC_ALL", "C")
            .env_remove(crate::base::variables::TOKEN_VARIABLE);
        git.env("GIT_CEILING_DIRECTORIES", self.path.parent().unwrap_or(&self.path));
        // The setting guards against a bare repository that is met by accident. This one was named.
        git.args(["-c", "safe.bareRepository=all"]);
        // Large files are streamed, and packs are mapped a little at a time.
        git.args([
            "-c",
            "core.bigFileThreshold=8m",
            "-c",
            "core.packedGitWindowSize=16m",
            "-c",
            "core.packedGitLimit=64m",
        ]);
        if self.is_offline {
            git.env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "");
        }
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
            ("GIT_COMMITTER_NAME", COMMITTER_NAME),
            ("GIT_COMMITTER_EMAIL", COMMITTER_EMAIL),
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
        process::stdout_of(self.command().args(args), b"", &format!("git {} in {}", args[0], self.path.display()))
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
                &format!("git rev-parse in {}", self.path.display()),
                &output.stderr,
            )),
        }
    }
}
