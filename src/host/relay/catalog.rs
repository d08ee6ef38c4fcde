//! What the host's catalog says of each model.

use crate::{
    Code, Error, Result,
    base::input::{self, MIB},
};
use serde::Deserialize;
use serde_json::Value;
use std::{collections::HashMap, path::Path, sync::Arc};

const SIZE_LIMIT: u64 = 16 * MIB;
/// Reasoning levels, from the lowest.
const LEVELS: [&str; 8] = ["none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra"];

/// The models' windows, hashes, levels and families. Clones share one copy.
#[derive(Clone, Debug)]
pub struct Catalog {
    models: Arc<HashMap<String, Model>>,
    longest_slug: usize,
}

#[derive(Deserialize)]
struct File {
    models: Vec<Model>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Model {
    slug: String,
    context_window: Option<u32>,
    max_context_window: Option<u32>,
    auto_compact_token_limit: Option<u64>,
    effective_context_window_percent: Option<u8>,
    comp_hash: Option<String>,
    pub(super) default_reasoning_level: Option<String>,
    #[serde(default)]
    supported_reasoning_levels: Vec<Level>,
    #[serde(default)]
    tokenizer_family: Value,
}

#[derive(Debug, Deserialize)]
struct Level {
    effort: String,
}

impl Catalog {
    /// Reads the file that the SDK takes as its `model_catalog_json`.
    ///
    /// # Errors
    ///
    /// Those of [`from_json`](Self::from_json), and [`Code::Io`].
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_json(input::read_file(path, SIZE_LIMIT)?).map_err(|error| error.within(path.display()))
    }

    /// Takes `{"models": [...]}`. If two rows have one name, the first counts.
    ///
    /// # Errors
    ///
    /// [`Code::CatalogInvalid`], or [`Code::LimitExceeded`] past 16 MiB.
    pub fn from_json(json: impl AsRef<[u8]>) -> Result<Self> {
        let json = json.as_ref();
        if json.len() as u64 > SIZE_LIMIT {
            return Err(Error::over_limit("the catalog", SIZE_LIMIT, "bytes"));
        }
        let invalid =
            |cause: String| Error::new(Code::CatalogInvalid, format!("this is no catalog of models: {cause}"));
        let text = input::utf8(json).map_err(invalid)?;
        let file: File = serde_json::from_str(text).map_err(|error| invalid(error.to_string()))?;
        let longest_slug = file.models.iter().map(|model| model.slug.len()).max().unwrap_or(0);
        let models = file.models.into_iter().rev().map(|model| (model.slug.clone(), model)).collect();
        Ok(Self { models: Arc::new(models), longest_slug })
    }

    /// As the SDK finds it: the row whose slug is the longest start of the name, or else of the name without its provider.
    pub(super) fn model(&self, name: &str) -> Option<&Model> {
        let by_start = |name: &str| {
            (0..=name.len().min(self.longest_slug)).rev().find_map(|end| self.models.get(name.get(..end)?))
        };
        by_start(name).or_else(|| without_provider(name).and_then(by_start))
    }

    /// Whether the SDK would let `model` go on from a history that it has compacted for `writer`. Where the writer is
    /// not known, that must hold for every model.
    pub(super) fn can_take_over(&self, writer: Option<&str>, model: &str) -> bool {
        let Some(own) = self.model(model).and_then(|row| row.comp_hash.as_ref()) else { return true };
        let is_compatible = |row: &Model| row.comp_hash.as_ref().is_none_or(|hash| hash == own);
        match writer {
            Some(writer) => self.model(writer).is_none_or(is_compatible),
            None => self.models.values().all(is_compatible),
        }
    }

    /// A model that stands alone has its own name for that, behind a space that no family has.
    pub(super) fn family(&self, name: &str) -> String {
        let row = self.model(name);
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        let stated = row.and_then(|row| row.tokenizer_family.as_str()).map(str::trim);
        if let Some(word) = stated.filter(|word| (1..=32).contains(&word.len()) && word.bytes().all(is_plain)) {
            return word.to_ascii_lowercase();
        }
        let slug = row.map_or(name, |row| &row.slug);
        let plain = without_provider(slug).unwrap_or(slug).to_ascii_lowercase();
        let is_openai = ["gpt-", "codex-", "chatgpt-"].iter().any(|prefix| plain.starts_with(prefix))
            || matches!(plain.as_bytes(), [b'o', b'0'..=b'9', ..]);
        match (plain.starts_with("claude-"), is_openai) {
            (true, _) => "anthropic".into(),
            (_, true) => "openai".into(),
            _ => format!(" {slug}"),
        }
    }
}

fn without_provider(name: &str) -> Option<&str> {
    let (provider, rest) = name.split_once('/')?;
    let is_plain = provider.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    (is_plain && !provider.is_empty() && !rest.contains('/')).then_some(rest)
}

impl Model {
    fn window(&self) -> Option<u64> {
        self.context_window.or(self.max_context_window).filter(|window| *window > 0).map(u64::from)
    }

    /// The count at which the SDK compacts.
    pub(super) fn limit(&self) -> Option<u64> {
        self.window().map(|window| window * 9 / 10).into_iter().chain(self.auto_compact_token_limit).min()
    }

    pub(super) fn usable_window(&self) -> Option<u64> {
        Some(self.window()? * u64::from(self.effective_context_window_percent.unwrap_or(95)) / 100)
    }

    /// `level` if this model has it, or else the next lower one, or else its default.
    pub(super) fn nearest_level<'a>(&'a self, level: &'a str) -> Option<&'a str> {
        let is_supported = |name: &&str| self.supported_reasoning_levels.iter().any(|own| own.effort == *name);
        let lower = LEVELS.into_iter().rev().skip_while(|name| *name != level);
        let mut candidates = std::iter::once(level).chain(lower.map(|name| -> &'a str { name }));
        candidates.find(is_supported).or(self.default_reasoning_level.as_deref())
    }
}
