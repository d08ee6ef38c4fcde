//! Gets one of a repository's bundles: from the store, by a delta, or whole.

use super::{
    bundle::{self, Received},
    chain::{self, Hop},
    connection::Connection,
    transfer::{self, Afterwards},
};
use crate::{
    Code, Error, Expect, Result, Sha256,
    outside::{archive::Metered, download},
    release::{
        delta,
        repository::{client::Location, index::Bundle},
        unpack::Unpacked,
    },
    store::{Sound, Staged, Writer},
    verifier::{Content, Vouched, Voucher, manifest::MANIFEST, store::ArtifactId},
};
use std::{cell::Cell, io::Read};

/// Its manifest must say `content` too. `verified` is an artifact that the caller has just hashed.
pub(super) fn fetch(
    writer: &Writer,
    connection: &Connection,
    bundle: &Bundle,
    content: Content,
    verified: Option<&Sound>,
) -> Result<Received> {
    let voucher = Voucher { manifest_sha256: Some(bundle.manifest_sha256), keys: connection.release_keys.clone() };
    let fetch = Fetch { writer, connection, bundle, expect: &Expect { voucher, content }, verified };
    fetch.by_the_cheapest_way().map_err(|error| match error.code() {
        // The metadata vouched for the repository, and this only says that it can't be reached.
        Code::DownloadCut => error.with_code(Code::Network),
        _ => error,
    })
}

struct Fetch<'a> {
    writer: &'a Writer<'a>,
    connection: &'a Connection<'a>,
    bundle: &'a Bundle,
    expect: &'a Expect,
    verified: Option<&'a Sound>,
}

