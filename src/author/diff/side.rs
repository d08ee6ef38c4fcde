//! One side of a comparison, and the facts that are read from it.

use crate::{
    Result,
    author::workspace::Workspace,
    base::names::RelativePath,
    base::{names::Name, platform, wording::list},
    outside::redact,
    project::{Recipe, pin::Pin},
    source::{fetch::Fetcher, lockfile::LockfilePath, patch::Patch, tree::Tree},
    verifier::manifest::{BUILD_SCRIPT_PROPERTY, Manifest, Role},
};
use serde::Serialize;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

pub(super) type Values = BTreeMap<String, String>;

pub(crate) enum Side {
    Pin(Box<Recipe>),
    Artifact { manifest: Box<Manifest>, patches: Vec<Patch>, sbom: Value },
}

#[derive(Default)]
pub(super) struct Facts<'a> {
    pub(super) settings: Values,
    /// The versions of each package from outside the tree. One from git has its commit too.
    packages: BTreeMap<String, BTreeSet<String>>,
    pub(super) files: Values,
    pub(super) capabilities: Values,
    /// A pin, with the tree that it builds.
    source: Option<(&'a Pin, Tree)>,
    /// As far as an SBOM says.
    with_build_script: Option<BTreeSet<String>>,
}

impl Side {
    pub(super) fn label(&self) -> String {
        match self {
            Self::Pin(recipe) => format!("{} {}", recipe.pin().name, recipe.pin().label()),
            Self::Artifact { manifest, .. } => format!("{} {}", manifest.name, manifest.label()),
        }
    }

    pub(super) fn patches(&self) -> &[Patch] {
        match self {
            Self::Pin(recipe) => &recipe.patches,
            Self::Artifact { patches, .. } => patches,
        }
    }

    /// Beside an artifact, a pin gives what a build of it would record.
    pub(super) fn facts(&self, fetcher: &Fetcher, other: &Self) -> Result<Facts<'_>> {
        let recipe = match self {
            Self::Artifact { manifest, sbom, .. } => return Ok(of_artifact(manifest, sbom)),
            Self::Pin(recipe) => recipe,
        };
        let pin = recipe.pin();
        let mut facts = match other {
            Self::Pin(_) => of_pin(pin),
            Self::Artifact { manifest, .. } => as_built(pin, manifest)?,
        };
        facts.capabilities = pin.all_capabilities().iter().map(|name| (name.to_string(), String::new())).collect();
        let tree = recipe.patched_tree(&pin.upstream(fetcher)?.tree)?;
        for package in LockfilePath::of(pin.build.workspace())?.parse(&tree)?.outside_packages() {
            let commit = package.source.strip_prefix("git+").and_then(|source| source.rsplit('#').next());
            facts.add_package(package.name, package.version, commit);
        }
        Ok(Facts { source: Some((pin, tree)), ..facts })
    }
}

impl Facts<'_> {
    fn add_package(&mut self, name: &str, version: &str, commit: Option<&str>) {
        let commit = commit.map(|commit| format!(" (git {commit:.12})")).unwrap_or_default();
        self.packages.entry(name.into()).or_default().insert(format!("{version}{commit}"));
    }

    pub(super) fn package_versions(&self) -> Values {
        self.packages.iter().map(|(name, versions)| (name.clone(), list(versions))).collect()
    }

    /// Only cargo knows those of a pin's outside packages, once it has downloaded them.
    pub(super) fn build_scripts(&self, fetcher: &Fetcher, with_outside: bool) -> Option<BTreeSet<String>> {
        let Some((pin, tree)) = &self.source else { return self.with_build_script.clone() };
        let asked = Workspace::find(fetcher.cargo_access(), tree, None, &pin.build, &[])
            .and_then(|workspace| workspace.with_build_script(tree, with_outside));
        asked
            .inspect_err(|error| {
                fetcher.progress.say(&format!("Warning: build scripts were not compared, after {error}"))
            })
            .ok()
    }
}

/// Between a pin and an artifact, leaves out what only one of them can know.
pub(super) fn align<'a>(one: &mut Facts<'a>, other: &mut Facts<'a>) {
    let (pin, artifact) = match (&one.source, &other.source) {
        (Some(_), None) => (one, other),
        (None, Some(_)) => (other, one),
        _ => return,
    };
    artifact.settings.retain(|name, _| pin.settings.contains_key(name) || name.starts_with("launch."));
    // A lock also holds the packages of other platforms and of tests.
    pin.packages.retain(|name, _| artifact.packages.contains_key(name));
    for (name, versions) in &mut pin.packages {
        if versions.is_superset(&artifact.packages[name]) {
            versions.clone_from(&artifact.packages[name]);
        }
    }
    for (path, value) in &mut pin.files {
        *value = artifact.files.get(path).cloned().unwrap_or_default();
    }
    pin.source = None;
}

