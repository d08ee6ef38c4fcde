//! From a signed bundle to a current artifact.

use super::{Context, Installed, transfer};
use crate::{
    Artifact, Expect, PublicKey, Result,
    base::{digest::Hashed, error::fail, platform},
    outside::{
        download::{self},
        redact,
    },
    release::unpack::{Destination, Unpacked, unpack},
    store::{Staged, Use, Writer},
    verifier::{
        Platform, Record,
        manifest::{FileRecord, MANIFEST},
        store::ArtifactId,
    },
};
use std::{io::Read, ops::ControlFlow};

pub(crate) fn install(context: &Context, location: &str, expect: &Expect, when: Use) -> Result<Installed> {
    let shown = redact::urls_in(location);
    if !expect.voucher.is_given() {
        fail!(BundleUnvouched, "expected --key or --manifest-sha256 for {shown}, found neither");
    }
    let source = if download::is_url(location) {
        redact::without_secrets(location)
    } else {
        std::path::absolute(location)?.display().to_string()
    };
    let writer = context.writer()?.because_of(source);
    let mut expect = expect.clone();
    if !expect.voucher.keys.is_empty() {
        expect.voucher.keys.retain(|key| !writer.store.is_retired(key));
        if expect.voucher.keys.is_empty() {
            fail!(KeyRetired, "the store's repository has retired that key, so it vouches for nothing new");
        }
    }
    context.progress.say(&format!("Installing {shown}"));
    let install =
        |reader: &mut dyn Read| install_stream(&writer, reader, &expect, when).map_err(|error| error.within(&shown));
    transfer::read(&writer, location, context.offline, install)
}

/// Downloads, decompresses, hashes and writes in one pass.
pub(super) fn install_stream(writer: &Writer, reader: impl Read, expect: &Expect, when: Use) -> Result<Installed> {
    let mut arrival = Arrival { writer, platform: &expect.content.platform, state: State::Waiting };
    let unpacked = unpack(reader, expect, &mut arrival)?;
    let mut writer = writer.clone();
    writer.cause.signed_by =
        expect.voucher.keys.iter().filter(|key| unpacked.is_signed_by(key)).map(PublicKey::fingerprint).collect();
    let Unpacked { record, manifest, signatures, .. } = unpacked;
    let directory = match arrival.state {
        State::Installed(artifact) => {
            writer.add_signatures(&artifact, &signatures)?;
            writer.publish_again(&artifact, when)?;
            artifact.path().to_owned()
        }
        State::Staging(staged) => {
            staged.write_small(MANIFEST, &manifest)?;
            staged.write_signatures(&signatures)?;
            writer.publish(staged, &record, when)?
        }
        State::Waiting => unreachable!("every manifest lists a file"),
    };
    Ok(Installed::at(directory, record))
}

struct Arrival<'a> {
    writer: &'a Writer<'a>,
    platform: &'a Platform,
    state: State,
}

enum State {
    /// For the manifest.
    Waiting,
    /// The store has this very artifact, and it is sound. So no file is read, and nothing is written.
    Installed(Artifact),
    Staging(Staged),
}

impl Destination for Arrival<'_> {
    fn approve(&mut self, record: &Record) -> Result<ControlFlow<()>> {
        if *self.platform == Platform::Here {
            platform::check_runs_here(&record.manifest.target)?;
        }
        self.writer.store.check_not_revoked(record)?;
        if let Some(artifact) = self.writer.sound_copy(&ArtifactId::of(record), record.sha256) {
            self.state = State::Installed(artifact);
            return Ok(ControlFlow::Break(()));
        }
        self.state = State::Staging(Staged::new(self.writer.scratch()?)?);
        Ok(ControlFlow::Continue(()))
    }

    fn store(&mut self, file: &FileRecord, content: &mut dyn Read) -> Result<Hashed> {
        let State::Staging(staged) = &self.state else { unreachable!("files come after the manifest") };
        staged.write(&file.path, content, file.size, file.executable)
    }
}
