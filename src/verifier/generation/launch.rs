//! The host's side of a generation.

use super::{Config, GenerationId, home::Setting};
use crate::{
    base::{
        names::Variable,
        variables::{ARTIFACT_VARIABLE, GENERATION_VARIABLE, Variables},
    },
    verifier::{Candidate, manifest::Manifest},
};
use std::{
    collections::BTreeMap,
    ffi::OsString,
    fmt,
    path::{Path, PathBuf},
    process::Command,
};

/// How a host runs an artifact. Its arguments, variables and configuration are part of the generation's identity.
#[derive(Clone, Default)]
#[must_use]
pub struct Launch {
    /// `None` stands for the manifest's.
    args: Option<Vec<OsString>>,
    env: BTreeMap<OsString, OsString>,
    config: Config,
    pub(crate) setting: Setting,
}

impl Launch {
    /// The manifest's arguments and variables, an empty configuration, and the default home.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds arguments. If there are any, they stand in place of the manifest's.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        for arg in args {
            self.args.get_or_insert_default().push(arg.into());
        }
        self
    }

    /// Passes no arguments: neither the manifest's, nor those added so far.
    pub fn no_args(mut self) -> Self {
        self.args = Some(Vec::new());
        self
    }

    /// Sets a variable, over the manifest's.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// The host's own configuration. The executor does not get it; it only tells generations apart.
    pub fn config(mut self, config: Config) -> Self {
        self.config = config;
        self
    }

    /// The gateway home, in place of the store's. It is made with mode 0700 if it is missing.
    pub fn home(mut self, home: impl Into<PathBuf>) -> Self {
        self.setting.home = Some(home.into());
        self
    }

    /// Runs a build even on a home that a much newer one has run on, whose chats it may then spoil.
    pub fn allow_downgrade(mut self) -> Self {
        self.setting.allows_downgrade = true;
        self
    }

    /// For a runtime that keeps variables of its own. Executors inherit these in place of this process's, and the
    /// default home is found by them. They are no part of the identity.
    pub fn host_variables(
        mut self,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        self.setting.variables = Variables::given(variables);
        self
    }

    pub(super) fn resolve(&self, manifest: &Manifest) -> Resolved {
        let Self { args, env, config, setting: _ } = self;
        let settings = &manifest.launch;
        let recorded = settings.env.iter().map(|(name, value)| (name.to_string().into(), value.into()));
        Resolved {
            args: args.clone().unwrap_or_else(|| settings.args.iter().flatten().map(Into::into).collect()),
            env: recorded.chain(env.clone()).collect(),
            home_variable: settings.home_variable.clone(),
            config: config.clone(),
        }
    }
}

/// A launch laid over a manifest's settings.
pub(super) struct Resolved {
    pub(super) args: Vec<OsString>,
    pub(super) env: BTreeMap<OsString, OsString>,
    pub(super) home_variable: Variable,
    pub(super) config: Config,
}

impl Resolved {
    pub(super) fn set_variables(&self, command: &mut Command, id: GenerationId, artifact: &Candidate, home: &Path) {
        let manifest = &artifact.record.manifest;
        command
            .envs(&self.env)
            .env(&*self.home_variable, home)
            .env(GENERATION_VARIABLE, id.to_string())
            .env(ARTIFACT_VARIABLE, &artifact.directory)
            .env("GATEWAY_SDK_SHA256", manifest.checksum().to_string())
            .env("GATEWAY_CAPABILITIES", manifest.capabilities.join(","));
    }
}

#[cfg(feature = "cli")]
impl Candidate {
    /// Gives `command` the variables of an executor whose host adds none.
    pub(crate) fn set_variables(&self, command: &mut Command, home: &Path) {
        let manifest = &self.record.manifest;
        let launch = Launch::new();
        launch.resolve(manifest).set_variables(command, launch.identity(manifest), self, home);
    }
}

// Variables and configuration hold tokens, and hosts log with `Debug`.
impl fmt::Debug for Launch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Launch").field("home", &self.setting.home).finish_non_exhaustive()
    }
}

impl fmt::Debug for Resolved {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Launch").finish_non_exhaustive()
    }
}
