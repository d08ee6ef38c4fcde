//! Adds deltas to a release, from the releases that a channel's hosts have.

use super::{
    folder::Folder,
    index::{Bundle, Index},
};
use crate::{
    Expect, Result,
    base::{
        digest::{self},
        names::Name,
        progress::Progress,
    },
    release::{
        delta,
        pack::Effort,
        unpack::{Destination, Unpacked, unpack},
    },
    verifier::manifest::FileRecord,
};
use std::{
    io::{Read, Write},
    path::Path,
};
use tempfile::TempDir;

pub(super) struct Maker<'a> {
    pub(super) folder: &'a mut Folder,
    pub(super) effort: Effort,
    pub(super) progress: &'a dyn Progress,
}

impl Maker<'_> {
    /// From each of the channel's last `count` sound releases, platform by platform.
    pub(super) fn add(&mut self, index: &mut Index, number: u64, channel: &Name, count: usize) -> Result<()> {
        let mut release = index.release(number)?.clone();
        let offered = index.offers(channel).map(|(_, release)| release);
        let earlier: Vec<_> = offered.filter(|old| old.release != number && old.revoked.is_none()).collect();
        for bundle in &mut release.bundles {
            let bases = earlier
                .iter()
                .filter_map(|old| Some((old.release, old.bundles.iter().find(|base| base.target == bundle.target)?)));
            let mut new = None;
            for (base_number, base) in bases.take(count).collect::<Vec<_>>() {
                if base.manifest_sha256 == bundle.manifest_sha256 || bundle.deltas.contains_key(&base.manifest_sha256) {
                    continue;
                }
                self.progress.say(&format!("Making a delta from release {base_number} for {}", bundle.target));
                let files = new.take().map_or_else(|| self.files_of(bundle), Ok)?;
                let name: Name = format!("release-{number}-{}-from-{base_number}.delta", bundle.target).parse()?;
                if self.make(&name, &self.files_of(base)?, &files, bundle)? {
                    bundle.deltas.insert(base.manifest_sha256, name);
                }
                new = Some(files);
            }
        }
        index.releases.iter_mut().filter(|known| known.release == number).for_each(|known| *known = release.clone());
        Ok(())
    }

    fn files_of(&self, bundle: &Bundle) -> Result<OnDisk> {
        let directory = tempfile::Builder::new().prefix(super::editor::WORK).tempdir_in(&self.folder.root)?;
        let path = self.folder.path_of(&bundle.file);
        let expect = Expect::new().manifest_sha256(bundle.manifest_sha256);
        let unpacked = unpack(fs_err::File::open(&path)?, &expect, &mut Plain(directory.path()))
            .map_err(|error| error.within(path.display()))?;
        Ok(OnDisk { unpacked, directory })
    }

    /// False if it would save hosts too little.
    fn make(&mut self, name: &str, old: &OnDisk, new: &OnDisk, bundle: &Bundle) -> Result<bool> {
        let worthwhile = self.folder.files.get(bundle.file.as_str()).map_or(0, |whole| whole.length / 10 * 9);

        let Self { effort, progress, .. } = *self;
        self.folder.add_target(
            name,
            |out| delta::write(old.files(), new.files(), &new.unpacked.manifest, effort, out, progress),
            |path| {
                let file = fs_err::File::open(path)?;
                if file.metadata()?.len() > worthwhile {
                    return Ok(false);
                }
                let (mut reader, _) = delta::Reader::open(file)?;
                for file in &new.files().manifest.files {
                    let content = reader.next_file(file.size, old.files())?;
                    file.check_hashed(digest::copy_hashing(content, file.size, |_| Ok(()))?)?;
                }
                Ok(true)
            },
        )
    }
}

/// A bundle that is unpacked for as long as this lives.
struct OnDisk {
    unpacked: Unpacked,
    directory: TempDir,
}

impl OnDisk {
    fn files(&self) -> delta::Files<'_> {
        delta::Files { manifest: &self.unpacked.record.manifest, directory: self.directory.path() }
    }
}

/// A directory that gets the files as they are.
struct Plain<'a>(&'a Path);

impl Destination for Plain<'_> {
    fn store(&mut self, file: &FileRecord, content: &mut dyn Read) -> Result<digest::Hashed> {
        let path = self.0.join(&file.path);
        fs_err::create_dir_all(path.parent().unwrap_or(self.0))?;
        let mut out = fs_err::File::create(path)?;
        Ok(digest::copy_hashing(content, file.size, |block| out.write_all(block))?)
    }
}
