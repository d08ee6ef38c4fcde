//! Which Rust builds a tree: the pin's, else the source's toolchain file's, else the caller's.

use super::tree::{Tree, join};
use crate::{
    Result,
    base::{error::fail, input},
    outside::cargo::{Toolchain, folders_up},
};

pub(crate) fn for_tree(tree: &Tree, workspace: &str, pinned: Option<&str>, may_install: bool) -> Result<Toolchain> {
    match pinned {
        Some(channel) => Toolchain::find(Some(channel), may_install),
        None => Toolchain::find(channel_of(tree, workspace)?.as_deref(), may_install),
    }
}

fn channel_of(tree: &Tree, workspace: &str) -> Result<Option<String>> {
    for path in folders_up(workspace)
        .flat_map(|folder| ["rust-toolchain", "rust-toolchain.toml"].map(|name| join(folder, name)))
    {
        let Some(bytes) = tree.read(&path)? else { continue };
        let text = String::from_utf8_lossy(input::without_bom(&bytes));
        let channel = match text.parse::<toml::Table>() {
            Ok(table) => {
                table.get("toolchain").and_then(|toolchain| toolchain.get("channel")?.as_str()).map(String::from)
            }
            Err(_) => Some(text.trim().to_owned()),
        };
        if channel.as_ref().is_some_and(|channel| channel.parse::<crate::base::names::Name>().is_err()) {
            fail!(ToolchainMissing, "{path} does not name a toolchain");
        }
        return Ok(channel);
    }
    Ok(None)
}
