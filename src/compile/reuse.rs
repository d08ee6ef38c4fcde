//! Puts back what an earlier build made of outside packages, where cargo would make the same again.

use super::{
    Builder, Part, Request,
    accounts::{Auditor, Folders},
    kept::{Index, Kept},
    run::Pass,
};
use crate::{
    Result, Sha256,
    outside::sandbox::watch::{Answer, Question, Watch},
    store::Cache,
};
use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    env,
};

/// More reasons than this are only counted.
const REASONS_TOLD: usize = 5;

/// One build's use of the cache.
pub(super) struct Reuse {
    kept: Kept,
    restored: Index,
}

impl Builder<'_> {
    fn folders(&self) -> Result<Folders> {
        let place = &self.place;
        Ok(Folders {
            root: place.root().into(),
            target: place.seen_target(),
            scratch: vec![place.seen(Part::Temporary), place.seen(Part::User)],
            own: vec![place.seen(Part::Tools), env::current_exe()?],
        })
    }

    pub(super) fn watch(&self) -> Result<Watch> {
        let Folders { root, target, scratch, .. } = self.folders()?;
        Ok(Watch { sources: root, outputs: [scratch, vec![target]].concat(), questions: Vec::new() })
    }

    /// `None` if this build neither reuses nor keeps anything.
    pub(super) fn restore(&self) -> Result<Option<Reuse>> {
        let Request { pin, fetcher, from_nothing, .. } = self.request;
        if self.lockfile.outside_packages().next().is_none() {
            return Ok(None);
        }
        if let Some(obstacle) = self.obstacle() {
            fetcher.progress.say(&format!("Compiling every package anew, because {obstacle}"));
            return Ok(None);
        }
        let kept = Kept::at(fetcher.writer.cache(Cache::Builds)?.join(format!("{}@{:.16}", pin.name, self.key())));
        let mut restored = if from_nothing { Index::new() } else { kept.read() };
        self.keep_what_still_holds(&mut restored)?;
        if !kept.restore(&restored, &self.place.real_target())? {
            fetcher.progress.say("Compiling every package anew, because the kept output is damaged");
            restored.clear();
        }
        Ok(Some(Reuse { kept, restored }))
    }

    /// Why nothing could account for what shapes the outside packages.
    fn obstacle(&self) -> Option<&'static str> {
        let sandbox = self.request.sandbox;
        if !sandbox.is_on() {
            Some("without the sandbox they can read any file")
        } else if sandbox.allows_network() {
            Some("the pin grants them the network")
        } else if self.place.real_target().exists() {
            Some("the source has a target folder of its own")
        } else {
            None
        }
    }

    fn keep_what_still_holds(&self, index: &mut Index) -> Result<()> {
        let locked = self.lockfile.contents();
        index.retain(|name, _| locked.contains_key(name));
        let answers = self.answers_today(index)?;
        let folders = self.folders()?;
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
        let outdated = self.lockfile.with_dependents(reasons.into_keys().chain(self.lockfile.own_packages()).collect());
        index.retain(|name, _| !outdated.contains(name));
        Ok(())
    }

    fn answers_today(&self, index: &Index) -> Result<HashMap<Question, Answer>> {
        let questions: BTreeSet<&Question> = index.values().flat_map(|package| package.premises.keys()).collect();
        if questions.is_empty() {
            return Ok(HashMap::new());
        }
        let watch = Watch { questions: questions.into_iter().cloned().collect(), ..self.watch()? };
        let answers = self.request.sandbox.ask(watch, &self.build_reach()?)?;
        Ok(answers.into_iter().map(|answer| (answer.question.clone(), answer)).collect())
    }

    fn tell(&self, reasons: &BTreeMap<String, String>) {
        let progress = self.request.fetcher.progress;
        for (name, reason) in reasons.iter().take(REASONS_TOLD) {
            progress.say(&format!("Compiling {name} anew, because {reason}"));
        }
        if reasons.len() > REASONS_TOLD {
            progress.say(&format!("Compiling {} more packages anew, for such reasons", reasons.len() - REASONS_TOLD));
        }
    }

    /// A build that failed keeps what it finished too.
    pub(super) fn keep(&self, Reuse { kept, restored }: Reuse, pass: &Pass) -> Result<()> {
        let target = self.place.real_target();
        let Some(report) = &pass.report else {
            if pass.failure.is_none() {
                self.request
                    .fetcher
                    .progress
                    .say("Keeping nothing for the next build, because this machine can't trace what packages read");
            }
            return Ok(());
        };
        // Upstream's code can put a link in its place.
        if !target.canonicalize().is_ok_and(|real| real == target) {
            return Ok(());
        }
        let auditor = Auditor { report, units: &pass.units, lockfile: &self.lockfile, folders: &self.folders()? };
        let mut accounts = auditor.accounts();
        let mut index = kept.take_in(&pass.units, &self.lockfile, &target)?;
        for (name, earlier) in restored {
            match index.get_mut(&name) {
                Some(package) => package.premises = earlier.premises,
                // Cargo stopped before it had come to this one.
                None if pass.failure.is_some() => _ = index.insert(name, earlier),
                None => {}
            }
        }
        for (name, package) in &mut index {
            match accounts.remove(name) {
                Some(Ok(premises)) => package.premises.extend(premises),
                Some(Err(obstacle)) => package.refuse(obstacle),
                None if package.premises.is_empty() => package.refuse("it was not seen at work".into()),
                None => {}
            }
        }
        kept.write(index)
    }
}
