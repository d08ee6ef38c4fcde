//! From a pin to a current artifact: pin, source, patch, lock, build, prove, publish.

pub(crate) mod adopt;
mod assemble;
mod build;
mod cargo;
pub(crate) mod checkout;
mod gather;
mod git;
pub(crate) mod lock;
pub(crate) mod patch;
pub(crate) mod pin;
pub(crate) mod pinning;
pub(crate) mod project;
mod prove;
pub(crate) mod rebuild;
mod sbom;
mod source;
pub(crate) mod tree;

pub(crate) use build::wrapper;

use crate::{
    Code, Error, ErrorKind, Expect, Result, Sha256,
    admin::{Admin, Staged},
    context::Context,
    platform,
    verify::Record,
};
use build::Builder;
use lock::LockFile;
use patch::Patch;
use pin::Pin;
use project::Project;
use std::path::PathBuf;
use tree::Tree;

/// Where a command works: the store that it may change, and the project that it reads.
pub(crate) struct Site<'a> {
    pub(crate) context: &'a Context<'a>,
    pub(crate) admin: Admin<'a>,
    pub(crate) project: &'a Project,
}

impl<'a> Site<'a> {
    pub(crate) fn open(context: &'a Context<'a>, project: &'a Project) -> Result<Self> {
        Ok(Self { context, admin: Admin::open(context)?, project })
    }
}

pub(crate) struct Installed {
    pub(crate) record: Record,
    pub(crate) directory: PathBuf,
    /// The packages that cargo compiled. `None` if nothing was built.
    pub(crate) compiled: Option<Vec<String>>,
}

/// `expect` must hold before anything becomes current.
pub(crate) fn install(context: &Context, project: &Project, wanted: &str, expect: &Expect) -> Result<Installed> {
    let found = project.get(wanted)?;
    let (pin, patches) = (&found.pin, project.pinned_patches(&found)?);
    let expect = Expect { inputs: Some(pin.inputs()?), ..expect.clone().sdk_rev(&**pin.label()) };
    pin::check_provable(pin.all_capabilities(), &pin.checks)?;
    let declared = pin.all_capabilities();
    if let Some(missing) = expect.capabilities.iter().find(|wanted| !declared.iter().any(|name| ***name == ***wanted)) {
        return Err(Error::mismatch(
            Code::CapabilityMissing,
            "the pin's capabilities",
            missing,
            crate::text::list(declared),
        ));
    }
    pin.build.target.as_deref().map_or(Ok(()), platform::check_runs_here)?;

    let site = Site::open(context, project)?;
    if let Ok(Some(installed)) = reuse(&site, pin, &expect) {
        return Ok(installed);
    }
    let lock = site.admin.lock_build(&pin.name)?;
    // Whoever held the lock may have built the same.
    match reuse(&site, pin, &expect) {
        Ok(Some(installed)) => return Ok(installed),
        Ok(None) => {}
        Err(error) if error.kind() == ErrorKind::Refused => {
            context.progress.say(&format!("Restoring a damaged artifact: {error}"))
        }
        Err(error) => return Err(error),
    }

    let tree = patched_tree(pin, &source::obtain(&site, pin)?, &patches)?;
    let builder = Builder::incremental(&site, pin, &tree, &lock)?;
    let built = builder.build()?;
    platform::check_runs_here(&built.target)?;
    let staged = Staged::new(site.admin.scratch()?)?;
    let record = assemble::assemble(&builder, &built, &patches, &staged)?;
    record.check(&expect)?;
    prove::prove(&site, &staged, &record, &pin.launch, &pin.checks, Some(&builder))?;
    let directory = site.admin.publish(staged, &record)?;
    Ok(Installed { record, directory, compiled: Some(built.compiled) })
}

/// Makes an installed build of these inputs current. It fails if there are only damaged ones.
fn reuse(site: &Site, pin: &Pin, expect: &Expect) -> Result<Option<Installed>> {
    let mut outcome = Ok(None);
    for id in site.admin.store.by_recency()? {
        let record = site.admin.store.record(&id);
        if record.is_ok_and(|record| record.manifest.revision == pin.revision && record.check(expect).is_ok()) {
            match site.admin.verify_installed(&id, expect) {
                Ok(artifact) => {
                    site.admin.make_current(&artifact)?;
                    return Ok(Some(Installed {
                        record: artifact.record().clone(),
                        directory: artifact.path().to_owned(),
                        compiled: None,
                    }));
                }
                Err(error) => outcome = Err(error),
            }
        }
    }
    outcome
}

/// Replays what the pin recorded, and checks each digest on the way.
fn patched_tree(pin: &Pin, upstream: &Tree, patches: &[Patch]) -> Result<Tree> {
    let check = |thing: &str, expected: Sha256, found: Sha256| match expected == found {
        true => Ok(()),
        false => Err(pin.outdated(Error::mismatch(Code::TreeMismatch, thing, expected, found))),
    };
    let (series, lock_patch) = patches.split_at(pin.patches.len());
    let lock = LockFile::of(pin.build.workspace())?;
    let patched = patch::apply_series(upstream, series)?;
    check("SHA-256 of Cargo.lock before its repair", pin.lock.before, Sha256::of(lock.read(&patched)?))?;
    let tree = patch::apply_series(&lock.repaired(&patched, &pin.lock.raises)?, lock_patch)?;
    check("SHA-256 of the repaired Cargo.lock", pin.lock.after, Sha256::of(lock.read(&tree)?))?;
    check("the digest of the patched tree", pin.patched.tree, tree.digest())?;
    Ok(tree)
}
