//! A repository in a bucket. Nothing is locked: the server lets only one of two commits through.

use super::{Head, Place};
use crate::{
    Result,
    base::{error::fail, scratch::Scratch},
    outside::bucket::{Condition, Entry, Labels, Object},
    release::repository::{HEAD, client::MAX_SMALL_BYTES},
};
use std::{
    cell::Cell,
    path::Path,
    time::{Duration, SystemTime},
};

/// An object that is only there to be written in vain.
const PROBE: &str = ".conditions";

pub(super) struct Bucket {
    root: Object,
    work: Scratch,
    has_passed: Cell<bool>,
}

impl Bucket {
    pub(super) fn at(address: &str) -> Result<Self> {
        Ok(Self { root: Object::at(address)?, work: Scratch::temporary()?, has_passed: Cell::new(false) })
    }

    fn write_if(&self, condition: Condition, path: &str, bytes: &[u8]) -> Result<bool> {
        self.root.join(path).write_if(condition, bytes, labels(path))
    }
}

fn labels(path: &str) -> Labels {
    let content_type = match path.rsplit('.').next() {
        Some("json") => "application/json",
        Some("zst") => "application/zstd",
        _ => "application/octet-stream",
    };
    Labels { content_type, cache_control: if path == HEAD { "no-cache" } else { "max-age=31536000, immutable" } }
}

impl Place for Bucket {
    fn head(&self) -> Result<Option<Head>> {
        let found = self.root.join(HEAD).read(MAX_SMALL_BYTES)?;
        Ok(found.map(|(bytes, Entry { tag, written, .. })| Head { bytes, tag, written, is_a_copy: false }))
    }

    fn replace_head(&self, old: Option<&Head>, bytes: &[u8]) -> Result<bool> {
        self.write_if(old.map_or(Condition::Absent, |old| Condition::HasTag(&old.tag)), HEAD, bytes)
    }

    fn create(&self, path: &str, bytes: &[u8]) -> Result<bool> {
        self.write_if(Condition::Absent, path, bytes)
    }

    fn upload(&self, path: &str, file: &Path) -> Result<()> {
        self.root.join(path).upload(fs_err::File::open(file)?, labels(path))
    }

    fn list(&self, folder: &str) -> Result<Vec<(String, SystemTime)>> {
        Ok(self.root.join(folder).list()?.into_iter().map(|entry| (entry.name, entry.written)).collect())
    }

    fn remove(&self, paths: &[String]) -> Result<()> {
        self.root.remove_below(paths)
    }

    fn check_conditions(&self) -> Result<()> {
        if self.has_passed.get() {
            return Ok(());
        }
        let write = |condition| self.write_if(condition, PROBE, b"");
        let creates_twice = write(Condition::Absent)? && write(Condition::Absent)?;
        if creates_twice || write(Condition::HasTag("\"00000000000000000000000000000000\""))? {
            _ = self.remove(&[PROBE.into()]);
            fail!(
                ConditionsIgnored,
                "the server took a write whose condition did not hold, so two jobs could undo each other's changes"
            );
        }
        self.has_passed.set(true);
        Ok(())
    }

    fn patience(&self) -> Duration {
        Duration::from_secs(24 * 3600)
    }

    fn work_folder(&self) -> Result<&Path> {
        Ok(self.work.path())
    }
}
