//! What is known of one chat, and what follows from it for a model.

use super::{catalog::Catalog, recovery::Hold};
use crate::{Code, Error};
use serde_json::Value;

#[derive(Clone, Debug, Default)]
pub(super) struct Selection {
    pub(super) model: String,
    pub(super) level: Option<String>,
}

#[derive(Debug)]
struct Usage {
    tokens: u64,
    model: Option<String>,
}

#[derive(Debug, Default)]
pub(super) struct Chat {
    /// What the next turn will use.
    pub(super) selected: Selection,
    /// The model whose counts arrive now. A resume that names a model hides the one before it.
    pub(super) reporter: Option<String>,
    /// Its level came from storage, and no turn has been sent since.
    pub(super) is_restored: bool,
    /// Its usage and goal may still be on their way.
    pub(super) is_loading: bool,
    pub(super) is_in_turn: bool,
    /// The host has asked for a compaction whose turn has not begun.
    pub(super) is_turn_due: bool,
    /// Requests without a reply yet, any of which may start a turn.
    pub(super) open_requests: usize,
    pub(super) has_active_goal: bool,
    pub(super) compaction_failed: bool,
    pub(super) last_ended_turn: Value,
    pub(super) hold: Option<Hold>,
    /// What the SDK last agreed to, and how many proposals it has not answered.
    agreed: Selection,
    open_proposals: usize,
    usage: Option<Usage>,
    last_count: u64,
    is_compacting: bool,
}

impl Chat {
    pub(super) fn is_busy(&self) -> bool {
        self.is_in_turn || self.is_turn_due || self.open_requests > 0 || self.has_active_goal
    }

    /// Takes `selection` as the chat's until the SDK has answered.
    pub(super) fn propose(&mut self, selection: Selection) {
        self.selected = selection;
        self.open_proposals += 1;
        self.is_restored = false;
    }

    /// Ends a proposal. `None` is a refusal.
    pub(super) fn settle(&mut self, agreed: Option<Selection>) {
        self.open_proposals = self.open_proposals.saturating_sub(1);
        self.agree(agreed.unwrap_or_else(|| self.agreed.clone()));
    }

    /// Records what the SDK has selected. A newer proposal still stands.
    pub(super) fn agree(&mut self, selection: Selection) {
        if self.open_proposals == 0 {
            self.selected = selection.clone();
        }
        self.agreed = selection;
    }

    pub(super) fn forget_usage(&mut self) {
        self.usage = None;
        self.compaction_failed = false;
    }

    /// Learns from one of the executor's notifications.
    pub(super) fn observe(&mut self, method: &str, params: &Value) {
        match method {
            "turn/started" => {
                self.is_in_turn = true;
                self.is_turn_due = false;
                self.reporter = Some(self.selected.model.clone());
            }
            "turn/completed" => {
                self.compaction_failed |= self.is_compacting && params["turn"]["status"] == "failed";
                self.is_compacting = false;
                self.is_in_turn = false;
                self.last_ended_turn = params["turn"]["id"].clone();
            }
            "item/started" if is_compaction(params) => self.is_compacting = true,
            "item/completed" if is_compaction(params) => {
                self.is_compacting = false;
                self.forget_usage();
            }
            "thread/tokenUsage/updated" => {
                self.count(params["tokenUsage"]["last"]["totalTokens"].as_u64().unwrap_or(0))
            }
            "thread/settings/updated" => {
                let settings = &params["threadSettings"];
                if let Some(model) = settings["model"].as_str() {
                    self.agree(Selection { model: model.into(), level: settings["effort"].as_str().map(Into::into) });
                }
            }
            "thread/goal/updated" => self.has_active_goal = params["goal"]["status"] == "active",
            "thread/goal/cleared" => self.has_active_goal = false,
            "thread/reverted" => self.forget_usage(),
            _ => {}
        }
    }

    fn count(&mut self, tokens: u64) {
        // The SDK repeats its last count, also in a turn of another model that has measured nothing.
        if tokens > 0 && tokens != self.last_count {
            self.last_count = tokens;
            self.usage = Some(Usage { tokens, model: self.reporter.clone() });
        }
    }

    /// Whether the chat must be compacted before `model` gets a message.
    pub(super) fn needs_compaction(&self, catalog: &Catalog, model: &str) -> bool {
        let Some(row) = catalog.model(model) else { return false };
        let earlier = self.reporter.as_deref().and_then(|name| catalog.model(name));
        let has_hash = row.comp_hash.is_some() || earlier.is_some_and(|row| row.comp_hash.is_some());
        let is_full = self.usage.as_ref().zip(row.limit()).is_some_and(|(usage, limit)| usage.tokens >= limit);
        !has_hash && (is_full || self.compaction_failed)
    }

    /// The tokenizer guard: why the history would not fit `model`, if all the facts are known.
    pub(super) fn misfit(&self, catalog: &Catalog, model: &str) -> Option<Error> {
        let Usage { tokens, model: earlier } = self.usage.as_ref()?;
        let earlier = earlier.as_deref()?;
        let (from, to) = (catalog.family(earlier), catalog.family(model));
        // Anthropic's own counts are the highest.
        if earlier == model || (from.is_some() && from == to) || from.as_deref() == Some("anthropic") {
            return None;
        }
        let percent = if to.as_deref() == Some("anthropic") { 170 } else { 125 };
        let estimate = tokens.saturating_mul(percent).div_ceil(100);
        let usable = catalog.model(model)?.usable_window().filter(|usable| estimate >= *usable)?;
        let message = format!(
            "this chat has {tokens} tokens on {earlier}, which is about {estimate} on {model}, where {usable} fit: \
             compact it on {earlier}, then switch"
        );
        Some(Error::new(Code::HistoryTooLarge, message))
    }

    /// The level to set when the caller names none, if the chat's own must not stay.
    pub(super) fn adjusted_level(&self, catalog: &Catalog, model: &str) -> Option<String> {
        let (row, level) = (catalog.model(model)?, self.selected.level.as_deref()?);
        let fitting = if model != self.selected.model {
            row.default_reasoning_level.as_deref().or(row.nearest_level(level))
        } else {
            row.nearest_level(level).filter(|_| self.is_restored)
        };
        fitting.filter(|fitting| *fitting != level).map(Into::into)
    }
}

pub(super) fn is_compaction(params: &Value) -> bool {
    params["item"]["type"] == "contextCompaction"
}
