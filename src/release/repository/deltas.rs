//! Adds deltas to a release, from the releases that hosts are likely to have.

use super::{
    Target, bundles,
    index::{Bundle, Index, Release},
    publisher::{Edit, Publisher},
    staging::Recipe,
};
use crate::{
    Result,
    base::{digest, names::Name},
    release::{
        delta,
        unpack::{Destination, Unpacked},
    },
    verifier::manifest::FileRecord,
};
use std::{
    cmp::Reverse,
    io::{Read, Write},
    path::Path,
};
use tempfile::TempDir;

pub(super) fn add(publisher: &Publisher, edit: &mut Edit, number: u64, channel: &Name, count: usize) -> Result<()> {
    let mut release = edit.index.release(number)?.clone();
    for bundle in &mut release.bundles {
        let mut new = None;
        for (base_number, base) in bases(&edit.index, channel, bundle, count) {
            if bundle.all_deltas().any(|(known, _)| known == base.manifest_sha256) {
                continue;
            }
            publisher.say(&format!("Making a delta from release {base_number} for {}", bundle.target));
            // A release may be the fix for whatever has happened to the one before it.
            let made = make(publisher, edit, &base, bundle, &mut new).unwrap_or_else(|error| {
                publisher.warn([format!("hosts on release {base_number} get no delta: {error}")]);
                None
            });
            let Some(target) = made else { continue };
            let name: Name = format!("release-{number}-{}-from-{base_number}.delta", bundle.target).parse()?;
            edit.files.insert(name.to_string(), target);
            bundle.deltas.insert(base.manifest_sha256, name);
        }
    }
    edit.index.releases.iter_mut().filter(|known| known.release == number).for_each(|known| *known = release.clone());
    Ok(())
}

/// The channel's last `count` releases. And as many of the other channels' latest: a new channel's hosts come from there, and
/// promoting then needs no bundle. Without any of those, the latest releases that no channel has any more.
fn bases(index: &Index, channel: &Name, bundle: &Bundle, count: usize) -> Vec<(u64, Bundle)> {
    let as_base = |release: &Release| {
        let base = release.bundles.iter().find(|base| base.target == bundle.target && release.revoked.is_none())?;
        (base.manifest_sha256 != bundle.manifest_sha256).then(|| (release.release, base.clone()))
    };
    let of = |channel| index.offers(channel).filter_map(|(_, release)| as_base(release));
    let mut bases: Vec<_> = of(channel).take(count).collect();
    let latest = index.channels.keys().filter_map(|other| of(other).next());
    let mut others: Vec<_> = latest.filter(|other| !bases.contains(other)).collect();
    others.sort_by_key(|(number, _)| Reverse(*number));
    others.dedup();
    bases.extend(others.into_iter().take(count));
    if bases.is_empty() {
        bases.extend(index.releases.iter().rev().filter_map(as_base).take(count));
    }
    bases
}

/// `None` if it would save hosts too little. `new` keeps the files of `bundle` for the next delta.
fn make(
    publisher: &Publisher,
    edit: &Edit,
    base: &Bundle,
    bundle: &Bundle,
    new: &mut Option<OnDisk>,
) -> Result<Option<Target>> {
    let recipe = Recipe::Delta { base: base.manifest_sha256, manifest: bundle.manifest_sha256 };
    if let Some(made) = publisher.staging.borrow().made(recipe) {
        return Ok(made);
    }
    let new = match new {
        Some(new) => new,
        None => new.insert(OnDisk::of(publisher, edit, bundle)?),
    };
    let old = OnDisk::of(publisher, edit, base)?;
    let worthwhile = edit.files.get(bundle.file.as_str()).map_or(0, |whole| whole.length / 10 * 9);
    let (effort, progress) = (publisher.signing.effort, publisher.location.progress);
    publisher.staging.borrow_mut().make(
        &*publisher.place,
        recipe,
        |out| delta::write(old.files(), new.files(), &new.unpacked.manifest, effort, out, progress),
        |path| {
            let file = fs_err::File::open(path)?;
            if file.metadata()?.len() > worthwhile {
                return Ok(false);
            }
            let (mut reader, _) = delta::Reader::open(file, old.files())?;
            for file in &new.files().manifest.files {
                let content = reader.next_file(file.size)?;
                file.check_hashed(digest::copy_hashing(content, file.size, |_| Ok(()))?)?;
            }
            Ok(true)
        },
    )
}

/// A bundle that is unpacked for as long as this lives.
struct OnDisk {
    unpacked: Unpacked,
    directory: TempDir,
}

impl OnDisk {
    fn of(publisher: &Publisher, edit: &Edit, bundle: &Bundle) -> Result<Self> {
        let directory = tempfile::tempdir_in(publisher.place.work_folder()?)?;
        Ok(Self { unpacked: bundles::read(publisher, edit, bundle, &mut Plain(directory.path()))?, directory })
    }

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