impl Fetch<'_> {
    fn by_the_cheapest_way(&self) -> Result<Received> {
        if let Some(artifact) = self.sound_copy(&self.bundle.artifact(), self.bundle.manifest_sha256) {
            artifact.record.check(&self.expect.content)?;
            return Ok(Received::Known(artifact, self.signatures().into()));
        }
        self.by_delta()?.map_or_else(|| self.whole(), Ok)
    }

    fn sound_copy(&self, id: &ArtifactId, manifest: Sha256) -> Option<Sound> {
        match self.verified {
            Some(verified) if verified.record.sha256 == manifest && verified.id() == *id => Some(verified.clone()),
            _ => self.writer.store.sound_copy(id, manifest).map(Sound::from),
        }
    }

    fn signatures(&self) -> [Vec<u8>; 1] {
        [self.bundle.signature.clone().into_bytes()]
    }

    /// `None` if no deltas lead on from a sound base, or if they did not give the manifest's files.
    fn by_delta(&self) -> Result<Option<Received>> {
        let ids = self.writer.store.by_recency()?;
        let installed = |manifest| {
            ids.iter().filter(|id| id.fits(None, Some(manifest))).find_map(|id| self.sound_copy(id, manifest))
        };
        let Some((base, hops)) = chain::cheapest(&self.connection.published, self.bundle, installed) else {
            return Ok(None);
        };
        let progress = self.writer.progress();
        let deltas = if hops.len() == 1 { "a delta".into() } else { format!("{} deltas", hops.len()) };
        progress.say(&format!("Fetching {} as {deltas} from {}", self.bundle.label(), base.record.manifest.label()));
        let made = self.follow(&base, &hops);
        // A chain needs room for two artifacts, and the bundle for one.
        let is_final =
            |error: &Error| error.code() == Code::DownloadCut || (error.code() == Code::DiskFull && hops.len() == 1);
        if !made.as_ref().is_err_and(|error| error.code() == Code::DownloadCut) {
            hops.iter().for_each(|hop| self.forget(hop.delta));
        }
        match made {
            Ok(made) => Ok(made.map(|(staged, record)| Received::Staged(staged, record.into_record().into()))),
            // The bundle would fare no better, and the next run goes on from where this one was cut.
            Err(error) if is_final(&error) => Err(error),
            Err(error) => {
                progress.say(&format!("Taking the whole bundle, after {error}"));
                Ok(None)
            }
        }
    }

    /// The artifacts on the way are checked as the last is, and never installed.
    fn follow(&self, base: &Sound, hops: &[Hop]) -> Result<Option<(Staged, Vouched)>> {
        let mut made: Option<(Staged, Vouched)> = None;
        for hop in hops {
            let old = match &made {
                Some((staged, record)) => delta::Files { manifest: &record.manifest, directory: staged.path() },
                None => delta::Files { manifest: &base.record.manifest, directory: &base.directory },
            };
            made = Some(self.read(hop.delta, Afterwards::Keep, |reader| self.apply(reader, old, hop.gives))?);
        }
        Ok(made)
    }

    fn apply(&self, delta: &mut dyn Read, old: delta::Files, gives: &Bundle) -> Result<(Staged, Vouched)> {
        let (mut reader, manifest) = delta::Reader::open(delta, old)?;
        let voucher = Voucher { manifest_sha256: Some(gives.manifest_sha256), ..self.expect.voucher.clone() };
        let record = Vouched::from_bytes(&manifest, [Ok(gives.signature.clone().into_bytes())].into_iter(), &voucher)?;
        if gives.manifest_sha256 == self.bundle.manifest_sha256 {
            record.check(&self.expect.content)?;
        }
        let staged = Staged::new(self.writer.scratch()?)?;
        for file in &record.manifest.files {
            let content = reader.next_file(file.size)?;
            file.check_hashed(staged.write(&file.path, content, file.size, file.executable)?)?;
        }
        staged.write_small(MANIFEST, &manifest)?;
        staged.write_signatures(&self.signatures())?;
        Ok((staged, record))
    }

    fn whole(&self) -> Result<Received> {
        self.writer.progress().say(&format!("Fetching {}", self.bundle.label()));
        // A bundle keeps the signature that it was published with. After a rotation, only the index has the new key's.
        let signatures_for = |unpacked: &Unpacked| {
            if self.connection.release_keys.iter().any(|key| unpacked.is_signed_by(key)) {
                return Ok(unpacked.signatures.clone());
            }
            Vouched::from_bytes(&unpacked.manifest, self.signatures().into_iter().map(Ok), &self.expect.voucher)?;
            Ok(self.signatures().into())
        };
        let by_digest =
            Expect { voucher: Voucher::default(), ..self.expect.clone() }.manifest_sha256(self.bundle.manifest_sha256);
        self.read(&self.bundle.file, Afterwards::Remove, |reader| {
            bundle::receive(self.writer, reader, &by_digest, signatures_for)
        })
    }

    fn forget(&self, name: &str) {
        let Connection { location, mirrors, published, .. } = self.connection;
        for (address, _) in mirrors.iter().chain([location]).flat_map(|location| published.file(location, name)) {
            transfer::forget(self.writer, &address);
        }
    }

    /// From the first address that gives it. It reads no more than the signed metadata says that the file has.
    fn read<T>(
        &self,
        name: &str,
        afterwards: Afterwards,
        mut consume: impl FnMut(&mut dyn Read) -> Result<T>,
    ) -> Result<T> {
        let Connection { location, mirrors, published, .. } = self.connection;
        let excess = || Error::new(Code::LimitExceeded, "it is longer than the repository's metadata says");
        let mut read_at = |location: &Location| {
            let (address, length) = published.file(location, name)?;
            transfer::read(self.writer, &address, location.token()?, location.offline, afterwards, |body| {
                let inner = download::as_uploaded(body, length)?;
                consume(&mut Metered { inner, allowance: &Cell::new(length), excess })
            })
        };
        let mut outcome = read_at(location);
        for mirror in mirrors {
            let is_ours = |error: &&Error| matches!(error.code(), Code::DiskFull | Code::Revoked | Code::WrongPlatform);
            let Some(error) = outcome.as_ref().err().filter(|error| !is_ours(error)) else { break };
            self.writer.progress().say(&format!("Trying another mirror, after {error}"));
            outcome = read_at(mirror);
        }
        outcome.map_err(|error| error.within(name))
    }
}
