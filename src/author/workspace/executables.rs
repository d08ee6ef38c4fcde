//! Works out which of a workspace's executables a pin builds.

use super::Workspace;
use crate::{
    Result,
    base::{error::fail, names::Name, wording::list},
    project::pin::{Build, Executable},
};
use cargo_metadata::{Package, Target};
use std::collections::BTreeSet;

impl Workspace {
    /// Fills in the workspace and the executables, and gives the main one's version.
    pub(crate) fn choose_executables(
        &self,
        build: &mut Build,
        asked: &[Name],
        crate_name: Option<&str>,
    ) -> Result<String> {
        build.workspace = if self.folder.is_empty() { None } else { Some(self.folder.parse()?) };
        let earlier = std::mem::take(&mut build.executables);
        let names: Vec<Name> = if !asked.is_empty() {
            asked.to_vec()
        } else if !earlier.is_empty() {
            earlier.iter().map(|known| known.name.clone()).collect()
        } else {
            vec![self.obvious_executable(crate_name)?]
        };
        let mut versions = Vec::new();
        for name in names {
            let known = earlier.iter().find(|known| known.name == name);
            let (package, bin) = self.only_bin(&name, known)?;
            for feature in &bin.required_features {
                let feature =
                    if feature.contains('/') { feature.clone() } else { format!("{}/{feature}", package.name) };
                if !build.features.contains(&feature) {
                    build.features.push(feature);
                }
            }
            let path = match known {
                Some(known) => known.path.clone(),
                None => format!("bin/{name}").parse()?,
            };
            let sha256_variable = known.and_then(|known| known.sha256_variable.clone());
            build.executables.push(Executable { package: package.name.parse()?, name, path, sha256_variable });
            versions.push(package.version.to_string());
        }
        Ok(versions.swap_remove(0))
    }

    /// The only one, or the default of the only package.
    fn obvious_executable(&self, crate_name: Option<&str>) -> Result<Name> {
        let default = if let [only] = &self.members[..] { only.default_run.as_deref().or(crate_name) } else { None };
        let is_alone = self.bins().count() == 1;
        match self.bins().find(|(_, bin)| is_alone || Some(bin.name.as_str()) == default) {
            Some((_, bin)) => bin.name.parse(),
            None => {
                fail!(ExecutableUnclear, "can't tell which executable to build; the choices are: {}", self.choices())
            }
        }
    }

    /// Where several packages have one of that name, the pin's earlier entry decides.
    fn only_bin(&self, name: &str, known: Option<&Executable>) -> Result<(&Package, &Target)> {
        let mut fitting: Vec<_> = self.bins_named(name).collect();
        if fitting.len() > 1
            && let Some(known) = known
        {
            fitting.retain(|(package, _)| package.name.as_str() == known.package.as_str());
        }
        match fitting[..] {
            [only] => Ok(only),
            _ => fail!(
                ExecutableUnclear,
                "expected one executable named {name}, found {}; the choices are: {}",
                fitting.len(),
                self.choices()
            ),
        }
    }

    fn choices(&self) -> String {
        list(self.bins().map(|(_, bin)| &bin.name).collect::<BTreeSet<_>>())
    }
}
