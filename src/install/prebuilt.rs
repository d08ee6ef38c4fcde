//! Finds a build of a pin in a repository, so that nobody builds it twice.

use super::{
    Context, Installed,
    connection::{Connection, Named},
    from_repository, update,
};
use crate::{
    Code, ErrorKind, Expect, Result, Sha256,
    base::platform,
    release::repository::index::{self, Bundle},
    store::{Chooser, Revocations, Subscription, Use, Writer},
    verifier::{Platform, manifest::Inputs},
};

/// Installs a signed build with these inputs that meets `expect`. `None` if it must be built.
pub(super) fn find(
    context: &Context,
    writer: &Writer,
    named: &Named,
    inputs: &Inputs,
    expect: &Expect,
    when: Use,
) -> Result<Option<Installed>> {
    let followed = Subscription::read(&writer.store)?;
    if named.addresses.is_empty() && followed.is_none() {
        return Ok(None);
    }
    let inputs = index::inputs_digest(inputs);
    let look = || -> Result<Option<Installed>> {
        let _lock = writer.lock_update()?;
        let connection = Connection::open(writer, named, followed.as_ref(), context.offline)?;
        update::heed(context, writer, &connection)?;
        let revoked = Revocations::read(&writer.store)?.artifacts;
        let will_do = |bundle: &&Bundle| fits(bundle, inputs, expect) && !revoked.contains_key(&bundle.manifest_sha256);
        for release in connection.published.index.sound_releases().rev() {
            let Some(bundle) = release.bundles.iter().find(will_do) else { continue };
            let chooser = Chooser { writer, journal: connection.journal(writer, release.release), gate: context.gate };
            let received = from_repository::fetch(writer, &connection, bundle, expect.content.clone(), None)?;
            return Ok(Some(Installed { release: Some(release.release), ..received.install(&chooser, when)? }));
        }
        Ok(None)
    };
    look().or_else(|error| {
        // A repository that was named must be what it is said to be. One that is away only costs a build.
        let is_refusal =
            error.kind() != ErrorKind::Failed && !matches!(error.code(), Code::CannotStart | Code::Unhealthy);
        // A build could be the very artifact whose revocation there was no room for.
        if (!named.addresses.is_empty() && is_refusal) || error.code() == Code::DiskFull {
            return Err(error);
        }
        context.progress.say(&format!("Building it here, after {error}"));
        Ok(None)
    })
}

fn fits(bundle: &Bundle, inputs: Sha256, expect: &Expect) -> bool {
    let is_for_target = match &expect.content.platform {
        Platform::Target(target) => *target == bundle.target,
        _ => bundle.target == platform::usual_target(),
    };
    let has_checksum = expect.content.sha256.is_none_or(|wanted| wanted == bundle.sha256);
    let is_named =
        expect.content.sdk_rev.as_ref().is_some_and(|wanted| bundle.sdk_rev.is_named(bundle.tag.as_ref(), wanted));
    bundle.inputs == Some(inputs) && is_for_target && has_checksum && is_named
}
