//! Which Rust builds a tree: the pin's, else the source's toolchain file's, else the caller's.

use super::tree::{Tree, join};
use crate::{
    Result,
    base::{error::fail, input, names::Name},
    outside::cargo::folders_up,
};
use serde::Deserialize;

/// The table of a `rust-toolchain.toml`. Its `path` is not followed, since that would run upstream's compiler.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Wanted {
    pub(crate) channel: Option<Name>,
    pub(crate) targets: Vec<Name>,
    pub(crate) components: Vec<Name>,
}

impl Wanted {
    /// `pinned` stands in place of the source's file.
    pub(crate) fn of(tree: &Tree, workspace: &str, pinned: Option<&Name>) -> Result<Self> {
        #[derive(Deserialize)]
        struct File {
            #[serde(default)]
            toolchain: Wanted,
        }
        if pinned.is_some() {
            return Ok(Self { channel: pinned.cloned(), ..Self::default() });
        }
        for path in folders_up(workspace)
            .flat_map(|folder| ["rust-toolchain", "rust-toolchain.toml"].map(|name| join(folder, name)))
        {
            let Some(bytes) = tree.read(&path)? else { continue };
            let text = String::from_utf8_lossy(input::without_bom(&bytes));
            return match (toml::from_str::<File>(&text), text.parse()) {
                (Ok(file), _) => Ok(file.toolchain),
                // The older form holds only the channel.
                (_, Ok(channel)) => Ok(Self { channel: Some(channel), ..Self::default() }),
                _ => fail!(ToolchainMissing, "{path} does not name a toolchain"),
            };
        }
        Ok(Self::default())
    }

    /// The targets and components, as rustup names components.
    pub(crate) fn parts(&self) -> impl Iterator<Item = String> {
        self.targets
            .iter()
            .map(|target| format!("rust-std-{target}"))
            .chain(self.components.iter().map(Name::to_string))
    }
}
