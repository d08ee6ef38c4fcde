//! The key under which compiled outside packages are kept.

use super::{Part, Request, Workshop, workshop::PASSED_TO_BUILDS};
use crate::{Sha256, project::pin::Build};
use serde_json::{Value, json};
use std::env;

fn digest(key: &Value) -> Sha256 {
    Sha256::of(key.to_string())
}

/// All that shapes a package and is no file, but for what cargo itself puts into the name of each unit.
pub(super) fn key(shop: &Workshop) -> Sha256 {
    let sandbox = shop.request.sandbox;
    digest(&json!({
        "settings": settings_key(shop),
        "folders": shop.machine_folders(),
        "path": sandbox.search_path(),
        "variables": PASSED_TO_BUILDS.map(env::var_os),
    }))
}

/// The part of the key that is the same on every machine.
pub(super) fn settings_key(shop: &Workshop) -> Sha256 {
    let Request { pin, .. } = shop.request;
    // Every field is named, so that a new one does not compile until someone decides on it.
    let Build {
        workspace,
        profile,
        target: _,
        linker,
        strip: _,
        rustflags,
        env,
        files,
        sandbox: grants,
        features: _,
        no_default_features: _,
        toolchain: _,
        sccache: _,
        after_each: _,
        after: _,
        templates: _,
        executables: _,
    } = &pin.build;
    let files: Vec<_> =
        files.iter().filter_map(|file| Some((file.variable.as_ref()?, file.name_for_build()?))).collect();
    // A patch only changes which packages there are.
    let mut config = shop.config.merged.clone();
    config.retain(|key, _| !matches!(key, "patch" | "alias"));
    let config = config.to_string().replace(&*shop.place.real(Part::Tree).to_string_lossy(), "");
    digest(&json!({
        "installer": env!("CARGO_PKG_VERSION"),
        "toolchain": shop.toolchain.version,
        "workspace": workspace,
        "profile": profile,
        "target": shop.target_option(),
        "linker": linker,
        "rustflags": rustflags,
        "env": env,
        "files": files,
        "grants": grants,
        "config": config,
    }))
}
