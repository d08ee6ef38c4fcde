//! The first pass of a build: packages from registries and git, which later builds may reuse.

use super::{Builder, Part, Request, run::Pass, units::Kept};
use crate::{Result, base::files, store::Cache};
use std::{collections::BTreeSet, path::PathBuf};

impl Builder<'_> {
    /// Gives the crates that cargo compiled.
    pub(super) fn build_outside_packages(&self) -> Result<BTreeSet<String>> {
        let Request { pin, tree, fetcher, from_nothing, .. } = self.request;
        if self.lockfile.outside_packages().next().is_none() {
            return Ok(BTreeSet::new());
        }
        if let Some(obstacle) = self.obstacle() {
            fetcher.progress.say(&format!("Compiling every package anew, because {obstacle}"));
            return Ok(BTreeSet::new());
        }
        let target = self.place.real(Part::Target);
        let kept = Kept::at(fetcher.writer.cache(Cache::Builds)?.join(format!("{}@{:.16}", pin.name, self.key())));
        let (outline, _) = tree.outline().split_off_outside_links();
        outline.write_to(&self.place.real(Part::Outline))?;
        files::reset_directory(&target)?;
        if !from_nothing {
            kept.restore(&self.lockfile, &target)?;
        }

        let mut command = self.build_command(Part::Outline)?;
        command.arg("--keep-going");
        let mut reach = self.reach(Part::Outline);
        let sccache = self.sccache()?;
        if sccache.is_some() {
            reach.write.push(self.use_own_sccache(&mut command)?);
        }
        self.install_wrapper(sccache)?;
        let sources = [Part::Registry, Part::Git].map(|part| self.place.real(part));
        let stamp_sources = || files::stamp(sources.iter().map(PathBuf::as_path), |_| false);
        let before = stamp_sources();
        // This always fails, at the tree's own packages. Any other failure comes again in the second pass.
        let Pass { units, compiled, .. } = self.compile(&command, &reach, "outside", BTreeSet::new())?;

        // From here on, a build that reused something can't be told from one that did not.
        units.remove_all_else(&target)?;
        for part in [Part::Temporary, Part::User] {
            files::reset_directory(&self.place.real(part))?;
        }
        if stamp_sources() != before {
            fetcher.progress.say("Keeping nothing for the next build, because a package wrote into its own source");
            return Ok(compiled);
        }
        kept.save(&units, &self.lockfile, &target)?;
        Ok(compiled)
    }

    /// Why no key could cover all that shapes the outside packages.
    fn obstacle(&self) -> Option<&'static str> {
        let Request { pin, sandbox, .. } = self.request;
        let root = self.place.root().to_string_lossy();
        let settings =
            format!("{:?} {:?} {:?} {}", pin.build.env, pin.build.rustflags, pin.build.linker, self.config.merged);
        if !sandbox.is_on() {
            Some("without the sandbox they can read any file")
        } else if sandbox.allows_network() {
            Some("the pin grants them the network")
        } else if self.config.exposes_tree || settings.contains(&*root) {
            Some("a setting points into the tree")
        } else {
            None
        }
    }
}
