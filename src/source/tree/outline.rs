//! As much of a tree as cargo needs to plan a build.

use super::{Entry, Kind, Tree, TreePath};

impl Tree {
    /// The manifests and configuration, and empty files where cargo finds targets by their names.
    pub(crate) fn outline(&self) -> Self {
        let empty = Entry::new(Kind::File, []);
        let pick = |(path, entry): (&TreePath, &Entry)| {
            let name = path.file_name();
            let mut above = path.bytes().rsplit(|&byte| byte == b'/').skip(1);
            let folder = above.next().unwrap_or_default();
            if entry.kind == Kind::Link || folder == b".cargo" || matches!(name, b"Cargo.toml" | b"Cargo.lock") {
                return Some((path.clone(), entry.clone()));
            }
            let is_target = matches!(name, b"lib.rs" | b"main.rs" | b"build.rs")
                || (name.ends_with(b".rs") && matches!(folder, b"bin" | b"tests" | b"examples" | b"benches"));
            is_target.then(|| (path.clone(), empty.clone()))
        };
        self.iter().filter_map(pick).collect()
    }
}
