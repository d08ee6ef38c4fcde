//! Releases: signed bundles that a host can check and install without a compiler.

pub(crate) mod export;
pub(crate) mod keys;
mod statement;
pub(crate) mod unpack;

use crate::{
    Expect, Result, Sha256,
    admin::{Admin, Staged},
    context::Context,
    digest,
    download::{self, Download},
    error::{fail, if_found},
    generation::TOKEN_VARIABLE,
    manifest::MANIFEST,
    platform, redact, signature,
    verify::Record,
};
use std::{
    io::Read,
    path::{Path, PathBuf},
};

/// What a verified bundle holds.
#[derive(Debug)]
pub struct VerifiedBundle(pub(crate) Record);

impl VerifiedBundle {
    /// The SDK's full revision.
    pub fn sdk_rev(&self) -> &str {
        &self.0.manifest.revision
    }

    /// The checksum: SHA-256 of the main executable.
    pub fn sha256(&self) -> Sha256 {
        self.0.manifest.checksum()
    }

    /// SHA-256 of the manifest's bytes.
    pub fn manifest_sha256(&self) -> Sha256 {
        self.0.sha256
    }

    /// What the artifact was shown to do.
    pub fn capabilities(&self) -> &[String] {
        &self.0.manifest.capabilities
    }
}

/// Verifies a bundle for any platform, by both digests. It writes nothing and runs nothing.
pub fn verify_bundle(path: impl AsRef<Path>, expect: &Expect) -> Result<VerifiedBundle> {
    let path = path.as_ref();
    let unpacked = unpack::unpack(
        open_file(path)?,
        expect,
        |_| Ok(()),
        |file, content| Ok(digest::copy_hashing(content, file.size, |_| Ok(()))?),
    );
    unpacked.map(|unpacked| VerifiedBundle(unpacked.record)).map_err(|error| error.within(path.display()))
}

/// Downloads, decompresses, hashes and writes in one pass, then makes the artifact current.
pub(crate) fn install_bundle(context: &Context, location: &str, expect: &Expect) -> Result<(Record, PathBuf)> {
    let shown = redact::urls_in(location);
    if !expect.vouches_for_manifest() {
        fail!(BundleUnvouched, "expected --key or --manifest-sha256 for {shown}, found neither");
    }
    context.progress.say(&format!("Installing {shown}"));
    let reader: Box<dyn Read> = match download::is_url(location) {
        true if context.offline => fail!(Offline, "{shown} can't be fetched with --offline"),
        true => Box::new(Download::open(location, token(), context.progress)?),
        false => Box::new(open_file(location.as_ref())?),
    };
    let admin = Admin::open(context)?;
    let staged = Staged::new(admin.scratch()?)?;
    let runs_here = |record: &Record| platform::check_runs_here(&record.manifest.target);
    let unpacked = unpack::unpack(reader, expect, runs_here, |file, content| {
        staged.write(&file.path, content, file.size, file.executable)
    });
    let unpack::Unpacked { record, manifest, signatures } = unpacked.map_err(|error| error.within(&shown))?;
    staged.write_small(MANIFEST, &manifest)?;
    for (name, signature) in signature::file_names().zip(&signatures) {
        staged.write_small(&name, signature)?;
    }
    let directory = admin.publish(staged, &record)?;
    Ok((record, directory))
}

fn token() -> Option<String> {
    std::env::var(TOKEN_VARIABLE).ok().map(|token| token.trim().to_owned()).filter(|token| !token.is_empty())
}

fn open_file(path: &Path) -> Result<fs_err::File> {
    match if_found(fs_err::File::open(path))? {
        Some(file) => Ok(file),
        None => fail!(BundleMissing, "{} does not exist", path.display()),
    }
}
