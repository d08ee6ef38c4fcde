//! A small file of the artifact whose text stands in the pin.

use crate::base::names::RelativePath;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Template {
    pub(crate) path: RelativePath,
    text: String,
}

impl Template {
    /// The version is no input of a build by itself, so it goes in before the settings are hashed.
    pub(super) fn with_version(&self, version: &str) -> Self {
        // How an editor has saved the pin must not reach the artifact.
        Self { path: self.path.clone(), text: self.text.replace("\r\n", "\n").replace("{version}", version) }
    }

    pub(crate) fn text_for(&self, target: &str) -> String {
        self.text.replace("{target}", target)
    }
}
