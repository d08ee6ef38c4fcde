//! Turns raw options into the library's values.

use super::args::{Expectations, Identity, Start};
use crate::{
    Code, Config, Error, Expect, Launch, PublicKey, Result,
    base::error::fail,
    project::Project,
    verifier::{Content, Platform, Voucher, manifest::LaunchSettings},
};

pub(super) fn public_keys(paths: &[std::path::PathBuf]) -> Result<Vec<PublicKey>> {
    paths.iter().map(PublicKey::from_file).collect()
}

impl Expectations {
    pub(super) fn without_revision(&self) -> Result<Expect> {
        let Self { sdk_rev: _, sha256, manifest_sha256, keys, require, target } = self;
        let keys = public_keys(keys)?;
        let platform = target.as_ref().map_or(Platform::Here, |target| Platform::Target(target.to_string()));
        let expect = Expect {
            voucher: Voucher { manifest_sha256: *manifest_sha256, keys },
            content: Content { sha256: *sha256, platform, ..Content::default() },
        };
        Ok(require.iter().fold(expect, Expect::require))
    }

    /// It compares a pin only if the caller has named a project.
    pub(super) fn on_a_host(&self, project: Option<&Project>) -> Result<Expect> {
        if let Some(project) = project {
            return self.resolve(project);
        }
        let expect = self.without_revision()?;
        Ok(match &self.sdk_rev {
            Some(wanted) => expect.sdk_rev(wanted.as_str()),
            None => expect,
        })
    }

    /// Where the project has the revision's pin, the artifact must be a build of exactly that pin.
    pub(super) fn resolve(&self, project: &Project) -> Result<Expect> {
        let expect = self.without_revision()?;
        let Some(wanted) = &self.sdk_rev else { return Ok(expect) };
        let Some(found) = project.find(wanted)? else {
            if !project.root().exists() {
                let root = project.root().display();
                fail!(Usage, "the project {root} does not exist, so {wanted} can't be compared with its pin");
            }
            return Ok(expect.sdk_rev(wanted.as_str()));
        };
        // A patch that was edited and not pinned again is not in any build.
        project.check_present_patches(&found)?;
        let mut expect = expect.sdk_rev(found.pin.revision.as_str());
        expect.content.inputs = Some(found.pin.inputs_by_target(self.target.as_ref())?);
        Ok(expect)
    }
}

impl Identity {
    pub(super) fn resolve(self) -> Result<Launch> {
        let mut launch = Launch::new().args(self.args);
        if self.no_args {
            launch = launch.no_args();
        }
        if let Some(path) = self.config {
            launch = launch.config(Config::from_file(path)?);
        }
        Ok(launch)
    }
}

impl Start {
    pub(super) fn runner(&self) -> Option<Vec<String>> {
        self.runner.as_ref().map(|words| words.split_whitespace().map(String::from).collect())
    }

    pub(super) fn apply_to(self, launch: &mut LaunchSettings) -> Result<()> {
        let Self { provider_id, env, home_variable, args, runner: _ } = self;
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
