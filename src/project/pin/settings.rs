//! The parts of a pin that people set: how to build, launch and check.
//!
//! Their serialised form is hashed into the manifest. A field that is added later must be skipped at
//! its default, or every released artifact would stop matching its pin.

use super::ExtraFile;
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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Executable {
    pub(crate) name: Name,
    pub(crate) package: Name,
    pub(crate) path: RelativePath,
}

impl Build {
    pub(crate) fn workspace(&self) -> &str {
        self.workspace.as_deref().unwrap_or_default()
    }

    pub(crate) fn profile(&self) -> &str {
        self.profile.as_deref().unwrap_or("release")
    }

    pub(super) fn validate(&self) -> Result<()> {
        if self.executables.is_empty() {
            fail!(PinInvalid, "it has no [[build.executable]]");
        }
        if let Some(name) = self.env.keys().find(|name| RESERVED_VARIABLES.contains(&name.as_str())) {
            fail!(PinInvalid, "[build.env] can't set {name}; flags go in `rustflags`, which adds to upstream's");
        }
        if let Some(path) = self.sandbox.read.iter().find(|path| !path.starts_with('/') && !path.starts_with("~/")) {
            fail!(PinInvalid, "{path:?} under [build.sandbox] must start with / or ~/");
        }
        if self.after.iter().any(Vec::is_empty) {
            fail!(PinInvalid, "a command in `after` has no words");
        }
        self.files.iter().try_for_each(ExtraFile::validate)?;
        let companions = self.files.iter().filter_map(|file| file.path.as_ref());
        let paths: Vec<&RelativePath> =
            self.executables.iter().map(|executable| &executable.path).chain(companions).collect();
        // Patches and notices go into these folders.
        let mut places: HashSet<&str> =
            paths.iter().flat_map(|path| path.parents()).chain(["patches", "notices", manifest::SBOM]).collect();
        match paths.iter().find(|path| manifest::is_reserved(path) || !places.insert(path)) {
            Some(path) => fail!(PinInvalid, "the path {path} is reserved or is used twice"),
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
