//! Refuses an executable, a profile or a feature that cargo would not know.

use super::Workspace;
use crate::{
    Result,
    base::error::fail,
    outside::cargo::config,
    project::pin::{Build, Executable},
    source::tree::{Tree, join},
};
use cargo_metadata::Package;

const BUILT_IN_PROFILES: [&str; 4] = ["dev", "release", "test", "bench"];

impl Workspace {
    pub(crate) fn check_settings(&self, build: &Build, tree: &Tree) -> Result<()> {
        if !self.has_profile(build, tree)? {
            fail!(PinInvalid, "the source has no profile {}", build.profile());
        }
        for Executable { name, package, .. } in &build.executables {
            if !self.bins_named(name).any(|(member, _)| member.name.as_str() == package.as_str()) {
                fail!(ExecutableUnclear, "the source has no executable {name} in a package {package}");
            }
        }
        let features = build.features.iter().flat_map(|features| features.split([' ', ',']));
        for feature in features.filter(|name| !name.is_empty()) {
            if !self.has_feature(build, feature) {
                fail!(PinInvalid, "the source has no feature {feature}");
            }
        }
        Ok(())
    }

    fn has_profile(&self, build: &Build, tree: &Tree) -> Result<bool> {
        let manifest = tree.read(join(&self.folder, "Cargo.toml"))?.unwrap_or_default();
        let manifest = String::from_utf8_lossy(&manifest).parse::<toml::Table>().unwrap_or_default();
        let configured = config::Upstream::read(&self.cargo.tree(), &self.folder)?.merged;
        let profile = build.profile();
        let defines_it = |table: &toml::Table| table.get("profile").is_some_and(|all| all.get(profile).is_some());
        let is_by_variable = build.env.keys().any(|name| name.starts_with("CARGO_PROFILE_"));
        Ok(BUILT_IN_PROFILES.contains(&profile) || defines_it(&manifest) || defines_it(&configured) || is_by_variable)
    }

    fn has_feature(&self, build: &Build, feature: &str) -> bool {
        let member = |name: &str| self.members.iter().find(|member| member.name.as_str() == name);
        let has = |member: &Package, feature: &str| member.features.contains_key(feature);
        match feature.split_once('/') {
            None => {
                build.executables.iter().filter_map(|built| member(&built.package)).any(|member| has(member, feature))
            }
            // Only the resolver knows the features of a package from outside.
            Some((package, own)) => member(package).is_none_or(|member| has(member, own)),
        }
    }
}
