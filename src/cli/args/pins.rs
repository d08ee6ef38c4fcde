//! The grammar of the commands that write and compare pins.

use crate::base::names::{Name, RelativePath, Revision};
use clap::Args;
use std::path::PathBuf;

#[derive(Args)]
pub(in crate::cli) struct Pin {
    /// The commit, tag or version to pin
    #[arg(long, value_name = "X", required_unless_present = "latest")]
    pub(in crate::cli) sdk_rev: Option<Revision>,
    /// With --like, take upstream's newest stable release
    #[arg(long, requires = "like", conflicts_with_all = ["sdk_rev", "sources"])]
    pub(in crate::cli) latest: bool,
    /// Move the old pin to the new revision, in place of adding one beside it
    #[arg(long, requires = "earlier")]
    pub(in crate::cli) replace: bool,
    /// A git URL or path, an archive's URL or path with {rev} for the revision, or crate:NAME; repeat it for mirrors
    #[arg(long = "source", value_name = "S")]
    pub(in crate::cli) sources: Vec<String>,
    /// Carry the settings and patches of this pin forward
    #[arg(long, value_name = "OLD", group = "earlier")]
    pub(in crate::cli) like: Option<Revision>,
    /// Take the patches from the commits of this checkout
    #[arg(long, value_name = "DIR", group = "earlier", conflicts_with_all = ["like", "sources", "dropped"])]
    pub(in crate::cli) from_checkout: Option<PathBuf>,
    /// An executable to build; the first is the main one (repeatable)
    #[arg(long = "bin", value_name = "NAME")]
    pub(in crate::cli) bins: Vec<Name>,
    /// Patches to apply, after those already in the series (repeatable)
    #[arg(long = "patch", value_name = "FILE", num_args = 1..)]
    pub(in crate::cli) patches: Vec<PathBuf>,
    /// A patch to take out of the series (repeatable)
    #[arg(long = "drop", value_name = "FILE")]
    pub(in crate::cli) dropped: Vec<String>,
    /// A submodule that the build does not need, with --source or --like (repeatable)
    #[arg(long = "skip-submodule", value_name = "PATH", conflicts_with = "from_checkout")]
    pub(in crate::cli) skipped_submodules: Vec<RelativePath>,
    /// A target to add, with a digest of each file that has {target} in its address (repeatable)
    #[arg(long = "target", value_name = "TRIPLE")]
    pub(in crate::cli) targets: Vec<Name>,
    /// A capability that each build must show (repeatable)
    #[arg(long = "capability", value_name = "NAME")]
    pub(in crate::cli) capabilities: Vec<Name>,
    /// The SDK's name [default: the crate's, or the main executable's]
    #[arg(long)]
    pub(in crate::cli) name: Option<Name>,
    /// The workspace's folder in the source [default: the outermost one]
    #[arg(long, value_name = "DIR")]
    pub(in crate::cli) workspace: Option<PathBuf>,
    /// Only report; write nothing to the project
    #[arg(long)]
    pub(in crate::cli) check: bool,
    /// Lock the dependencies that patches add, as a lock patch to review
    #[arg(long)]
    pub(in crate::cli) resolve: bool,
}

impl Pin {
    /// Whether any option asks for more than another revision.
    pub(in crate::cli) fn changes_pin(&self) -> bool {
        let Self { patches, dropped, skipped_submodules, targets, bins, capabilities, name, workspace, .. } = self;
        let lists =
            [patches.len(), dropped.len(), skipped_submodules.len(), targets.len(), bins.len(), capabilities.len()];
        lists != [0; 6] || name.is_some() || workspace.is_some()
    }
}

#[derive(Args)]
pub(in crate::cli) struct Checkout {
    /// The pinned revision, or with --like a new one
    #[arg(long, value_name = "X")]
    pub(in crate::cli) sdk_rev: Revision,
    /// Rebase this pin's patches onto X, stopping at conflicts
    #[arg(long, value_name = "OLD")]
    pub(in crate::cli) like: Option<Revision>,
    /// Where X comes from [default: the old pin's sources]
    #[arg(long = "source", value_name = "S", requires = "like")]
    pub(in crate::cli) sources: Vec<String>,
    /// A new or empty directory
    #[arg(value_name = "DIR")]
    pub(in crate::cli) directory: PathBuf,
}

#[derive(Args)]
pub(in crate::cli) struct Outdated {
    /// Only this pin
    #[arg(long, value_name = "X")]
    pub(in crate::cli) sdk_rev: Option<Revision>,
    /// Exit with status 3 if the newest release is not pinned
    #[arg(long)]
    pub(in crate::cli) check: bool,
}

#[derive(Args)]
pub(in crate::cli) struct Diff {
    /// A pin's revision or file, an installed artifact's revision or checksum, a bundle, or an artifact's directory
    pub(in crate::cli) old: String,
    /// The same
    pub(in crate::cli) new: String,
    /// Write it for a pull request
    #[arg(long)]
    pub(in crate::cli) markdown: bool,
}
