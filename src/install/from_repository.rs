//! Installs one of a repository's bundles: from the store, by a delta, or whole.

use super::{Installed, bundle, subscription::Connection, transfer};
use crate::{
    Artifact, Code, Error, Expect, PublicKey, Result,
    outside::{archive::Metered, download},
    release::{delta, repository::index::Bundle},
    store::{Staged, Use, Writer},
    verifier::{Vouched, Voucher, manifest::MANIFEST, store::ArtifactId},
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
    let keys = release_keys(connection);
    let writer = on_behalf_of(writer, connection, release);
    let voucher = Voucher { manifest_sha256: Some(bundle.manifest_sha256), keys };
    let expect = Expect { voucher, content: callers.content.clone() };
    let fetch = Fetch { writer: &writer, connection, bundle, expect: &expect, when };
    let installed = fetch.by_the_cheapest_way().map_err(|error| match error.code() {
        // The metadata vouched for the repository, and this only says that it can't be reached.
        Code::DownloadCut => error.with_code(Code::Network),
        _ => error,
    })?;
    Ok(Installed { release: Some(release), ..installed })
}

/// After the release key was replaced, whatever a host may go back to needs the new key's signature too.
pub(super) fn add_new_signatures(writer: &Writer, connection: &Connection) -> Result<()> {
    let installed = writer.store.installed()?;
    for release in connection.published.index.sound_releases().rev() {
        for bundle in &release.bundles {
            let id = ArtifactId::new(bundle.sha256, bundle.manifest_sha256);
            let signatures = [bundle.signature.clone().into_bytes()];
            if installed.binary_search(&id).is_ok()
                && !writer.store.has_signatures(&id, &signatures)
                && let Some(artifact) = writer.sound_copy(&id, bundle.manifest_sha256)
            {
                on_behalf_of(writer, connection, release.release).add_signatures(&artifact, &signatures)?;
            }
        }
    }
    Ok(())
}

fn release_keys(connection: &Connection) -> Vec<PublicKey> {
    let retired = &connection.published.index.retired_keys;
    connection.published.release_keys.iter().filter(|key| !retired.contains(&key.fingerprint())).cloned().collect()
}

/// A writer whose changes the journal puts down to that release.
fn on_behalf_of<'a>(writer: &Writer<'a>, connection: &Connection, release: u64) -> Writer<'a> {
    let mut writer = writer.clone().because_of(connection.address());
    writer.cause.release = Some(release);
    writer.cause.signed_by = release_keys(connection).iter().map(PublicKey::fingerprint).collect();
    writer
}

struct Fetch<'a> {
    writer: &'a Writer<'a>,
    connection: &'a Connection<'a>,
    bundle: &'a Bundle,
    expect: &'a Expect,
    when: Use,
}

impl Fetch<'_> {
    fn by_the_cheapest_way(&self) -> Result<Installed> {
        if let Some(installed) = self.already_installed()? {
            return Ok(installed);
        }
        self.by_delta()?.map_or_else(|| self.whole(), Ok)
    }

    fn signatures(&self) -> [Vec<u8>; 1] {
        [self.bundle.signature.clone().into_bytes()]
    }

    fn already_installed(&self) -> Result<Option<Installed>> {
        let id = ArtifactId::new(self.bundle.sha256, self.bundle.manifest_sha256);
        let Some(artifact) = self.writer.sound_copy(&id, self.bundle.manifest_sha256) else { return Ok(None) };
        artifact.record().check(&self.expect.content)?;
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
        progress.say(&format!("Fetching {} as a delta from {}", self.bundle.label(), base.record().manifest.label()));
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
        let record = Vouched::from_bytes(&manifest, self.signatures().into_iter().map(Ok), &self.expect.voucher)?;
        record.check(&self.expect.content)?;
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
        self.writer.progress().say(&format!("Fetching {}", self.bundle.label()));
        self.read(&self.bundle.file, |reader| bundle::install_stream(self.writer, reader, self.expect, self.when))
    }

    /// Reads no more than the signed metadata says that the file has.
    fn read<T>(&self, name: &str, mut consume: impl FnMut(&mut dyn Read) -> Result<T>) -> Result<T> {
        let Connection { location, published, .. } = self.connection;
        let (address, length) = published.file(location, name)?;
        let excess = || Error::new(Code::LimitExceeded, "it is longer than the repository's metadata says");
        let outcome = transfer::read(self.writer, &address, location.offline, |body| {
            let inner = download::as_uploaded(body, length)?;
            consume(&mut Metered { inner, allowance: &Cell::new(length), excess })
        });
        outcome.map_err(|error| error.within(name))
    }
}
