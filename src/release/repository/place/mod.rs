//! Where a repository's files are kept, for a command that changes them.

mod bucket;
mod folder;

use crate::{
    Result,
    base::{error::fail, progress::Progress},
    outside::{self, download, redact},
};
use std::{
    path::Path,
    time::{Duration, SystemTime},
};

/// `timestamp.json`, the one file that ever changes.
#[derive(PartialEq)]
pub(super) struct Head {
    pub(super) bytes: Vec<u8>,
    /// What the place calls this content.
    pub(super) tag: String,
    pub(super) written: SystemTime,
    /// Whether the place can tell that something else has put it there.
    pub(super) is_a_copy: bool,
}

/// Paths start at the repository's root. Every write is whole or does not happen.
pub(super) trait Place {
    /// `None` if there is no repository.
    fn head(&self) -> Result<Option<Head>>;

    /// The commit. False if the head is no longer `old`.
    fn replace_head(&self, old: Option<&Head>, bytes: &[u8]) -> Result<bool>;

    /// False if that name is taken.
    fn create(&self, path: &str, bytes: &[u8]) -> Result<bool>;

    /// For a path that holds its content's digest.
    fn upload(&self, path: &str, file: &Path) -> Result<()>;

    /// The names in a folder, and when each was written.
    fn list(&self, folder: &str) -> Result<Vec<(String, SystemTime)>>;

    fn remove(&self, paths: &[String]) -> Result<()>;

    /// Fails unless `create` and `replace_head` would refuse when they must.
    fn check_conditions(&self) -> Result<()>;

    /// For how long another command may keep files here that it has not committed yet.
    fn patience(&self) -> Duration;

    /// A local folder that goes with this command.
    fn work_folder(&self) -> Result<&Path>;
}

/// `address` is [resolved](super::address::resolve).
pub(super) fn open(address: &str, may_be_new: bool, offline: bool, progress: &dyn Progress) -> Result<Box<dyn Place>> {
    if download::is_url(address) {
        fail!(Usage, "{} can only be read; name the folder or the s3:// address behind it", redact::urls_in(address));
    }
    if !outside::bucket::is_address(address) {
        return Ok(Box::new(folder::Folder::lock(address.as_ref(), may_be_new, progress)?));
    }
    if offline {
        fail!(Offline, "{address} can't be reached with --offline");
    }
    Ok(Box::new(bucket::Bucket::at(address)?))
}
