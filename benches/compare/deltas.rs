//! Deltas between real releases of the main executable, beside HDiffPatch at its best settings.

use crate::{
    harness::{fleet::init_repository, outside::input, *},
    table::*,
};

const PAIRS: [(&str, &str, &str); 5] = [
    ("0.177.3", "0.177.4", "linux-x64"),
    ("0.169.0", "0.169.1", "linux-x64"),
    ("0.171.0", "0.172.0", "linux-x64"),
    ("0.177.3", "0.177.4", "linux-arm64"),
    ("0.177.3", "0.177.4", "darwin-arm64"),
];

/// Like `publish`, it applies what it has made once.
const HDIFFPATCH: &str = "import hdiffpatch, pathlib
old, new = (pathlib.Path(name, 'program').read_bytes() for name in ['old', 'new'])
best = hdiffpatch.Lzma2Config(level=9, window=26, threads=2)
pathlib.Path('theirs').write_bytes(hdiffpatch.diff(old, new, best, validate=True, big_cache_match=True))";

pub fn deltas() {
    for (old, new, platform) in PAIRS {
        let world = World::new();
        init_repository(&world);
        for (name, version) in [("old", old), ("new", new)] {
            world.script(&format!("{name}/sdk"), "true");
            world.sh(&format!("cp '{}' {name}/program", input(&format!("executables/{version}-{platform}")).display()));
            world.ok(&format!("--store ci adopt {name} --bin sdk --sdk-rev {name} --no-use"));
            world.ok(&format!("--store ci export --sdk-rev {name} --sign release.key --out {name}.tar.zst --fast"));
        }
        world.ok("repo publish www old.tar.zst --sign release.key");
        world.write("theirs.py", format!("import sys; sys.path.append('{}')\n{HDIFFPATCH}", input("python").display()));
        Case::new(&world, 1).compare_slow(
            &format!("`repo publish` with a delta, {old} to {new}, {platform}"),
            "repo publish www new.tar.zst --sign release.key",
            &[("HDiffPatch", "python3 theirs.py")],
        );
        let megabytes = |file| world.sh(&format!("stat -c %s {file}")).trim().parse::<f64>().unwrap() / 1e6;
        let [ours, theirs] = ["www/targets/*.delta", "theirs"].map(megabytes);
        println!("| ... its size | {ours:.1} MB | | HDiffPatch | {theirs:.1} MB | {:.2} |", theirs / ours);
    }
}
