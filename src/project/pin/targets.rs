//! One pin for several platforms. A build sees the pin with one target's settings folded in, and no other's.

use super::{Build, Executable, ExtraFile, Pin, Template, settings::is_default};
use crate::{
    Result,
    base::{
        error::fail,
        names::{Name, Variable},
        platform,
        wording::list,
    },
    verifier::PinnedInputs,
};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// What one target adds to `[build]`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct TargetSettings {
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) features: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) rustflags: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) linker: Option<String>,
    /// The command that runs its executables on a machine that can't. It shapes no byte, so it is no input.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) runner: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) after_each: Vec<Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) after: Vec<Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) env: BTreeMap<Variable, String>,
    #[serde(rename = "executable", skip_serializing_if = "is_default")]
    pub(crate) executables: Vec<Executable>,
    #[serde(rename = "file", skip_serializing_if = "is_default")]
    pub(crate) files: Vec<ExtraFile>,
    #[serde(rename = "template", skip_serializing_if = "is_default")]
    pub(crate) templates: Vec<Template>,
}

impl TargetSettings {
    fn add_to(self, build: &mut Build) {
        let Self { features, rustflags, linker, runner: _, after_each, after, env, executables, files, templates } =
            self;
        build.features.extend(features);
        build.rustflags.extend(rustflags);
        build.linker = linker.or(build.linker.take());
        build.after_each.extend(after_each);
        build.after.extend(after);
        build.env.extend(env);
        for executable in executables {
            replace_or_add(&mut build.executables, executable, |old, new| old.name == new.name || old.path == new.path);
        }
        for file in files {
            replace_or_add(&mut build.files, file, ExtraFile::has_place_of);
        }
        for template in templates {
            replace_or_add(&mut build.templates, template, |old, new| old.path == new.path);
        }
    }
}

impl Pin {
    /// Those that have a table or a digest, and the default one.
    pub(crate) fn named_targets(&self) -> BTreeSet<&Name> {
        let with_digests = self.build.files.iter().flat_map(|file| file.sha256_by_target.keys());
        self.targets.keys().chain(&self.build.target).chain(with_digests).collect()
    }

    /// The target of a build for which `asked` was given. `None` leaves the choice to cargo.
    pub(crate) fn choose_target(&self, asked: Option<&Name>) -> Result<Option<Name>> {
        if let Some(asked) = asked {
            let named = self.named_targets();
            let fitting: Vec<&Name> = named.iter().copied().filter(|known| platform::fits(known, asked)).collect();
            return Ok(Some(if let [only] = fitting[..] { only.clone() } else { asked.clone() }));
        }
        let is_native = |target: &&Name| platform::runs_here(target);
        let native: Vec<&Name> = self.named_targets().into_iter().filter(is_native).collect();
        match (&self.build.target, &native[..]) {
            (Some(default), _) if platform::runs_here(default) => Ok(Some(default.clone())),
            (_, [only]) => Ok(Some((*only).clone())),
            (Some(default), []) => {
                fail!(WrongPlatform, "the pin builds for {default}; give `--target {default}` to build that here")
            }
            (_, []) if self.build.files.iter().any(ExtraFile::depends_on_target) => {
                Ok(Some(platform::usual_target().parse()?))
            }
            (_, []) => Ok(None),
            (_, several) => match several.iter().find(|target| target.as_str() == platform::usual_target()) {
                Some(usual) => Ok(Some((*usual).clone())),
                None => {
                    fail!(Usage, "several of the pin's targets run here; choose one with --target: {}", list(several))
                }
            },
        }
    }

    /// The pin as a build for `target` sees it.
    pub(crate) fn for_target(&self, target: Option<&Name>) -> Self {
        let mut pin = Self { targets: BTreeMap::new(), ..self.clone() };
        let build = &mut pin.build;
        build.target.take_if(|default| Some(&*default) != target);
        if let Some(target) = target {
            self.targets.get(target).cloned().unwrap_or_default().add_to(build);
            build.files = build.files.iter().map(|file| file.for_target(target)).collect();
        }
        build.templates = build.templates.iter().map(|template| template.with_version(&self.version)).collect();
        pin
    }

    /// What runs the executables of `target`, which is nothing if this machine does.
    pub(crate) fn runner(&self, target: &str) -> Vec<String> {
        let fitting =
            self.targets.iter().filter(|(name, _)| platform::fits(name, target) && !platform::runs_here(target));
        fitting.map(|(_, settings)| settings.runner.clone()).find(|runner| !runner.is_empty()).unwrap_or_default()
    }

    /// The inputs of each build that this pin stands for. `asked` is a target that the caller named.
    pub(crate) fn inputs_by_target(&self, asked: Option<&Name>) -> Result<PinnedInputs> {
        let asked = asked.map(|asked| self.choose_target(Some(asked))).transpose()?.flatten();
        let mut by_target = BTreeMap::new();
        for target in self.named_targets().into_iter().chain(asked.as_ref().filter(|asked| platform::is_whole(asked))) {
            by_target.insert(target.to_string(), self.for_target(Some(target)).inputs()?);
        }
        let is_general = self.build.target.is_none() && !self.build.files.iter().any(ExtraFile::depends_on_target);
        if !is_general && by_target.is_empty() {
            let target = self.choose_target(None)?;
            by_target.insert(list(&target), self.for_target(target.as_ref()).inputs()?);
        }
        let otherwise = is_general.then(|| self.for_target(None).inputs()).transpose()?;
        Ok(PinnedInputs { by_target, otherwise })
    }

    pub(super) fn validate_targets(&self) -> Result<()> {
        if self.targets.is_empty() {
            return self.build.check_pointers();
        }
        for target in self.targets.keys() {
            let within = format!("[target.{target}]");
            if !platform::is_whole(target) {
                fail!(PinInvalid, "{within} needs a whole Rust target, such as aarch64-unknown-linux-gnu");
            }
            let build = self.for_target(Some(target)).build;
            build.validate().and_then(|()| build.check_pointers()).map_err(|error| error.within(within))?;
        }
        Ok(())
    }
}

fn replace_or_add<T>(all: &mut Vec<T>, new: T, is_same: impl Fn(&T, &T) -> bool) {
    match all.iter_mut().find(|old| is_same(old, &new)) {
        Some(old) => *old = new,
        None => all.push(new),
    }
}
