//! Puts back what an earlier build made of outside packages, where cargo would make the same again.

use super::{
    Part, Request, Workshop,
    accounts::{Accounts, Auditor, Folders},
    kept::{Index, Kept},
    key,
    run::Work,
};
use crate::{
    Result, Sha256,
    base::files,
    outside::sandbox::{
        Reach,
        watch::{Answer, Question, Report, Watch},
    },
    store::Cache,
};
use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    env,
};

/// More reasons than this are only counted.
const REASONS_TOLD: usize = 5;

/// One build's use of the cache.
pub(super) struct Reuse<'a> {
    shop: &'a Workshop<'a>,
    reach: &'a Reach,
    kept: Kept,
    restored: Index,
}

fn folders(shop: &Workshop) -> Result<Folders> {
    let place = &shop.place;
    Ok(Folders {
        root: place.root().into(),
        source: place.seen(Part::Tree),
        target: place.seen_target(),
        scratch: vec![place.seen(Part::Temporary), place.seen(Part::User)],
        own: vec![place.seen(Part::Tools), env::current_exe()?],
    })
}

pub(super) fn watch(shop: &Workshop) -> Result<Watch> {
    let Folders { root, target, scratch, .. } = folders(shop)?;
    Ok(Watch { sources: root, outputs: [scratch, vec![target]].concat(), questions: Vec::new() })
}

/// Why nothing could account for what shapes the outside packages.
fn obstacle(shop: &Workshop) -> Option<&'static str> {
    let sandbox = shop.request.sandbox;
    if !sandbox.is_on() {
        Some("without the sandbox they can read any file")
    } else if sandbox.allows_network() {
        Some("the pin grants them the network")
    } else if shop.place.real_target().exists() {
        Some("the source has a target folder of its own")
    } else if is_a_digest_variable_named_outside(shop) {
        Some("one of them names a `sha256_variable` of the pin")
    } else {
        None
    }
}

/// Reading a variable leaves no trace. A helper's digest changes with most releases, so it can't be in the key.
fn is_a_digest_variable_named_outside(shop: &Workshop) -> bool {
    let unpacked = [shop.place.real(Part::Registry), shop.place.real(Part::Git)];
    shop.request.pin.build.digest_variables().any(|name| {
        let entries = unpacked.iter().chain(&shop.vendored).flat_map(|folder| files::walk(folder)).flatten();
        let mut contents =
            entries.filter(|entry| entry.file_type().is_file()).flat_map(|entry| std::fs::read(entry.path()));
        contents.any(|content| memchr::memmem::find(&content, name.as_bytes()).is_some())
    })
}

impl<'a> Reuse<'a> {
    /// `None` if this build neither reuses nor keeps anything.
    pub(super) fn restore(shop: &'a Workshop<'a>, reach: &'a Reach) -> Result<Option<Self>> {
        let Request { pin, fetcher, from_nothing, .. } = shop.request;
        if shop.lockfile.outside_packages().next().is_none() {
            return Ok(None);
        }
        if let Some(obstacle) = obstacle(shop) {
            fetcher.progress.say(&format!("Compiling every package anew, because {obstacle}"));
            return Ok(None);
        }
        let kept = Kept::at(fetcher.writer.cache(Cache::Builds)?.join(format!("{}@{:.16}", pin.name, key::key(shop))));
        let mut reuse = Self { shop, reach, kept, restored: Index::new() };
        let mut restored = if from_nothing { Index::new() } else { reuse.kept.read() };
        reuse.keep_what_still_holds(&mut restored)?;
        if reuse.kept.restore(&restored, &shop.place.real_target())? {
            reuse.restored = restored;
        } else {
            fetcher.progress.say("Compiling every package anew, because the kept output is damaged");
        }
        Ok(Some(reuse))
    }

