//! What a caller expects, and how it launches. An unknown name is refused, so that a typo skips no check.

use crate::Failure;
use gateway_install::{Config, Expect, Launch, PublicKey};
use serde::{Deserialize, de::DeserializeOwned};
use std::collections::BTreeMap;

/// From `process.env`, which under a test runner or in a worker is not this process's own.
pub type Variables = BTreeMap<String, String>;

pub fn parse<T: DeserializeOwned>(json: &str) -> Result<T, Failure> {
    // The caller never saw this JSON, so a mistake is named by its field and not by its column.
    let value: serde_json::Value = serde_json::from_str(json).map_err(Failure::usage)?;
    serde_path_to_error::deserialize(value).map_err(Failure::usage)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Options {
    pub store: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Expectations {
    keys: Option<Vec<String>>,
    sha256: Option<String>,
    manifest_sha256: Option<String>,
    sdk_rev: Option<String>,
    require: Vec<String>,
}

pub fn expect(json: &str) -> Result<Expect, Failure> {
    let Expectations { keys, sha256, manifest_sha256, sdk_rev, require } = parse(json)?;
    let mut expect = require.iter().fold(Expect::new(), Expect::require);
    if keys.as_ref().is_some_and(Vec::is_empty) {
        return Err(Failure::usage("keys is empty, so nothing could be trusted; leave it out to check no signature"));
    }
    for key in keys.into_iter().flatten() {
        expect =
            expect.key(if key.contains("-----BEGIN") { PublicKey::from_pem(key) } else { PublicKey::from_file(key) }?);
    }
    if let Some(checksum) = sha256 {
        expect = expect.sha256(checksum.parse()?);
    }
    if let Some(digest) = manifest_sha256 {
        expect = expect.manifest_sha256(digest.parse()?);
    }
    if let Some(revision) = sdk_rev {
        expect = expect.sdk_rev(revision);
    }
    Ok(expect)
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Settings {
    args: Option<Vec<String>>,
    env: BTreeMap<String, String>,
    /// JSON in a string, so that it reaches the library as the host wrote it.
    config: Option<String>,
    home: Option<String>,
    allow_downgrade: bool,
}

pub fn launch(json: &str) -> Result<Launch, Failure> {
    let Settings { args, env, config, home, allow_downgrade } = parse(json)?;
    let mut launch = env.into_iter().fold(Launch::new(), |launch, (name, value)| launch.env(name, value));
    if let Some(args) = args {
        launch = launch.no_args().args(args);
    }
    if let Some(config) = config {
        launch = launch.config(Config::from_json(config)?);
    }
    if let Some(home) = home {
        launch = launch.home(home);
    }
    Ok(if allow_downgrade { launch.allow_downgrade() } else { launch })
}
