//! Whether all that a package read, looked for and wrote is accounted for, so that its output can stand in for a run.

use super::units::Units;
use crate::{
    Sha256,
    outside::sandbox::watch::{Answer, Doings, Found, Question, Report},
    source::lockfile::Lockfile,
};
use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::{Path, PathBuf},
};

/// What a package's output depends on, beyond the cache's key and its dependencies.
pub(super) type Premises = BTreeMap<Question, Sha256>;

/// By `name@version`. An error says why that package can't be reused.
pub(super) type Accounts = BTreeMap<String, Result<Premises, String>>;

/// The folders of one build, as the sandbox sees them.
pub(super) struct Folders {
    pub(super) root: PathBuf,
    pub(super) source: PathBuf,
    pub(super) target: PathBuf,
    /// They are empty at the start of each build.
    pub(super) scratch: Vec<PathBuf>,
    /// Our own wrapper and its settings, which the cache's key covers.
    pub(super) own: Vec<PathBuf>,
}

pub(super) struct Auditor<'a> {
    pub(super) report: &'a Report,
    pub(super) units: &'a Units,
    pub(super) lockfile: &'a Lockfile,
    pub(super) folders: &'a Folders,
    /// Premises are checked before the first run of cargo, which may write to the source.
    pub(super) is_a_later_run: bool,
}

/// Where a path lies.
enum Site<'a> {
    /// A device, what the kernel tells of itself, or a file of ours.
    Immaterial,
    /// Among the compiled crates. The compiler looks at all that have a name, and takes the one that was meant.
    Crates(Option<&'a String>),
    /// In what cargo makes for one unit. `None` if that is the tree's, or was not finished.
    Unit(Option<&'a String>),
    /// Where all packages may write.
    Shared,
    Input,
}

impl<'a> Auditor<'a> {
    /// `accounts` has those of the build's earlier runs of cargo.
    pub(super) fn add_to(&self, accounts: &mut Accounts) {
        let mut dependents = HashMap::new();
        for (name, doings) in &self.report.packages {
            let earlier = accounts.remove(name).unwrap_or(Ok(Premises::new()));
            let account = earlier.and_then(|mut premises| {
                premises.extend(self.account(name, doings, &mut dependents)?);
                Ok(premises)
            });
            accounts.insert(name.clone(), account);
        }
        for (writer, doings) in &self.report.packages {
            for answer in doings.written.iter().map(|&index| &self.report.answers[index]) {
                if let Site::Crates(Some(owner)) | Site::Unit(Some(owner)) = self.site(answer)
                    && owner != writer
                {
                    accounts.insert(owner.clone(), Err(format!("{writer} wrote into its output")));
                }
            }
        }
    }

    fn account(
        &self,
        name: &str,
        doings: &Doings,
        dependents: &mut HashMap<&'a String, HashSet<String>>,
    ) -> Result<Premises, String> {
        if doings.is_opaque {
            return Err("it uses files in a way that can't be followed".into());
        }
        let mut builds_on = |owner: &'a String| {
            dependents.entry(owner).or_insert_with(|| self.lockfile.with_dependents(vec![owner.clone()])).contains(name)
        };
        let mut premises = Premises::new();
        for &index in &doings.asked {
            let answer = &self.report.answers[index];
            let is_written = doings.written.contains(&index);
            let has_content = answer.found == Found::File || matches!(answer.question, Question::Listing(_));
            let is_there = answer.found != Found::Nothing;
            let shown = self.folders.shown(&answer.real);
            let is_accounted_for = match self.site(answer) {
                Site::Immaterial => true,
                Site::Crates(None) => !(is_written && is_there) || Units::names_one(&answer.real),
                Site::Unit(Some(owner)) | Site::Crates(Some(owner)) if is_written => owner == name,
                Site::Crates(_) => true,
                Site::Unit(Some(owner)) => !has_content || builds_on(owner),
                // What it wrote here was not finished, and is not kept.
                Site::Unit(None) => !has_content || is_written,
                Site::Shared => !is_there || !(has_content || is_written),
                // A temporary file outside the build's folder.
                Site::Input if is_written && !is_there && !answer.real.starts_with(&self.folders.root) => true,
                Site::Input
                    if self.is_a_later_run
                        && answer.real.starts_with(&self.folders.source)
                        && (has_content || !is_there) =>
                {
                    false
                }
                Site::Input => {
                    premises.insert(answer.question.clone(), answer.digest);
                    !(answer.has_changed || (is_written && answer.found == Found::Folder))
                }
            };
            match (is_accounted_for, is_written) {
                (true, _) => {}
                (false, true) => return Err(format!("it writes {shown}")),
                (false, false) => return Err(format!("it reads {shown}, which changes during a build")),
            }
        }
        Ok(premises)
    }

    fn site(&self, Answer { question, real, .. }: &Answer) -> Site<'a> {
        let Folders { target, scratch, own, .. } = self.folders;
        let asked = Path::new(question.subject());
        let is_kernels = |path: &Path| ["/dev", "/proc", "/sys"].iter().any(|folder| path.starts_with(folder));
        if ((is_kernels(asked) || is_kernels(real)) && !real.starts_with("/dev/shm"))
            || own.iter().any(|own| real.starts_with(own))
        {
            return Site::Immaterial;
        }
        let Ok(below) = real.strip_prefix(target) else {
            return if scratch.iter().any(|folder| real.starts_with(folder)) { Site::Shared } else { Site::Input };
        };
        // Cargo's folders lie below the profile's, which may lie below the target triple's.
        let mut parts = below.iter().take(3).enumerate().skip(1);
        // A unit's folder is `PACKAGE/DIGITS`, or before cargo 1.100 `PACKAGE-DIGITS`, with all crates in `deps`.
        let has_unit = |depth: usize| below.iter().skip(depth + 1).take(2).any(|name| Units::names_one(name.as_ref()));
        match parts.find(|(_, part)| ["deps", "build", ".fingerprint"].iter().any(|known| part == known)) {
            Some((_, part)) if part == "deps" => Site::Crates(self.units.package_of(below)),
            Some((depth, _)) if has_unit(depth) => Site::Unit(self.units.package_of(below)),
            _ => Site::Shared,
        }
    }
}

impl Folders {
    pub(super) fn shown<'a>(&self, path: &'a Path) -> std::path::Display<'a> {
        path.strip_prefix(&self.root).unwrap_or(path).display()
    }
}
