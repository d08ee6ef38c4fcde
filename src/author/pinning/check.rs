//! `pin --check` with no other option is the gate for a pull request: it fails where an install would.

use super::{Request, Start};
use crate::{
    Code, Error, Result,
    project::{Project, pin::Pin},
    source::fetch::Fetcher,
};

impl Request {
    /// With any option that changes the pin, `--check` only shows what that change would give.
    fn is_gate(&self) -> bool {
        let Self {
            revision: _,
            skipped_submodules: _,
            start,
            patches,
            targets,
            bins,
            capabilities,
            name,
            workspace,
            check_only,
            resolve,
            replace: _,
        } = self;
        let keeps_series = matches!(start, Start::Again { dropped } if dropped.is_empty()) && patches.is_empty();
        let keeps_settings = targets.is_empty()
            && bins.is_empty()
            && capabilities.is_empty()
            && name.is_none()
            && workspace.is_none()
            && !resolve;
        *check_only && keeps_series && keeps_settings
    }
}

/// Takes the steps of an install that come before the build.
pub(super) fn pin_as_it_stands(fetcher: &Fetcher, project: &Project, request: &Request) -> Result<()> {
    if request.is_gate() {
        let recipe = project.recipe(&request.revision)?;
        recipe.pin().inputs_by_target(None)?;
        recipe.patched_tree(&recipe.pin().upstream(fetcher)?.tree)?;
    }
    Ok(())
}

/// Fails if pinning again would change what cargo is asked to build.
pub(super) fn require_unchanged(request: &Request, standing: Option<&Pin>, renewed: &Pin) -> Result<()> {
    let Some(standing) = standing.filter(|_| request.is_gate()) else { return Ok(()) };
    let differs = if standing.build.workspace != renewed.build.workspace {
        "its workspace"
    } else if standing.build.executables != renewed.build.executables {
        "the packages of its executables"
    } else if standing.lock.after != renewed.lock.after {
        "its Cargo.lock"
    } else {
        return Ok(());
    };
    Err(standing.outdated(Error::new(Code::TreeMismatch, format!("the pin does not fit the source in {differs}"))))
}
