//! Works out the digests of a pin's extra files, for each of its targets.

use crate::{
    Result, Sha256,
    base::{
        names::{Name, Revision},
        platform,
    },
    project::pin::{ExtraFile, Pin},
    source::fetch::{Fetcher, location},
};

/// Fills in those that are missing, or that belong to another revision's file. `checks_all` fetches the others too.
pub(super) fn fill_in_digests(fetcher: &Fetcher, pin: &mut Pin, is_new_revision: bool, checks_all: bool) -> Result<()> {
    let hasher = Hasher { fetcher, label: pin.label().clone(), is_new_revision, checks_all };
    let mut targets: Vec<Name> = pin.named_targets().into_iter().cloned().collect();
    if targets.is_empty() {
        targets.push(platform::usual_target().parse()?);
    }
    for file in &mut pin.build.files {
        // A target that has a file of its own in this place needs no other.
        let is_replaced = |target: &Name| {
            let own = pin.targets.get(target).map_or(&[][..], |settings| &settings.files);
            own.iter().any(|own| own.has_place_of(file))
        };
        let served: Vec<&Name> = targets.iter().filter(|target| !is_replaced(target)).collect();
        hasher.fill_in(file, &served)?;
    }
    for (target, settings) in &mut pin.targets {
        settings.files.iter_mut().try_for_each(|file| hasher.fill_in(file, &[target]))?;
    }
    Ok(())
}

struct Hasher<'a> {
    fetcher: &'a Fetcher<'a>,
    label: Revision,
    is_new_revision: bool,
    checks_all: bool,
}

impl Hasher<'_> {
    fn fill_in(&self, file: &mut ExtraFile, targets: &[&Name]) -> Result<()> {
        if self.is_new_revision && location::depends_on_revision(&file.source) {
            file.sha256 = None;
            file.sha256_by_target.clear();
        }
        if file.has_digest_for_each_target() {
            let digest = |target: &&Name| Ok(((*target).clone(), self.digest(&file.for_target(target))?));
            file.sha256_by_target = targets.iter().map(digest).collect::<Result<_>>()?;
            file.sha256 = None;
        } else if file.depends_on_target() {
            for target in targets {
                file.sha256 = Some(self.digest(&file.for_target(target))?);
            }
        } else {
            file.sha256 = Some(self.digest(file)?);
        }
        Ok(())
    }

    fn digest(&self, file: &ExtraFile) -> Result<Sha256> {
        match file.sha256 {
            Some(known) if !self.checks_all => Ok(known),
            _ => Ok(file.take_out(self.fetcher, &self.label)?.download_sha256),
        }
    }
}
