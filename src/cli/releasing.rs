//! Install, `adopt`, `keygen` and `export`.

use super::{
    args::{Adopt, Expectations, Export},
    hosting::absent,
    output::Report,
};
use crate::{
    Result,
    base::error::fail,
    install,
    install::{Context, Installed, adopt},
    project,
    project::Project,
    release,
    release::keys,
    verifier::Depth,
};
use std::{path::Path, sync::Arc};

pub(super) fn install(
    context: &Context,
    project: &Project,
    expectations: Expectations,
    from: Option<String>,
    from_nothing: bool,
    report: &mut Report,
) -> Result<()> {
    let Some(revision) = expectations.sdk_rev.clone() else {
        fail!(Usage, "an install needs --sdk-rev, also with --from")
    };
    let Installed { record, directory, compiled } = match from {
        Some(bundle) => install::bundle::install(context, bundle.trim(), &expectations.resolve(project)?)?,
        None => {
            let expect = expectations.without_revision()?;
            if expect.vouches_for_manifest() {
                fail!(Usage, "--key and --manifest-sha256 vouch for a bundle; give it with --from");
            }
            install::build::install(context, project, &project.recipe(&revision)?, expect, from_nothing)?
        }
    };
    report.artifact(&record, &directory);
    report.set("built", compiled.is_some());
    report.set("compiled", compiled.unwrap_or_default());
    Ok(())
}

pub(super) fn adopt(context: &Context, project: &Project, args: Adopt, report: &mut Report) -> Result<()> {
    let Adopt { directory, bin, sdk_rev, capabilities, name, start } = args;
    let request = adopt::Request {
        directory,
        executable: bin,
        revision: sdk_rev,
        name,
        capabilities: capabilities.into_iter().collect(),
    };
    let installed = adopt::adopt(context, project, request, |launch| start.apply_to(launch))?;
    report.artifact(&installed.record, &installed.directory);
    Ok(())
}

pub(super) fn keygen(prefix: &Path, report: &mut Report) -> Result<()> {
    let ([private, public], key) = keys::generate(prefix)?;
    report.field("private_key", private.display());
    report.field("public_key", public.display());
    report.field("fingerprint", key.fingerprint());
    Ok(())
}

pub(super) fn export(context: &Context, project: &Project, args: Export, report: &mut Report) -> Result<()> {
    let keys: Vec<_> = args.sign.iter().map(|path| keys::PrivateKey::read(path)).collect::<Result<_>>()?;
    if args.out.is_file()
        && crate::base::input::read_file(&args.out, crate::verifier::signature::MAX_KEY_BYTES)
            .is_ok_and(|old| old.trim_ascii_start().starts_with(b"-----BEGIN"))
    {
        fail!(AlreadyExists, "{} holds a key, and a key is never overwritten", args.out.display());
    }
    let candidate = context.store.select(&args.expect.resolve(project)?)?.ok_or_else(|| absent(context))?;
    let artifact = Arc::new(candidate).verify(Depth::Both)?;
    let manifest = &artifact.record().manifest;
    if manifest.build.is_some() && manifest.sandbox.is_none() {
        let install = format!("gateway-install --sdk-rev {}", manifest.label());
        context.progress.say(&format!(
            "Warning: release 0.1.0 built this, and may have missed a patch. `{install}` builds it anew."
        ));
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
    release::export::export(&artifact, source.as_deref(), &keys, &args.out)?;
    report.artifact(artifact.record(), artifact.path());
    report.field("bundle", std::path::absolute(&args.out)?.display());
    report.list("signed_by", &keys.iter().map(|key| key.public().fingerprint()).collect::<Vec<_>>());
    Ok(())
}
