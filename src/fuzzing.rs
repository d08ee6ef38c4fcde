//! The readers' entry points for `cargo fuzz`. Each asserts what must hold for any input.

use crate::{
    Action, Catalog, Expect, Relay,
    outside::{archive::members, binary::Binary},
    project::pin::Pin,
    release::{delta::in_memory, repository::index::Index, unpack::unpack},
    source::{
        patch::{Patch, carry},
        tree::{Entry, Kind, Tree, TreePath},
    },
    store::journal,
    verifier::manifest::Manifest,
};

pub fn manifest(bytes: &[u8]) {
    if let Ok(manifest) = Manifest::parse(bytes) {
        crate::Launch::new().identity(&manifest);
        assert_eq!(Manifest::parse(toml::to_string(&manifest).unwrap().as_bytes()).unwrap(), manifest);
    }
}

pub fn pin(bytes: &[u8]) {
    if let Ok(pin) = Pin::parse(bytes) {
        _ = (pin.inputs(), pin.label().as_file_name());
        let mut changed = pin.clone();
        changed.patches.pop();
        changed.tag = Some("next".parse().unwrap());
        assert_eq!(
            Pin::parse(changed.render(Some((&pin, &String::from_utf8_lossy(bytes)))).as_bytes()).unwrap(),
            changed
        );
    }
}

/// The input is a patch, the file `f`, and that file in a new revision, with 0xFF between them.
pub fn patch(bytes: &[u8]) {
    let mut parts = bytes.splitn(3, |&byte| byte == 0xFF);
    let patch = Patch::new("x.patch", parts.next().unwrap_or_default());
    let [before, onto] = [(); 2].map(|()| {
        Tree::from_iter([(TreePath::new("f").unwrap(), Entry::new(Kind::File, parts.next().unwrap_or_default()))])
    });
    patch.message().to_preamble();
    if let Ok(after) = patch.apply(&before) {
        assert_eq!(carry(&patch, &before, &after, &before).unwrap().tree, after);
        _ = carry(&patch, &before, &after, &onto);
    }
}

/// The input is tried as a bundle, and as the tar inside one.
pub fn bundle(bytes: &[u8]) {
    for bundle in [bytes, &zstd::encode_all(bytes, -5).unwrap()] {
        _ = unpack(bundle, &Expect::new(), &mut crate::release::unpack::Nowhere);
    }
}

/// The input is a base, 0xFF, and the rest. That is tried as one file's part of a delta, and as a new version.
pub fn delta(bytes: &[u8]) {
    let mut parts = bytes.splitn(2, |&byte| byte == 0xFF);
    let base = parts.next().unwrap_or_default();
    let rest = parts.next().unwrap_or_default();
    let Some((&first, later)) = rest.split_first() else { return };
    for has_plans in [false, true] {
        if let Ok(made) = in_memory::applied(base, later, first.into(), has_plans) {
            assert_eq!(made.len(), usize::from(first));
        }
    }
    let mut delta = in_memory::compared_as(first, base, later);
    assert_eq!(in_memory::applied(base, &delta, later.len(), true).unwrap(), later);
    // Damage that starts from a sound delta reaches deeper.
    let place = base.len() % delta.len();
    delta[place] ^= first;
    _ = in_memory::applied(base, &delta, later.len(), true);
}

pub fn index(bytes: &[u8]) {
    let Ok(index) = Index::parse(&String::from_utf8_lossy(bytes)) else { return };
    assert!(Index::parse(&serde_json::to_string(&index).unwrap()).unwrap() == index);
    let revoked = index.revoked_manifests();
    for channel in index.channels.keys() {
        for (_, release) in index.in_effect(channel) {
            assert!(release.bundles.iter().all(|bundle| !revoked.contains_key(&bundle.manifest_sha256)));
        }
    }
}

pub fn journal(bytes: &[u8]) {
    let events = journal::read_events(bytes).unwrap();
    let written: String = events.iter().map(|event| serde_json::to_string(event).unwrap() + "\n").collect();
    assert_eq!(journal::read_events(written.as_bytes()).unwrap().len(), events.len());
}

/// The first line is a catalog. Each other line is a message, from the host if `>` is before it.
pub fn relay(bytes: &[u8]) {
    let mut lines = bytes.split(|&byte| byte == b'\n');
    let Ok(catalog) = Catalog::from_json(lines.next().unwrap_or_default()) else { return };
    let patched = ["selected-model-compaction".to_owned()];
    let mut relays =
        [Relay::new(catalog.clone(), &[]), Relay::new(catalog.clone(), &[]).shared(), Relay::new(catalog, &patched)];
    for line in lines {
        for relay in &mut relays {
            let actions = match line.strip_prefix(b">") {
                Some(message) => relay.host_sent(message),
                None => relay.executor_sent(line),
            };
            assert!(actions.iter().filter(|action| **action == Action::PassOn).count() <= 1);
            for action in actions {
                if let Action::ToExecutor(text) | Action::ToHost(text) = action {
                    assert!(!text.contains('\n'));
                    serde_json::from_str::<serde::de::IgnoredAny>(&text).unwrap();
                }
            }
        }
    }
}

/// A source archive in any of its formats.
pub fn archive(bytes: &[u8]) {
    _ = members::walk(bytes, &std::env::temp_dir(), |path, _| {
        assert!(!path.starts_with(b"/") && !path.split(|&byte| byte == b'/').any(|part| part == b".."));
        Ok(())
    });
}

/// An executable's headers, also as a delta reads them.
pub fn executable(bytes: &[u8]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let binary = Binary::read(file.path()).unwrap();
    _ = (binary.platform(), binary.is_cut_short(), binary.needs(&[]));
    let shifted = [&bytes[..bytes.len() / 2], &[0; 16], &bytes[bytes.len() / 2..]].concat();
    assert_eq!(in_memory::applied(&shifted, &in_memory::compared(&shifted, bytes), bytes.len(), true).unwrap(), bytes);
}

/// This also keeps the targets compiling between runs of the fuzzer.
#[test]
fn every_target_holds_for_every_fixture_and_seed() {
    let targets = [manifest, pin, patch, bundle, delta, index, journal, relay, archive, executable];
    let folders = ["tests/fixtures", "fuzz/seeds"].map(|folder| format!("{}/{folder}", env!("CARGO_MANIFEST_DIR")));
    for entry in folders.iter().flat_map(walkdir::WalkDir::new).flatten().filter(|entry| entry.file_type().is_file()) {
        let bytes = std::fs::read(entry.path()).unwrap();
        targets.iter().for_each(|target| target(&bytes));
    }
}
