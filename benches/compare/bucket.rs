//! Changes to a large repository in a bucket.

use crate::{
    harness::{bucket::*, fleet::*, outside::*, *},
    table::*,
};

/// Gives `www` 2,000 releases with two deltas each, as `publish` names them. Their files are left out, so a command
/// that needed one would fail.
const GROW: &str = r#"
import copy, glob, hashlib, json, os
from cryptography.hazmat.primitives.serialization import load_pem_private_key
key = load_pem_private_key(open("release.key", "rb").read(), None)
sha256 = lambda data: hashlib.sha256(data).hexdigest()
text = lambda value: json.dumps(value, sort_keys=True, separators=(",", ":")).encode()
described = lambda data: {"length": len(data), "hashes": {"sha256": sha256(data)}}
def change(pattern, edit):
    path = max(glob.glob("www/metadata/" + pattern))
    role = json.load(open(path))
    edit(role["signed"])
    role["signatures"][0]["sig"] = key.sign(text(role["signed"])).hex()
    open(path, "wb").write(text(role))
    return described(text(role))
def grow(targets):
    files = targets["targets"]
    index = json.load(open(f"www/targets/{files['index.json']['hashes']['sha256']}.index.json"))
    for number in range(2, 2001):
        release = dict(copy.deepcopy(index["releases"][0]), release=number)
        bundle = release["bundles"][0]
        start = f"release-{number}-{bundle['target']}"
        bundle.update(file=start + ".tar.zst", manifest_sha256=sha256(b"%d" % number))
        bundle["deltas"] = {sha256(b"%d" % base): f"{start}-from-{base}.delta" for base in (number - 1, number - 2)}
        files.update({name: described(name.encode()) for name in [bundle["file"], *bundle["deltas"].values()]})
        index["releases"].append(release)
        index["channels"]["stable"].append({"release": number, "rollout": 100})
    files["index.json"] = described(text(index))
    open(f"www/targets/{sha256(text(index))}.index.json", "wb").write(text(index))
targets = change("*.targets.json", grow)
snapshot = change("*.snapshot.json", lambda role: role["meta"]["targets.json"].update(targets))
change("timestamp.json", lambda role: role["meta"]["snapshot.json"].update(snapshot))
"#;

pub fn bucket() {
    let mut world = World::new();
    let s3 = S3::start(&mut world);
    init_repository(&world);
    publish_revision(&world, "1", "");
    stdout(world.program("python3").env("PYTHONPATH", input("python")).args(["-c", GROW]));
    s3.rclone(&world, "copy --exclude *.zst www bucket:releases/sdk");
    for (name, args) in [("promote", "1000"), ("revoke", "1500"), ("renew", "")] {
        let command = format!("repo {name} {PLACE} {args} --sign release.key");
        Case::new(&world, 11).compare(&format!("`repo {name}`, a bucket with 2,000 releases"), &command, &[]);
    }
}
