//! Turns raw options into the library's values.

use super::args::{Expectations, Identity, Start};
use crate::{
    Code, Config, Error, Expect, Launch, PublicKey, Result,
    error::fail,
    install::{pin::LaunchTable, project::Project},
};

impl Expectations {
    /// Where the project has the revision's pin, the artifact must be a build of exactly that pin.
    pub(super) fn resolve(self, project: &Project) -> Result<Expect> {
        let Self { sdk_rev, sha256, manifest_sha256, keys, require } = self;
        let keys = keys.iter().map(PublicKey::from_file).collect::<Result<_>>()?;
        let mut expect =
            require.iter().fold(Expect { sha256, manifest_sha256, keys, ..Expect::new() }, Expect::require);
        if let Some(wanted) = sdk_rev {
            let found = project.find(&wanted)?;
            if found.is_none() && !project.root().exists() {
                fail!(
                    Usage,
                    "the project {} does not exist, so {wanted} can't be compared with its pin",
                    project.root().display()
                );
            }
            expect = expect.sdk_rev(&**found.as_ref().map_or(&wanted, |found| &found.pin.revision));
            if let Some(found) = found {
                // A patch that was edited and not pinned again is not in any build.
                project.check_present_patches(&found)?;
                expect.inputs = Some(found.pin.inputs()?);
            }
        }
        Ok(expect)
    }
}

impl Identity {
    pub(super) fn resolve(self) -> Result<Launch> {
        Ok(Launch::new().args(self.args).config(self.config.map(Config::from_file).transpose()?.unwrap_or_default()))
    }
}

impl Start {
    pub(super) fn apply_to(self, launch: &mut LaunchTable) -> Result<()> {
        let Self { provider_id, env, home_variable, args } = self;
        launch.provider_id = provider_id.unwrap_or_else(|| launch.provider_id.clone());
        launch.home_variable = home_variable.unwrap_or_else(|| launch.home_variable.clone());
        for pair in env {
            let (name, value) =
                pair.split_once('=').ok_or_else(|| Error::new(Code::Usage, "--env takes NAME=VALUE"))?;
            launch.env.insert(name.parse()?, value.to_owned());
        }
        // clap does not tell a bare `--` from none.
        if std::env::args_os().any(|word| word == "--") {
            launch.args = Some(args);
        }
        Ok(())
    }
}
