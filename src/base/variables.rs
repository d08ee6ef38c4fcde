//! The environment variables that more than one part reads or sets.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    path::PathBuf,
    process::Command,
    sync::Arc,
};

/// An executor's generation.
pub(crate) const GENERATION_VARIABLE: &str = "GATEWAY_GENERATION";
/// The directory of an executor's artifact.
pub(crate) const ARTIFACT_VARIABLE: &str = "GATEWAY_ARTIFACT";
/// The bearer token for downloads. No child needs it.
pub(crate) const TOKEN_VARIABLE: &str = "GATEWAY_TOKEN";

/// The variables of a host: this process's, or those that a runtime keeps in their place.
#[derive(Clone, Default)]
pub(crate) struct Variables(Option<Arc<BTreeMap<OsString, OsString>>>);

impl Variables {
    pub(crate) fn given(pairs: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>) -> Self {
        Self(Some(Arc::new(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())))
    }

    /// An empty one counts as unset.
    pub(crate) fn get(&self, name: &str) -> Option<OsString> {
        let value = self.0.as_ref().map_or_else(|| env::var_os(name), |given| given.get(OsStr::new(name)).cloned());
        value.filter(|value| !value.is_empty())
    }

    /// The user's home directory.
    pub(crate) fn user_directory(&self) -> Option<PathBuf> {
        self.get("HOME").map(PathBuf::from).or_else(env::home_dir)
    }

    /// Has `command` inherit these.
    pub(crate) fn pass_to(&self, command: &mut Command) {
        if let Some(given) = &self.0 {
            command.env_clear().envs(given.iter());
        }
    }

    /// All that `command` gets, after [`pass_to`](Self::pass_to) and any changes since.
    pub(crate) fn of(&self, command: &Command) -> BTreeMap<OsString, OsString> {
        let mut all = if self.0.is_some() { BTreeMap::new() } else { env::vars_os().collect() };
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => all.insert(name.into(), value.into()),
                None => all.remove(name),
            };
        }
        all
    }
}
