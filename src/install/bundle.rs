//! From a signed bundle to a current artifact.

use super::{Context, Installed, transfer};
use crate::{
    Code, Expect, PublicKey, Result,
    base::{digest::Hashed, error::fail, platform},
    outside::{download, redact, token::Token},
    release::unpack::{Destination, Unpacked, unpack},
    store::{Chooser, Revocations, Sound, Staged, Use, Writer, journal::Journal, shelf, signatures},
    verifier::{
        Platform, Record,
        manifest::{FileRecord, MANIFEST},
        store::ArtifactId,
    },
};
use std::{io::Read, ops::ControlFlow};

/// An artifact that has passed its checks, and is yet to be installed.
pub(super) enum Received {
    /// The store has it already, perhaps without these signatures.
    Known(Sound, Vec<Vec<u8>>),
    Staged(Staged, Box<Record>),
}

impl Received {
    /// Installs it, and leaves `current` alone.
    pub(super) fn shelve(self, writer: &Writer, journal: &Journal) -> Result<Sound> {
        match self {
            Self::Known(artifact, offered) => signatures::add(writer, journal, &artifact, &offered).map(|()| artifact),
            Self::Staged(staged, record) => shelf::put(writer, journal, staged, &record),
        }
    }

    pub(super) fn install(self, chooser: &Chooser, when: Use) -> Result<Installed> {
        let artifact = match self {
            Self::Staged(staged, record) => chooser.install(staged, &record, when)?,
            known => chooser.end_install(known.shelve(chooser.writer, &chooser.journal)?, when)?,
        };
        Ok(Installed::of(&artifact))
    }
}

pub(crate) fn install(context: &Context, location: &str, expect: &Expect, when: Use) -> Result<Installed> {
    let shown = redact::urls_in(location);
    if !expect.voucher.is_given() {
        fail!(BundleUnvouched, "expected --key or --manifest-sha256 for {shown}, found neither");
    }
    let source = if download::is_remote(location) {
        redact::without_secrets(location)
    } else {
        std::path::absolute(location)?.display().to_string()
    };
    let writer = context.writer()?;
    let mut expect = expect.clone();
    expect.voucher = expect.voucher.in_store(&writer.store)?.into_owned();
    if !expect.voucher.keys.is_empty() {
        let revocations = Revocations::read(&writer.store)?;
        expect.voucher.keys.retain(|key| !revocations.is_retired(key));
        if expect.voucher.keys.is_empty() {
            fail!(KeyRetired, "the store's repository has retired that key, so it vouches for nothing new");
        }
    }
    context.progress.say(&format!("Installing {shown}"));
    let mut signed_by = Vec::new();
    let receive_named = |reader: &mut dyn Read| {
        let own_signatures = |unpacked: &Unpacked| {
            let signers = expect.voucher.keys.iter().filter(|key| unpacked.is_signed_by(key));
            signed_by = signers.map(PublicKey::fingerprint).collect();
            Ok(unpacked.signatures.clone())
        };
        receive(&writer, reader, &expect, own_signatures).map_err(|error| match error.code() {
            // A download names its address itself.
            Code::Network | Code::DownloadCut | Code::DownloadChanged => error,
            _ => error.within(&shown),
        })
    };
    let received = transfer::read(
        &writer,
        location,
        Token::for_bundle(location)?,
        context.offline,
        transfer::Afterwards::Remove,
        receive_named,
    )?;
    let mut chooser = context.chooser(&writer, source);
    chooser.journal.cause.signed_by = signed_by;
    received.install(&chooser, when)
}

/// Downloads, decompresses, hashes and writes in one pass. `signatures_for` says which signatures the store keeps.
pub(super) fn receive(
    writer: &Writer,
    reader: impl Read,
    expect: &Expect,
    signatures_for: impl FnOnce(&Unpacked) -> Result<Vec<Vec<u8>>>,
) -> Result<Received> {
    let mut arrival = Arrival { writer, platform: &expect.content.platform, state: State::Waiting };
    let unpacked = unpack(reader, expect, &mut arrival)?;
    let signatures = signatures_for(&unpacked)?;
    let Unpacked { record, manifest, .. } = unpacked;
    Ok(match arrival.state {
        State::Installed(artifact) => Received::Known(artifact, signatures),
        State::Staging(staged) => {
            staged.write_small(MANIFEST, &manifest)?;
            staged.write_signatures(&signatures)?;
            Received::Staged(staged, record.into())
        }
        State::Waiting => unreachable!("every manifest lists a file"),
    })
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
    Installed(Sound),
    Staging(Staged),
}

impl Destination for Arrival<'_> {
    fn approve(&mut self, record: &Record) -> Result<ControlFlow<()>> {
        if *self.platform == Platform::Here {
            platform::check_runs_here(&record.manifest.target)?;
        }
        let store = &self.writer.store;
        Revocations::read(store)?.check(store, record)?;
        if let Some(artifact) = store.sound_copy(&ArtifactId::of(record), record.sha256) {
            self.state = State::Installed(artifact.into());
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
