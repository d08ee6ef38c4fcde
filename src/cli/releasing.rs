//! `keygen` and `export`.

use super::{args::Export, hosting::absent, output::Report};
use crate::{
    Code, Error, Result,
    base::{error::fail, input},
    install::Context,
    project,
    project::Project,
    release,
    release::{keys, pack::Effort, signer::Signer},
    store::{self},
    verifier::{Depth, Platform, signature::MAX_KEY_BYTES},
};
use std::{path::Path, sync::Arc};

pub(super) fn effort(fast: bool) -> Effort {
    if fast { Effort::Fast } else { Effort::Smallest }
}

pub(super) fn keygen(prefix: &Path, report: &mut Report) -> Result<()> {
    let ([private, public], key) = keys::generate(prefix)?;
    report.field("private_key", private.display());
    report.field("public_key", public.display());
    report.field("fingerprint", key.fingerprint());
    Ok(())
}

/// Neither file need exist yet, nor its folder.
fn is_same_place(one: &Path, other: &Path) -> bool {
    let resolve = |path: &Path| {
        let path = std::path::absolute(path).ok()?;
        let folder = path.parent()?;
        Some(folder.canonicalize().unwrap_or(folder.into()).join(path.file_name()?))
    };
    resolve(one) == resolve(other)
}

pub(super) fn export(context: &Context, project: &Project, args: Export, report: &mut Report) -> Result<()> {
    let keys = Signer::open_all(&args.sign)?;
    for out in [&args.out].into_iter().chain(&args.symbols) {
        let is_key = |old: Vec<u8>| old.trim_ascii_start().starts_with(b"-----BEGIN");
        if out.is_file() && input::read_file(out, MAX_KEY_BYTES).is_ok_and(is_key) {
            fail!(AlreadyExists, "{} holds a key, and a key is never overwritten", out.display());
        }
    }
    if args.symbols.as_ref().is_some_and(|symbols| is_same_place(symbols, &args.out)) {
        fail!(Usage, "--out and --symbols name the same file");
    }
    let mut expect = args.expect.resolve(project)?;
    if expect.content.platform == Platform::Here
        && (expect.content.sha256.is_some() || expect.voucher.manifest_sha256.is_some())
    {
        expect.content.platform = Platform::Any;
    }
    let candidate = context.store.select(&expect)?.ok_or_else(|| absent(context))?;
    let artifact = Arc::new(candidate).verify(Depth::Both)?;
    let manifest = &artifact.record().manifest;
    if manifest.build.is_some() && manifest.sandbox.is_none() {
        let install = format!("gateway-install --sdk-rev {}", manifest.label());
        context.progress.say(&format!(
            "Warning: release 0.1.0 built this, and may have missed a patch. `{install}` builds it anew."
        ));
    }
    if let Some(out) = &args.symbols {
        let Some(folder) = store::symbols_of(&context.store, artifact.record()) else {
            return Err(Error::new(Code::FileMissing, "this store has no symbols of the artifact")
                .with_hint("They are kept by the store that built it, if its pin has `strip = true`."));
        };
        release::export::export_symbols(&folder, out)?;
        report.field("symbols", std::path::absolute(out)?.display());
    }
    context.progress.say(&format!("Writing {}", args.out.display()));
    // A manifest is the same behind every mirror, so only the pin knows the source.
    let pin = project
        .pins()?
        .into_iter()
        .map(|file| file.pin)
        .chain(project::sample())
        .find(|pin| pin.was_built_as(manifest));
    let source = pin.map(|pin| pin.origin().uri(project.root()));
    release::export::export(&artifact, source.as_deref(), &keys, effort(args.fast), &args.out, context.progress)?;
    report.artifact(artifact.record(), artifact.path());
    report.field("bundle", std::path::absolute(&args.out)?.display());
    report.list("signed_by", &keys.iter().map(|key| key.public().fingerprint()).collect::<Vec<_>>());
    Ok(())
}
