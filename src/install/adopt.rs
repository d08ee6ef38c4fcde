//! Records files that were built elsewhere as an artifact.

use super::{
    Context, Installed,
    gather::{copy_files, list_files},
};
use crate::{
    Code, Error, Result,
    base::{
        error::fail,
        names::{Name, RelativePath, Revision},
        platform,
        scratch::Scratch,
        wording::list,
    },
    outside::archive::unpacked,
    outside::{
        binary::Binary,
        sandbox::{Grants, Sandbox},
    },
    probe,
    project::{
        Project,
        pin::{Check, Pin},
    },
    store::loose::Found,
    store::{Staged, Use},
    verifier::manifest::{LaunchSettings, Manifest},
};
use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

pub(crate) struct Request {
    pub(crate) directory: PathBuf,
    pub(crate) executable: PathBuf,
    pub(crate) revision: Revision,
    pub(crate) name: Option<Name>,
    pub(crate) capabilities: BTreeSet<Name>,
    /// In place of the pin's.
    pub(crate) runner: Option<Vec<String>>,
    pub(crate) when: Use,
}

/// The project's pin for the revision, if it has one, lends its launch settings and its checks.
pub(crate) fn adopt(
    context: &Context,
    project: &Project,
    request: Request,
    adjust: impl FnOnce(&mut LaunchSettings) -> Result<()>,
) -> Result<Installed> {
    let Request { directory, executable, revision, name, capabilities, runner, when } = request;
    let pin = project.find(&revision)?.map(|found| found.pin).filter(|pin| pin.is_named(&revision));
    let Lent { mut launch, grants, checks } = pin.as_ref().map(|pin| Lent::by(pin, &capabilities)).unwrap_or_default();
    adjust(&mut launch)?;
    probe::check_provable(&capabilities, &checks)?;

    let given = fs_err::canonicalize(directory)?;
    let Input { directory, _scratch } = Input::open(context, &given, &executable)?;
    let found = list_files(&directory)?;
    let executable = choose_executable(&directory, &executable, &found)?;
    let name = name.map_or_else(|| name_of(&executable), Ok)?;
    let target = Binary::read(&directory.join(&executable))?.platform();
    let runner = choose_runner(runner, pin.as_ref(), &target);
    if !capabilities.is_empty() {
        probe::check_runnable(&target, &runner)?;
    }
    if target.contains("windows") {
        return Err(Error::mismatch(Code::WrongPlatform, "the executable's platform", "Linux or macOS", target));
    }

    // Only a probe or a check runs any of these files.
    let sandbox: Option<Sandbox> =
        if capabilities.is_empty() { None } else { Some(context.sandbox(project, &grants)?) };

    let writer = context.writer()?;
    context.progress.say(&format!("Adopting {} files from {}", found.len(), given.display()));
    let staged = Staged::new(writer.scratch()?)?;
    let files = copy_files(found, &staged)?;
    let record = staged.write_manifest(Manifest {
        format: 1,
        name,
        version: revision.to_string(),
        revision,
        tag: None,
        origin: "adopted".into(),
        target,
        executable,
        capabilities: capabilities.iter().map(ToString::to_string).collect(),
        build: None,
        sandbox: sandbox.as_ref().map(|sandbox| super::sandbox_record(sandbox, &grants)),
        launch: launch.for_manifest(),
        files,
    })?;
    if let Some(sandbox) = &sandbox {
        context.prover(&writer, sandbox, &runner).prove(&staged, &record, &launch, &checks, None)?;
    }
    let chooser = context.chooser(&writer, format!("adopt {}", given.display()));
    Ok(Installed::of(&chooser.install(staged, &record, when)?))
}

/// What a pin lends to an artifact that it did not build.
#[derive(Default)]
struct Lent {
    launch: LaunchSettings,
    grants: Grants,
    /// Only those of the capabilities that were asked for.
    checks: Vec<Check>,
}

impl Lent {
    fn by(pin: &Pin, capabilities: &BTreeSet<Name>) -> Self {
        let is_asked_for = |check: &&Check| check.capability.as_ref().is_some_and(|name| capabilities.contains(name));
        let checks = pin.checks.iter().filter(is_asked_for).cloned().collect();
        Self { launch: pin.launch.clone(), grants: pin.build.sandbox.clone(), checks }
    }
}

/// The files to adopt.
struct Input {
    directory: PathBuf,
    /// It holds an archive's files until they are copied.
    _scratch: Option<Scratch>,
}

impl Input {
    fn open(context: &Context, given: &Path, executable: &Path) -> Result<Self> {
        if !given.is_file() {
            return Ok(Self { directory: given.into(), _scratch: None });
        }
        let scratch = context.writer()?.scratch()?;
        let root = unpacked::unpack(fs_err::File::open(given)?, scratch.path())
            .map_err(|error| error.within(given.display()))?;
        let top = unpacked::only_folder_in(&root)?;
        let directory = top.filter(|_| !root.join(executable).exists()).unwrap_or(root);
        Ok(Self { directory, _scratch: Some(scratch) })
    }
}

fn choose_runner(given: Option<Vec<String>>, pin: Option<&Pin>, target: &str) -> Vec<String> {
    if platform::runs_here(target) {
        return Vec::new();
    }
    given.or_else(|| pin.map(|pin| pin.runner(target))).unwrap_or_default()
}

/// `wanted` starts at the directory, or at the working directory as a shell completes it.
fn choose_executable(directory: &Path, wanted: &Path, found: &[Found]) -> Result<RelativePath> {
    // A link keeps its own name, by which a program may tell what it is to be.
    let in_real_folder =
        |path: PathBuf| Some(std::path::absolute(&path).ok()?.parent()?.canonicalize().ok()?.join(path.file_name()?));
    let meant = [directory.join(wanted), wanted.to_owned()].map(in_real_folder);
    let choices = || found.iter().filter(|file| file.executable).map(|file| &file.path);
    match meant.iter().flatten().find_map(|meant| choices().find(|path| directory.join(path) == *meant)) {
        Some(path) => Ok(path.clone()),
        None => fail!(
            ExecutableUnclear,
            "{} is not an executable file in {}; these are: {}",
            wanted.display(),
            directory.display(),
            list(choices().take(20))
        ),
    }
}

fn name_of(executable: &str) -> Result<Name> {
    let name: String = executable
        .rsplit('/')
        .next()
        .unwrap_or_default()
        .chars()
        .map(|c| if c.is_alphanumeric() || "._+".contains(c) { c } else { '-' })
        .collect();
    name.parse().map_err(|error: Error| error.with_hint("Name the SDK with --name."))
}
