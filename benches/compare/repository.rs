//! The `repo` commands and a host's look at a repository, as its releases grow in number.

use crate::{
    harness::{fleet::*, outside::*, *},
    table::*,
};

/// The reference client of TUF, with metadata that it has seen before.
const PYTHON_REFRESH: &str = r#"
import sys
from tuf.ngclient import Updater
first_root = open("www/metadata/1.root.json", "rb").read()
Updater("seen", sys.argv[1] + "/metadata/", bootstrap=first_root).refresh()
"#;

pub fn repository() {
    let world = World::new();
    init_repository(&world);
    world.ok("keygen next");
    let nginx = Nginx::start(&world);
    let remove_copy = || _ = world.sh("rm -rf copy; sync");
    Case { world: &world, rounds: 11, prepare: &remove_copy }.compare(
        "`repo init`",
        "repo init copy --root-key root.key --sign release.key",
        &[],
    );
    export_revision(&world, "next", "release");
    let mut published = 0;
    for releases in [2, 200] {
        for revision in published..releases {
            publish_revision(&world, &revision.to_string(), "");
        }
        published = releases;
        changes(&world, releases);
        looks(&world, &nginx.url, releases);
    }
}

fn changes(world: &World, releases: usize) {
    let copy = || _ = world.sh("rm -rf copy; cp -a www copy; sync");
    let case = Case { world, rounds: 5, prepare: &copy };
    for (name, args) in [
        ("publish", "next.tar.zst --sign release.key"),
        ("promote", "1 --channel canary --sign release.key"),
        ("revoke", "1 --sign release.key"),
        ("renew", "--sign release.key"),
        ("prune", "--keep 1 --sign release.key"),
        ("remove-channel", "stable --sign release.key"),
        ("rotate", "--root-key root.key --sign next.key"),
    ] {
        case.compare(&format!("`repo {name}`, {releases} releases"), &format!("repo {name} copy {args}"), &[]);
    }
}

fn looks(world: &World, url: &str, releases: usize) {
    let case = Case::new(world, 11);
    case.compare(&format!("`repo list URL`, {releases} releases"), &format!("repo list {url} --key root.pub"), &[]);
    world.ok(&format!("update --repo {url} --key root.pub"));
    world.write("refresh.py", PYTHON_REFRESH);
    // A version manager's shim would be timed too.
    let python = world.sh("mkdir -p seen; python3 -c 'import sys; print(sys.executable)'");
    let refresh = format!("sh PYTHONPATH='{}' exec {} refresh.py {url}", input("python").display(), python.trim());
    for args in ["update", "update --check"] {
        case.compare(&format!("`{args}` with nothing new, {releases} releases"), args, &[("python-tuf", &refresh)]);
    }
}
