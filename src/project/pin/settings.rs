//! The parts of a pin that people set: how to build, launch and check.
//!
//! Their serialised form is hashed into the manifest. A field that is added later must be skipped at
//! its default, or every released artifact would stop matching its pin.

use super::{ExtraFile, Template, pointers};
use crate::{
    Result,
    base::{
        error::fail,
        names::{Name, RelativePath, Variable},
    },
    outside::sandbox::Grants,
    verifier::manifest,
};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashSet};

/// The installer sets these for each build, or they would replace upstream's own flags.
const RESERVED_VARIABLES: [&str; 8] = [
    "RUSTFLAGS",
    "CARGO_ENCODED_RUSTFLAGS",
    "CARGO_HOME",
    "CARGO_TARGET_DIR",
    "RUSTC",
    "RUSTC_WRAPPER",
    "RUSTUP_TOOLCHAIN",
    "PATH",
];

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Build {
    /// `None` is the tree's root.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) workspace: Option<RelativePath>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) profile: Option<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) features: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) no_default_features: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) target: Option<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) toolchain: Option<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) rustflags: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) linker: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) sccache: bool,
    /// Moves symbols and debug information out of the executables.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) strip: bool,
    /// Commands to run on each executable, as soon as it is built and stripped.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) after_each: Vec<Vec<String>>,
    /// Commands to run on the assembled files, before any checksum is taken.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) after: Vec<Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) env: BTreeMap<Variable, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) sandbox: Grants,
    /// The first is the main executable.
    #[serde(rename = "executable")]
    pub(crate) executables: Vec<Executable>,
    #[serde(rename = "file", skip_serializing_if = "is_default")]
    pub(crate) files: Vec<ExtraFile>,
    #[serde(rename = "template", skip_serializing_if = "is_default")]
    pub(crate) templates: Vec<Template>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Executable {
    pub(crate) name: Name,
    pub(crate) package: Name,
    pub(crate) path: RelativePath,
    /// It is finished first, and the rest of the build gets its SHA-256 in this variable.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) sha256_variable: Option<Variable>,
}

impl Build {
    pub(crate) fn workspace(&self) -> &str {
        self.workspace.as_deref().unwrap_or_default()
    }

    pub(crate) fn profile(&self) -> &str {
        self.profile.as_deref().unwrap_or("release")
    }

    pub(crate) fn digest_variables(&self) -> impl Iterator<Item = &Variable> {
        self.executables.iter().filter_map(|executable| executable.sha256_variable.as_ref())
    }

    pub(super) fn validate(&self) -> Result<()> {
        let Some(main) = self.executables.first() else { fail!(PinInvalid, "it has no [[build.executable]]") };
        if main.sha256_variable.is_some() {
            fail!(PinInvalid, "the main executable {} is built last, so it can't have a `sha256_variable`", main.name);
        }
        if let Some(path) = self.sandbox.read.iter().find(|path| !path.starts_with('/') && !path.starts_with("~/")) {
            fail!(PinInvalid, "{path:?} under [build.sandbox] must start with / or ~/");
        }
        if self.after.iter().chain(&self.after_each).any(Vec::is_empty) {
            fail!(PinInvalid, "a command in `after` or `after_each` has no words");
        }
        self.files.iter().try_for_each(ExtraFile::validate)?;
        self.validate_variables()?;
        self.validate_paths()
    }

    fn validate_variables(&self) -> Result<()> {
        let is_reserved = |name: &&Variable| RESERVED_VARIABLES.contains(&name.as_str());
        if let Some(name) = self.env.keys().find(is_reserved) {
            fail!(PinInvalid, "[build.env] can't set {name}; flags go in `rustflags`, which adds to upstream's");
        }
        let of_files = self.files.iter().filter_map(|file| file.variable.as_ref());
        let mut taken: HashSet<&Variable> = self.env.keys().chain(of_files).collect();
        match self.digest_variables().find(|name| is_reserved(name) || !taken.insert(name)) {
            Some(name) => fail!(PinInvalid, "the `sha256_variable` {name} is reserved or is used twice"),
            None => Ok(()),
        }
    }

    fn validate_paths(&self) -> Result<()> {
        let places_of = |unpack: bool| {
            self.files.iter().filter(move |file| file.unpack == unpack).filter_map(|file| file.path.as_ref())
        };
        let built = self.executables.iter().map(|executable| &executable.path);
        let written = self.templates.iter().map(|template| &template.path);
        let files: Vec<&RelativePath> = built.chain(places_of(false)).chain(written).collect();
        let folders: Vec<&RelativePath> = places_of(true).collect();
        // Patches and notices go into these folders.
        let ours = ["patches", "notices", manifest::SBOM];
        let parents = files.iter().chain(&folders).flat_map(|path| path.parents());
        let mut places: HashSet<&str> = parents.chain(folders.iter().map(|path| path.as_str())).chain(ours).collect();
        let bad_folder = folders.iter().find(|path| manifest::is_reserved(path) || ours.contains(&path.as_str()));
        let bad_file = files.iter().find(|path| manifest::is_reserved(path) || !places.insert(path));
        match bad_folder.or(bad_file) {
            Some(path) => fail!(PinInvalid, "the path {path} is reserved or is used twice"),
            None => Ok(()),
        }
    }

    /// For a build with its target folded in, since only that may have the file.
    pub(crate) fn check_pointers(&self) -> Result<()> {
        let words = self.after.iter().chain(&self.after_each).flatten();
        let texts = self.env.values().chain(&self.rustflags).chain(&self.linker).chain(words);
        let is_known = |name: &&str| self.files.iter().any(|file| file.variable.as_deref() == Some(*name));
        match texts.flat_map(|text| pointers::names_in(text)).find(|name| !is_known(name)) {
            Some(name) => fail!(PinInvalid, "{} names no `variable` of a [[build.file]]", pointers::to(name)),
            None => Ok(()),
        }
    }

    /// Without what can't change the result: where files are fetched from, and the compiler cache.
    pub(super) fn without_local_choices(&self) -> Self {
        let files = self.files.iter().map(|file| ExtraFile { source: String::new(), ..file.clone() }).collect();
        Self { sccache: false, files, ..self.clone() }
    }
}

/// A command against the built artifact, or cargo tests of the patched tree.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Check {
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) capability: Option<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) run: Vec<String>,
    /// Text that the command's stdout must hold.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) expect: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) cargo_test: Option<Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) passes: u32,
}

impl Check {
    pub(super) fn validate(&self) -> Result<()> {
        let expects = self.expect.as_ref().is_some_and(|text| !text.is_empty());
        let is_command = !self.run.is_empty() && expects && self.cargo_test.is_none() && self.passes == 0;
        let is_test = self.run.is_empty() && !expects && self.cargo_test.is_some() && self.passes > 0;
        if !is_command && !is_test {
            fail!(
                PinInvalid,
                "a [[check]] needs either `run` and `expect`, or `cargo_test` and `passes` of at least 1"
            );
        }
        Ok(())
    }
}
