//! Installs one of a repository's bundles: from the store, by a delta, or whole.

use super::{Installed, bundle, subscription::Connection, transfer};
use crate::{
    Artifact, Code, Error, Expect, PublicKey, Result,
    outside::archive::Metered,
    release::{delta, repository::index::Bundle},
    store::{Staged, Use, Writer},
    verifier::{Vouched, manifest::MANIFEST},
};
use std::{cell::Cell, io::Read};

/// `callers` must hold too.
pub(super) fn install(
    writer: &Writer,
    connection: &Connection,
    release: u64,
    bundle: &Bundle,
    callers: &Expect,
    when: Use,
) -> Result<Installed> {
    let index = &connection.published.index;
    let keys: Vec<PublicKey> = connection
        .published
        .release_keys
        .iter()
        .filter(|key| !index.retired_keys.contains(&key.fingerprint()))
        .cloned()
        .collect();
    let mut writer = writer.clone().because_of(connection.address());
    writer.cause.release = Some(release);
    writer.cause.signed_by = keys.iter().map(PublicKey::fingerprint).collect();
    let expect = Expect { manifest_sha256: Some(bundle.manifest_sha256), keys, ..callers.clone() };
    let fetch = Fetch { writer: &writer, connection, bundle, expect: &expect, when };
    let installed = match fetch.already_installed()? {
        Some(installed) => installed,
        None => fetch.by_delta()?.map_or_else(|| fetch.whole(), Ok)?,
    };
    Ok(Installed { release: Some(release), ..installed })
}

struct Fetch<'a> {
    writer: &'a Writer<'a>,
    connection: &'a Connection<'a>,
    bundle: &'a Bundle,
    expect: &'a Expect,
    when: Use,
}

impl Fetch<'_> {
    fn signatures(&self) -> [Vec<u8>; 1] {
        [self.bundle.signature.clone().into_bytes()]
    }

    fn already_installed(&self) -> Result<Option<Installed>> {
        let ids = self.writer.store.installed()?;
        let Some(artifact) = ids.iter().find_map(|id| self.writer.sound_copy(id, self.bundle.manifest_sha256)) else {
            return Ok(None);
        };
        artifact.record().check(self.expect)?;
        self.writer.add_signatures(&artifact, &self.signatures())?;
        self.writer.publish_again(&artifact, self.when)?;
        Ok(Some(Installed::of(&artifact)))
    }

    /// `None` if there is no delta from a sound base, or if it did not give the manifest's files.
    fn by_delta(&self) -> Result<Option<Installed>> {
        let ids = self.writer.store.by_recency()?;
        let usable = ids.iter().find_map(|id| {
            self.bundle.deltas.iter().find_map(|(base, name)| Some((self.writer.sound_copy(id, *base)?, name)))
        });
        let Some((base, name)) = usable else { return Ok(None) };
        let progress = self.writer.progress();
        progress.say(&format!(
            "Fetching {} as a delta from {}",
            self.bundle.sdk_rev.label(self.bundle.tag.as_ref()),
            base.record().manifest.label()
        ));
        match self.read(name, |reader| self.apply(reader, &base)) {
            Ok((staged, record)) => {
                let directory = self.writer.publish(staged, &record, self.when)?;
                Ok(Some(Installed::at(directory, record.into_record())))
            }
            // The bundle would fare no better, and the next run goes on from where this one was cut.
            Err(error) if matches!(error.code(), Code::DiskFull | Code::DownloadCut) => Err(error),
            Err(error) => {
                progress.say(&format!("Taking the whole bundle, after {error}"));
                Ok(None)
            }
        }
    }

    fn apply(&self, delta: &mut dyn Read, base: &Artifact) -> Result<(Staged, Vouched)> {
        let (mut reader, manifest) = delta::Reader::open(delta)?;
        let record = Vouched::from_bytes(&manifest, self.signatures().into_iter().map(Ok), self.expect)?;
        record.check(self.expect)?;
        let staged = Staged::new(self.writer.scratch()?)?;
        let old = delta::Files { manifest: &base.record().manifest, directory: base.path() };
        for file in &record.manifest.files {
            let content = reader.next_file(file.size, old)?;
            file.check_hashed(staged.write(&file.path, content, file.size, file.executable)?)?;
        }
        staged.write_small(MANIFEST, &manifest)?;
        staged.write_signatures(&self.signatures())?;
        Ok((staged, record))
    }

    fn whole(&self) -> Result<Installed> {
        self.writer.progress().say(&format!("Fetching {}", self.bundle.sdk_rev.label(self.bundle.tag.as_ref())));
        self.read(&self.bundle.file, |reader| bundle::install_stream(self.writer, reader, self.expect, self.when))
            .map_err(|error| match error.code() {
                // The metadata vouched for the repository, and this only says that it can't be reached.
                Code::DownloadCut => error.with_code(Code::Network),
                _ => error,
            })
    }

    /// Reads no more than the signed metadata says that the file has.
    fn read<T>(&self, name: &str, mut consume: impl FnMut(&mut dyn Read) -> Result<T>) -> Result<T> {
        let Connection { location, published, .. } = self.connection;
        let (address, length) = published.file(location, name)?;
        let excess = || Error::new(Code::LimitExceeded, "it is longer than the repository's metadata says");
        let outcome = transfer::read(self.writer, &address, location.offline, |inner| {
            consume(&mut Metered { inner, allowance: &Cell::new(length), excess })
        });
        outcome.map_err(|error| error.within(name))
    }
}