    fn keep_what_still_holds(&self, index: &mut Index) -> Result<()> {
        let locked = self.shop.lockfile.contents();
        index.retain(|name, _| locked.contains_key(name));
        let answers = self.answers_today(index)?;
        let folders = folders(self.shop)?;
        let mut reasons = BTreeMap::new();
        for (name, package) in index.iter() {
            let change = |(question, digest): (&Question, &Sha256)| match answers.get(question) {
                Some(answer) => {
                    (answer.digest != *digest).then(|| format!("{} has changed", folders.shown(&answer.real)))
                }
                None => Some("what it reads could not be checked".into()),
            };
            let reason = match &package.obstacle {
                // Cargo names a unit alike for two commits of a branch, and so all that depends on it.
                _ if locked[name] != package.content => Some("the lock has another commit or checksum for it".into()),
                Some(obstacle) => Some(obstacle.clone()),
                None => package.premises.iter().find_map(change),
            };
            reasons.extend(reason.map(|reason| (name.clone(), reason)));
        }
        self.tell(&reasons);
        let outdated =
            self.shop.lockfile.with_dependents(reasons.into_keys().chain(self.shop.lockfile.own_packages()).collect());
        index.retain(|name, _| !outdated.contains(name));
        Ok(())
    }

    fn answers_today(&self, index: &Index) -> Result<HashMap<Question, Answer>> {
        let questions: BTreeSet<&Question> = index.values().flat_map(|package| package.premises.keys()).collect();
        if questions.is_empty() {
            return Ok(HashMap::new());
        }
        let watch = Watch { questions: questions.into_iter().cloned().collect(), ..watch(self.shop)? };
        let answers = self.shop.request.sandbox.ask(watch, self.reach)?;
        Ok(answers.into_iter().map(|answer| (answer.question.clone(), answer)).collect())
    }

    fn tell(&self, reasons: &BTreeMap<String, String>) {
        let progress = self.shop.request.fetcher.progress;
        for (name, reason) in reasons.iter().take(REASONS_TOLD) {
            progress.say(&format!("Compiling {name} anew, because {reason}"));
        }
        if reasons.len() > REASONS_TOLD {
            progress.say(&format!("Compiling {} more packages anew, for such reasons", reasons.len() - REASONS_TOLD));
        }
    }

    /// A build that failed keeps what it finished too.
    pub(super) fn keep(self, work: &Work, has_failed: bool) -> Result<()> {
        let Self { shop, kept, restored, .. } = self;
        let target = shop.place.real_target();
        let reports: Option<Vec<&Report>> = work.reports.iter().map(Option::as_ref).collect();
        let Some(reports) = reports else {
            if !has_failed {
                let progress = shop.request.fetcher.progress;
                progress.say("Keeping nothing for the next build, because this machine can't trace what packages read");
            }
            return Ok(());
        };
        // Upstream's code can put a link in its place.
        if !target.canonicalize().is_ok_and(|real| real == target) {
            return Ok(());
        }
        let folders = folders(shop)?;
        let mut accounts = Accounts::new();
        for (run, report) in reports.into_iter().enumerate() {
            Auditor {
                report,
                units: &work.units,
                lockfile: &shop.lockfile,
                folders: &folders,
                is_a_later_run: run > 0,
            }
            .add_to(&mut accounts);
        }
        let mut index = kept.take_in(&work.units, &shop.lockfile, &target)?;
        for (name, earlier) in restored {
            match index.get_mut(&name) {
                Some(package) => package.premises = earlier.premises,
                // Cargo stopped before it had come to this one.
                None if has_failed => _ = index.insert(name, earlier),
                None => {}
            }
        }
        for (name, package) in &mut index {
            match accounts.remove(name) {
                // It has copied all of its variables.
                Some(_) if work.digests.iter().any(|digest| kept.mentions(package, &digest.to_string())) => {
                    package.refuse("its output has the digest of a `sha256_variable`".into())
                }
                Some(Ok(premises)) => package.premises.extend(premises),
                Some(Err(obstacle)) => package.refuse(obstacle),
                None if package.premises.is_empty() => package.refuse("it was not seen at work".into()),
                None => {}
            }
        }
        kept.write(index)
    }
}