fn of_pin(pin: &Pin) -> Facts<'static> {
    let mut facts = Facts::default();
    let mut settings = serde_json::to_value(pin).unwrap_or_default();
    if let Some(all) = settings.as_object_mut() {
        all.retain(|key, _| !["format", "capabilities", "patch", "lock", "patched"].contains(&key.as_str()));
    }
    let mut take_files = |table: &mut Value, within: String| {
        for key in ["executable", "file", "template"] {
            let entries = table.as_object_mut().and_then(|table| table.remove(key)).unwrap_or_default();
            for entry in entries.as_array().into_iter().flatten() {
                let place = entry["path"].as_str().or(entry["variable"].as_str()).unwrap_or_default();
                let mut values = Values::new();
                flatten("", entry, &mut values);
                values.remove("path");
                facts.files.insert(
                    format!("{place}{within}"),
                    list(values.iter().map(|(name, value)| format!("{name} = {value}"))),
                );
            }
        }
    };
    take_files(&mut settings["build"], String::new());
    for target in pin.targets.keys() {
        take_files(&mut settings["target"][target.as_str()], format!(" for {target}"));
    }
    flatten("", &settings, &mut facts.settings);
    facts
}

fn as_built(pin: &Pin, beside: &Manifest) -> Result<Facts<'static>> {
    let target: Option<&Name> = pin.named_targets().into_iter().find(|target| platform::fits(target, &beside.target));
    let pin = pin.for_target(target);
    let inputs = pin.inputs()?;
    let mut facts = Facts::default();
    let recorded = serde_json::json!({
        "name": pin.name, "version": pin.version, "revision": pin.revision, "launch": pin.launch.for_manifest(),
        "build": { "profile": pin.build.profile(), "inputs": { "source_tree": inputs.source_tree, "extra_files": inputs.extra_files, "settings": inputs.settings } },
    });
    flatten("", recorded, &mut facts.settings);
    let pinned = pin.build.files.iter().filter(|file| !file.unpack).filter_map(|file| file.path.as_ref());
    // The pin does not list what its folders hold.
    let folders = pin.build.files.iter().filter(|file| file.unpack).filter_map(|file| file.path.as_ref());
    let is_in_a_folder =
        |path: &&RelativePath| folders.clone().any(|folder| std::path::Path::new(path.as_str()).starts_with(folder));
    let unpacked = beside.files.iter().map(|file| &file.path).filter(is_in_a_folder);
    let companions = pinned.chain(unpacked).chain(pin.build.templates.iter().map(|template| &template.path));
    let paths = pin.build.executables.iter().map(|executable| &executable.path).chain(companions);
    facts.files = paths.map(|path| (path.to_string(), String::new())).collect();
    Ok(facts)
}

fn of_artifact(manifest: &Manifest, sbom: &Value) -> Facts<'static> {
    let mut facts = Facts::default();
    flatten("", manifest, &mut facts.settings);
    // These show as patches, packages, files and capabilities.
    let shown_elsewhere =
        ["format", "file", "capabilities", "build.inputs.patches", "build.inputs.lock_", "build.inputs.final_tree"];
    facts.settings.retain(|name, _| !shown_elsewhere.iter().any(|start| name.starts_with(start)));
    for file in manifest.files.iter().filter(|file| file.role == Role::Runtime) {
        facts.files.insert(
            file.path.to_string(),
            format!("{:.12}, {} bytes{}", file.sha256, file.size, if file.executable { ", executable" } else { "" }),
        );
    }
    facts.capabilities = manifest.capabilities.iter().map(|name| (name.clone(), String::new())).collect();
    for component in sbom["components"].as_array().into_iter().flatten() {
        let [name, version, purl] = ["name", "version", "purl"].map(|key| component[key].as_str().unwrap_or_default());
        let commit = purl.split_once("vcs_url=").and_then(|(_, address)| address.rsplit("%40").next());
        if commit.is_some() || component["hashes"].is_array() {
            facts.add_package(name, version, commit);
        }
        if let Some(property) = component["properties"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|property| property["name"] == BUILD_SCRIPT_PROPERTY)
        {
            let with_script = facts.with_build_script.get_or_insert_default();
            if property["value"] == "true" {
                with_script.insert(name.to_owned());
            }
        }
    }
    facts
}

/// Gives each value that is no table a dotted name.
fn flatten(name: &str, value: impl Serialize, values: &mut Values) {
    match serde_json::to_value(value).unwrap_or_default() {
        Value::Object(table) if !table.is_empty() => {
            for (key, inner) in table {
                flatten(format!("{name}.{key}").trim_start_matches('.'), inner, values);
            }
        }
        Value::String(text) => _ = values.insert(name.into(), redact::urls_in(&text)),
        other => _ = values.insert(name.into(), redact::urls_in(&other.to_string())),
    }
}
