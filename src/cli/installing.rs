//! An install, and `adopt`.

use super::{
    args::{Adopt, Expectations},
    output::Report,
};
use crate::{
    Result,
    base::error::fail,
    install::{self, Context, Installed, adopt, connection::Named},
    project::Project,
    store::{self, Use},
    verifier::store::ArtifactId,
};

/// The options of an install, besides what it expects.
pub(super) struct Options {
    pub(super) from: Option<String>,
    pub(super) repo: Option<String>,
    pub(super) from_nothing: bool,
    pub(super) no_use: bool,
}

fn when_to_use(no_use: bool) -> Use {
    if no_use { Use::Later } else { Use::Now }
}

pub(super) fn current(context: &Context) -> Option<ArtifactId> {
    context.store.current().unwrap_or_default()
}

/// `before` was current when the command began.
pub(super) fn show(context: &Context, installed: &Installed, before: Option<ArtifactId>, report: &mut Report) {
    let Installed { record, directory, release, .. } = installed;
    report.artifact(record, directory);
    if let Some(release) = release {
        report.shown_as("release", release, release);
    }
    if let Some(symbols) = store::symbols_of(&context.store, record) {
        report.field("symbols", symbols.display());
    }
    let is_current = current(context) == Some(ArtifactId::of(record));
    report.set("current", is_current);
    report.set("changed", is_current && current(context) != before);
    if !is_current {
        context.progress.say(&format!("Installed for {}, and not made current", record.manifest.target));
    }
}

pub(super) fn install(
    context: &Context,
    project: &Project,
    expectations: Expectations,
    options: Options,
    report: &mut Report,
) -> Result<()> {
    let Some(revision) = expectations.sdk_rev.clone() else {
        fail!(Usage, "an install needs --sdk-rev, also with --from")
    };
    let Options { from, repo, from_nothing, no_use } = options;
    let before = current(context);
    let installed = match from {
        Some(bundle) => {
            install::bundle::install(context, bundle.trim(), &expectations.resolve(project)?, when_to_use(no_use))?
        }
        None => {
            let mut expect = expectations.without_revision()?;
            let root_keys = if repo.is_some() { std::mem::take(&mut expect.voucher.keys) } else { Vec::new() };
            if expect.voucher.is_given() {
                fail!(Usage, "--key and --manifest-sha256 vouch for a bundle; give it with --from");
            }
            let repository = Named { addresses: repo.into_iter().collect(), root_keys, may_be_new: false };
            let options = install::build::Options {
                target: expectations.target,
                from_nothing,
                when: when_to_use(no_use),
                repository,
            };
            install::build::install(context, project, &project.recipe(&revision)?, expect, options)?
        }
    };
    show(context, &installed, before, report);
    report.set("built", installed.compiled.is_some());
    report.set("compiled", installed.compiled.unwrap_or_default());
    Ok(())
}

pub(super) fn adopt(context: &Context, project: &Project, args: Adopt, report: &mut Report) -> Result<()> {
    let Adopt { directory, bin, sdk_rev, capabilities, no_use, name, start } = args;
    let request = adopt::Request {
        directory,
        executable: bin,
        revision: sdk_rev,
        name,
        capabilities: capabilities.into_iter().collect(),
        runner: start.runner(),
        when: when_to_use(no_use),
    };
    let before = current(context);
    let installed = adopt::adopt(context, project, request, |launch| start.apply_to(launch))?;
    show(context, &installed, before, report);
    Ok(())
}
