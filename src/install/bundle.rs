//! From a signed bundle to a current artifact.

use super::{Context, Installed};
use crate::{
    Expect, Result,
    base::{error::fail, platform, variables::TOKEN_VARIABLE},
    outside::{
        download::{self, Download},
        redact,
    },
    release::{
        self,
        unpack::{Unpacked, unpack},
    },
    store::Staged,
    verifier::{Record, manifest::MANIFEST, signature},
};
use std::io::Read;

/// Downloads, decompresses, hashes and writes in one pass.
pub(crate) fn install(context: &Context, location: &str, expect: &Expect) -> Result<Installed> {
    let shown = redact::urls_in(location);
    if !expect.vouches_for_manifest() {
        fail!(BundleUnvouched, "expected --key or --manifest-sha256 for {shown}, found neither");
    }
    context.progress.say(&format!("Installing {shown}"));
    let reader = open(context, location)?;
    let writer = context.writer()?;
    let staged = Staged::new(writer.scratch()?)?;
    let record = unpack_into(&staged, reader, expect).map_err(|error| error.within(&shown))?;
    let directory = writer.publish(staged, &record)?;
    Ok(Installed { record, directory, compiled: None })
}

fn open<'a>(context: &Context<'a>, location: &str) -> Result<Box<dyn Read + 'a>> {
    if !download::is_url(location) {
        return Ok(Box::new(release::open_file(location.as_ref())?));
    }
    if context.offline {
        fail!(Offline, "{} can't be fetched with --offline", redact::urls_in(location));
    }
    Ok(Box::new(Download::open(location, token(), context.progress)?))
}

fn unpack_into(staged: &Staged, reader: impl Read, expect: &Expect) -> Result<Record> {
    let runs_here = |record: &Record| platform::check_runs_here(&record.manifest.target);
    let Unpacked { record, manifest, signatures } = unpack(reader, expect, runs_here, |file, content| {
        staged.write(&file.path, content, file.size, file.executable)
    })?;
    staged.write_small(MANIFEST, &manifest)?;
    for (name, signature) in signature::file_names().zip(&signatures) {
        staged.write_small(&name, signature)?;
    }
    Ok(record)
}

fn token() -> Option<String> {
    std::env::var(TOKEN_VARIABLE).ok().map(|token| token.trim().to_owned()).filter(|token| !token.is_empty())
}
