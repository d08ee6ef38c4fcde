//! What is known of one chat.

use super::desk::Backlog;
use serde_json::Value;

#[derive(Clone, Debug, Default)]
pub(crate) struct Selection {
    pub(super) model: String,
    pub(super) level: Option<String>,
}

/// How much of a window the history takes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Usage {
    /// It is new, or has just been compacted.
    #[default]
    Little,
    Tokens(u64),
    /// The SDK has not said, and can be asked.
    Unknown,
    /// It was asked, and could not say.
    Unknowable,
}

/// How far a chat has come on this connection.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Stage {
    /// The host's resume has no reply yet.
    #[default]
    Opening,
    /// What follows a reply may still be on its way: its usage, goal and writer, or the end of a stopped turn.
    Loading,
    Open,
}

#[derive(Debug, Default)]
pub(super) struct Chat {
    pub(super) stage: Stage,
    /// What the next turn will use.
    pub(super) selected: Selection,
    /// The model that has counted the history last, and that the SDK would compact with. `None` if that is not known.
    pub(super) writer: Option<String>,
    /// The chat that it was forked from, until that has been asked for its model.
    pub(super) source: Option<String>,
    /// The model whose counts arrive now. `None` before the first turn, while they are those from storage.
    pub(super) running: Option<String>,
    pub(super) usage: Usage,
    /// Its level came from storage, and no turn has been sent since.
    pub(super) is_restored: bool,
    pub(super) is_in_turn: bool,
    /// A request has been granted whose turn has not begun.
    pub(super) is_turn_due: bool,
    /// A caller that sees other connections knows of a turn there.
    pub(super) is_busy_elsewhere: bool,
    /// Requests without a reply yet, any of which may start a turn.
    pub(super) open_requests: usize,
    /// Those whose reply a change of model must wait for.
    pub(super) unsettled: usize,
    pub(super) is_stopping: bool,
    pub(super) has_active_goal: bool,
    pub(super) compaction_failed: bool,
    pub(super) last_ended_turn: Value,
    pub(super) hold: Option<Backlog>,
    /// What the SDK last agreed to, and how many proposals it has not answered.
    agreed: Selection,
    open_proposals: usize,
    /// The last request's tokens, and the sum of all.
    last_counts: [u64; 2],
    is_compacting: bool,
}

impl Chat {
    /// Whether a turn runs or is about to.
    pub(super) fn is_busy(&self) -> bool {
        self.is_in_turn || self.is_turn_due || self.open_requests > 0 || self.has_active_goal || self.is_busy_elsewhere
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

    /// What is left may be as large as before.
    pub(super) fn rewind(&mut self) {
        self.usage = Usage::Unknown;
        self.last_counts = [0; 2];
        self.running = None;
        self.compaction_failed = false;
    }

    /// Learns from one of the executor's notifications.
    pub(super) fn observe(&mut self, method: &str, params: &Value) {
        match method {
            "turn/started" => {
                self.is_in_turn = true;
                self.is_turn_due = false;
                self.running = Some(self.selected.model.clone());
            }
            "turn/completed" => {
                self.compaction_failed |= self.is_compacting && params["turn"]["status"] == "failed";
                self.is_compacting = false;
                self.is_in_turn = false;
                self.is_stopping = false;
                self.last_ended_turn = params["turn"]["id"].clone();
            }
            "item/started" if is_compaction(params) => self.is_compacting = true,
            "item/completed" if is_compaction(params) => {
                self.is_compacting = false;
                self.compaction_failed = false;
                self.usage = Usage::Little;
            }
            "thread/tokenUsage/updated" => self.count(&params["tokenUsage"]),
            "thread/settings/updated" => {
                let settings = &params["threadSettings"];
                if let Some(model) = settings["model"].as_str() {
                    self.agree(Selection { model: model.into(), level: settings["effort"].as_str().map(Into::into) });
                }
            }
            "thread/goal/updated" => self.has_active_goal = params["goal"]["status"] == "active",
            "thread/goal/cleared" => self.has_active_goal = false,
            "thread/reverted" => self.rewind(),
            _ => {}
        }
    }

    fn count(&mut self, usage: &Value) {
        let counts = ["last", "total"].map(|span| usage[span]["totalTokens"].as_u64().unwrap_or(0));
        // The SDK repeats its last count, also in a turn of another model that has measured nothing.
        if counts[0] == 0 || counts == self.last_counts {
            return;
        }
        let is_first_of_a_stored_history = self.last_counts == [0; 2] && self.usage != Usage::Little;
        self.last_counts = counts;
        self.usage = Usage::Tokens(counts[0]);
        if self.running.is_some() && !self.is_compacting && !is_first_of_a_stored_history {
            self.writer.clone_from(&self.running);
        }
    }
}

pub(super) fn is_compaction(params: &Value) -> bool {
    params["item"]["type"] == "contextCompaction"
}
