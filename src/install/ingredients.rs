//! What a build of a pin is made from. An install and `verify --rebuild` both start here.

use super::Context;
use crate::{
    Code, Result,
    base::names::Name,
    compile::Request,
    outside::sandbox::Sandbox,
    project::{self, Project, Recipe, pin::Pin},
    source::{
        fetch::{Fetcher, Upstream},
        tree::Tree,
    },
    store::Writer,
};

pub(super) struct Ingredients<'a> {
    pin: &'a Pin,
    fetcher: Fetcher<'a>,
    upstream: Upstream,
    tree: Tree,
    pub(super) sandbox: Sandbox,
    jobs: Option<u32>,
}

impl<'a> Ingredients<'a> {
    /// Fetches the source, patches it, and finds a sandbox.
    pub(super) fn gather(
        context: &Context<'a>,
        project: &'a Project,
        writer: &'a Writer,
        recipe: &'a Recipe,
    ) -> Result<Self> {
        let pin = recipe.pin();
        let fetcher = context.fetcher(writer, project);
        let upstream = pin.upstream(&fetcher)?;
        let tree = recipe.patched_tree(&upstream.tree)?;
        let mut sandbox = sandbox(context, project, pin)?;
        sandbox.admit_linked_settings()?;
        Ok(Self { pin, fetcher, upstream, tree, sandbox, jobs: context.jobs })
    }

    /// A build that takes nothing from an earlier one, and has no runner.
    pub(super) fn request(&'a self, target: Option<&'a Name>) -> Request<'a> {
        let Self { pin, fetcher, upstream, tree, sandbox, jobs } = self;
        Request { pin, target, runner: &[], upstream, tree, fetcher, sandbox, jobs: *jobs, from_nothing: true }
    }
}

/// The built-in sample is our own code, so it also builds on a machine that has no sandbox.
fn sandbox(context: &Context, project: &Project, pin: &Pin) -> Result<Sandbox> {
    match context.sandbox(project, &pin.build.sandbox) {
        Err(error) if error.code() == Code::SandboxMissing && project::is_sample(pin) => {
            context
                .progress
                .say("This machine offers no sandbox. The sample is built without one; other SDKs need --no-sandbox.");
            Ok(Sandbox::off())
        }
        found => found,
    }
}
