//! Cargo's commands in the sandbox, and what they may reach.

use super::{Part, Workshop, wrapper};
use crate::{
    Result,
    base::{names::Name, platform},
    outside::sandbox::Reach,
};
use std::{collections::BTreeSet, path::Path, process::Command};

const ALWAYS_READ: [Part; 4] = [Part::Config, Part::Crates, Part::Files, Part::Tools];
const ALWAYS_WRITTEN: [Part; 4] = [Part::Registry, Part::Git, Part::Temporary, Part::User];

pub(super) fn cargo(shop: &Workshop, subcommand: &str) -> Result<Command> {
    let place = &shop.place;
    let build = &shop.request.pin.build;
    let mut cargo = shop.toolchain.cargo();
    shop.set_variables(&mut cargo)?;
    cargo.envs(build.env.iter().map(|(name, value)| (name.as_str(), shop.fill_in(value))));
    cargo.envs(shop.pinned_paths());
    cargo
        .env("CARGO_HOME", place.root())
        .env("CARGO_NET_OFFLINE", "true")
        .env("RUSTC_WRAPPER", wrapper::path(place.root()));
    for file in &shop.config.files {
        cargo.arg("--config").arg(place.seen(Part::Tree).join(file));
    }
    // Cargo reads this in its home too, but there upstream's mirrors would win.
    if place.real(Part::Config).exists() {
        cargo.arg("--config").arg(place.seen(Part::Config));
    }
    choose_linker(shop, &mut cargo);
    cargo.args([subcommand, "--locked"]).args(shop.target_option());
    cargo.arg("--manifest-path").arg(place.seen(Part::Tree).join(build.workspace()).join("Cargo.toml"));
    Ok(cargo)
}

/// Like [`cargo`], for a subcommand that compiles.
pub(super) fn compiling(shop: &Workshop, subcommand: &str) -> Result<Command> {
    let mut cargo = cargo(shop, subcommand)?;
    let target = shop.place.seen_target();
    cargo.env("CARGO_BUILD_BUILD_DIR", &target).arg("--target-dir").arg(target);
    cargo.args(["--profile", shop.request.pin.build.profile()]);
    cargo.args(shop.request.jobs.map(|jobs| format!("--jobs={jobs}")));
    Ok(cargo)
}

fn choose_linker(shop: &Workshop, cargo: &mut Command) {
    let build = &shop.request.pin.build;
    let target = shop.request.target.map_or(shop.toolchain.field("host"), Name::as_str);
    if let Some(linker) = &build.linker {
        cargo.arg("--config").arg(format!("target.{target:?}.linker={}", toml::Value::from(shop.fill_in(linker))));
    } else if !platform::runs_here(target) {
        // Rust would call `cc`. This is the cross compiler that Linux distributions package.
        let usual = format!("{}-gcc", target.replace("-unknown", ""));
        let variable = format!("CARGO_TARGET_{}_LINKER", target.replace(['-', '.'], "_").to_uppercase());
        if which::which(&usual).is_ok() && !build.env.keys().any(|name| **name == variable) {
            cargo.env(variable, usual);
        }
    }
}

/// The options that choose packages and features.
pub(super) fn selection(shop: &Workshop) -> Vec<String> {
    let build = &shop.request.pin.build;
    let packages: BTreeSet<&str> = build.executables.iter().map(|executable| executable.package.as_str()).collect();
    let spec = |name: &str| shop.lockfile.spec_of(name).unwrap_or_else(|| name.to_owned());
    let mut options: Vec<String> = packages.into_iter().map(|name| format!("--package={}", spec(name))).collect();
    options.extend(build.features.iter().map(|feature| format!("--features={feature}")));
    if build.no_default_features {
        options.push("--no-default-features".into());
    }
    options
}

pub(super) fn reach_for_listing(shop: &Workshop) -> Reach {
    shop.reach(&[&ALWAYS_READ[..], &[Part::Tree]].concat(), &ALWAYS_WRITTEN)
}

/// A build can write its tree, as it can a clone.
pub(super) fn reach_for_compiling(shop: &Workshop) -> Reach {
    shop.reach(&ALWAYS_READ, &[&ALWAYS_WRITTEN[..], &[Part::Tree]].concat())
}

pub(super) fn install_wrapper(shop: &Workshop, sccache: Option<wrapper::Sccache>) -> Result<()> {
    let toolchain = &shop.toolchain;
    // Upstream may ask for sccache on behalf of its own developers. Here the pin decides.
    let upstreams = shop.config.wrapper.as_ref().filter(|program| !Path::new(program).ends_with("sccache"));
    let settings = wrapper::Settings {
        inner: upstreams.map(|program| {
            if program.contains('/') { shop.place.seen(Part::Tree).join(program) } else { program.into() }
        }),
        sccache,
        rustflags: shop.request.pin.build.rustflags.iter().map(|flag| shop.fill_in(flag)).collect(),
        has_target: shop.named_target().is_some() || shop.config.chooses_target(),
        standard_library: (
            toolchain.sysroot.join("lib/rustlib/src/rust"),
            format!("/rustc/{}", toolchain.field("commit-hash")),
        ),
    };
    wrapper::install(&shop.place.real(Part::Tools), &settings)
}
