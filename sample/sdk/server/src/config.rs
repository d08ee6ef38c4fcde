//! `config.toml`, role files and the model catalog.

use crate::{Result, json::Json};
use std::{collections::HashMap, env, fs, path::Path, path::PathBuf};

const UNCATALOGUED_WINDOW: u64 = 272_000;

/// Keys with their table's name in front, such as `agents.worker.config_file`.
#[derive(Default)]
pub struct Settings(HashMap<String, Json>);

impl Settings {
    fn read(path: &Path) -> Result<Settings> {
        let (mut table, mut settings) = (String::new(), Settings::default());
        for line in fs::read_to_string(path)?.lines().map(str::trim).filter(|line| !line.starts_with('#')) {
            if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
                table = format!("{}.", name.replace('"', ""));
            } else if let Some((key, value)) = line.split_once('=') {
                settings.0.insert(format!("{table}{}", key.trim()), Json::parse(value)?);
            }
        }
        Ok(settings)
    }

    pub fn get(&self, key: &str) -> &str {
        self.0.get(key).map_or("", Json::text)
    }

    pub fn number(&self, key: &str) -> Option<u64> {
        self.0.get(key)?.number()
    }
}

pub struct Config {
    pub home: PathBuf,
    settings: Settings,
    catalog: Vec<Json>,
}

pub struct Limits {
    pub window: u64,
    pub compact_at: u64,
}

impl Config {
    pub fn load() -> Result<Config> {
        let home = PathBuf::from(env::var_os("CODEX_HOME").ok_or("CODEX_HOME is not set")?);
        let path = home.join("config.toml");
        let settings = if path.exists() { Settings::read(&path)? } else { Settings::default() };
        let catalog = match settings.get("model_catalog_json") {
            "" => Vec::new(),
            file => Json::parse(&fs::read_to_string(home.join(file))?)?["models"].items().to_vec(),
        };
        Ok(Config { home, settings, catalog })
    }

    pub fn get(&self, key: &str) -> &str {
        self.settings.get(key)
    }

    pub fn provider(&self, key: &str) -> &str {
        self.get(&format!("model_providers.{}.{key}", self.get("model_provider")))
    }

    pub fn role(&self, name: &str) -> Result<Settings> {
        match self.get(&format!("agents.{name}.config_file")) {
            "" if name.is_empty() => Ok(Settings::default()),
            "" => Err("unknown agent_type".into()),
            file => Settings::read(&self.home.join(file)),
        }
    }

    pub fn model_field(&self, model: &str, field: &str) -> Option<&Json> {
        let row = self.catalog.iter().find(|row| row["slug"].text() == model)?;
        Some(&row[field]).filter(|value| !value.text().is_empty())
    }

    pub fn limits(&self, model: &str) -> Limits {
        let catalogued = self.model_field(model, "context_window").and_then(Json::number);
        let window = self.settings.number("model_context_window").or(catalogued).unwrap_or(UNCATALOGUED_WINDOW);
        let compact_at = self.settings.number("model_auto_compact_token_limit").unwrap_or(window * 9 / 10);
        Limits { window, compact_at }
    }
}
