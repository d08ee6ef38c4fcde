//! The embedded sample SDK.

use super::Fetched;
use crate::{
    Result,
    source::tree::{Kind, PackWriter, Tree, TreePath},
};

pub(crate) const SAMPLE_LOCATION: &str = "builtin:sample";

macro_rules! embedded {
    ($($path:literal),* $(,)?) => {
        [$(($path, include_str!(concat!("../../../sample/", $path)))),*]
    };
}

/// Manifests end in `.in`, because `cargo package` leaves out a folder that holds a `Cargo.toml`.
const FILES: [(&str, &str); 12] = embedded![
    "LICENSE",
    "NOTICE",
    "sdk/Cargo.lock.in",
    "sdk/Cargo.toml.in",
    "sdk/server/Cargo.toml.in",
    "sdk/server/src/api.rs",
    "sdk/server/src/config.rs",
    "sdk/server/src/json.rs",
    "sdk/server/src/main.rs",
    "sdk/server/src/thread.rs",
    "sdk/tool-host/Cargo.toml.in",
    "sdk/tool-host/src/main.rs",
];

pub(super) fn fetch(pack: &mut PackWriter) -> Result<Fetched> {
    let mut tree = Tree::default();
    for (path, text) in FILES {
        let path = TreePath::new(path.trim_end_matches(".in"))?;
        let entry = pack.add(&path, Kind::File, text.len() as u64, text.as_bytes())?;
        tree.insert(path, entry);
    }
    Ok(Fetched::new("sample".parse()?, tree))
}
