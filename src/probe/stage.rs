//! One scenario's scratch home, configuration and executable.

use super::{Subject, Verdict, mock::Mock, rpc::AppServer, transcript::Transcript};
use serde_json::{Value, json};
use std::{path::PathBuf, time::Duration};

pub(super) const HOME: &str = "home";
/// Without it, a configuration that can't be read is ignored, and with it the offline switches.
const STRICT: &str = "--strict-config";

pub(super) struct Stage<'a> {
    subject: &'a Subject,
    scratch: PathBuf,
    timeout: Duration,
    pub(super) transcript: Transcript,
}

/// A row of the model catalog, with the fields that every measured version requires.
pub(super) fn model(slug: &str, window: u64) -> Value {
    json!({
        "slug": slug, "display_name": slug, "context_window": window, "supported_reasoning_levels": [],
        "shell_type": "unified_exec", "visibility": "list", "supported_in_api": true, "priority": 1,
        "support_verbosity": false, "supports_parallel_tool_calls": false, "experimental_supported_tools": [],
        "truncation_policy": { "mode": "tokens", "limit": 10000 }, "base_instructions": "probe",
    })
}

impl<'a> Stage<'a> {
    pub(super) fn new(subject: &'a Subject, scratch: PathBuf, timeout: Duration) -> Self {
        Self { subject, scratch, timeout, transcript: Transcript::default() }
    }

    pub(super) fn write(&self, name: &str, content: impl ToString) -> Verdict {
        fs_err::create_dir_all(self.scratch.join(HOME))?;
        Ok(fs_err::write(self.scratch.join(HOME).join(name), content.to_string())?)
    }

    /// The first model is the default. `extra` adds keys and tables of the scenario's own.
    pub(super) fn configure(&self, mock: &Mock, models: &[Value], extra: toml::Table) -> Verdict {
        let provider = &*self.subject.launch.provider_id;
        let default_model = models[0]["slug"].as_str().unwrap_or_default();
        let base_url = format!("http://{}/v1", mock.address);
        let mut config = toml::toml! {
            model = default_model
            model_provider = provider
            model_catalog_json = "models.json"
            approval_policy = "never"
            sandbox_mode = "read-only"
            check_for_update_on_startup = false
            web_search = "disabled"
            [analytics]
            enabled = false
            [features]
            plugins = false
            apps = false
            shell_snapshot = false
        };
        let connection = toml::toml! {
            name = "probe"
            base_url = base_url
            wire_api = "responses"
            request_max_retries = 0
            stream_max_retries = 0
        };
        config.insert(
            "model_providers".into(),
            toml::Table::from_iter([(provider.to_owned(), connection.into())]).into(),
        );
        config.extend(extra);
        self.write("config.toml", config)?;
        self.write("models.json", json!({ "models": models }))
    }

    pub(super) fn start(&self) -> Verdict<AppServer> {
        let mut args = self.subject.launch.args.clone().unwrap_or_else(|| vec!["app-server".into()]);
        if !args.iter().any(|arg| arg == STRICT) {
            args.push(STRICT.into());
        }
        let work = self.scratch.join("work");
        // The SDK looks upwards for a project, and stops at the first `.git`.
        fs_err::create_dir_all(work.join(".git"))?;
        let mut command = self.subject.command_for(&self.subject.executable);
        command.args(&args).current_dir(work);
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        self.subject.isolate(&mut command, &self.scratch)?;
        AppServer::start(command, self.timeout, self.transcript.clone())
    }
}
