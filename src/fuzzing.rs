//! The readers' entry points for `cargo fuzz`. Each asserts what must hold for any input.

use crate::{
    Expect,
    project::pin::Pin,
    release::unpack::unpack,
    source::{
        patch::{Patch, carry},
        tree::{Entry, Kind, Tree, TreePath},
    },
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
